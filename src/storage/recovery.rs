//! Rebuilds a store from its journal. Checkpoints and entries alone say where a log ends: never a file's size.

use bytes::Bytes;

use super::journal::record::{Checkpoint, Entry, EntryId, Place, Vote};
use super::journal::{Journal, JournalHome};
use super::log::{Log, Span};
use super::removal::Removal;
use super::replay::{Held, History, replay};
use super::segment::Segment;
use super::{DataFolder, Limits, StorageError, Store};
use crate::runtime::chunk::{Chunk, block_start};
use crate::runtime::clock::Moment;
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::runtime::mesh::ShardId;
use crate::wire::{BatchHeader, ReplicaId};

/// What a log's owner needs to carry on.
pub struct RecoveredLog {
    pub replica: ReplicaId,
    pub vote: Vote,
    /// The owner's state as of `applied`.
    pub state: Bytes,
    pub applied: EntryId,
    /// The entries after `applied`. They are in the tail again, and not committed.
    pub entries: Vec<RecoveredEntry>,
}

pub struct RecoveredEntry {
    pub id: EntryId,
    pub time_ms: i64,
    pub span: Option<Span>,
    pub batches: Vec<BatchHeader>,
}

impl Store {
    pub fn recover(
        disk: &mut dyn BlockingDisk,
        folder: &DataFolder,
        shard: ShardId,
        limits: Limits,
        now: Moment,
    ) -> Result<(Self, Vec<RecoveredLog>), StorageError> {
        let home = folder.journal_home(shard);
        let (histories, end) = replay(disk, &home)?;
        let mut store =
            Self::new(folder.root().to_owned(), limits, Journal::new(home.clone(), limits.journal_file_bytes, &end));
        let mut recovered = Vec::new();
        for (replica, mut history) in histories {
            if let Some(Held { file: pin, fields: name, .. }) = history.removing {
                store.journal.pin(replica, pin);
                store.removals.push(Removal { replica, folder: name.folder(), pin, round: store.durable_round() });
            } else {
                let checkpoint = history.checkpoint.take().ok_or_else(|| inconsistent(&home, replica))?;
                let log = store.recover_log(disk, replica, checkpoint, history, now)?;
                recovered.push(log.ok_or_else(|| inconsistent(&home, replica))?);
            }
        }
        Ok((store, recovered))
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
        let Checkpoint { name, applied, start_offset, segments } = checkpoint.fields;
        let mut log = Log::new(name, start_offset, checkpoint.file);
        let folder = log.folder(&self.root);
        log.segments = segments.iter().map(|state| Segment::recovered(&folder, state)).collect();
        (log.high_watermark, log.vote, log.named) = (log.end_offset(), history.vote, !segments.is_empty());
        log.claim.checkpoint_bytes = checkpoint.payload.len() + size_of_val(&segments[..]) + size_of::<Checkpoint>();

        if let Some(last_block) = history.last_block {
            let Some(repair) = repair_last_block(&mut log, &last_block) else { return Ok(None) };
            disk.run(repair)?;
        }
        let (mut entries, mut previous) = (Vec::with_capacity(history.entries.len()), applied);
        for entry in history.entries {
            let id = entry.fields.id;
            let follows = id.index == previous.index.next() && (previous.term..=history.vote.term).contains(&id.term);
            let Some(entry) = self.recover_entry(replica, &mut log, entry, now).filter(|_| follows) else {
                return Ok(None);
            };
            entries.push(entry);
            previous = id;
        }
        self.adopt(replica, log);
        Ok(Some(RecoveredLog {
            replica,
            vote: history.vote,
            state: Bytes::copy_from_slice(&checkpoint.payload),
            applied,
            entries,
        }))
    }

    fn recover_entry(
        &mut self,
        replica: ReplicaId,
        log: &mut Log,
        entry: Held<Entry>,
        now: Moment,
    ) -> Option<RecoveredEntry> {
        let Entry { id, time_ms, place } = entry.fields;
        log.claim.note_entry(entry.file, id.index);
        let Some(place) = place else { return Some(RecoveredEntry { id, time_ms, span: None, batches: Vec::new() }) };
        if place.position == 0 && place.segment >= log.end_offset() {
            log.roll(&self.root, place.segment);
        }
        let segment = log
            .segments
            .last_mut()
            .filter(|last| (last.base_offset, last.end.position) == (place.segment, place.position))?;
        let (mut rest, mut batches) = (&entry.payload[..], Vec::new());
        while !rest.is_empty() {
            let header = BatchHeader::parse(rest).filter(|header| header.base_offset >= segment.end.next_offset)?;
            let batch;
            (batch, rest) = rest.split_at_checked(header.size_bytes)?;
            self.cache.append((replica, segment), &header, [batch, &[]], &self.limits, now);
            batches.push(header);
        }
        let span = Span { segment: place.segment, start: place.position, end: segment.end };
        Some(RecoveredEntry { id, time_ms, span: Some(span), batches })
    }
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

fn inconsistent(home: &JournalHome, replica: ReplicaId) -> StorageError {
    StorageError::damaged(&home.folder, 0, format!("the records of replica {replica} do not fit together"))
}
