//! A histogram of durations that takes no lock.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use serde::{Deserialize, Serialize};

const FIRST_BOUND_NS: u64 = 50_000;
/// Each is twice the last, up to 6.6 s. One more bucket takes the rest.
const BOUNDS: usize = 18;

/// One thread observes, and any may read.
#[derive(Clone, Debug, Default)]
pub struct Latencies(Arc<Buckets>);

#[derive(Debug, Default)]
struct Buckets {
    counts: [AtomicU64; BOUNDS + 1],
    sum_ns: AtomicU64,
}

/// What a [`Latencies`] has counted since the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LatencyCounts {
    /// How many fell in each bucket and in no earlier one. [`Self::bound_seconds`] gives the buckets.
    pub counts: [u64; BOUNDS + 1],
    pub sum_seconds: f64,
}

impl Latencies {
    pub fn observe(&self, duration: Duration) {
        let duration_ns = duration.as_nanos() as u64;
        let bucket = u64::BITS - (duration_ns.saturating_sub(1) / FIRST_BOUND_NS).leading_zeros();
        self.0.counts[BOUNDS.min(bucket as usize)].fetch_add(1, Ordering::Relaxed);
        self.0.sum_ns.fetch_add(duration_ns, Ordering::Relaxed);
    }

    pub fn read(&self) -> LatencyCounts {
        LatencyCounts {
            counts: self.0.counts.each_ref().map(|count| count.load(Ordering::Relaxed)),
            sum_seconds: self.0.sum_ns.load(Ordering::Relaxed) as f64 / 1e9,
        }
    }
}

impl LatencyCounts {
    /// The longest duration in a bucket. That of the last is infinite.
    pub fn bound_seconds(bucket: usize) -> f64 {
        if bucket < BOUNDS { (FIRST_BOUND_NS << bucket) as f64 / 1e9 } else { f64::INFINITY }
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn plus(self, other: Self) -> Self {
        let counts = std::array::from_fn(|bucket| self.counts[bucket] + other.counts[bucket]);
        Self { counts, sum_seconds: self.sum_seconds + other.sum_seconds }
    }

    pub fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let buckets: Vec<_> = (0..).map(Self::bound_seconds).zip(self.counts).collect();
        encoder.encode_histogram::<NoLabelSet>(self.sum_seconds, self.count(), &buckets, None)
    }
}

impl EncodeMetric for Latencies {
    fn encode(&self, encoder: MetricEncoder<'_>) -> fmt::Result {
        self.read().encode(encoder)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duration_falls_in_the_first_bucket_whose_bound_it_does_not_pass() {
        for duration_ns in [0, 1, 50_000, 50_001, 100_000, 100_001, 200_001, 6_553_600_000, 6_553_600_001, u64::MAX] {
            let latencies = Latencies::default();
            latencies.observe(Duration::from_nanos(duration_ns));
            let expected = (0..).position(|bucket| duration_ns as f64 / 1e9 <= LatencyCounts::bound_seconds(bucket));
            assert_eq!(latencies.read().counts.iter().position(|count| *count == 1), expected, "{duration_ns}");
        }
    }
}
