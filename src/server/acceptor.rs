//! Accepts connections on the first shard, and hands each to the shard that has the fewest.

use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_lock::{Semaphore, SemaphoreGuardArc};
use prometheus_client::metrics::gauge::Gauge;

use crate::runtime::executor;
use crate::runtime::mesh::{Mesh, ShardId};
use crate::runtime::socket::Acceptor;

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

pub(super) struct Usher {
    pub shards: Mesh<Accepted>,
    /// For each shard, how many it has.
    pub connections: Vec<Gauge>,
    pub slots: Arc<Semaphore>,
}

impl Usher {
    /// At the limit, new connections wait for others to close, as in Kafka.
    pub async fn accept(self: Rc<Self>, acceptor: Acceptor, listener: usize) {
        loop {
            let (stream, peer) = match acceptor.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    executor::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            let slot = self.slots.acquire_arc().await;
            let shard = ShardId::all(self.connections.len())
                .min_by_key(|shard| self.connections[shard.index()].get())
                .unwrap_or(ShardId::FIRST);
            let seat = Seat { shard_connections: self.connections[shard.index()].clone(), _slot: slot };
            seat.shard_connections.inc();
            self.shards.send(shard, Accepted { stream, peer, listener, seat }).await;
            executor::yield_if_needed().await;
        }
    }
}
