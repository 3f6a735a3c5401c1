//! A shard's storage in one data folder, as one state machine: it is handed calls, the time and disk results, and emits disk operations.

use std::iter;
use std::path::{Path, PathBuf};

use super::aborted::{AbortedReads, Filing};
use super::appends::log_of;
use super::cache::TailCache;
use super::compaction::Compactor;
use super::direct::{BytesByPath, Direct};
use super::expiry::Expiry;
use super::flush::{Flush, Snapshot};
use super::flusher::{Flusher, Surroundings};
use super::io::{Outbox, Requester, Ticket};
use super::journal::record::{EntryId, LogName, Record};
use super::journal::{FileNumber, Journal, RoundNumber};
use super::log::{Log, Logs};
use super::lookups::{LookupId, Lookups, Read};
use super::removal::{Removal, Removals};
use super::room::Steward;
use super::scrub::Scrub;
use super::{Limits, Marks, Query, Records, Slot, StorageError};
use crate::runtime::clock::Moment;
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, DiskReply};
use crate::wire::ReplicaId;

pub struct Store {
    slot: Slot,
    pub(super) root: PathBuf,
    pub(super) limits: Limits,
    pub(super) logs: Logs,
    pub(super) journal: Journal,
    pub(super) cache: TailCache,
    pub(super) flusher: Flusher,
    pub(super) direct: Direct,
    pub(super) removals: Removals,
    pub(super) expiry: Expiry,
    pub(super) compactor: Compactor,
    pub(super) lookups: Lookups,
    pub(super) aborted_reads: AbortedReads,
    pub(super) steward: Steward,
    pub(super) scrub: Scrub,
    /// Emptied by the shard on every turn.
    pub(super) newly_damaged: Vec<ReplicaId>,
    pub(super) outbox: Outbox,
    /// Operations that were handed out, and whose results have not come.
    pub(super) ops_out: usize,
    is_abandoned: bool,
    /// What leaders have appended since the last round could start, and will put in the next.
    pub(super) gathered_bytes: usize,
    /// Logs that pin a file before this one have been asked for a checkpoint.
    horizon: FileNumber,
    pub(super) closing: bool,
}

impl Store {
    pub(super) fn new(slot: Slot, root: PathBuf, limits: Limits, journal: Journal, steward: Steward) -> Self {
        Self {
            slot,
            steward,
            scrub: Scrub::default(),
            newly_damaged: Vec::new(),
            ops_out: 0,
            is_abandoned: false,
            root,
            limits,
            logs: Logs::default(),
            journal,
            cache: TailCache::default(),
            flusher: Flusher::default(),
            direct: Direct::default(),
            removals: Removals::default(),
            expiry: Expiry::default(),
            compactor: Compactor::default(),
            lookups: Lookups::new(slot),
            outbox: Outbox::default(),
            aborted_reads: AbortedReads::default(),
            gathered_bytes: 0,
            horizon: FileNumber::default(),
            closing: false,
        }
    }

    /// # Panics
    /// If the replica was never created, or has been removed. So do the other calls that name one.
    pub fn log(&self, replica: ReplicaId) -> &Log {
        &self.logs[&replica]
    }

    /// An empty log, with its owner's first state. It has no folder until a segment is written.
    pub fn create(&mut self, replica: ReplicaId, name: LogName, state: &[u8]) {
        let mut log = Log::new(name, Marks::default(), self.journal.current_file());
        let aborted = Filing::new(replica, &mut log, self.limits.aborted_per_block);
        let snapshot = Snapshot::new(&log, EntryId::default(), state.to_vec(), log.pin, Vec::new(), aborted);
        log.checkpoint_bytes = snapshot.journal(replica, &mut log, &mut self.journal);
        self.adopt(replica, log);
    }

    pub(super) fn adopt(&mut self, replica: ReplicaId, mut log: Log) {
        self.expiry.review(replica, &mut log);
        if !log.leaving.doomed.is_empty() {
            self.flusher.request_checkpoint(replica);
        }
        self.journal.pin(replica, log.pin);
        self.flusher.note_checkpoint_size(0, log.checkpoint_bytes);
        self.logs.insert(replica, Box::new(log));
    }

    pub fn remove(&mut self, replica: ReplicaId) {
        let log = self.logs.remove(&replica).expect("the replica has a log");
        self.forget_waiting(replica);
        for segment in &log.segments {
            segment.file.retire();
            self.cache.forget(segment);
        }
        self.flusher.note_checkpoint_size(log.checkpoint_bytes, 0);
        let (name, pin, round) = (log.name.clone(), log.pin, self.journal.pending_round());
        self.journal.push(replica, &Record::Removing(log.name), iter::empty());
        self.removals.push(Removal { replica, name, pin, round });
    }

    /// The names of the folders that are its to write or to remove.
    pub fn folders(&self) -> Vec<String> {
        self.logs.values().map(|log| log.name.folder()).chain(self.removals.folders()).collect()
    }

    pub fn read(&mut self, replica: ReplicaId, query: Query) -> Read {
        let Some(log) = self.logs.get(&replica) else { return Read::Done(Records::default()) };
        self.lookups.begin(log, replica, query, |segment| self.scrub.note_read(replica, segment, &self.limits))
    }

    pub fn poll_lookup(&mut self) -> Option<(LookupId, Result<Records, StorageError>)> {
        let found = self.lookups.poll_finished(&mut self.logs, &self.limits, &mut self.outbox);
        self.lookups.failed.take().into_iter().for_each(|(replica, segment)| self.suspect(replica, segment));
        found.or_else(|| self.aborted_reads.poll_finished(&mut self.outbox))
    }

    /// The round that will hold what is journaled now.
    pub fn pending_round(&self) -> RoundNumber {
        self.journal.pending_round()
    }

    pub fn durable_round(&self) -> RoundNumber {
        self.journal.durable_round()
    }

    /// Whether what is journaled now would be written at once.
    pub fn can_start_round(&self) -> bool {
        self.journal.can_start_round()
    }

    /// Whether producers must wait for the disk to catch up.
    pub fn is_congested(&self) -> bool {
        self.gathered_bytes >= self.limits.round_bytes
            || self.direct.waiting_bytes >= 4 * self.limits.round_bytes
            || self.is_cache_spent()
            || self.is_full()
    }

    fn is_cache_spent(&self) -> bool {
        self.cache.held_bytes() > self.limits.tail_cache_bytes
    }

    /// Whether even a leader's batches must be turned away. It will send them again. Batches that are not committed
    /// may be waiting for those very ones, so a spent cache counts only while the disk is at work on it.
    pub(super) fn is_full(&self) -> bool {
        self.journal.pending_bytes() >= 4 * self.limits.round_bytes
            || self.direct.waiting_bytes >= 8 * self.limits.round_bytes
            || (self.is_cache_spent() && !self.flusher.is_idle())
            || self.journal.live_files() >= 2 * self.flusher.journal_files_to_keep(&self.limits)
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache.held_bytes()
    }

    pub fn bytes_by_path(&self) -> BytesByPath {
        self.direct.bytes
    }

    pub fn journal_files(&self) -> u64 {
        self.journal.live_files()
    }

    /// Does the background work that is due, up to the next log that needs [`Self::checkpoint`], which must follow.
    pub fn poll_checkpoint(&mut self, now: Moment) -> Option<ReplicaId> {
        self.advance_direct();
        if !self.removals.is_idle() {
            let quiet = !self.flusher.has_orphans(&self.logs)
                && !self.direct.has_orphans(&self.logs)
                && !self.compactor.has_orphans(&self.logs);
            if self.removals.advance(&mut self.journal, &self.root, quiet, &mut self.outbox) {
                self.flusher.unpark();
            }
        }
        let horizon = self.journal.horizon(self.flusher.journal_files_to_keep(&self.limits));
        if let Some(horizon) = horizon.filter(|horizon| *horizon > self.horizon) {
            self.horizon = horizon;
            self.journal.pinning_before(horizon).for_each(|replica| self.flusher.request_checkpoint(replica));
        }
        if !self.closing {
            self.expiry.advance(&mut self.logs, &mut self.flusher, &self.limits, now);
            let lent_bytes = self.compactor.memory_bytes();
            self.cache.evict(&mut self.logs, &mut self.flusher, &self.limits, lent_bytes, now);
        }
        let parked_count = self.steward.parked_flush_count();
        let Self { logs, journal, removals, direct, outbox, root, limits, .. } = self;
        let wanted = self.flusher.advance(&mut Surroundings {
            logs,
            journal,
            removals,
            direct,
            outbox,
            root,
            limits,
            parked_count,
        });
        if wanted.is_none() {
            // A flush may have ended that a direct write was waiting for.
            self.advance_direct();
        }
        wanted
    }

    /// `state` is the owner's as of `applied`, the last entry that it has committed here. `needed` is the oldest
    /// journal file with something of this log that is not committed.
    pub fn checkpoint(&mut self, replica: ReplicaId, applied: EntryId, state: Vec<u8>, needed: Option<FileNumber>) {
        let pin = needed.unwrap_or(self.journal.current_file());
        let (mut doomed, has_more) = self.shed_segments(replica);
        let sequel = self.swap_segments(replica, &mut doomed);
        let (log, is_followed) = (log_of(&mut self.logs, replica), has_more || !doomed.is_empty());
        let aborted = Filing::new(replica, log, self.limits.aborted_per_block);
        let mut snapshot = Snapshot::new(log, applied, state, pin, doomed, aborted);
        snapshot.sequel = sequel;
        self.flusher.begin(replica, Flush::checkpoint(replica, log, snapshot, self.closing));
        if is_followed {
            self.flusher.request_checkpoint(replica);
        }
    }

    /// Whether the journal is waiting to release this file, so that entries in it must be journaled again.
    pub fn is_overdue(&self, file: FileNumber) -> bool {
        file < self.horizon
    }

    /// When the round in flight began, or an entry began to wait for its direct write.
    pub fn busy_since(&self) -> Option<Moment> {
        self.journal.busy_since().into_iter().chain(self.direct.waiting_since()).min()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Ends a turn. It starts the pending round, if that has work and the last has completed.
    pub fn advance_journal(&mut self, now: Moment) {
        if self.can_start_round() {
            self.gathered_bytes = 0;
        }
        self.journal.advance(now, self.closing, &mut self.outbox);
        self.advance_room(now);
        if !self.closing {
            self.advance_scrub(now);
        }
    }

    /// Makes all that is journaled durable, for a command that has no reactor.
    pub fn settle_journal(&mut self, disk: &mut dyn BlockingDisk) -> Result<(), StorageError> {
        super::generation::settle(disk, &mut self.journal)
    }

    pub fn poll_op(&mut self) -> Option<(Ticket, DiskOp)> {
        let (requester, op) = self.outbox.pop()?;
        self.ops_out += 1;
        Some((Ticket(requester, self.slot), op))
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        let background = [
            self.cache.poll_timeout(),
            self.expiry.poll_timeout(),
            self.compactor.poll_timeout(),
            self.steward.poll_timeout(),
            self.scrub.poll_timeout(),
        ]
        .into_iter()
        .flatten();
        background.filter(|_| !self.closing).chain(self.journal.poll_timeout()).min()
    }

    /// After an error the store must be abandoned. A flush that failed may have lost anything that it covered, and
    /// trying it again would report success all the same.
    pub fn handle_result(
        &mut self,
        ticket: Ticket,
        result: Result<DiskReply, DiskError>,
        now: Moment,
    ) -> Result<(), StorageError> {
        self.ops_out -= 1;
        if self.is_abandoned && !ticket.0.outlasts_store() {
            return Ok(());
        }
        let Some((requester, result)) = self.park(ticket.0, result) else { return Ok(()) };
        match requester {
            Requester::Flush(replica) => {
                self.flusher.handle_result(replica, &mut self.logs, result)?;
                self.review_damage(replica);
            }
            Requester::Direct(replica) => {
                self.direct.handle_result(replica, &mut self.logs, result)?;
                self.review_damage(replica);
            }
            Requester::Lookup(id) => {
                self.lookups.handle_result(id, result, &mut self.logs, &self.limits, &mut self.outbox)
            }
            Requester::Aborted(id) => {
                let read = self.aborted_reads.handle_result(id, result, &mut self.logs, &self.root);
                read.into_iter().for_each(|replica| self.review_damage(replica));
            }
            Requester::Compaction(purpose) => self.compactor.handle_result(purpose, result)?,
            Requester::Round => result.map(|_| self.journal.handle_round_written(now))?,
            Requester::SpareFile => result.map(|_| self.journal.handle_spare_step_done())?,
            Requester::Marker => result.map(|_| self.journal.handle_marker_moved())?,
            Requester::Removal => result.map(|_| self.removals.handle_step_done())?,
            Requester::Room => self.handle_room_result(result),
            Requester::Scrub => self.handle_scrub_result(result),
        }
        Ok(())
    }

    /// Forgets every log, and writes nothing more. Look-ups and a pass of compaction end as if their logs were removed;
    /// no other call may follow.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
        self.logs.drain().for_each(|(_, log)| log.segments.iter().for_each(|segment| segment.file.retire()));
        (self.cache, self.direct) = (TailCache::default(), Direct::with_counts(self.direct.bytes));
        let asked: Vec<_> = iter::from_fn(|| self.outbox.pop()).filter(|(it, _)| it.outlasts_store()).collect();
        asked.into_iter().for_each(|(requester, op)| self.outbox.push(requester, op));
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned
    }

    /// Checkpoints every log and cuts its last segment to its exact length. Nothing may be appended afterwards.
    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.closing, true) {
            self.flusher.hurry();
            self.logs.keys().for_each(|replica| self.flusher.request_checkpoint(*replica));
        }
    }

    pub fn is_closed(&self) -> bool {
        if self.is_abandoned {
            return self.ops_out == 0;
        }
        self.closing
            && self.flusher.is_idle()
            && self.direct.is_idle()
            && self.compactor.is_idle()
            && self.removals.is_idle()
            && self.steward.is_idle()
            && self.journal.is_settled()
    }
}
