//! Adds the aborted transactions to records that were read, with a bounded number of searches at the disk.

use std::collections::VecDeque;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::search::Search;
use crate::runtime::disk::DiskOp;
use crate::storage::io::{DiskResult, Outbox, Requester};
use crate::storage::log::Logs;
use crate::storage::{LookupId, Read, Records, StorageError, Store};
use crate::wire::{Offset, ReplicaId};

const READS_IN_FLIGHT: usize = 4;

struct Reading {
    replica: ReplicaId,
    search: Search,
    records: Records,
}

/// At most one for each request in progress.
#[derive(Default)]
pub struct AbortedReads {
    readings: FxHashMap<LookupId, Reading>,
    waiting: VecDeque<(LookupId, DiskOp)>,
    finished: VecDeque<(LookupId, Result<Records, StorageError>)>,
}

impl AbortedReads {
    pub fn poll_finished(&mut self, outbox: &mut Outbox) -> Option<(LookupId, Result<Records, StorageError>)> {
        while let in_flight = self.readings.len() - self.waiting.len()
            && let Some((id, op)) = self.waiting.pop_front_if(|_| in_flight < READS_IN_FLIGHT)
        {
            outbox.push(Requester::Aborted(id), op);
        }
        self.finished.pop_front()
    }

    /// Returns the log that was read.
    pub fn handle_result(
        &mut self,
        id: LookupId,
        result: DiskResult,
        logs: &mut Logs,
        root: &Path,
    ) -> Option<ReplicaId> {
        let mut reading = self.readings.remove(&id)?;
        let replica = reading.replica;
        // The asker will see that the log was removed.
        match logs.get(&reading.replica).map_or(Ok(None), |log| reading.search.step(log, root, Some(result))) {
            Ok(Some(op)) => {
                self.readings.insert(id, reading);
                self.waiting.push_back((id, op));
            }
            Ok(None) => self.finished.push_back((id, Ok(Records { aborted: reading.search.found, ..reading.records }))),
            Err(error) => {
                logs.get_mut(&replica)?.note_bad_file(&error);
                self.finished.push_back((id, Err(error)));
            }
        }
        Some(replica)
    }
}

impl Store {
    /// Fills in [`Records::aborted`] for records that were read from `from`, and until the last stable offset.
    pub fn list_aborted(&mut self, replica: ReplicaId, from: Offset, records: Records) -> Result<Read, StorageError> {
        let mut search = Search::new(replica, from..records.end_offset.unwrap_or(from));
        let Some(op) = search.step(&self.logs[&replica], &self.root, None)? else {
            return Ok(Read::Done(Records { aborted: search.found, ..records }));
        };
        let id = self.lookups.next_id();
        self.aborted_reads.readings.insert(id, Reading { replica, search, records });
        self.aborted_reads.waiting.push_back((id, op));
        Ok(Read::Pending(id))
    }
}
