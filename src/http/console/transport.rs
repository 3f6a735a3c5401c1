//! The way from one call to the brokers, in the name of its user.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use crate::client::{Error, Node, Result, Transport};
use crate::peer::relay::{Outcome, Purpose, Relay, RelayError};
use crate::shard::Published;
use crate::wire::{ErrorCode, NodeId};

#[derive(Clone)]
pub struct Way {
    pub relay: Arc<Relay>,
    pub published: Arc<Published>,
    /// The browser's.
    pub host: IpAddr,
    pub user: Option<String>,
}

impl Way {
    pub async fn ask(&self, to: Node, purpose: Purpose, payload: Bytes) -> Result<(Outcome, Bytes)> {
        let node = match to {
            Node::Broker(node) => node,
            Node::Any => self.nearest_broker()?,
        };
        let is_other = node != self.published.image().config().node_id;
        let finding = tokio::select! {
            finding = self.relay.ask(node, self.host, purpose, payload) => finding,
            () = self.published.wait_until(|image| !image.is_live(node)), if is_other => Err(RelayError::Silent),
        };
        finding.map_err(|error| {
            let code = match error {
                RelayError::NeedsLogin | RelayError::WrongLogin => ErrorCode::SaslAuthenticationFailed,
                RelayError::Busy | RelayError::NotReady | RelayError::Silent => ErrorCode::NetworkException,
                RelayError::TooLarge | RelayError::Failed(_) => ErrorCode::BrokerNotAvailable,
            };
            Error::new(code, format!("broker {node}: {error}"))
        })
    }

    fn nearest_broker(&self) -> Result<NodeId> {
        let image = self.published.image();
        let own = image.config().is_broker.then_some(image.config().node_id);
        own.or_else(|| image.live_brokers().map(|broker| broker.id).next()).ok_or_else(|| {
            Error::new(ErrorCode::BrokerNotAvailable, "this node is only a controller, and no broker is up")
        })
    }
}

impl Transport for Way {
    fn exchange(&self, to: Node, frame: Bytes) -> LocalBoxFuture<'_, Result<Bytes>> {
        Box::pin(async move {
            let purpose = Purpose::Request { user: self.user.clone() };
            let (outcome, response) = self.ask(to, purpose, frame.slice(size_of::<u32>()..)).await?;
            if let Outcome::Answered { pause_ms: pause_ms @ 1.. } = outcome {
                tokio::time::sleep(Duration::from_millis(pause_ms)).await;
            }
            Ok(response)
        })
    }
}
