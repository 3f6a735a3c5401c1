//! The producers of one partition.
//!
//! The table follows the log's end, so that checks see pending batches. An undo list leads back to the committed state.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use super::producer::{Producer, Verdict};
use super::unstable::Unstable;
use crate::wire::{AbortedRange, BatchHeader, Marker, Offset, ProducerId, Refusal};

/// Past this, the eighth that has been silent longest is forgotten, as if it had expired.
pub(super) const MAX_PRODUCERS: usize = 100_000;

#[derive(Default)]
pub(super) struct Producers {
    /// Boxed, since a node has room for eleven and most partitions have one producer.
    table: BTreeMap<ProducerId, Box<Producer>>,
    /// For each batch that is not committed: its offset, and its producer's state before it.
    undo: VecDeque<(Offset, ProducerId, Option<Producer>)>,
    unstable: Unstable,
}

impl Producers {
    pub fn restore(committed: Vec<(ProducerId, Producer)>) -> Self {
        let unstable = Unstable::new(committed.iter().filter_map(|(_, producer)| producer.open_since));
        let table = committed.into_iter().map(|(id, producer)| (id, Box::new(producer))).collect();
        Self { table, undo: VecDeque::new(), unstable }
    }

    pub fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.table.get(&id).map(Box::as_ref)
    }

    pub fn count(&self) -> usize {
        self.table.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ProducerId, &Producer)> {
        self.table.iter().map(|(id, producer)| (*id, producer.as_ref()))
    }

    pub fn unstable(&self) -> &Unstable {
        &self.unstable
    }

    /// A producer that has expired by `expired_ms` counts as unknown.
    pub fn check(&self, batch: &BatchHeader, expired_ms: i64) -> Result<Verdict, Refusal> {
        let Some(stamp) = batch.producer else { return Ok(Verdict::InSequence) };
        let known = self.get(stamp.id).filter(|known| known.is_live(expired_ms));
        known.map_or(Ok(Verdict::Unknown), |known| known.check_batch(stamp, batch))
    }

    /// Takes note of a batch at the log's end, and of the marker that it holds.
    pub fn record(&mut self, batch: &BatchHeader, marker: Option<Marker>, time_ms: i64) {
        let Some(stamp) = batch.producer else { return };
        let (before, producer) = match self.table.entry(stamp.id) {
            Entry::Occupied(slot) => (Some(**slot.get()), slot.into_mut()),
            Entry::Vacant(slot) => (None, slot.insert(Box::new(Producer::new(stamp.epoch)))),
        };
        let open_before = producer.open_since;
        producer.record(stamp, batch, marker, time_ms);
        match (open_before, producer.open_since) {
            (None, Some(first_offset)) => self.unstable.open(first_offset),
            (Some(first_offset), None) => {
                let aborts = marker.is_some_and(|marker| !marker.commits);
                self.unstable.end(first_offset, batch.base_offset, aborts.then_some(stamp.id));
            }
            _ => {}
        }
        self.undo.push_back((batch.base_offset, stamp.id, before));
        if self.table.len() > MAX_PRODUCERS {
            self.forget_the_longest_silent();
        }
    }

    fn forget_the_longest_silent(&mut self) {
        let closed = self.table.values().filter(|producer| producer.open_since.is_none());
        let mut last_offsets: Vec<_> = closed.map(|producer| producer.last_offset).collect();
        if last_offsets.len() > MAX_PRODUCERS / 8 {
            let horizon = *last_offsets.select_nth_unstable(MAX_PRODUCERS / 8).1;
            self.table.retain(|_, producer| producer.last_offset >= horizon || producer.open_since.is_some());
        }
    }

    /// Takes back the batches from this offset on.
    pub fn truncate(&mut self, end: Offset) {
        while let Some((_, id, before)) = self.undo.pop_back_if(|(offset, ..)| *offset >= end) {
            put_back(&mut self.table, id, before);
        }
        self.unstable.truncate(end);
    }

    /// Gives `note` each transaction whose abort is now committed, in the order of their markers.
    pub fn commit(&mut self, high_watermark: Offset, note: impl FnMut(AbortedRange)) {
        while self.undo.pop_front_if(|(offset, ..)| *offset < high_watermark).is_some() {}
        self.unstable.commit(high_watermark, note);
    }

    pub fn expire(&mut self, expired_ms: i64) {
        self.table.retain(|_, producer| producer.is_needed(expired_ms));
    }

    /// Forgets the expired producers, and gives the others as the committed batches left them.
    pub fn checkpoint(&mut self, expired_ms: i64) -> Vec<(ProducerId, Producer)> {
        self.expire(expired_ms);
        self.undo.shrink_to_fit();
        self.unstable.shrink();
        let mut committed = self.table.clone();
        self.undo.iter().rev().for_each(|(_, id, before)| put_back(&mut committed, *id, *before));
        committed.into_iter().map(|(id, producer)| (id, *producer)).collect()
    }
}

fn put_back(table: &mut BTreeMap<ProducerId, Box<Producer>>, id: ProducerId, before: Option<Producer>) {
    match before {
        Some(before) => table.insert(id, Box::new(before)),
        None => table.remove(&id),
    };
}

#[cfg(test)]
mod tests;
