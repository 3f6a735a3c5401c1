//! Times each batch from when it was due, not from when it could be sent, until it is acknowledged and until it is read.

use std::collections::HashMap;
use std::time::Instant;

use hdrhistogram::Histogram;

use super::batch::BatchId;

const SIGNIFICANT_DIGITS: u8 = 3;
const HOUR_US: u64 = 3_600_000_000;

/// A batch's partition, and its identity there.
pub type Key = (i32, BatchId);

#[derive(Clone, Default)]
pub struct Stopwatch {
    pub to_acknowledgement: Lap,
    pub to_read: Lap,
}

#[derive(Clone)]
pub struct Lap {
    due_at: HashMap<Key, Instant>,
    times_us: Histogram<u64>,
}

pub struct Latencies {
    pub to_acknowledgement_us: Histogram<u64>,
    pub to_read_us: Histogram<u64>,
}

impl Stopwatch {
    pub fn start(&mut self, batch: Key, due_at: Instant) {
        self.to_acknowledgement.due_at.insert(batch, due_at);
        self.to_read.due_at.insert(batch, due_at);
    }

    pub fn is_running(&self) -> bool {
        !self.to_acknowledgement.due_at.is_empty() || !self.to_read.due_at.is_empty()
    }

    pub fn into_latencies(self) -> Latencies {
        Latencies { to_acknowledgement_us: self.to_acknowledgement.times_us, to_read_us: self.to_read.times_us }
    }
}

impl Lap {
    /// Ignores a batch that was sent before the timing began.
    pub fn stop(&mut self, batch: Key) {
        if let Some(due_at) = self.due_at.remove(&batch) {
            self.times_us.saturating_record(due_at.elapsed().as_micros() as u64);
        }
    }
}

impl Default for Lap {
    fn default() -> Self {
        let times_us = Histogram::new_with_max(HOUR_US, SIGNIFICANT_DIGITS).expect("the bounds are valid");
        Self { due_at: HashMap::new(), times_us }
    }
}

pub fn quantile_ms(times_us: &Histogram<u64>, quantile: f64) -> f64 {
    times_us.value_at_quantile(quantile) as f64 / 1000.0
}
