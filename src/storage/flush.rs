//! The steps that move one log's bytes into its segments, and make a checkpoint of them.
//!
//! A log has one flush at a time, and a flush one step. So no write to a segment falls between the flush of its file
//! and the checkpoint that counts on it.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::aborted::Filing;
use super::damage::Damage;
use super::expiry::Reset;
use super::io::DiskResult;
use super::journal::record::{Checkpoint, EntryId, Place, Record, SegmentState};
use super::journal::{FileNumber, Journal, RoundNumber};
use super::log::Log;
use super::segment::{self, Cursor, Segment};
use super::{Marks, StorageError};
use crate::runtime::chunk::{BLOCK_BYTES, Chunk, block_start};
use crate::runtime::disk::{DiskError, DiskOp};
use crate::wire::{Offset, ReplicaId};

const BLOCK: u64 = BLOCK_BYTES as u64;
/// The file, its folder's flush, and the data folder's.
const REMAKING_STEPS: usize = 3;

pub(super) enum Step {
    Disk(DiskOp),
    /// Go on once this round is durable.
    Await(RoundNumber),
    Done,
}

/// What to do to one segment.
struct Target {
    segment: Offset,
    end: u64,
    /// Leave the file at its exact length, with its index filed.
    close: bool,
}

/// What a checkpoint will record.
pub(super) struct Snapshot {
    applied: EntryId,
    state: Vec<u8>,
    marks: Marks,
    ends: Vec<Cursor>,
    doomed: Vec<Offset>,
    is_reset: bool,
    aborted: Filing,
    /// What is done once it is durable, last first.
    pub sequel: Vec<DiskOp>,
    /// The oldest journal file that holds anything after `applied`, or may come to.
    pin: FileNumber,
    /// Batches that are not committed, and have moved on in the journal along with it.
    carried_bytes: usize,
    /// Its size, once it is journaled.
    journaled_bytes: Option<usize>,
}

/// What the operation in flight was for, where its result matters.
enum Awaited {
    /// An earlier run may have done it, or the file was never made.
    Removal,
    LastBlock,
    Write,
    IndexFile {
        count: usize,
    },
    IndexEntries {
        count: usize,
    },
}

pub(super) struct Flush {
    replica: ReplicaId,
    /// How many of the operations that remove the log's doomed files are done.
    removal_steps: usize,
    targets: VecDeque<Target>,
    snapshot: Option<Snapshot>,
    /// Entries wait for it, so it does nothing but write and flush.
    is_direct: bool,
    /// The written part of the file's last block, when the tail no longer holds it.
    last_block: Option<Bytes>,
    failed_reads: usize,
    /// A last block that cannot be read. It is left as it is, without the new bytes, for a refill to make good.
    lost_block: Option<u64>,
    index_file_exists: bool,
    /// A segment's file has gone missing, and is made again: how many of those steps are left.
    remaking_steps: usize,
    awaited: Option<Awaited>,
}

impl Flush {
    /// Writes whole blocks and flushes nothing. The journal goes on holding them.
    pub fn drain(replica: ReplicaId, log: &Log) -> Self {
        let target = |segment: &Segment| Target {
            segment: segment.base_offset,
            end: block_start(segment.committed.position),
            close: false,
        };
        Self::new(replica, log.segments.last().map(target).into_iter().collect(), None)
    }

    /// Writes and flushes whole blocks, committed or not, of a file whose name is durable.
    pub fn direct(replica: ReplicaId, segment: Offset, end: u64) -> Self {
        Self { is_direct: true, ..Self::new(replica, [Target { segment, end, close: false }].into(), None) }
    }

    pub fn is_checkpoint(&self) -> bool {
        self.snapshot.is_some()
    }

    /// `closing` also closes the last segment.
    pub fn checkpoint(replica: ReplicaId, log: &Log, snapshot: Snapshot, closing: bool) -> Self {
        let targets = log.committed_segments().enumerate().filter_map(|(number, segment)| {
            let (end, close) =
                (segment.committed.position, closing || segment.is_sealed || number + 1 < snapshot.ends.len());
            // Direct writes flush an open segment, but leave its index to be filed.
            let is_filed = if close { segment.on_disk.exact } else { end <= segment.on_disk.journaled_from };
            let settled = segment.on_disk.written >= end && segment.on_disk.flushed && is_filed;
            (!settled).then_some(Target { segment: segment.base_offset, end, close })
        });
        Self::new(replica, targets.collect(), Some(snapshot))
    }

    fn new(replica: ReplicaId, targets: VecDeque<Target>, snapshot: Option<Snapshot>) -> Self {
        Self {
            replica,
            removal_steps: 0,
            targets,
            snapshot,
            is_direct: false,
            last_block: None,
            failed_reads: 0,
            lost_block: None,
            index_file_exists: false,
            remaking_steps: 0,
            awaited: None,
        }
    }

    pub fn step(&mut self, log: &mut Log, journal: &mut Journal, root: &Path, write_bytes: u64) -> Step {
        if let Some(op) = self.removal_step(log, root) {
            return Step::Disk(op);
        }
        while let Some(&Target { segment, end, close }) = self.targets.front() {
            // Until the journal has cancelled them, recovery looks for direct entries in what closing would cut off.
            if let Some(round) = log.cut_round.filter(|round| close && *round > journal.durable_round()) {
                return Step::Await(round);
            }
            let close = close && log.cut_round.is_some();
            let segment = log.segment_mut(segment).expect("a committed segment stays in its log");
            if let Some(left) = self.remaking_steps.checked_sub(1) {
                self.remaking_steps = left;
                return Step::Disk(match segment.file.path().ancestors().nth(REMAKING_STEPS - 1 - left) {
                    Some(folder) if folder != segment.file.path() => DiskOp::SyncFolder(folder.to_owned()),
                    _ => DiskOp::Create(segment.file.clone()),
                });
            }
            if let Some(step) = self.write_step(segment, journal, end, close, write_bytes) {
                return step;
            }
            if self.is_direct && !std::mem::replace(&mut segment.on_disk.flushed, true) {
                return Step::Disk(DiskOp::Sync(segment.file.clone()));
            }
            if self.snapshot.is_some()
                && let Some(op) = self.settle_step(segment, end, close)
            {
                return Step::Disk(op);
            }
            self.targets.pop_front();
            (self.last_block, self.lost_block, self.index_file_exists) = (None, None, false);
        }
        self.checkpoint_step(log, journal, root)
    }

    /// The next of the steps that remove the files which the last checkpoint doomed.
    fn removal_step(&mut self, log: &mut Log, root: &Path) -> Option<DiskOp> {
        if log.leaving.doomed.is_empty() || self.is_direct {
            return None;
        }
        let (folder, per_segment) = (log.folder(root), segment::SUFFIXES.len());
        let doomed = log.leaving.doomed.get(self.removal_steps / per_segment);
        let path = doomed.and_then(|doomed| segment::paths(&folder, *doomed).nth(self.removal_steps % per_segment));
        (self.removal_steps, self.awaited) = (self.removal_steps + 1, Some(Awaited::Removal));
        Some(path.map(DiskOp::RemoveFile).unwrap_or_else(|| {
            log.leaving.doomed = Vec::new();
            DiskOp::SyncFolder(folder)
        }))
    }

    /// The next of the steps that change the file.
    fn write_step(
        &mut self,
        segment: &mut Segment,
        journal: &mut Journal,
        end: u64,
        close: bool,
        write_bytes: u64,
    ) -> Option<Step> {
        if let Some(past) =
            self.lost_block.map(|block| end.min(block + BLOCK)).filter(|it| *it > segment.on_disk.written)
        {
            (segment.on_disk.written, segment.on_disk.flushed, segment.on_disk.exact) = (past, false, false);
        }
        let next_referenced = segment.on_disk.skip_referenced();
        let (written, file) = (segment.on_disk.written, segment.file.clone());
        if written >= end && (segment.on_disk.exact || !close) {
            return None;
        }
        if !std::mem::replace(&mut segment.on_disk.exists, true) {
            return Some(Step::Disk(DiskOp::Create(file)));
        }
        let from = block_start(written);
        let is_lost = self.lost_block == Some(from);
        if from < written && self.last_block.is_none() && !is_lost {
            let Some(tail) = segment.tail.as_ref().filter(|tail| tail.start() <= from) else {
                self.awaited = Some(Awaited::LastBlock);
                return Some(Step::Disk(DiskOp::Read { file, position: from, size_bytes: (written - from) as usize }));
            };
            self.last_block = Some(tail.slices(from..written).collect::<Vec<_>>().concat().into());
        }
        let last_block = self.last_block.as_deref().unwrap_or_default();
        if from < segment.on_disk.journaled_from && !is_lost {
            // A power cut during the write could ruin the whole block, and the journal no longer holds its start.
            let place = Place { segment: segment.base_offset, position: from };
            let checkpointed = &last_block[..(segment.on_disk.journaled_from - from) as usize];
            journal.push(self.replica, &Record::LastBlock(place), iter::once(checkpointed));
            segment.on_disk.journaled_from = from;
            return Some(Step::Await(journal.pending_round()));
        }
        segment.on_disk.flushed = false;
        segment.on_disk.exact = written >= end;
        if written >= end {
            return Some(Step::Disk(DiskOp::SetLength { file, size_bytes: written }));
        }
        let to = end.min(from + write_bytes).min(next_referenced.unwrap_or(end));
        (self.awaited, segment.on_disk.writing) = (Some(Awaited::Write), to);
        Some(Step::Disk(DiskOp::Write { file, position: from, parts: blocks(segment, last_block, written..to) }))
    }

    /// The next of the steps that make a written file durable, and file its index.
    fn settle_step(&mut self, segment: &mut Segment, end: u64, close: bool) -> Option<DiskOp> {
        if !std::mem::replace(&mut segment.on_disk.flushed, true) {
            return Some(DiskOp::Sync(segment.file.clone()));
        }
        if !std::mem::replace(&mut segment.on_disk.named, true) {
            return segment.file.path().parent().map(|folder| DiskOp::SyncFolder(folder.to_owned()));
        }
        let filing = segment.index.filing(end, close, segment.index_seed(self.replica))?;
        if segment.index.filed_count() == 0 && !self.index_file_exists {
            self.awaited = Some(Awaited::IndexFile { count: filing.count });
            return Some(DiskOp::Create(segment.index_file()));
        }
        self.awaited = Some(Awaited::IndexEntries { count: filing.count });
        Some(DiskOp::Write { file: segment.index_file(), position: filing.position, parts: vec![filing.bytes] })
    }

    fn checkpoint_step(&mut self, log: &mut Log, journal: &mut Journal, root: &Path) -> Step {
        let Some(snapshot) = &mut self.snapshot else { return Step::Done };
        if let Some(size_bytes) = snapshot.journaled_bytes {
            if let Some(op) = snapshot.aborted.removal_step(log, root) {
                self.awaited = Some(Awaited::Removal);
                return Step::Disk(op);
            }
            if let Some(op) = snapshot.sequel.pop() {
                return Step::Disk(op);
            }
            log.checkpoint_count += 1;
            if let Some(last) = log.segments[..snapshot.ends.len()].last_mut() {
                last.on_disk.is_listed_open = !last.on_disk.exact;
            }
            journal.unpin(self.replica, log.pin);
            (log.pin, log.checkpoint_bytes) = (snapshot.pin, size_bytes + snapshot.carried_bytes);
            journal.pin(self.replica, log.pin);
            log.leaving.doomed = std::mem::take(&mut snapshot.doomed);
            log.leaving.reset.take_if(|_| snapshot.is_reset);
            return Step::Done;
        }
        if let Some(op) = snapshot.aborted.write_step(log, root) {
            return Step::Disk(op);
        }
        if !snapshot.ends.is_empty() && !std::mem::replace(&mut log.named, true) {
            return Step::Disk(DiskOp::SyncFolder(root.to_owned()));
        }
        snapshot.journaled_bytes = Some(snapshot.journal(self.replica, log, journal));
        Step::Await(journal.pending_round())
    }

    /// A file that is missing or cut short is the log's damage, and no failure of the disk. The flush goes on, or the
    /// log would hold the journal for ever.
    pub fn handle_result(&mut self, log: &mut Log, result: DiskResult) -> Result<(), StorageError> {
        let (awaited, segment) =
            (self.awaited.take(), self.targets.front().and_then(|target| log.segment_mut(target.segment)));
        match (awaited, segment, result) {
            (Some(Awaited::Removal), _, Err(error)) if error.is_not_found() => {}
            (Some(Awaited::IndexFile { .. }), _, Ok(_)) => self.index_file_exists = true,
            (Some(Awaited::IndexEntries { count }), Some(segment), Ok(_)) => segment.index.finish_filing(count, true),
            (Some(Awaited::IndexFile { count } | Awaited::IndexEntries { count }), Some(segment), Err(error)) => {
                tracing::warn!("{error}; reads of this segment will scan further");
                segment.index.finish_filing(count, false);
            }
            (_, _, Err(error)) if error.is_not_found() && self.remaking_steps == 0 => {
                return self.handle_missing(log, error);
            }
            (Some(Awaited::LastBlock), Some(segment), Err(error)) if error.is_unreadable() => {
                let damage = Damage::of_segment(segment, &error.cause.to_string());
                let block = block_start(segment.on_disk.written);
                self.failed_reads += 1;
                match self.failed_reads {
                    1 => {}
                    2 => log.note_damage(damage),
                    _ if log.is_refillable() => (self.lost_block, self.failed_reads) = (Some(block), 0),
                    _ => return Err(StorageError::Irreplaceable(damage.error().into())),
                }
            }
            (_, _, Err(error)) => return Err(error.into()),
            (Some(Awaited::Write), Some(segment), Ok(_)) => {
                (segment.on_disk.written, self.last_block) = (segment.on_disk.writing, None)
            }
            (Some(Awaited::LastBlock), Some(segment), Ok(reply)) => {
                let (mut block, size_bytes) = (reply.bytes.to_vec(), (segment.on_disk.written % BLOCK) as usize);
                if block.len() < size_bytes {
                    let damage = Damage::of_segment(segment, "the file is cut short");
                    log.note_damage(damage);
                }
                block.resize(size_bytes, 0);
                (self.last_block, self.failed_reads) = (Some(block.into()), 0);
            }
            (_, _, Ok(_)) => {}
        }
        Ok(())
    }

    fn handle_missing(&mut self, log: &mut Log, error: DiskError) -> Result<(), StorageError> {
        let segment = self.targets.front().and_then(|target| log.segment_mut(target.segment));
        if let Some(segment) = segment.filter(|segment| segment.file.path() == error.path) {
            (self.remaking_steps, segment.on_disk.flushed, segment.on_disk.exact) = (REMAKING_STEPS, false, false);
            let damage = Damage::of_segment(segment, "the file went missing");
            log.note_damage(damage);
        } else if error.path.iter().any(|name| *name == *log.name.folder()) {
            log.note_bad_file(&error.into());
        } else {
            return Err(error.into());
        }
        Ok(())
    }
}

impl Snapshot {
    /// `state` is the owner's as of `applied`, which is the last committed entry.
    pub fn new(
        log: &Log,
        applied: EntryId,
        state: Vec<u8>,
        pin: FileNumber,
        doomed: Vec<Offset>,
        aborted: Filing,
    ) -> Self {
        Self {
            applied,
            state,
            marks: log.marks,
            ends: log.committed_segments().map(|segment| segment.committed).collect(),
            doomed,
            is_reset: log.leaving.reset == Some(Reset::Begun),
            aborted,
            sequel: Vec::new(),
            pin,
            carried_bytes: if pin > log.pin { log.uncommitted_bytes() } else { 0 },
            journaled_bytes: None,
        }
    }

    /// The log's segments must be durable up to `ends`. Returns how many bytes the records took.
    pub fn journal(&self, replica: ReplicaId, log: &mut Log, journal: &mut Journal) -> usize {
        let segments = log.segments.iter_mut().zip(&self.ends).map(|(segment, end)| {
            segment.on_disk.journaled_from = end.position;
            let (exact, filed_index_entries) = (segment.on_disk.exact, segment.index.filed_count());
            SegmentState {
                base_offset: segment.base_offset,
                end: *end,
                times: segment.times,
                generation: segment.generation,
                exact,
                filed_index_entries,
            }
        });
        let checkpoint = Checkpoint {
            segments: segments.collect(),
            name: log.name.clone(),
            applied: self.applied,
            marks: self.marks,
            doomed: self.doomed.clone(),
            is_reset: self.is_reset,
            compaction: log.compaction.clone(),
            aborted: self.aborted.recorded(log),
        };
        let before = journal.pending_bytes();
        journal.push(replica, &Record::Checkpoint(checkpoint), iter::once(&self.state[..]));
        journal.push(replica, &Record::Vote(log.vote), iter::empty());
        journal.pending_bytes() - before
    }
}

/// Whole blocks for a direct write of `new`, which follows `last_block`. Only a partial first or last block is copied.
fn blocks(segment: &Segment, last_block: &[u8], new: Range<u64>) -> Vec<Bytes> {
    let tail = segment.tail.as_ref().expect("the tail holds what is not written");
    let copy = |prefix: &[u8], range: Range<u64>| {
        Chunk::padded_copy(&iter::once(prefix).chain(tail.slices(range)).collect::<Vec<_>>())
    };
    let whole_start = new.start.next_multiple_of(BLOCK).min(new.end);
    let whole_end = block_start(new.end).max(whole_start);
    let first = (new.start < whole_start).then(|| copy(last_block, new.start..whole_start));
    let last = (whole_end < new.end).then(|| copy(&[], whole_end..new.end));
    first.into_iter().chain(tail.views(whole_start..whole_end)).chain(last).collect()
}
