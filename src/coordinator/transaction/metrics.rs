//! What the coordinators of one shard count between them.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::record::State;

#[derive(Clone, Default)]
pub struct TransactionMetrics {
    pub(super) commits: Counter,
    pub(super) aborts: Counter,
    pub(super) timeouts: Counter,
    pub(super) refusals: Counter,
    pub(super) ids: Gauge,
    pub(super) open: Gauge,
    pub(super) ending: Gauge,
}

impl TransactionMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { commits, aborts, timeouts, refusals, ids, open, ending } = metrics.clone();
        registry.register("commits", "Decisions to commit", commits);
        registry.register("aborts", "Decisions to abort, whatever the cause", aborts);
        registry.register("timeouts", "Transactions that were aborted for their timeout", timeouts);
        registry.register("refusals", "Ids and partitions that a coordinator had no room for", refusals);
        registry.register("ids", "Transactional ids that the coordinators here hold", ids);
        registry.register("open", "Those whose transaction is open", open);
        registry.register("ending", "Those whose transaction is decided, and waits for its markers", ending);
        metrics
    }

    /// An id in this state has come (1) or gone (-1).
    pub(super) fn count(&self, state: State, change: i64) {
        self.ids.inc_by(change);
        if state == State::Ongoing {
            self.open.inc_by(change);
        } else if state.is_ending() {
            self.ending.inc_by(change);
        }
    }

    /// Clients decide how many there are, so the log gets the 1st, 2nd, 4th and so on.
    pub(super) fn report_refusal(&self, cause: std::fmt::Arguments<'_>) {
        if (self.refusals.inc() + 1).is_power_of_two() {
            tracing::warn!("{cause}");
        }
    }
}
