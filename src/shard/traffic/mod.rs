//! How much each partition here is written to, and under which keys.
//!
//! It may use the folders below `shard`. Records and bytes are counted exactly, and keys from a sample whose cost is
//! bounded for the whole shard. A partition that is not written to takes no memory here.

mod sampler;
mod sketch;

use std::time::Duration;

use rustc_hash::FxHashMap;

use self::sampler::Sampler;
use self::sketch::Sketch;
use crate::runtime::clock::Moment;
use crate::wire::insight::{AVERAGE_SECONDS, KeySample, fading};
use crate::wire::{ReplicaId, ValidBatch};

/// A sketch takes 2.5 KB. When all are taken, the busiest partitions keep theirs.
const MAX_SKETCHES: usize = 1024;
const FADE_INTERVAL: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// Sums that fade with time.
struct Tally {
    records: f64,
    bytes: f64,
    faded_at: Moment,
    since: Moment,
    sketch: Option<Box<Sketch>>,
}

impl Tally {
    fn left_at(&self, now: Moment) -> f64 {
        fading(now.since(self.faded_at).as_secs_f64())
    }

    fn fade(&mut self, now: Moment) {
        let left = self.left_at(now);
        (self.records, self.bytes, self.faded_at) = (self.records * left, self.bytes * left, now);
        self.sketch.iter_mut().for_each(|sketch| sketch.scale(left));
    }
}

/// A second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    pub records: f64,
    pub bytes: f64,
    /// The averages take the time before this for idle.
    pub counted: Duration,
    /// Since the last write, to within a second.
    pub idle: Duration,
}

#[derive(Default)]
pub(super) struct Traffic {
    tallies: FxHashMap<ReplicaId, Tally>,
    sketch_count: usize,
    sampler: Sampler,
    next_sweep: Moment,
}

impl Traffic {
    pub fn note(&mut self, replica: ReplicaId, batch: &ValidBatch, now: Moment) {
        let header = batch.header();
        let new = || Tally { records: 0.0, bytes: 0.0, faded_at: now, since: now, sketch: None };
        let tally = self.tallies.entry(replica).or_insert_with(new);
        if tally.faded_at + FADE_INTERVAL <= now {
            tally.fade(now);
        }
        tally.records += f64::from(header.record_count);
        tally.bytes += header.size_bytes as f64;
        let Some(weight) = self.sampler.take(header, now) else { return };
        if tally.sketch.is_none() && self.sketch_count < MAX_SKETCHES {
            self.sketch_count += 1;
            tally.sketch = Some(Box::default());
        }
        if let Some(sketch) = &mut tally.sketch {
            self.sampler.read(batch, weight, sketch);
        }
    }

    pub fn rates(&self, replica: ReplicaId, now: Moment) -> Rates {
        self.tallies.get(&replica).map_or_else(Rates::default, |tally| {
            let part = tally.left_at(now) / AVERAGE_SECONDS;
            Rates {
                records: tally.records * part,
                bytes: tally.bytes * part,
                counted: now.since(tally.since),
                idle: now.since(tally.faded_at),
            }
        })
    }

    pub fn keys(&self, replica: ReplicaId) -> KeySample {
        self.tallies.get(&replica).and_then(|tally| Some(tally.sketch.as_ref()?.sample())).unwrap_or_default()
    }

    /// The partitions with a sketch, which the busiest are among.
    pub fn sketched(&self) -> impl Iterator<Item = ReplicaId> {
        self.tallies.iter().filter(|(_, tally)| tally.sketch.is_some()).map(|(replica, _)| *replica)
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        (!self.tallies.is_empty()).then_some(self.next_sweep)
    }

    pub fn advance(&mut self, now: Moment) {
        if self.poll_timeout().is_none_or(|due| now < due) {
            return;
        }
        self.next_sweep = now + SWEEP_INTERVAL;
        self.tallies.retain(|_, tally| now < tally.faded_at + FORGOTTEN_AFTER);
        self.tallies.shrink_to(2 * self.tallies.len());
        let mut sketched: Vec<_> = self.tallies.values_mut().filter(|tally| tally.sketch.is_some()).collect();
        if sketched.len() == MAX_SKETCHES {
            let recent = |tally: &Tally| tally.records * tally.left_at(now);
            sketched.sort_by(|one, other| recent(other).total_cmp(&recent(one)));
            sketched.drain(MAX_SKETCHES * 3 / 4..).for_each(|tally| tally.sketch = None);
        }
        self.sketch_count = sketched.len();
    }
}

#[cfg(test)]
mod tests;
