//! What the group coordinators of one shard count between them.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::wire::insight::CauseKind;

#[derive(Clone, Default)]
pub struct GroupMetrics {
    rebalances: Family<[(&'static str, String); 1], Counter>,
}

impl GroupMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        // The commonest is there from the start, so that a query finds the metric.
        drop(metrics.rebalances.get_or_create(&[("cause", CauseKind::Joined.name())]));
        registry.register("rebalances", "Rebalances that have ended, by their first cause", metrics.rebalances.clone());
        metrics
    }

    pub(super) fn count_rebalance(&self, cause: CauseKind) {
        self.rebalances.get_or_create(&[("cause", cause.name())]).inc();
    }
}
