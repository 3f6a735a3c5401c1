//! The first reading of a pass: which of the records that were never compacted are the newest of their keys.
//!
//! Records are numbered as they come, and each has a bit that says whether it stays. So the second reading hashes no
//! key of this range again, and expands no batch of it that stays or goes whole.

use std::ops::Range;

use super::keys::KeyTable;
use crate::wire::{AbortedRange, BatchHeader, IntactBatch, Offset, Refusal};

/// The share of the memory that is for the bits.
const BITS_SHARE: usize = 32;

pub(super) struct Survey {
    /// It ends early if memory runs out.
    pub range: Range<Offset>,
    pub first_tombstone: Option<Offset>,
    keys: KeyTable,
    stays: Vec<u64>,
    record_count: u32,
    /// By producer, and then by offset.
    aborted: Vec<AbortedRange>,
}

impl Survey {
    /// `aborted` must hold every aborted transaction with a record in the range.
    pub fn new(range: Range<Offset>, mut aborted: Vec<AbortedRange>, max_bytes: usize, secret: &[u8; 16]) -> Self {
        let most_records = most_records(&range);
        let stays = vec![0; most_records.div_ceil(64).min(max_bytes / BITS_SHARE / 8).max(1)];
        let keys = KeyTable::new(most_records, max_bytes - max_bytes / BITS_SHARE, secret);
        aborted.sort_unstable_by_key(|range| (range.producer_id, range.marker_offset));
        Self { range, first_tombstone: None, keys, stays, record_count: 0, aborted }
    }

    /// About how much memory [`Self::new`] takes.
    pub fn size_bytes(range: &Range<Offset>, max_bytes: usize) -> usize {
        KeyTable::size_bytes(most_records(range), max_bytes)
    }

    /// Takes the log's batches in order.
    pub fn take(&mut self, batch: IntactBatch<'_>) -> Result<(), Refusal> {
        let header = batch.header();
        if header.is_control() || header.next_offset() <= self.range.start || header.base_offset >= self.range.end {
            return Ok(());
        }
        let is_aborted = self.is_aborted(header);
        batch.visit(|record| {
            if !self.range.contains(&record.offset) {
                return;
            }
            let number = self.record_count;
            if self.keys.is_full() || number as usize == 64 * self.stays.len() {
                self.range.end = record.offset;
                return;
            }
            self.record_count += 1;
            let Some(key) = record.key.filter(|_| !is_aborted) else { return };
            self.flip(number);
            if let Some(older) = self.keys.insert(key, number) {
                self.flip(older);
            }
            if record.is_tombstone {
                self.first_tombstone.get_or_insert(record.offset);
            }
        })
    }

    fn is_aborted(&self, batch: &BatchHeader) -> bool {
        let Some(producer) = batch.producer.filter(|_| batch.is_transactional()) else { return false };
        let is_before = |it: &AbortedRange| (it.producer_id, it.marker_offset) < (producer.id, batch.base_offset);
        let next = self.aborted.get(self.aborted.partition_point(is_before));
        next.is_some_and(|range| range.producer_id == producer.id && range.first_offset <= batch.base_offset)
    }

    fn flip(&mut self, number: u32) {
        self.stays[number as usize / 64] ^= 1 << (number % 64);
    }

    /// Of the records in the range, counted from zero.
    pub fn stays(&self, number: u32) -> bool {
        self.stays.get(number as usize / 64).is_none_or(|word| word >> (number % 64) & 1 == 1)
    }

    /// Whether the range has a record with this key, other than an aborted one.
    pub fn has_key(&self, key: &[u8]) -> bool {
        self.record_count > 0 && self.keys.contains(key)
    }
}

fn most_records(range: &Range<Offset>) -> usize {
    (range.end - range.start).min(i32::MAX.into()) as usize
}
