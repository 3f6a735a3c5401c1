//! Rebuilds a store from its journal. Checkpoints and entries alone say where a log ends: never a file's size.

use std::path::Path;

use bytes::Bytes;

use super::compaction::settle_drafts;
use super::direct::read_back;
use super::journal::record::{Checkpoint, Entry, EntryId, Place, Shipment, Vote};
use super::journal::{FileNumber, Journal, JournalHome};
use super::log::{Log, Span};
use super::loss::if_found;
use super::removal::Removal;
use super::replay::{Held, History, Step, replay};
use super::room::Steward;
use super::segment::{self, Segment};
use super::{DataFolder, Harm, Limits, Scope, StorageError, Store};
use crate::runtime::chunk::{Chunk, block_start};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, DiskReply};
use crate::runtime::mesh::ShardId;
use crate::wire::{BatchHeader, Marker, ReplicaId, StoredBatches};

/// What a log's owner needs to carry on.
pub struct RecoveredLog {
    pub replica: ReplicaId,
    pub vote: Vote,
    /// The owner's state as of `applied`.
    pub state: Bytes,
    pub applied: EntryId,
    /// What follows `applied`. Its batches are in the tail again, and not committed.
    pub steps: Vec<RecoveredStep>,
}

pub struct RecoveredStep {
    pub what: Recovered,
    pub file: FileNumber,
    pub time_ms: i64,
    pub span: Option<Span>,
    pub batches: Vec<(BatchHeader, Option<Marker>)>,
}

pub enum Recovered {
    /// With the owner's own bytes, if it has no batches.
    Entry(EntryId, Vec<u8>),
    /// It is committed, and so is all before it.
    Shipment { reaches: Option<(EntryId, Vec<u8>)> },
}

impl Store {
    /// What it cannot use comes back as [`StorageError::Harmed`].
    pub fn recover(
        disk: &mut dyn BlockingDisk,
        folder: &DataFolder,
        shard: ShardId,
        limits: Limits,
        now: Moment,
    ) -> Result<(Self, Vec<RecoveredLog>), StorageError> {
        let harm = |scope, error: StorageError| Harm {
            slot: folder.slot,
            scope: if error.is_loss() { scope } else { Scope::Folder },
            error,
        };
        let whole = |scope, error| match error {
            StorageError::TooNew { .. } => error,
            error => StorageError::Harmed(vec![harm(scope, error)]),
        };
        let (home, shard_count) = (folder.journal_home(shard), folder.sharding().shard_count);
        let measured =
            disk.run(DiskOp::Measure(folder.root.clone())).map_err(|error| whole(Scope::Folder, error.into()));
        let limits = limits.fit_disk(measured?.space.total_bytes, shard_count);
        let (histories, end) = replay(disk, &home).map_err(|error| whole(Scope::Journal(shard), error))?;
        let journal = Journal::new(home.clone(), limits.journal_file_bytes, &end);
        let steward = Steward::new(&home.folder, shard_count, limits.round_bytes);
        let mut store = Self::new(folder.slot, folder.root.clone(), limits, journal, steward);
        let (mut recovered, mut harms) = (Vec::new(), Vec::new());
        for (replica, mut history) in histories {
            if let Some(Held { file: pin, fields: name, .. }) = history.removing {
                store.journal.pin(replica, pin);
                store.removals.push(Removal { replica, name, pin, round: store.durable_round() });
                continue;
            }
            let checkpoint = history.checkpoint.take();
            let log = checkpoint.and_then(|it| store.recover_log(disk, replica, it, history, now).transpose());
            match log.unwrap_or_else(|| Err(inconsistent(&home, replica))) {
                Ok(log) => recovered.push(log),
                Err(error) => harms.push(harm(Scope::Replica(replica), error)),
            }
        }
        if harms.is_empty() { Ok((store, recovered)) } else { Err(StorageError::Harmed(harms)) }
    }

    /// `None` if the records do not fit together.
    fn recover_log(
        &mut self,
        disk: &mut dyn BlockingDisk,
        replica: ReplicaId,
        checkpoint: Held<Checkpoint>,
        history: History,
        now: Moment,
    ) -> Result<Option<RecoveredLog>, StorageError> {
        let Checkpoint { name, applied, marks, segments, doomed, compaction, aborted, .. } = checkpoint.fields;
        let mut log = Log::new(name, marks, checkpoint.file);
        (log.leaving.doomed, log.aborted) = (doomed, aborted);
        let folder = log.folder(&self.root);
        log.segments = segments.iter().map(|state| Segment::recovered(&folder, state)).collect();
        (log.high_watermark, log.vote, log.named) = (log.end_offset(), history.vote, !segments.is_empty());
        log.checkpoint_bytes =
            checkpoint.payload.len() + size_of_val(&segments[..]) + log.aborted.size_bytes() + size_of::<Checkpoint>();

        log.compaction = compaction;
        // A segment that is missing is found when it is read or written, and takes only its own batches.
        if_found(settle_drafts(disk, &mut log, &folder))?;
        if let Some(last_block) = history.last_block {
            let Some(repair) = repair_last_block(&mut log, &last_block) else { return Ok(None) };
            if let (None, DiskOp::Write { file, .. }) = (if_found(disk.run(repair.clone()))?, &repair) {
                disk.run(DiskOp::Create(file.clone()))?;
                disk.run(repair.clone())?;
                folder.ancestors().take(2).try_for_each(|it| disk.run(DiskOp::SyncFolder(it.to_owned())).map(drop))?;
            }
        }
        let (mut steps, mut previous) = (Vec::with_capacity(history.steps.len()), applied);
        for mut step in history.steps {
            if let Step::Direct(entry) = &step.fields {
                let Some(batches) = read_back(disk, &mut log, entry, &step.payload)? else { return Ok(None) };
                self.direct.backlog.add(replica, entry.size_bytes);
                let whole = Entry { id: entry.id, time_ms: entry.time_ms, place: Some(entry.place) };
                (step.fields, step.payload) = (Step::Entry(whole), batches);
            }
            let Some(step) = self.recover_step(replica, &mut log, step, &mut previous, now) else { return Ok(None) };
            log.pin = log.pin.min(step.file);
            steps.push(step);
        }
        if previous.term > history.vote.term {
            return Ok(None);
        }
        remove_past_checkpoint(disk, &log, &folder)?;
        log.aborted.remove_strays(disk, &folder, &steps, self.limits.aborted_per_block)?;
        self.adopt(replica, log);
        let state = Bytes::copy_from_slice(&checkpoint.payload);
        Ok(Some(RecoveredLog { replica, vote: history.vote, state, applied, steps }))
    }

    fn recover_step(
        &mut self,
        replica: ReplicaId,
        log: &mut Log,
        step: Held<Step>,
        previous: &mut EntryId,
        now: Moment,
    ) -> Option<RecoveredStep> {
        let shipped_to = if let Step::Shipment(shipment) = &step.fields { Some(shipment.next_offset) } else { None };
        let (what, time_ms, place) = match step.fields {
            Step::Entry(Entry { id, time_ms, place })
                if id.index == previous.index.next() && id.term >= previous.term =>
            {
                *previous = id;
                (Recovered::Entry(id, if place.is_none() { step.payload.to_vec() } else { Vec::new() }), time_ms, place)
            }
            Step::Shipment(Shipment { after, time_ms, place, reaches, .. }) if after == previous.index => {
                *previous = reaches.as_ref().map_or(*previous, |(id, _)| *id);
                (Recovered::Shipment { reaches }, time_ms, place)
            }
            _ => return None,
        };
        let mut recovered = RecoveredStep { what, file: step.file, time_ms, span: None, batches: Vec::new() };
        if let Some(place) = place {
            let batches = StoredBatches::parse(&step.payload)
                .filter(|batches| log.is_continued_by(batches.base_offset(), batches.next_offset()))?;
            log.compaction.has_gaps |= batches.skip_any_from(log.end_offset());
            if place.position == 0 && place.segment == batches.base_offset() {
                log.roll(&self.root, place.segment);
            }
            let is_there =
                |last: &&mut Segment| (last.base_offset, last.end.position) == (place.segment, place.position);
            let segment = log.segments.last_mut().filter(is_there)?;
            let now = Now { moment: now, wall_ms: time_ms };
            recovered.span = Some(self.cache.append_all((replica, segment), batches, &self.limits, now));
            recovered.batches = batches.headers().collect();
        }
        // No later checkpoint would take such a shipment for one that it holds.
        (shipped_to <= Some(log.end_offset())).then_some(recovered)
    }
}

/// Replayed batches may have reached the segment files before the crash. They are not known to be committed now, so
/// catch-up may cancel them and then roll elsewhere, which would leave bytes and files that no checkpoint names.
fn remove_past_checkpoint(disk: &mut dyn BlockingDisk, log: &Log, folder: &Path) -> Result<(), DiskError> {
    let (checkpointed, replayed) = log.segments.split_at(log.committed_segments().count());
    if let Some(last) = checkpointed.last().filter(|last| last.on_disk.exact && last.end != last.committed) {
        if_found(disk.run(DiskOp::SetLength { file: last.file.clone(), size_bytes: last.committed.position }))?;
        if_found(disk.run(DiskOp::Sync(last.file.clone())))?;
    }
    if replayed.is_empty() {
        return Ok(());
    }
    let Some(DiskReply { names, .. }) = if_found(disk.run(DiskOp::List(folder.to_owned())))? else { return Ok(()) };
    for path in replayed.iter().flat_map(|replayed| segment::paths(folder, replayed.base_offset)) {
        if names.binary_search_by(|name| Some(name.as_ref()).cmp(&path.file_name())).is_ok() {
            disk.run(DiskOp::RemoveFile(path))?;
        }
    }
    // Even if none was there: a start that was killed may have removed them, and not made that durable.
    disk.run(DiskOp::SyncFolder(folder.to_owned())).map(drop)
}

/// The write that puts back a block which the crash may have torn. The journal holds it until the next checkpoint.
fn repair_last_block(log: &mut Log, last_block: &Held<Place>) -> Option<DiskOp> {
    let Place { segment, position } = last_block.fields;
    let segment = log.segment_mut(segment)?;
    let written = segment.on_disk.written;
    if position != block_start(written) || last_block.payload.len() as u64 != written - position {
        return None;
    }
    (segment.on_disk.journaled_from, segment.on_disk.flushed, segment.on_disk.exact) = (position, false, false);
    Some(DiskOp::Write {
        file: segment.file.clone(),
        position,
        parts: vec![Chunk::padded_copy(&[&last_block.payload])],
    })
}

pub(super) fn inconsistent(home: &JournalHome, replica: ReplicaId) -> StorageError {
    StorageError::damaged(&home.folder, 0, format!("the records of replica {replica} do not fit together"))
}
