//! The transactions that hold back the last stable offset: those that are open, and those whose markers are not
//! committed yet.

use std::collections::{BTreeSet, VecDeque};

use crate::wire::{AbortedRange, Offset, ProducerId};

struct Ending {
    first_offset: Offset,
    marker_offset: Offset,
    aborted_by: Option<ProducerId>,
}

#[derive(Default)]
pub(super) struct Unstable {
    first_offsets: BTreeSet<Offset>,
    endings: VecDeque<Ending>,
}

impl Unstable {
    pub fn new(first_offsets: impl Iterator<Item = Offset>) -> Self {
        Self { first_offsets: first_offsets.collect(), endings: VecDeque::new() }
    }

    pub fn count(&self) -> usize {
        self.first_offsets.len()
    }

    /// Where the oldest begins, or `end` if none begins before that.
    pub fn stable_offset(&self, end: Offset) -> Offset {
        self.first_offsets.first().map_or(end, |first| end.min(*first))
    }

    pub fn open(&mut self, first_offset: Offset) {
        self.first_offsets.insert(first_offset);
    }

    pub fn end(&mut self, first_offset: Offset, marker_offset: Offset, aborted_by: Option<ProducerId>) {
        self.endings.push_back(Ending { first_offset, marker_offset, aborted_by });
    }

    pub fn truncate(&mut self, end: Offset) {
        self.first_offsets.split_off(&end);
        while self.endings.pop_back_if(|ending| ending.marker_offset >= end).is_some() {}
    }

    pub fn commit(&mut self, high_watermark: Offset, mut note: impl FnMut(AbortedRange)) {
        while let Some(Ending { first_offset, marker_offset, aborted_by }) =
            self.endings.pop_front_if(|ending| ending.marker_offset < high_watermark)
        {
            self.first_offsets.remove(&first_offset);
            if let Some(producer_id) = aborted_by {
                let stable_offset = self.stable_offset(marker_offset + 1);
                note(AbortedRange { producer_id, first_offset, marker_offset, stable_offset });
            }
        }
    }

    pub fn shrink(&mut self) {
        self.endings.shrink_to_fit();
    }
}
