//! How busy a reactor is, how long work waits for it, and how full its budgets are.
//!
//! All is sampled when the executor is nudged, so it costs a request nothing and an idle shard no further wake-up.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};

use super::budget::Budget;
use super::latencies::Latencies;

/// A reactor that leaves a nudge unanswered for this long has stalled.
const STALL: Duration = Duration::from_millis(50);

type Seconds = Counter<f64, AtomicU64>;
type ByBudget<M> = Family<[(&'static str, &'static str); 1], M>;

#[derive(Clone, Default)]
pub struct LoadMetrics {
    pub busy: Seconds,
    /// The time that `busy` covers.
    pub watched: Seconds,
    pub stalls: Counter,
    delays: Latencies,
    budget_limits: ByBudget<Gauge>,
    budget_used: ByBudget<Gauge>,
    budget_waits: ByBudget<Counter>,
}

struct Watch {
    metrics: LoadMetrics,
    /// Each with what it has used, and its waits.
    budgets: Vec<(Rc<Budget>, Gauge, Counter)>,
    sampled: Instant,
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

impl LoadMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { busy, watched: _, stalls, delays, budget_limits, budget_used, budget_waits } = metrics.clone();
        registry.register_with_unit("reactor_busy", "Time that the shard was not asleep", Unit::Seconds, busy);
        let help = "How long work from another thread waited for the shard, sampled every 100 ms";
        registry.register_with_unit("reactor_delay", help, Unit::Seconds, delays);
        registry.register("reactor_stalls", "Times that such work waited for 50 ms or more", stalls);
        registry.register_with_unit("budget_limit", "Memory for one class of work", Unit::Bytes, budget_limits);
        registry.register_with_unit("budget_used", "The part of that memory in use", Unit::Bytes, budget_used);
        registry.register("budget_waits", "Times that work had to wait for that memory", budget_waits);
        metrics
    }

    /// Has this thread's executor keep the metrics from now on.
    pub fn watch(self, budgets: impl IntoIterator<Item = (&'static str, Rc<Budget>)>) {
        let watch = |(name, budget): (&'static str, Rc<Budget>)| {
            let label = [("budget", name)];
            self.budget_limits.get_or_create_owned(&label).set(budget.limit_bytes() as i64);
            (budget, self.budget_used.get_or_create_owned(&label), self.budget_waits.get_or_create_owned(&label))
        };
        let budgets = budgets.into_iter().map(watch).collect();
        WATCH.set(Some(Watch { metrics: self, budgets, sampled: Instant::now() }));
    }
}

pub(super) fn sample(nudged: Instant) {
    WATCH.with_borrow_mut(|watch| {
        let Some(Watch { metrics, budgets, sampled }) = watch else { return };
        let now = Instant::now();
        // Recovery blocks the reactor before the watch begins, and is no stall.
        let (elapsed, delay) = (now - *sampled, now - nudged.max(*sampled));
        *sampled = now;
        metrics.busy.inc_by(glommio::executor().executor_stats().total_runtime().min(elapsed).as_secs_f64());
        metrics.watched.inc_by(elapsed.as_secs_f64());
        metrics.delays.observe(delay);
        metrics.stalls.inc_by((delay >= STALL).into());
        for (budget, used, waits) in budgets {
            used.set(budget.used_bytes() as i64);
            waits.inner().store(budget.wait_count(), Ordering::Relaxed);
        }
    });
}

#[cfg(test)]
mod tests {
    use std::{io, sync, thread};

    use futures_lite::future;

    use super::*;
    use crate::runtime::executor;

    #[test]
    fn blocked_reactor_counts_as_busy_and_stalled_and_a_spent_budget_as_waited_for() {
        let (sender, done) = sync::mpsc::channel();
        let main = move || async move {
            let (metrics, budget, label) = (LoadMetrics::default(), Budget::new(10), [("budget", "small")]);
            metrics.clone().watch([("small", Rc::clone(&budget))]);
            let _claim = budget.reserve(7).await;
            assert!(future::poll_once(budget.reserve(7)).await.is_none());
            while metrics.stalls.get() == 0 || metrics.busy.get() < 0.2 {
                thread::sleep(Duration::from_millis(300));
                executor::sleep(Duration::from_millis(1)).await;
            }
            let used = metrics.budget_used.get_or_create(&label).get();
            sender.send((used, metrics.budget_waits.get_or_create(&label).get())).map_err(io::Error::other)
        };
        executor::start("test".into(), None, main, |error| panic!("{error}")).unwrap();
        assert_eq!(done.recv_timeout(Duration::from_secs(60)), Ok((7, 1)));
    }
}
