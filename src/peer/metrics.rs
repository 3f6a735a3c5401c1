//! What a shard's links count.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};

#[derive(Clone, Default)]
pub struct PeerMetrics {
    pub(super) sent_bytes: Counter,
    pub(super) received_bytes: Counter,
    pub(super) dropped_messages: Counter,
    pub(super) links: Gauge,
}

impl PeerMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { sent_bytes, received_bytes, dropped_messages, links } = metrics.clone();
        registry.register_with_unit("peer_sent", "Frames sent to other nodes", Unit::Bytes, sent_bytes);
        registry.register_with_unit("peer_received", "Frames received from other nodes", Unit::Bytes, received_bytes);
        registry.register("peer_dropped_messages", "Messages that found no link, or its queue full", dropped_messages);
        registry.register("peer_links", "Open connections with other nodes", links);
        metrics
    }

    pub(super) async fn count_link<T>(&self, lifetime: impl Future<Output = T>) -> T {
        self.links.inc();
        let end = lifetime.await;
        self.links.dec();
        end
    }
}
