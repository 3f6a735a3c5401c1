//! The batches that producers send.

use fastrand::Rng;
use penstock::wire::{BatchBuilder, ProducerStamp, ValidBatch};

use crate::chance::Chance;

#[derive(Clone, Copy)]
pub struct Sizes {
    usual_bytes: usize,
    /// More than most journal files and segments hold.
    largest_bytes: usize,
    /// With a large unit, logs often end exactly on a block.
    unit_bytes: usize,
}

impl Sizes {
    pub fn random(random: &mut Rng) -> Self {
        Self {
            usual_bytes: random.pick(&[50, 500, 3000]),
            largest_bytes: random.pick(&[10, 40, 100]) << 10,
            unit_bytes: random.pick(&[1, 1, 1, 1024]),
        }
    }

    pub fn in_bulk(self) -> Self {
        Self { usual_bytes: 16 << 10, largest_bytes: 30 << 10, ..self }
    }

    /// `key` sets it apart from every other. Timestamps run ahead and behind, as those of several producers do.
    pub fn batch(self, key: &[u8], producer: Option<ProducerStamp>, wall_ms: i64, random: &mut Rng) -> ValidBatch {
        let (timestamp_ms, records) = (wall_ms + random.i64(-20..20), random.usize(1..=4));
        let most_bytes = if random.one_in(30) { self.largest_bytes } else { self.usual_bytes };
        let value_bytes = random.usize(..=most_bytes);
        let mut build = |value_bytes| {
            let mut builder = BatchBuilder::new(timestamp_ms);
            producer.into_iter().for_each(|stamp| builder.producer(stamp));
            builder.push(Some(key), Some(random.noise(value_bytes)));
            (1..records).for_each(|_| builder.push(None, None));
            builder.finish().expect("it has a record")
        };
        let batch = build(value_bytes);
        match batch.bytes().len() % self.unit_bytes {
            0 => batch,
            over_bytes => build(value_bytes + self.unit_bytes - over_bytes),
        }
    }
}
