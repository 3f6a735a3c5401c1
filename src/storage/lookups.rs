//! The look-ups that wait for the disk, a bounded number at a time, and the indexes that they have loaded.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::io::{DiskResult, Outbox, Requester};
use super::log::{Log, Logs};
use super::lookup::{Lookup, Progress, Query, Records, Seek};
use super::segment::Segment;
use super::{Limits, Slot, StorageError};
use crate::runtime::disk::FileRef;
use crate::wire::{Offset, ReplicaId};

const READS_IN_FLIGHT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LookupId(u64);

pub enum Read {
    Done(Records),
    /// The result comes from `Store::poll_lookup`.
    Pending(LookupId),
}

#[derive(Default)]
pub(super) struct Lookups {
    last_id: u64,
    /// At most one for each request in progress.
    waiting: VecDeque<(LookupId, Lookup)>,
    in_flight: FxHashMap<LookupId, Lookup>,
    finished: VecDeque<(LookupId, Result<Records, StorageError>)>,
    loaded_indexes: VecDeque<(ReplicaId, Offset, usize)>,
    loaded_bytes: usize,
    /// The segment in which a look-up has just failed.
    pub failed: Option<(ReplicaId, Offset)>,
}

impl Lookups {
    /// No other store of the shard gives out the same ids.
    pub fn new(slot: Slot) -> Self {
        Self { last_id: (slot.0 as u64) << 48, ..Self::default() }
    }

    /// Reads stop short of known damage, and fail within it. `on_cold` is told of a segment whose file is read.
    pub fn begin(&mut self, log: &Log, replica: ReplicaId, mut query: Query, on_cold: impl FnOnce(&Segment)) -> Read {
        if let (Seek::Offset(offset), Some(_)) = (query.seek, &log.damages)
            && let Some(damage) = log.damage_after(offset)
        {
            if damage.first_offset() <= Some(offset) {
                let id = self.next_id();
                self.finished.push_back((id, Err(damage.error())));
                return Read::Pending(id);
            }
            query.until = query.until.into_iter().chain(damage.first_offset()).min();
        }
        let Some((mut lookup, segment)) = Lookup::new(replica, log, query) else {
            return Read::Done(Records::default());
        };
        if let Some(records) = lookup.try_tail(segment) {
            return Read::Done(records);
        }
        on_cold(segment);
        (self.last_id, lookup.file) = (self.last_id + 1, Some(segment.file.clone()));
        self.waiting.push_back((LookupId(self.last_id), lookup));
        Read::Pending(LookupId(self.last_id))
    }

    pub fn next_id(&mut self) -> LookupId {
        self.last_id += 1;
        LookupId(self.last_id)
    }

    pub fn poll_finished(
        &mut self,
        logs: &mut Logs,
        limits: &Limits,
        outbox: &mut Outbox,
    ) -> Option<(LookupId, Result<Records, StorageError>)> {
        while self.finished.is_empty()
            && self.in_flight.len() < READS_IN_FLIGHT
            && let Some((id, lookup)) = self.waiting.pop_front()
        {
            self.step(id, lookup, None, logs, limits, outbox);
        }
        self.finished.pop_front()
    }

    pub fn handle_result(
        &mut self,
        id: LookupId,
        result: DiskResult,
        logs: &mut Logs,
        limits: &Limits,
        outbox: &mut Outbox,
    ) {
        if let Some(lookup) = self.in_flight.remove(&id) {
            self.step(id, lookup, Some(result), logs, limits, outbox);
        }
    }

    fn step(
        &mut self,
        id: LookupId,
        mut lookup: Lookup,
        result: Option<DiskResult>,
        logs: &mut Logs,
        limits: &Limits,
        outbox: &mut Outbox,
    ) {
        let is_retired = lookup.file.as_ref().is_some_and(FileRef::is_retired);
        let segment = logs.get_mut(&lookup.replica).and_then(|log| log.segment_mut(lookup.segment));
        let Some(segment) = segment.filter(|_| !is_retired) else {
            return self.go_on(id, logs.get(&lookup.replica).and_then(|log| lookup.again(log)));
        };
        let was_loaded = segment.index.is_loaded();
        let progress = lookup.step(segment, result, limits);
        if !was_loaded && segment.index.is_loaded() {
            // Scans may fill it, so it is charged as if it were full.
            let size_bytes =
                64 + (segment.committed.position / limits.index_interval_bytes) as usize * size_of_val(&segment.end);
            self.make_room_for_index((lookup.replica, lookup.segment), size_bytes, logs, limits);
            self.loaded_indexes.push_back((lookup.replica, lookup.segment, size_bytes));
        }
        match progress {
            Ok(Progress::Needs(op)) => {
                outbox.push(Requester::Lookup(id), op);
                self.in_flight.insert(id, lookup);
            }
            Ok(Progress::Found(records)) => self.finished.push_back((id, Ok(records))),
            Ok(Progress::Exhausted(end)) => self.go_on(id, lookup.onward(&logs[&lookup.replica], end)),
            Err(error) => {
                self.failed = Some((lookup.replica, lookup.segment));
                self.finished.push_back((id, Err(error)));
            }
        }
    }

    /// If what was asked for has been deleted meanwhile, the asker will see that in the log's start.
    fn go_on(&mut self, id: LookupId, next: Option<(Lookup, &Segment)>) {
        match next {
            Some((mut lookup, segment)) => {
                lookup.file = Some(segment.file.clone());
                self.waiting.push_front((id, lookup));
            }
            None => self.finished.push_back((id, Ok(Records::default()))),
        }
    }

    /// The queue may still name `newest` from an earlier load, which must not unload it now.
    fn make_room_for_index(
        &mut self,
        newest: (ReplicaId, Offset),
        size_bytes: usize,
        logs: &mut Logs,
        limits: &Limits,
    ) {
        self.loaded_bytes += size_bytes;
        while self.loaded_bytes > limits.index_cache_bytes
            && let Some((replica, base_offset, size_bytes)) = self.loaded_indexes.pop_front()
        {
            self.loaded_bytes -= size_bytes;
            if (replica, base_offset) != newest
                && let Some(segment) = logs.get_mut(&replica).and_then(|log| log.segment_mut(base_offset))
            {
                segment.index.unload();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::storage::{FileNumber, LogName};
    use crate::wire::{PartitionIndex, TopicId};

    #[test]
    fn index_that_is_loaded_again_is_not_dropped_for_its_own_earlier_load() {
        let name = LogName { topic: "t".into(), topic_id: TopicId(2), partition: PartitionIndex(0), is_witness: false };
        let (replica, mut log) = (ReplicaId(9), Log::new(name, Default::default(), FileNumber::default()));
        let (mut lookups, limits) = (Lookups::default(), Limits { index_cache_bytes: 100, ..Limits::for_memory(0) });
        for base_offset in [Offset(0), Offset(10)] {
            log.roll(Path::new(""), base_offset);
            log.segment_mut(base_offset).unwrap().index.load(&[], 0, 0);
            lookups.loaded_indexes.push_back((replica, base_offset, 50));
            lookups.loaded_bytes += 50;
        }
        let mut logs = Logs::from_iter([(replica, Box::new(log))]);
        lookups.make_room_for_index((replica, Offset(0)), 100, &mut logs, &limits);
        assert!(logs[&replica].segments.iter().map(|segment| segment.index.is_loaded()).eq([true, false]));
    }
}
