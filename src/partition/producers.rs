//! Each idempotent producer's epoch and last batches in one partition.
//!
//! The table follows the log's end, so that checks see pending batches. An undo list leads back to the committed state.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use rkyv::{Archive, Deserialize, Serialize};

use crate::wire::{BatchHeader, ErrorCode, Offset, ProducerId, ProducerStamp, Refusal};

/// Clients keep at most this many requests in flight.
const REMEMBERED_BATCHES: usize = 5;

/// Past this, the eighth that has been silent longest is forgotten, as if it had expired.
const MAX_PRODUCERS: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) struct Remembered {
    first_sequence: i32,
    last_offset_delta: i32,
    pub base_offset: Offset,
    pub max_timestamp_ms: i64,
}

impl Remembered {
    /// Sequences wrap from `i32::MAX` to zero.
    fn next_sequence(&self) -> i32 {
        self.first_sequence.wrapping_add(self.last_offset_delta).wrapping_add(1) & i32::MAX
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) struct Producer {
    epoch: i16,
    last_write_ms: i64,
    /// Newest first. A producer with fewer batches repeats its oldest.
    batches: [Remembered; REMEMBERED_BATCHES],
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The producer is new here, or has expired, so any sequence may follow.
    Unknown,
    InSequence,
    Duplicate(Remembered),
}

#[derive(Default)]
pub(super) struct Producers {
    table: BTreeMap<ProducerId, Producer>,
    /// For each batch that is not committed: its offset, and its producer's state before it.
    undo: VecDeque<(Offset, ProducerId, Option<Producer>)>,
}

impl Producers {
    pub fn restore(committed: Vec<(ProducerId, Producer)>) -> Self {
        Self { table: committed.into_iter().collect(), undo: VecDeque::new() }
    }

    /// A producer that last wrote at or before `expired_ms` counts as unknown.
    pub fn check(&self, stamp: ProducerStamp, last_offset_delta: i32, expired_ms: i64) -> Result<Verdict, Refusal> {
        let Some(known) = self.table.get(&stamp.id).filter(|known| known.last_write_ms > expired_ms) else {
            return Ok(Verdict::Unknown);
        };
        let ProducerStamp { id, epoch, first_sequence } = stamp;
        if epoch < known.epoch {
            let message = format!("producer {id} sent epoch {epoch}, but has already used epoch {}", known.epoch);
            return Err(Refusal::new(ErrorCode::InvalidProducerEpoch, message));
        }
        let expected = if epoch == known.epoch { known.batches[0].next_sequence() } else { 0 };
        if first_sequence == expected {
            return Ok(Verdict::InSequence);
        }
        let is_same = |batch: &&Remembered| {
            (batch.first_sequence, batch.last_offset_delta) == (first_sequence, last_offset_delta)
        };
        known
            .batches
            .iter()
            .find(is_same)
            .filter(|_| epoch == known.epoch)
            .map(|batch| Verdict::Duplicate(*batch))
            .ok_or_else(|| {
                let message =
                    format!("producer {id} sent sequence {first_sequence} in epoch {epoch}, but {expected} is next");
                Refusal::new(ErrorCode::OutOfOrderSequenceNumber, message)
            })
    }

    /// Takes note of a batch at the log's end.
    pub fn record(&mut self, batch: &BatchHeader, time_ms: i64) {
        let Some(ProducerStamp { id, epoch, first_sequence }) = batch.producer else { return };
        let BatchHeader { base_offset, last_offset_delta, max_timestamp_ms, .. } = *batch;
        let newest = Remembered { first_sequence, last_offset_delta, base_offset, max_timestamp_ms };
        let mut after = Producer { epoch, last_write_ms: time_ms, batches: [newest; REMEMBERED_BATCHES] };
        let before = match self.table.entry(id) {
            Entry::Occupied(mut slot) => {
                let known = slot.get();
                if known.epoch == epoch && known.batches[0].next_sequence() == first_sequence {
                    after.batches[1..].copy_from_slice(&known.batches[..REMEMBERED_BATCHES - 1]);
                }
                Some(slot.insert(after))
            }
            Entry::Vacant(slot) => {
                slot.insert(after);
                None
            }
        };
        self.undo.push_back((base_offset, id, before));
        if self.table.len() > MAX_PRODUCERS {
            self.forget_the_longest_silent();
        }
    }

    fn forget_the_longest_silent(&mut self) {
        let mut last_offsets: Vec<_> = self.table.values().map(|producer| producer.batches[0].base_offset).collect();
        let horizon = *last_offsets.select_nth_unstable(MAX_PRODUCERS / 8).1;
        self.table.retain(|_, producer| producer.batches[0].base_offset >= horizon);
    }

    /// Takes back the batches from this offset on.
    pub fn truncate(&mut self, end: Offset) {
        while let Some((_, id, before)) = self.undo.pop_back_if(|(offset, ..)| *offset >= end) {
            put_back(&mut self.table, id, before);
        }
    }

    pub fn commit(&mut self, high_watermark: Offset) {
        while self.undo.pop_front_if(|(offset, ..)| *offset < high_watermark).is_some() {}
    }

    /// Forgets the expired producers, and gives the others as the committed batches left them.
    pub fn checkpoint(&mut self, expired_ms: i64) -> Vec<(ProducerId, Producer)> {
        self.table.retain(|_, producer| producer.last_write_ms > expired_ms);
        self.undo.shrink_to_fit();
        let mut committed = self.table.clone();
        self.undo.iter().rev().for_each(|(_, id, before)| put_back(&mut committed, *id, *before));
        committed.into_iter().collect()
    }
}

fn put_back(table: &mut BTreeMap<ProducerId, Producer>, id: ProducerId, before: Option<Producer>) {
    match before {
        Some(before) => table.insert(id, before),
        None => table.remove(&id),
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::BatchBuilder;

    fn stamp(id: i64, first_sequence: i32) -> ProducerStamp {
        ProducerStamp { id: ProducerId(id), epoch: 0, first_sequence }
    }

    fn record(producers: &mut Producers, stamp: ProducerStamp, offset: i64) {
        let mut builder = BatchBuilder::new(0);
        builder.producer(stamp);
        builder.push(None, None);
        producers.record(&builder.finish().unwrap().header().at(Offset(offset)), 100);
    }

    #[test]
    fn sequence_wraps_to_zero() {
        let mut producers = Producers::default();
        record(&mut producers, stamp(1, i32::MAX), 0);
        assert_eq!(producers.check(stamp(1, 0), 0, 0), Ok(Verdict::InSequence));
        assert_eq!(producers.check(stamp(1, 1), 0, 0).unwrap_err().code, ErrorCode::OutOfOrderSequenceNumber);
        assert_eq!(producers.check(stamp(1, 1), 0, 100), Ok(Verdict::Unknown));
    }

    #[test]
    fn checkpoint_leaves_out_pending_batches() {
        let mut producers = Producers::default();
        for (offset, stamp) in (0..).zip([stamp(1, 0), stamp(1, 1), stamp(2, 0), stamp(1, 2)]) {
            record(&mut producers, stamp, offset);
        }
        producers.commit(Offset(1));
        let restored = Producers::restore(producers.checkpoint(0));
        assert_eq!(restored.check(stamp(1, 1), 0, 0), Ok(Verdict::InSequence));
        assert_eq!(restored.check(stamp(2, 0), 0, 0), Ok(Verdict::Unknown));
        assert!(
            matches!(producers.check(stamp(1, 1), 0, 0), Ok(Verdict::Duplicate(batch)) if batch.base_offset == Offset(1))
        );
    }

    #[test]
    fn table_past_its_bound_forgets_the_longest_silent() {
        let mut producers = Producers::default();
        (0..=MAX_PRODUCERS as i64).for_each(|id| record(&mut producers, stamp(id, 0), id));
        assert!(producers.table.len() < MAX_PRODUCERS);
        assert_eq!(producers.check(stamp(0, 1), 0, 0), Ok(Verdict::Unknown));
        assert_eq!(producers.check(stamp(MAX_PRODUCERS as i64, 1), 0, 0), Ok(Verdict::InSequence));
    }
}
