//! How much of their quotas clients have used. A meter is shared by all shards, and charging it takes no lock.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::cluster::{Quota, QuotaKind};
use crate::runtime::clock::Moment;

/// Past this many, new clients share one meter for each kind and rate. Clients choose their ids freely.
const MAX_METERS: usize = 100_000;
/// How many meters each new one looks over, for those that nobody needs any more.
const SWEEP_STEP: usize = 4;

pub struct Meters {
    burst: Duration,
    /// Clients choose the names, so they are kept only as keyed hashes.
    hasher: RandomState,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    meters: BTreeMap<u64, Arc<AtomicU64>>,
    swept_to: u64,
}

/// One client's view of a meter.
pub struct Gauge {
    /// When all that was used will have been earned, in nanoseconds. The clock is set ahead by `burst`, so that zero
    /// stands for a full allowance.
    paid_until: Arc<AtomicU64>,
    /// A second's worth.
    rate: f64,
    burst: Duration,
}

impl Meters {
    pub(super) fn new(burst: Duration) -> Self {
        Self { burst, hasher: RandomState::new(), table: Mutex::default() }
    }

    /// A changed rate starts afresh, so that raising a quota frees its clients at once.
    pub fn gauge(&self, kind: QuotaKind, quota: Quota, now: Moment) -> Gauge {
        let key = |user, client_id| {
            self.hasher.hash_one::<(_, _, Option<&str>, Option<&str>)>((kind, quota.rate.to_bits(), user, client_id))
        };
        let own_key = key(quota.user, quota.client_id);
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        table.sweep(now);
        let has_room = table.meters.len() < MAX_METERS || table.meters.contains_key(&own_key);
        let meter = table.meters.entry(if has_room { own_key } else { key(None, None) }).or_default();
        let rate = if kind == QuotaKind::Request { quota.rate / 100.0 } else { quota.rate };
        Gauge { paid_until: Arc::clone(meter), rate, burst: self.burst }
    }
}

impl Table {
    fn sweep(&mut self, now: Moment) {
        for _ in 0..SWEEP_STEP {
            let Some((&key, meter)) = self.meters.range(self.swept_to..).next() else {
                self.swept_to = 0;
                continue;
            };
            if Arc::strong_count(meter) == 1 && meter.load(Ordering::Relaxed) <= nanoseconds(now) {
                self.meters.remove(&key);
            }
            self.swept_to = key.wrapping_add(1);
        }
    }
}

impl Gauge {
    /// `amount` is in bytes, or in seconds of a core. Returns how long the client must now hold back.
    pub fn charge(&self, amount: f64, now: Moment) -> Duration {
        let cost = (amount / self.rate * 1e9) as u64;
        let after = |before: u64| before.max(nanoseconds(now)).saturating_add(cost);
        let before = self.paid_until.update(Ordering::Relaxed, Ordering::Relaxed, after);
        Duration::from_nanos(after(before)).saturating_sub(Duration::from_nanos(nanoseconds(now)) + self.burst)
    }

    pub fn debt(&self, now: Moment) -> Duration {
        self.charge(0.0, now)
    }

    /// The most that a client can have saved up.
    pub fn burst_amount(&self) -> f64 {
        self.rate * self.burst.as_secs_f64()
    }
}

fn nanoseconds(now: Moment) -> u64 {
    now.since(Moment::default()).as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn of_user(user: &str) -> Quota<'_> {
        Quota { rate: 1000.0, user: Some(user), client_id: None }
    }

    #[test]
    fn connections_of_a_user_share_one_burst_and_then_one_rate() {
        let (meters, start) = (Meters::new(10 * SECOND), Moment::default());
        let [first, second, other] = ["a", "a", "b"].map(|user| meters.gauge(QuotaKind::Produce, of_user(user), start));
        assert_eq!(first.charge(10_000.0, start), Duration::ZERO);
        assert_eq!(second.charge(2000.0, start), 2 * SECOND);
        assert_eq!((first.debt(start + SECOND), other.debt(start)), (SECOND, Duration::ZERO));
        assert_eq!(first.charge(11_000.0, start + 100 * SECOND), SECOND);
    }

    #[test]
    fn debt_outlives_its_connection_and_a_paid_meter_does_not() {
        let (meters, start) = (Meters::new(SECOND), Moment::default());
        let gauge = |user: &str, now| meters.gauge(QuotaKind::Fetch, of_user(user), now);
        gauge("a", start).charge(5000.0, start);
        (0..100).for_each(|number| drop(gauge(&number.to_string(), start)));
        assert!(meters.table.lock().unwrap().meters.len() < 10);
        assert_eq!(gauge("a", start).debt(start), 4 * SECOND);
    }
}
