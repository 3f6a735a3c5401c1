//! The pass that a store is making, and how the store's owner starts, feeds and ends one.

use std::time::Duration;

use super::pass::{Outcome, Pass, Secret};
use super::pipeline::Requests;
use super::plan::{Plan, Terms};
use super::swap::Replacement;
use super::work::{Task, Worked};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::disk::DiskOp;
use crate::storage::appends::log_of;
use crate::storage::io::{DiskResult, Requester};
use crate::storage::log::{Log, Logs};
use crate::storage::{Command, StorageError, Store};
use crate::wire::ReplicaId;

/// How a pass ended.
#[derive(Debug)]
pub struct Report {
    pub replica: ReplicaId,
    pub outcome: Outcome,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::storage) enum Purpose {
    Window,
    Other,
}

struct Running {
    replica: ReplicaId,
    pass: Pass,
    read_bytes: u64,
    written_bytes: u64,
}

#[derive(Default)]
pub(in crate::storage) struct Compactor {
    running: Option<Box<Running>>,
    task: Option<Task>,
    /// The throttle lets no read start before then.
    next_read: Option<Moment>,
    /// The rate that `next_read` is from. What was moved at an old rate is not held against a new one.
    bytes_per_second: Option<u64>,
}

impl Compactor {
    fn pass_of(&mut self, replica: ReplicaId) -> Option<&mut Pass> {
        self.running.as_mut().filter(|running| running.replica == replica).map(|running| &mut running.pass)
    }

    pub fn abandon(&mut self, replica: ReplicaId) {
        self.pass_of(replica).into_iter().for_each(|pass| pass.end(Outcome::Abandoned));
    }

    pub(super) fn handle_checkpoint_begun(&mut self, replica: ReplicaId, log: &Log) -> Option<Box<Replacement>> {
        self.pass_of(replica)?.handle_checkpoint_begun(log)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none()
    }

    /// Whether an operation is out that could make a file in the folder of a log that has been removed.
    pub fn has_orphans(&self, logs: &Logs) -> bool {
        self.running.as_ref().is_some_and(|it| it.pass.pipeline.has_op_out() && !logs.contains_key(&it.replica))
    }

    /// The tail cache lends this much.
    pub fn memory_bytes(&self) -> usize {
        self.running.as_ref().map_or(0, |running| running.pass.memory_bytes())
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.next_read
    }

    pub fn handle_result(&mut self, purpose: Purpose, result: DiskResult) -> Result<(), StorageError> {
        let pass = &mut self.running.as_mut().expect("a pass outlasts its operations").pass;
        match purpose {
            Purpose::Window => pass.pipeline.handle_read(result).unwrap_or_else(|outcome| pass.end(outcome)),
            Purpose::Other => pass.handle_result(result)?,
        }
        Ok(())
    }
}

impl Store {
    /// The replica whose pass is under way, and whether that may drop tombstones and markers.
    pub fn compacting(&self) -> Option<(ReplicaId, bool)> {
        self.compactor.running.as_ref().map(|running| (running.replica, running.pass.may_purge()))
    }

    /// How much of a log was never compacted, if a pass is due.
    pub fn compaction_due(&self, replica: ReplicaId, terms: &Terms<'_>) -> Option<f64> {
        Plan::new(self.log(replica), terms, self.limits.segment_max_bytes).map(|plan| plan.dirty_ratio)
    }

    /// What a leader proposes once tombstones or markers have had their time, so that every replica may drop them.
    pub fn purge_due(&self, replica: ReplicaId, terms: &Terms<'_>) -> Option<Command> {
        let log = self.log(replica);
        let expired_below = terms.expired_below(log);
        let is_due = log.compaction.first_purgeable.is_some_and(|offset| offset < expired_below);
        (is_due && log.marks.purge < expired_below).then_some(Command::MovePurgeMark(expired_below))
    }

    /// Closes a last segment that has waited longer than its topic allows, and that no write has come to close.
    pub fn close_overdue_segment(&mut self, replica: ReplicaId, terms: &Terms<'_>) {
        let last = log_of(&mut self.logs, replica).segments.last_mut();
        if let Some(last) = last.filter(|it| !it.is_sealed && it.committed == it.end && terms.is_overdue(it)) {
            last.is_sealed = true;
            self.flusher.request_checkpoint(replica);
        }
    }

    /// Returns false unless a pass is due. No other may be under way.
    pub fn begin_compaction(&mut self, replica: ReplicaId, terms: &Terms<'_>, secret: Secret) -> bool {
        assert!(self.compactor.is_idle(), "a store makes one pass at a time");
        let log = &self.logs[&replica];
        self.compactor.running = Plan::new(log, terms, self.limits.segment_max_bytes).map(|plan| {
            let pass = Pass::new(replica, plan, terms, secret, log.folder(&self.root), self.limits);
            Box::new(Running { replica, pass, read_bytes: 0, written_bytes: 0 })
        });
        !self.compactor.is_idle()
    }

    /// No segment is swapped in after this call.
    pub fn abandon_compaction(&mut self, replica: ReplicaId) {
        self.compactor.abandon(replica);
    }

    /// Call it on every turn, before [`Self::poll_checkpoint`]. Reads and writes together keep to the rate.
    pub fn advance_compaction(&mut self, bytes_per_second: Option<u64>, now: Now) -> Option<Report> {
        let Compactor { running: slot, task, next_read, bytes_per_second: last_rate } = &mut self.compactor;
        let is_new_rate = std::mem::replace(last_rate, bytes_per_second) != bytes_per_second;
        next_read.take_if(|due| *due <= now.moment || is_new_rate);
        let running = slot.as_mut()?;
        let mut requests = Requests { is_throttled: next_read.is_some(), ..Requests::default() };
        let outcome =
            running.pass.advance(self.logs.get_mut(&running.replica).map(Box::as_mut), now.wall_ms, &mut requests);
        for (purpose, op) in [(Purpose::Window, requests.read), (Purpose::Other, requests.op)] {
            let Some(op) = op else { continue };
            let size_bytes = running.count(&op);
            if let Some(rate) = bytes_per_second {
                *next_read =
                    Some(next_read.unwrap_or(now.moment) + Duration::from_secs_f64(size_bytes as f64 / rate as f64));
            }
            self.outbox.push(Requester::Compaction(purpose), op);
        }
        *task = task.take().or(requests.task);
        if requests.wants_checkpoint {
            self.flusher.request_checkpoint(running.replica);
        }
        let (outcome, Running { replica, read_bytes, written_bytes, .. }) = (outcome?, *slot.take()?);
        if matches!(&outcome, Outcome::Failed(error) if error.may_be_damage()) {
            self.vouch(replica, now.moment);
        }
        Some(Report { replica, outcome, read_bytes, written_bytes })
    }

    /// Whether [`Self::advance_compaction`] has work that no result will announce.
    pub fn has_compaction_work(&self) -> bool {
        let running = self.compactor.running.as_ref();
        running.is_some_and(|it| self.logs.get(&it.replica).is_some_and(|log| it.pass.is_woken(log)))
    }

    /// To be run off the reactor, and answered with [`Self::handle_worked`].
    pub fn poll_task(&mut self) -> Option<Task> {
        self.compactor.task.take()
    }

    pub fn handle_worked(&mut self, worked: Worked) {
        let pass = &mut self.compactor.running.as_mut().expect("a pass outlasts its tasks").pass;
        pass.pipeline.handle_worked(worked).unwrap_or_else(|outcome| pass.end(outcome));
    }
}

impl Running {
    /// Returns how many bytes the operation moves.
    fn count(&mut self, op: &DiskOp) -> u64 {
        let (total, size_bytes) = match op {
            DiskOp::Read { size_bytes, .. } => (&mut self.read_bytes, *size_bytes),
            DiskOp::Write { parts, .. } => (&mut self.written_bytes, parts.iter().map(|part| part.len()).sum()),
            _ => return 0,
        };
        *total += size_bytes as u64;
        size_bytes as u64
    }
}
