//! What the journal holds of a direct entry, and how recovery makes the entry whole again.

use std::ops::Range;

use bytes::Bytes;

use super::queue::Waiting;
use crate::runtime::disk::{BlockingDisk, FileRef};
use crate::storage::bad_blocks::read_around;
use crate::storage::journal::record::{DirectEntry, Record};
use crate::storage::log::{Log, blocks_within};
use crate::storage::{StorageError, Store};
use crate::wire::{Offset, ReplicaId, StoredBatches};

impl Store {
    pub(super) fn journal_reference(&mut self, replica: ReplicaId, &Waiting { id, time_ms, span, .. }: &Waiting) {
        let (place, size_bytes, blocks) = (span.place(), span.size_bytes(), span.own_blocks());
        let record =
            Record::DirectEntry(DirectEntry { id, time_ms, place, size_bytes, next_offset: span.next_offset() });
        let tail = self.logs[&replica].tail_with(span).expect("a tail holds what is not committed");
        let edges = tail.slices(span.start..blocks.start).chain(tail.slices(blocks.end..span.end.position));
        self.journal.push(replica, &record, edges);
        self.direct.backlog.add(replica, size_bytes);
        self.direct.bytes.direct += size_bytes;
    }
}

/// The batches of the entry that comes next in a log. `None` if the reference does not fit there.
pub(in crate::storage) fn read_back(
    disk: &mut dyn BlockingDisk,
    log: &mut Log,
    entry: &DirectEntry,
    edges: &[u8],
) -> Result<Option<Bytes>, StorageError> {
    let Some(segment) = log.segments.last_mut().filter(|last| {
        last.on_disk.is_listed_open
            && (last.base_offset, last.end.position) == (entry.place.segment, entry.place.position)
    }) else {
        return Ok(None);
    };
    let batches = read_whole(disk, segment.file.clone(), entry, edges, segment.end.next_offset)?;
    segment.on_disk.referenced.extend(batches.as_ref().map(|_| own_blocks(entry)));
    Ok(batches)
}

/// The same from a file alone. `from` is where the log ends before the entry.
pub(in crate::storage) fn read_whole(
    disk: &mut dyn BlockingDisk,
    file: FileRef,
    entry: &DirectEntry,
    edges: &[u8],
    from: Offset,
) -> Result<Option<Bytes>, StorageError> {
    let blocks = own_blocks(entry);
    if blocks.is_empty() || edges.len() as u64 != entry.size_bytes - (blocks.end - blocks.start) {
        return Ok(None);
    }
    let size_bytes = (blocks.end - blocks.start) as usize;
    let middle = read_around(disk, &file, blocks.start, size_bytes)?.bytes;
    let (head, rest) = edges.split_at((blocks.start - entry.place.position) as usize);
    let bytes = [head, &middle, rest].concat();
    let is_whole = |batches: StoredBatches<'_>| {
        middle.len() == size_bytes
            && !batches.skip_any_from(from)
            && batches.next_offset() == entry.next_offset
            && batches.checksums_match()
    };
    if !StoredBatches::parse(&bytes).is_some_and(is_whole) {
        let what = "batches that the journal refers to are cut short or fail their checksum";
        return Err(StorageError::damaged(file.path(), blocks.start, what));
    }
    Ok(Some(bytes.into()))
}

fn own_blocks(entry: &DirectEntry) -> Range<u64> {
    blocks_within(entry.place.position..entry.place.position.saturating_add(entry.size_bytes))
}
