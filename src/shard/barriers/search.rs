//! Finds a log's last visible record. Some clients commit one past the last record that they were handed, so a barrier
//! behind a marker or an aborted record would never be reached.
//!
//! Logs are read forwards, so it reads ever wider windows, each before the last.

use std::ops::Range;

use super::{Attempt, Stage};
use crate::cluster::Barrier;
use crate::shard::Shard;
use crate::shard::reads::{Reader, log_read};
use crate::storage::{Query, Read, Records, StorageError};
use crate::wire::{BatchHeader, Offset, StoredBatches};

/// Of those that need no disk. The search then waits for the next review.
const READS_PER_STEP: usize = 4;

pub(in crate::shard) struct Search {
    attempt: Attempt,
    stable_offset: Offset,
    window: Range<Offset>,
    next: Offset,
    /// One past the window's last visible record so far.
    found: Option<Offset>,
    /// The read in flight has its records, and waits for their aborted transactions.
    has_records: bool,
}

impl Search {
    pub(super) fn new(attempt: Attempt, stable_offset: Offset) -> Self {
        let window = stable_offset..stable_offset;
        Self { attempt, stable_offset, window, next: stable_offset, found: None, has_records: false }
    }

    /// Gives the barrier if no read is left to do.
    fn aim(&mut self, log_start: Offset) -> Option<Barrier> {
        if self.next.max(log_start) >= self.window.end {
            let end = self.window.start;
            if self.found.is_some() || end <= log_start {
                return Some(self.found.map_or(Barrier::Passed, Barrier::At));
            }
            let width = (self.stable_offset - end).max(1);
            (self.window, self.next) = (end + -width..end, end + -width);
        }
        self.next = self.next.max(log_start);
        None
    }

    fn take(&mut self, mut records: Records) {
        let (aborted, before) = (std::mem::take(&mut records.aborted), self.next);
        let is_aborted = |batch: &BatchHeader| {
            let producer = batch.producer.filter(|_| batch.is_transactional()).map(|stamp| stamp.id);
            let mut own = aborted.iter().filter(|range| Some(range.producer_id) == producer);
            own.any(|range| (range.first_offset..range.marker_offset).contains(&batch.base_offset))
        };
        for (batch, _) in StoredBatches::parse(&records.into_bytes()).into_iter().flat_map(StoredBatches::iter) {
            self.next = batch.next_offset();
            if batch.record_count > 0 && !batch.is_control() && !is_aborted(&batch) {
                self.found = Some(self.next);
            }
        }
        if self.next <= before {
            self.next = self.window.end;
        }
    }
}

impl Shard {
    pub(super) fn search(&mut self, mut search: Search) {
        let attempt @ Attempt { replica, .. } = search.attempt;
        for _ in 0..READS_PER_STEP {
            if let Some(barrier) = search.aim(self.stores.log(replica).start_offset()) {
                return self.move_on(attempt, Stage::Found(barrier));
            }
            let query = Query { until: Some(search.stable_offset), ..log_read(search.next) };
            let read = self.stores.of_mut(replica).read(replica, query);
            let Some(advanced) = self.follow(search, Ok(read)) else { return };
            search = advanced;
        }
        self.move_on(attempt, Stage::Searching(search));
    }

    pub(in crate::shard) fn resume_search(&mut self, search: Search, read: Result<Records, StorageError>) {
        if self.stable_offset_in(search.attempt).is_some()
            && let Some(search) = self.follow(search, read.map(Read::Done))
        {
            self.search(search);
        }
    }

    /// Gives the search back once it has taken the records. After an error, the attempt starts over.
    fn follow(&mut self, mut search: Search, read: Result<Read, StorageError>) -> Option<Search> {
        match read {
            Ok(Read::Pending(id)) => self.await_lookup(id, Reader::Barrier(search)),
            Ok(Read::Done(records)) if search.has_records => {
                search.has_records = false;
                search.take(records);
                return Some(search);
            }
            Ok(Read::Done(records)) => {
                let replica = search.attempt.replica;
                let listed = self.stores.of_mut(replica).list_aborted(replica, search.next, records);
                return self.follow(Search { has_records: true, ..search }, listed);
            }
            Err(error) => {
                self.read_failed(&error);
                self.barriers.attempts.remove(&search.attempt);
            }
        }
        None
    }
}
