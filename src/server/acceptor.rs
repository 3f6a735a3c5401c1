//! Accepts connections, and hands each to the shard that has the fewest.
//!
//! Each listener has a thread and no place in a ring. A ring outlives its process by a moment, and would keep the port.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use async_lock::{Semaphore, SemaphoreGuardArc};
use futures_lite::future;
use prometheus_client::metrics::gauge::Gauge;

use super::gate::{Admission, Gate};
use crate::config::BrokerConfig;
use crate::runtime::mesh::{Mesh, ShardId};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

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
    /// For connections that come when clients have taken theirs, and may be peers'.
    lobby: Arc<Semaphore>,
    /// For those of them that turn out to be clients'.
    waiting: Semaphore,
}

impl Slots {
    pub fn new(clients: Gate, lobby_size: usize) -> Self {
        let [lobby, waiting] = [lobby_size; 2].map(Semaphore::new);
        Self { clients: clients.into(), lobby: lobby.into(), waiting }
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
}

impl Seat {
    /// Waits for another client to close, if need be, but not in the peers' way. False if too many wait already.
    pub async fn become_client(&mut self, slots: &Slots) -> bool {
        if let Place::Lobby { slot } = &mut self.place {
            let Some(_waiting) = slots.waiting.try_acquire() else { return false };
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
                    let (shard, seat) = self.seat(may_be_peer).await;
                    self.shards.send(shard, Accepted { stream, peer, listener, may_be_peer, seat }).await;
                }),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    thread::sleep(PAUSE_AFTER_ERROR);
                }
            }
        }
    }

    /// At the limit, a new connection waits for another to close, as in Kafka.
    async fn seat(&self, may_be_peer: bool) -> (ShardId, Seat) {
        let client = async { Place::Client { _slot: self.slots.clients.enter().await } };
        let lobby = async { Place::Lobby { slot: Some(self.slots.lobby.acquire_arc().await) } };
        let place = if may_be_peer { future::or(client, lobby).await } else { client.await };
        let shards = ShardId::all(self.connections.len());
        let shard = shards.min_by_key(|shard| self.connections[shard.index()].get()).unwrap_or(ShardId::FIRST);
        let seat = Seat { shard_connections: self.connections[shard.index()].clone(), place };
        seat.shard_connections.inc();
        (shard, seat)
    }
}
