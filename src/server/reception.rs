//! Tells a new connection's kind: a client's, or on the listeners that peers use, another node's.

use std::rc::Rc;
use std::time::Duration;

use super::acceptor::{Accepted, Place};
use super::connection::{self, Services};
use crate::peer::Opening;
use crate::runtime::executor;
use crate::runtime::socket::Socket;

/// A connection past `max.connections` has this long to show that it is a peer's.
const LOBBY_PATIENCE: Duration = Duration::from_secs(1);

pub(super) async fn receive(services: Rc<Services>, accepted: Accepted) {
    let Accepted { stream, peer, listener, may_be_peer, mut seat } = accepted;
    let Ok(socket) = Socket::new(stream) else { return };
    let opening = if may_be_peer {
        let patience = match seat.place {
            Place::Client { .. } => services.max_idle.unwrap_or(Duration::MAX),
            Place::Lobby { .. } => LOBBY_PATIENCE,
        };
        let Some(Ok(opening)) = executor::timeout(patience, Opening::read(&socket)).await else { return };
        opening
    } else {
        Opening::Other(Vec::new())
    };
    match opening {
        Opening::Peer { body_bytes } => services.transport.admit(socket, peer, body_bytes).await,
        Opening::Other(first_bytes) => {
            if seat.become_client(&services.slots).await {
                connection::serve(&services, socket, peer, listener, &first_bytes).await;
            } else {
                tracing::debug!("closing the connection of {peer}: too many wait for max.connections");
            }
        }
    }
}
