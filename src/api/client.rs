//! The way in for one connection's requests.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kacrab_protocol::generated::ApiKey;

use super::fetch::Sessions;
use super::routing::TopicKey;
use super::{ApiMetrics, Context, Hangup, PendingProduce, Request, Response, api_versions, fetch, produce, table};
use crate::config::{BrokerConfig, Listener};
use crate::partition::Refusals;
use crate::runtime::budget::Budget;
use crate::shard::{ConnectionId, LocalShard};
use crate::wire::PartitionIndex;

/// What the connections on one shard share.
pub struct Broker {
    pub(super) config: Arc<BrokerConfig>,
    pub(super) shard: Rc<LocalShard>,
    pub(super) metrics: ApiMetrics,
    pub(super) sessions: RefCell<Sessions>,
    /// For batches that unsent Fetch responses keep in memory.
    pub(super) responses: Rc<Budget>,
}

impl Broker {
    /// `memory_bytes` is the shard's whole share. `seed` must be random.
    pub fn new(
        config: Arc<BrokerConfig>,
        shard: Rc<LocalShard>,
        metrics: ApiMetrics,
        memory_bytes: usize,
        seed: u64,
    ) -> Rc<Self> {
        let slots = config.fetch_session_slots.div_ceil(shard.sharding.shard_count.into());
        let sessions = RefCell::new(Sessions::new(slots, memory_bytes / 32, seed));
        Rc::new(Self { config, shard, metrics, sessions, responses: Budget::new(memory_bytes / 8) })
    }
}

pub struct Client {
    pub(super) broker: Rc<Broker>,
    /// Its place among the configured listeners.
    listener: usize,
    host: IpAddr,
    pub(super) id: ConnectionId,
    /// Those that were made before a batch reached its shard.
    pub(super) refusals: RefCell<Refusals<(PartitionIndex, TopicKey)>>,
}

impl Client {
    pub fn new(broker: Rc<Broker>, listener: usize, host: IpAddr) -> Self {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        Self {
            broker,
            listener,
            host,
            id: ConnectionId(CONNECTIONS.fetch_add(1, Ordering::Relaxed)),
            refusals: RefCell::default(),
        }
    }

    /// Returns once the batches are in their shards' queues, so that the next request's come behind them.
    pub async fn start_produce(&self, request: Request) -> Result<PendingProduce, Hangup> {
        self.admit(&request)?;
        produce::start(self, request).await
    }

    /// For any request but Produce.
    pub async fn answer(&self, request: Request) -> Result<Response, Hangup> {
        self.admit(&request)?;
        match request.key {
            ApiKey::Fetch => fetch::handle(&self.broker, request).await,
            ApiKey::ApiVersions => api_versions::handle(self.listener(), request),
            _ => {
                let client_id = String::from_utf8_lossy(&request.client_id).into_owned();
                let context =
                    Context::new(Rc::clone(&self.broker), self.listener, request.version, client_id, self.host);
                // Boxed, or every connection would carry room for the largest handler.
                Box::pin(table::answer(&context, request)).await
            }
        }
    }

    fn admit(&self, request: &Request) -> Result<(), Hangup> {
        self.broker.metrics.requests[table::row(request, self.listener())?].inc();
        Ok(())
    }

    pub(super) fn listener(&self) -> &Listener {
        &self.broker.config.listeners[self.listener]
    }
}
