//! Tells a new connection's kind: a client's, or on the listeners that peers use, another node's.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::acceptor::{Accepted, Place};
use super::connection::{self, Services};
use crate::peer::Opening;
use crate::runtime::clock::Now;
use crate::runtime::executor;
use crate::runtime::socket::Socket;

pub(super) async fn receive(services: Rc<Services>, accepted: Accepted) {
    let Accepted { stream, peer, listener, may_be_peer, mut seat } = accepted;
    let Ok(socket) = Socket::new(stream) else { return };
    let opening = if may_be_peer {
        let patience = match seat.place {
            Place::Client { .. } => services.max_idle.unwrap_or(Duration::MAX),
            Place::Lobby { .. } => services.slots.lobby_patience(),
        };
        let Some(Ok(opening)) = executor::timeout(patience, Opening::read(&socket)).await else { return };
        opening
    } else {
        Opening::Other(Vec::new())
    };
    match opening {
        Opening::Peer { body_bytes } => services.transport.admit(socket, peer, body_bytes).await,
        Opening::Other(first_bytes) => {
            if seat.become_client(&services.slots, peer.ip()).await && await_turn(&services, peer).await {
                connection::serve(&services, socket, peer, listener, &first_bytes).await;
            }
        }
    }
}

async fn await_turn(services: &Services, peer: SocketAddr) -> bool {
    let Some(wait) = services.slots.clients.pace.take_turn(Now::read().moment) else {
        tracing::debug!("closing the connection of {peer}: too many wait for max.connection.creation.rate");
        return false;
    };
    executor::sleep(wait).await;
    true
}
