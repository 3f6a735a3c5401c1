//! Decides which logs are flushed next, a few at a time, so that checkpoints are spread out and rounds keep their share of the disk.

use std::collections::VecDeque;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::direct::Direct;
use super::flush::{Flush, Step};
use super::io::{DiskResult, Outbox, Requester};
use super::journal::{Journal, RoundNumber};
use super::log::Logs;
use super::removal::Removals;
use super::{Limits, StorageError};
use crate::wire::ReplicaId;

/// Each delays the rounds. There are this many for each file by which the journal is too long.
const OPS_IN_FLIGHT: usize = 4;
/// Also at shutdown, when no producer needs the disk, and flushes that overlap share the file system's commits.
const MOST_OPS_IN_FLIGHT: usize = 32;
/// Bounds the checkpoints in one round.
const AWAITING_ROUNDS: usize = 512;

/// A log that is queued, parked, or waiting for the disk, a round or its direct write: always exactly one of these.
#[derive(Default)]
struct Work {
    /// Boxed, since the table keeps its size after all logs were queued at once.
    flush: Option<Box<Flush>>,
    wants_drain: bool,
    wants_checkpoint: bool,
    /// Its turn came during a direct write. No other may start, or a busy log would never be flushed.
    is_next: bool,
}

#[derive(Default)]
pub(super) struct Flusher {
    work: FxHashMap<ReplicaId, Work>,
    queue: VecDeque<ReplicaId>,
    awaiting_round: VecDeque<(RoundNumber, ReplicaId)>,
    /// Logs whose folder still belongs to a removed replica.
    parked: Vec<ReplicaId>,
    in_flight: Vec<ReplicaId>,
    /// The size of every log's last checkpoint together.
    checkpoint_bytes: usize,
    is_hurried: bool,
}

/// The rest of the store, as a flush needs it.
pub(super) struct Surroundings<'a> {
    pub logs: &'a mut Logs,
    pub journal: &'a mut Journal,
    pub removals: &'a Removals,
    pub direct: &'a Direct,
    pub outbox: &'a mut Outbox,
    pub root: &'a Path,
    pub limits: &'a Limits,
    /// Operations that wait for space. They must not keep out a flush that would free some.
    pub parked_count: usize,
}

impl Flusher {
    pub fn request_drain(&mut self, replica: ReplicaId) {
        self.work_for(replica).wants_drain = true;
    }

    pub fn request_checkpoint(&mut self, replica: ReplicaId) {
        self.work_for(replica).wants_checkpoint = true;
    }

    fn work_for(&mut self, replica: ReplicaId) -> &mut Work {
        self.work.entry(replica).or_insert_with(|| {
            self.queue.push_back(replica);
            Work::default()
        })
    }

    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn is_idle(&self) -> bool {
        self.work.is_empty()
    }

    pub fn has_work_for(&self, replica: ReplicaId) -> bool {
        self.work.contains_key(&replica)
    }

    /// Whether an operation is out on a log that has been removed.
    pub fn has_orphans(&self, logs: &Logs) -> bool {
        self.in_flight.iter().any(|replica| !logs.contains_key(replica))
    }

    pub fn is_checkpointing(&self, replica: ReplicaId) -> bool {
        self.work.get(&replica).and_then(|work| work.flush.as_deref()).is_some_and(Flush::is_checkpoint)
    }

    /// Whether a direct write to the log must wait.
    pub fn holds(&self, replica: ReplicaId) -> bool {
        self.work.get(&replica).is_some_and(|work| work.flush.is_some() || work.is_next)
    }

    /// The log's direct write has ended.
    pub fn resume(&mut self, replica: ReplicaId) {
        if self.work.get(&replica).is_some_and(|work| work.is_next) {
            self.queue.push_front(replica);
        }
    }

    pub fn unpark(&mut self) {
        self.queue.extend(self.parked.drain(..));
    }

    pub fn note_checkpoint_size(&mut self, before_bytes: usize, after_bytes: usize) {
        self.checkpoint_bytes = self.checkpoint_bytes + after_bytes - before_bytes;
    }

    /// Room for the checkpoints themselves is added, or copying them forward would never end.
    pub fn journal_files_to_keep(&self, limits: &Limits) -> u64 {
        limits.journal_files + 2 * self.checkpoint_bytes as u64 / limits.journal_file_bytes
    }

    /// Moves flushes along until one needs its owner's state, and returns that log. Answer with [`Self::begin`].
    pub fn advance(&mut self, around: &mut Surroundings<'_>) -> Option<ReplicaId> {
        let durable = around.journal.durable_round();
        while let Some((_, replica)) = self.awaiting_round.pop_front_if(|(round, _)| *round <= durable) {
            self.queue.push_front(replica);
        }
        let most_in_flight = self.most_in_flight(around) + around.parked_count;
        while self.in_flight.len() < most_in_flight && self.awaiting_round.len() < AWAITING_ROUNDS {
            let replica = self.queue.pop_front()?;
            let (Some(work), Some(log)) = (self.work.get_mut(&replica), around.logs.get(&replica)) else {
                self.work.remove(&replica);
                continue;
            };
            if work.flush.is_none() {
                if around.removals.holds_folder(&log.name) {
                    self.parked.push(replica);
                    continue;
                }
                if around.direct.is_writing(replica) {
                    work.is_next = true;
                    continue;
                }
                if work.wants_checkpoint {
                    return Some(replica);
                }
                *work = Work { flush: Some(Flush::drain(replica, log).into()), ..Work::default() };
            }
            self.step(replica, around);
        }
        None
    }

    fn most_in_flight(&self, around: &Surroundings<'_>) -> usize {
        let excess_files = around.journal.live_files().saturating_sub(self.journal_files_to_keep(around.limits));
        let wanted = OPS_IN_FLIGHT * excess_files.max(1) as usize;
        if self.is_hurried { MOST_OPS_IN_FLIGHT } else { wanted.min(MOST_OPS_IN_FLIGHT) }
    }

    pub fn begin(&mut self, replica: ReplicaId, checkpoint: Flush) {
        self.work.insert(replica, Work { flush: Some(checkpoint.into()), ..Work::default() });
        self.queue.push_front(replica);
    }

    fn step(&mut self, replica: ReplicaId, around: &mut Surroundings<'_>) {
        let (Some(work), Some(log)) = (self.work.get_mut(&replica), around.logs.get_mut(&replica)) else { return };
        let Some(flush) = &mut work.flush else { return };
        let before_bytes = log.checkpoint_bytes;
        match flush.step(log, around.journal, around.root, around.limits.segment_write_bytes) {
            Step::Disk(op) => {
                self.in_flight.push(replica);
                around.outbox.push(Requester::Flush(replica), op);
            }
            Step::Await(round) => self.awaiting_round.push_back((round, replica)),
            Step::Done => {
                let (wants_drain, wants_checkpoint) = (work.wants_drain, work.wants_checkpoint);
                self.work.remove(&replica);
                self.note_checkpoint_size(before_bytes, log.checkpoint_bytes);
                let horizon = around.journal.horizon(self.journal_files_to_keep(around.limits));
                if wants_checkpoint || horizon.is_some_and(|horizon| log.pin < horizon) {
                    self.request_checkpoint(replica);
                } else if wants_drain {
                    self.request_drain(replica);
                }
            }
        }
    }

    pub fn handle_result(
        &mut self,
        replica: ReplicaId,
        logs: &mut Logs,
        result: DiskResult,
    ) -> Result<(), StorageError> {
        self.in_flight.retain(|other| *other != replica);
        self.queue.push_front(replica);
        match (self.work.get_mut(&replica).and_then(|work| work.flush.as_mut()), logs.get_mut(&replica)) {
            (Some(flush), Some(log)) => flush.handle_result(log, result),
            _ => Ok(()),
        }
    }
}
