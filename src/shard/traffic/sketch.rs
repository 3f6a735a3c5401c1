//! The heaviest keys of one partition in fixed space, by the Space-Saving algorithm.
//!
//! Any key with more than one part in [`COUNTERS`] of the weight is among them. Shares are lower bounds.

use crate::wire::crc32c;
use crate::wire::insight::{KeySample, SampledKey};

const COUNTERS: usize = 16;
const KEPT_BYTES: usize = 128;

#[derive(Clone, Copy)]
struct Counter {
    /// The whole key's checksum and length.
    name: (u32, usize),
    weight: f64,
    /// The part of the weight that it took over from the key that it displaced.
    inherited: f64,
}

pub(super) struct Sketch {
    counters: [Counter; COUNTERS],
    beginnings: [[u8; KEPT_BYTES]; COUNTERS],
    unkeyed: f64,
}

impl Default for Sketch {
    fn default() -> Self {
        // The first stands for the empty key, which has this name.
        let counter = Counter { name: (0, 0), weight: 0.0, inherited: 0.0 };
        Self { counters: [counter; COUNTERS], beginnings: [[0; KEPT_BYTES]; COUNTERS], unkeyed: 0.0 }
    }
}

impl Sketch {
    pub fn add(&mut self, key: Option<&[u8]>, weight: f64) {
        let Some(key) = key else { return self.unkeyed += weight };
        let name = (crc32c(key), key.len());
        if let Some(counter) = self.counters.iter_mut().find(|counter| counter.name == name) {
            return counter.weight += weight;
        }
        let all = self.counters.iter_mut().zip(&mut self.beginnings);
        if let Some((lightest, beginning)) = all.min_by(|(one, _), (other, _)| one.weight.total_cmp(&other.weight)) {
            *lightest = Counter { name, weight: lightest.weight + weight, inherited: lightest.weight };
            let kept = key.len().min(KEPT_BYTES);
            beginning[..kept].copy_from_slice(&key[..kept]);
        }
    }

    pub fn scale(&mut self, factor: f64) {
        self.unkeyed *= factor;
        for counter in &mut self.counters {
            (counter.weight, counter.inherited) = (counter.weight * factor, counter.inherited * factor);
        }
    }

    pub fn sample(&self) -> KeySample {
        let total = self.unkeyed + self.counters.iter().map(|counter| counter.weight).sum::<f64>();
        let share = |weight: f64| weight / total.max(f64::MIN_POSITIVE);
        let show = |(counter, beginning): (&Counter, &[u8; KEPT_BYTES])| SampledKey {
            bytes: beginning[..counter.name.1.min(KEPT_BYTES)].to_vec(),
            is_cut: counter.name.1 > KEPT_BYTES,
            share: share(counter.weight - counter.inherited),
        };
        let keys = self.counters.iter().zip(&self.beginnings).map(show);
        let mut heaviest: Vec<_> = keys.filter(|key| key.share > 0.0).collect();
        heaviest.sort_by(|one, other| other.share.total_cmp(&one.share));
        KeySample { heaviest, unkeyed_share: share(self.unkeyed) }
    }
}
