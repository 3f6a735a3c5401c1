//! Tells a new connection's kind: a client's, or on the listeners that peers use, another node's.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::acceptor::{Accepted, Place, Seat};
use super::connection::{self, Services};
use super::login;
use crate::api::Client;
use crate::peer::{Opening, Transport};
use crate::runtime::clock::Now;
use crate::runtime::executor;
use crate::runtime::socket::Socket;

/// A connection that has no seat has this long for its login, and as long again to show that it is a peer's.
const SECURED_LOBBY_PATIENCE: Duration = Duration::from_secs(2);

/// A connection's address, and its listener's place among the configured ones.
type Origin = (SocketAddr, usize);

pub(super) async fn receive(services: Rc<Services>, accepted: Accepted) {
    let Accepted { stream, peer, listener, may_be_peer, mut seat } = accepted;
    let Ok(socket) = Socket::new(stream) else { return };
    let received = match may_be_peer {
        true => tell_apart(&services, socket, (peer, listener), &mut seat).await,
        false => take_client(&services, socket, (peer, listener), &mut seat).await,
    };
    if let Some((socket, client, first_bytes)) = received {
        connection::serve(&services, socket, peer, client, &first_bytes).await;
    }
}

/// With the bytes of its first request that have been read.
type Received = Option<(Socket, Rc<Client>, Vec<u8>)>;

async fn take_client(services: &Services, mut socket: Socket, (peer, listener): Origin, seat: &mut Seat) -> Received {
    (seat.become_client(&services.slots, peer.ip()).await && await_turn(services, peer).await).then_some(())?;
    if services.broker.channel(listener).is_some() {
        // Users and key stores that are in the metadata must be current.
        executor::timeout(services.max_idle.unwrap_or(Duration::MAX), services.broker.ready.wait()).await?;
    }
    let client = login::admit(services, &mut socket, (peer, listener), login::PATIENCE).await?;
    Some((socket, client, Vec::new()))
}

/// A peer is handed to the transport. Both kinds pass the listener's TLS and SASL first.
async fn tell_apart(services: &Services, mut socket: Socket, (peer, listener): Origin, seat: &mut Seat) -> Received {
    let (patience, is_secured) = match seat.place {
        Place::Client { .. } => (services.max_idle.unwrap_or(Duration::MAX), false),
        Place::Lobby { .. } => (services.slots.lobby_patience(), services.broker.channel(listener).is_some()),
    };
    if is_secured {
        executor::timeout(patience, socket.readable()).await?.ok()?;
    }
    let broker = &services.broker;
    // The trust store in the metadata may be another than the one that the node starts on.
    let may_be_stale = !broker.ready.is_initialized() && broker.channel(listener).is_some_and(|it| it.checks_clients());
    let login_patience = if is_secured { SECURED_LOBBY_PATIENCE } else { login::PATIENCE };
    let client = login::admit(services, &mut socket, (peer, listener), login_patience).await?;
    let patience = if is_secured { SECURED_LOBBY_PATIENCE } else { patience };
    match executor::timeout(patience, Opening::read(&socket)).await?.ok()? {
        Opening::Peer { body_bytes } => {
            match client.may_be_peer() {
                Ok(()) => services.transport.admit(socket, peer, body_bytes, !client.listener().is_controller).await,
                Err(cause) => Transport::turn_away(&socket, body_bytes, cause).await,
            }
            None
        }
        Opening::Other(_) if may_be_stale || client.session.is_provisional() => None,
        Opening::Other(first_bytes) => {
            let is_seated = seat.become_client(&services.slots, peer.ip()).await && await_turn(services, peer).await;
            is_seated.then_some((socket, client, first_bytes))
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
