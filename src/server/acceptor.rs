//! Accepts connections, and hands each to the shard that has the fewest.
//!
//! Each listener has a thread and no place in a ring. A ring outlives its process by a moment, and would keep the port.

use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use async_lock::{Semaphore, SemaphoreGuardArc};
use futures_lite::future;
use prometheus_client::metrics::gauge::Gauge;

use super::addresses::Visit;
use super::gate::{Admission, Gate};
use crate::config::BrokerConfig;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::mesh::{Mesh, ShardId};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// A connection past a limit has this long to show that it is a peer's.
const LOBBY_PATIENCE: Duration = Duration::from_secs(1);
/// A peer speaks as soon as it has connected, and may be in the backlog behind a crowd that never does.
const CROWDED_LOBBY_PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Accepted {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    /// Its place among the configured listeners.
    pub listener: usize,
    pub may_be_peer: bool,
    pub seat: Seat,
}

/// The bounds on connections that have not joined the transport.
pub(super) struct Slots {
    pub clients: Arc<Gate>,
    /// For connections that come when clients or their address have taken theirs, and may be peers'.
    lobby: Arc<Semaphore>,
    /// For those of them that turn out to be clients'.
    waiting: Semaphore,
    lobby_crowded_until: Mutex<Moment>,
}

impl Slots {
    pub fn new(clients: Gate, lobby_size: usize) -> Self {
        let [lobby, waiting] = [lobby_size; 2].map(Semaphore::new);
        Self { clients: clients.into(), lobby: lobby.into(), waiting, lobby_crowded_until: Mutex::default() }
    }

    pub fn lobby_patience(&self) -> Duration {
        let crowded_until = *self.lobby_crowded_until.lock().unwrap_or_else(PoisonError::into_inner);
        if Now::read().moment < crowded_until { CROWDED_LOBBY_PATIENCE } else { LOBBY_PATIENCE }
    }

    fn try_enter_lobby(&self) -> Option<SemaphoreGuardArc> {
        let slot = self.lobby.try_acquire_arc();
        if slot.is_none() {
            let crowded_until = Now::read().moment + 2 * LOBBY_PATIENCE;
            *self.lobby_crowded_until.lock().unwrap_or_else(PoisonError::into_inner) = crowded_until;
        }
        slot
    }

    async fn enter_lobby(&self) -> SemaphoreGuardArc {
        match self.try_enter_lobby() {
            Some(slot) => slot,
            None => self.lobby.acquire_arc().await,
        }
    }
}

pub(super) enum Place {
    Client { _slot: Admission },
    Lobby { slot: Option<SemaphoreGuardArc> },
}

/// Counts a connection, on its shard and in all, for as long as it lives.
pub(super) struct Seat {
    shard_connections: Gauge,
    pub place: Place,
    /// `None` in the lobby, if its address had no room.
    visit: Option<Visit>,
}

impl Seat {
    /// Waits for another client to close, if need be, but not in the peers' way. False if it must be closed.
    pub async fn become_client(&mut self, slots: &Slots, address: IpAddr) -> bool {
        if self.visit.is_none() {
            slots.clients.addresses.report_refusal(address);
            return false;
        }
        if let Place::Lobby { slot } = &mut self.place {
            let Some(_waiting) = slots.waiting.try_acquire() else {
                tracing::debug!("closing a connection of {address}: too many wait for max.connections");
                return false;
            };
            slot.take();
            self.place = Place::Client { _slot: slots.clients.enter().await };
        }
        true
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shard_connections.dec();
    }
}

#[derive(Clone)]
pub(super) struct Usher {
    pub shards: Mesh<Accepted>,
    /// For each shard, how many it has.
    pub connections: Vec<Gauge>,
    pub slots: Arc<Slots>,
}

impl Usher {
    /// Until this is called, connections wait in the listeners' backlogs.
    pub fn open(&self, sockets: Vec<TcpListener>, config: &BrokerConfig) -> io::Result<()> {
        self.slots.clients.configure(&config.connections);
        for (number, (socket, listener)) in sockets.into_iter().zip(&config.listeners).enumerate() {
            let is_inter_broker = config.inter_broker_listener.as_ref() == Some(&listener.name);
            let may_be_peer = !config.quorum.is_empty() && (listener.is_controller || is_inter_broker);
            let usher = self.clone();
            let accept = move || usher.accept(&socket, number, may_be_peer);
            thread::Builder::new().name(format!("acceptor-{number}")).spawn(accept)?;
        }
        Ok(())
    }

    fn accept(&self, socket: &TcpListener, listener: usize, may_be_peer: bool) {
        loop {
            match socket.accept() {
                Ok((stream, peer)) => future::block_on(async {
                    let Some((shard, seat)) = self.seat(peer.ip(), may_be_peer).await else {
                        return self.slots.clients.addresses.report_refusal(peer.ip());
                    };
                    self.shards.send(shard, Accepted { stream, peer, listener, may_be_peer, seat }).await;
                }),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    thread::sleep(PAUSE_AFTER_ERROR);
                }
            }
        }
    }

    /// As in Kafka, a connection past the limit for all waits for another to close, and one past that for its address
    /// gets no seat. But it may first show that it is a peer's.
    async fn seat(&self, address: IpAddr, may_be_peer: bool) -> Option<(ShardId, Seat)> {
        let client = async { Place::Client { _slot: self.slots.clients.enter().await } };
        let lobby = async { Place::Lobby { slot: Some(self.slots.enter_lobby().await) } };
        let visit = self.slots.clients.addresses.try_enter(address);
        let place = match (&visit, may_be_peer) {
            (Some(_), true) => future::or(client, lobby).await,
            (Some(_), false) => client.await,
            (None, true) => Place::Lobby { slot: Some(self.slots.try_enter_lobby()?) },
            (None, false) => return None,
        };
        let shards = ShardId::all(self.connections.len());
        let shard = shards.min_by_key(|shard| self.connections[shard.index()].get()).unwrap_or(ShardId::FIRST);
        let seat = Seat { shard_connections: self.connections[shard.index()].clone(), place, visit };
        seat.shard_connections.inc();
        Some((shard, seat))
    }
}
