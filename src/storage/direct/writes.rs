//! Writes and flushes the waiting entries of a few logs at a time. A log has a direct write or a flush, never both.

use super::Direct;
use crate::runtime::chunk::block_start;
use crate::storage::flush::{Flush, Step};
use crate::storage::io::{DiskResult, Requester};
use crate::storage::log::Logs;
use crate::storage::{Room, RoundNumber, StorageError, Store};
use crate::wire::ReplicaId;

/// Rounds share the device's queue with these. With few, entries gather into larger writes and fewer flushes.
const JOBS: usize = 4;

pub(super) struct Job {
    replica: ReplicaId,
    /// The number of the last entry that it covers.
    through: u64,
    flush: Flush,
    /// It goes on once this round is durable. `None` while it waits for the disk.
    resumes: Option<RoundNumber>,
}

impl Direct {
    pub fn is_writing(&self, replica: ReplicaId) -> bool {
        self.jobs.iter().any(|job| job.replica == replica)
    }

    /// Whether a removed log's write is still out. Its folder stays until then, or a successor's file could take its name.
    pub fn has_orphans(&self, logs: &Logs) -> bool {
        self.jobs.iter().any(|job| !logs.contains_key(&job.replica))
    }

    pub fn handle_result(
        &mut self,
        replica: ReplicaId,
        logs: &mut Logs,
        result: DiskResult,
    ) -> Result<(), StorageError> {
        let job = self.jobs.iter_mut().find(|job| job.replica == replica).expect("a job outlasts its operation");
        job.resumes = Some(RoundNumber::default());
        logs.get_mut(&replica).map_or(Ok(()), |log| job.flush.handle_result(log, result))
    }
}

impl Store {
    pub(in crate::storage) fn advance_direct(&mut self) {
        let durable = self.durable_round();
        while let Some(job) = self.take_due_job(durable).or_else(|| self.start_job()) {
            self.step_job(job);
        }
        self.direct.backlog.advance(&self.logs, &mut self.flusher, &self.limits);
        self.direct.backlog.shorten_journal(&self.journal, &mut self.flusher, &self.limits);
    }

    fn take_due_job(&mut self, durable: RoundNumber) -> Option<Job> {
        let due = self.direct.jobs.iter().position(|job| job.resumes.is_some_and(|round| round <= durable))?;
        Some(self.direct.jobs.swap_remove(due))
    }

    /// For the log that has waited longest, with all that it has queued.
    fn start_job(&mut self) -> Option<Job> {
        while self.direct.jobs.len() < JOBS {
            // A flush that removes files or lacks space may take long, so the journal takes that log's entries meanwhile.
            let is_held = |replica| {
                self.flusher.holds(replica)
                    && self.log(replica).leaving.doomed.is_empty()
                    && self.room() == Room::Enough
            };
            let is_free = |replica| !self.direct.is_writing(replica) && !is_held(replica);
            let free = self.direct.queues.iter().filter(|(replica, _)| is_free(**replica));
            let (&replica, queue) = free.min_by_key(|(_, queue)| queue[0].number)?;
            let last = queue.back()?;
            if self.may_write_directly(replica, last.span) {
                let flush = Flush::direct(replica, last.span.segment, block_start(last.span.end.position));
                return Some(Job { replica, through: last.number, flush, resumes: None });
            }
            self.journal_waiting(replica);
        }
        None
    }

    fn step_job(&mut self, mut job: Job) {
        let replica = job.replica;
        // Its entries may have gone through the journal meanwhile, and may be cut off by now.
        let is_wanted = self.direct.queues.get(&replica).is_some_and(|queue| queue[0].number <= job.through);
        let Some(log) = self.logs.get_mut(&replica).filter(|_| is_wanted) else { return self.flusher.resume(replica) };
        job.resumes = match job.flush.step(log, &mut self.journal, &self.root, self.limits.segment_write_bytes) {
            Step::Disk(op) => {
                self.outbox.push(Requester::Direct(replica), op);
                None
            }
            Step::Await(round) => Some(round),
            Step::Done => {
                self.release(replica, Some(job.through), |store, span| !store.is_large(span));
                return self.flusher.resume(replica);
            }
        };
        self.direct.jobs.push(job);
    }
}
