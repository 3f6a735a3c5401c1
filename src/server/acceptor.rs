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

use crate::runtime::mesh::{Mesh, ShardId};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub(super) struct Accepted {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    /// Its place among the configured listeners.
    pub listener: usize,
    pub seat: Seat,
}

/// Counts a connection, on its shard and in all, for as long as it lives.
pub(super) struct Seat {
    shard_connections: Gauge,
    _slot: SemaphoreGuardArc,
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
    pub slots: Arc<Semaphore>,
}

impl Usher {
    /// Until this is called, connections wait in the listeners' backlogs.
    pub fn open(&self, listeners: Vec<TcpListener>) -> io::Result<()> {
        for (number, listener) in listeners.into_iter().enumerate() {
            let usher = self.clone();
            thread::Builder::new().name(format!("acceptor-{number}")).spawn(move || usher.accept(&listener, number))?;
        }
        Ok(())
    }

    fn accept(&self, socket: &TcpListener, listener: usize) {
        loop {
            match socket.accept() {
                Ok((stream, peer)) => future::block_on(self.hand_over(stream, peer, listener)),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    thread::sleep(PAUSE_AFTER_ERROR);
                }
            }
        }
    }

    /// At the limit, a new connection waits for another to close, as in Kafka.
    async fn hand_over(&self, stream: TcpStream, peer: SocketAddr, listener: usize) {
        let slot = self.slots.acquire_arc().await;
        let shards = ShardId::all(self.connections.len());
        let shard = shards.min_by_key(|shard| self.connections[shard.index()].get()).unwrap_or(ShardId::FIRST);
        let seat = Seat { shard_connections: self.connections[shard.index()].clone(), _slot: slot };
        seat.shard_connections.inc();
        self.shards.send(shard, Accepted { stream, peer, listener, seat }).await;
    }
}
