//! Chooses the batches whose keys are read, so that reading them takes a fixed small part of the core.

use std::time::Duration;

use super::sketch::Sketch;
use crate::runtime::clock::Moment;
use crate::wire::{BatchHeader, ValidBatch};

const INTERVAL: Duration = Duration::from_secs(1);
/// For each interval. Costs are estimates, since no state machine reads a clock.
const BUDGET_NS: u64 = 3_000_000;
const BATCH_NS: u64 = 300;
const RECORD_NS: u64 = 20;
const KEY_NS: u64 = 100;
const COMPRESSED_BYTE_NS: u64 = 5;
const EXPANDED_BYTE_NS: u64 = 1;
/// About so many of a larger batch's keys are counted.
const KEYS_PER_BATCH: u32 = 1024;

pub(super) struct Sampler {
    /// One batch in so many is read.
    stride: u64,
    /// It is drawn at random, since producers write to their partitions in a fixed order.
    skips: u64,
    offered_ns: u64,
    spent_ns: u64,
    began: Moment,
    random: fastrand::Rng,
}

impl Default for Sampler {
    fn default() -> Self {
        let (began, random) = (Moment::default(), fastrand::Rng::with_seed(0));
        Self { stride: 1, skips: 0, offered_ns: 0, spent_ns: 0, began, random }
    }
}

impl Sampler {
    /// If the batch is to be read, how many batches it stands for.
    pub fn take(&mut self, header: &BatchHeader, now: Moment) -> Option<f64> {
        if self.began + INTERVAL <= now {
            let intervals = now.since(self.began).div_duration_f64(INTERVAL);
            self.stride = ((self.offered_ns as f64 / intervals) as u64).div_ceil(BUDGET_NS).clamp(1, u32::MAX.into());
            (self.offered_ns, self.spent_ns, self.began) = (0, 0, now);
            self.skips = self.random.u64(..self.stride);
        }
        let cost_ns = cost_ns(header);
        self.offered_ns = self.offered_ns.saturating_add(cost_ns);
        if self.skips > 0 {
            self.skips -= 1;
            return None;
        }
        let weight = self.stride as f64;
        self.spend(cost_ns);
        Some(weight)
    }

    fn spend(&mut self, cost_ns: u64) {
        self.spent_ns += cost_ns;
        // The load has risen within the interval.
        if self.spent_ns > BUDGET_NS {
            (self.stride, self.spent_ns) = (self.stride.saturating_mul(4).min(u32::MAX.into()), 0);
        }
        self.skips = self.random.u64(..2 * self.stride - 1);
    }

    pub fn read(&mut self, batch: &ValidBatch, weight: f64, sketch: &mut Sketch) {
        let stride = (batch.header().record_count as u32).div_ceil(KEYS_PER_BATCH).max(1);
        let size_bytes = batch.for_each_key(|key| {
            if self.random.u32(..stride) == 0 {
                sketch.add(key, weight * f64::from(stride));
            }
        });
        // No header says how far a batch expands, so those that were passed over are taken to be like this one.
        if batch.header().is_compressed() {
            let cost_ns = size_bytes as u64 * EXPANDED_BYTE_NS;
            self.offered_ns = self.offered_ns.saturating_add((cost_ns as f64 * weight) as u64);
            self.spend(cost_ns);
        }
    }
}

fn cost_ns(header: &BatchHeader) -> u64 {
    let records = header.record_count as u64;
    let expansion_ns = if header.is_compressed() { header.size_bytes as u64 * COMPRESSED_BYTE_NS } else { 0 };
    BATCH_NS + records * RECORD_NS + records.min(KEYS_PER_BATCH.into()) * KEY_NS + expansion_ns
}
