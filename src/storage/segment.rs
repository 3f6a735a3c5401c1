//! One file of a log, and how far its bytes have come: appended, committed, written, flushed.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::compaction::Generation;
use super::index::Index;
use super::journal::record::SegmentState;
use super::retention::time_of;
use super::tail::Tail;
use crate::runtime::disk::{Access, FileRef};
use crate::wire::{BatchHeader, Offset, ReplicaId, crc32c};

/// The endings of a segment's files: its batches, and its index.
pub(super) const SUFFIXES: &[&str] = &["log", "marks"];

/// The names of all the files that a segment may have.
pub(super) fn paths(folder: &Path, base_offset: Offset) -> impl Iterator<Item = PathBuf> {
    SUFFIXES.iter().map(move |suffix| folder.join(format!("{:020}.{suffix}", base_offset.0)))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Times {
    /// Of the first batch, from which the segment's age counts.
    pub first_ms: i64,
    /// When the last batch was appended.
    pub appended_ms: i64,
}

/// A batch boundary in a segment, with what lies before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Cursor {
    pub next_offset: Offset,
    pub position: u64,
    /// The greatest timestamp before this point.
    pub max_timestamp_ms: i64,
}

impl Cursor {
    pub(super) fn start(base_offset: Offset) -> Self {
        Self { next_offset: base_offset, position: 0, max_timestamp_ms: i64::MIN }
    }

    pub(super) fn past(self, batch: &BatchHeader) -> Self {
        Self {
            next_offset: batch.next_offset(),
            position: self.position + batch.size_bytes as u64,
            max_timestamp_ms: self.max_timestamp_ms.max(batch.max_timestamp_ms),
        }
    }
}

/// What is known of a segment's file.
#[derive(Default)]
pub(super) struct FileState {
    pub exists: bool,
    /// Its name is durable.
    pub named: bool,
    /// Writes have completed up to here.
    pub written: u64,
    /// Where the write in flight will leave `written`.
    pub writing: u64,
    pub flushed: bool,
    /// It ends at `written`, with no padding.
    pub exact: bool,
    /// The journal holds every byte from here on but a direct entry's own blocks, so any other may be torn without loss.
    pub journaled_from: u64,
    /// A durable checkpoint lists it, and does not say that it is exact.
    pub is_listed_open: bool,
    /// The blocks past `written` in which recovery found direct entries, in order. Writes step over them.
    pub referenced: Vec<Range<u64>>,
}

impl FileState {
    /// Forgets what the file holds from the end of an entry on. Returns whether that was anything.
    pub fn free_from(&mut self, position: u64) -> bool {
        let reach = self.referenced.last().map_or(0, |blocks| blocks.end).max(self.written).max(self.writing);
        self.referenced.retain(|blocks| blocks.end <= position);
        (self.written, self.writing) = (self.written.min(position), self.writing.min(position));
        reach > position
    }

    /// Moves `written` past the referenced blocks that it has reached, and gives the start of the next.
    pub fn skip_referenced(&mut self) -> Option<u64> {
        while self.referenced.first().is_some_and(|blocks| blocks.start == self.written) {
            self.written = self.referenced.remove(0).end;
        }
        self.referenced.first().map(|blocks| blocks.start)
    }
}

pub(super) struct Segment {
    pub base_offset: Offset,
    pub file: FileRef,
    pub end: Cursor,
    pub committed: Cursor,
    /// The scrub has come this far.
    pub checked: Cursor,
    pub times: Times,
    /// Set if compaction wrote it.
    pub generation: Option<Generation>,
    /// It takes no more batches, even as its log's last.
    pub is_sealed: bool,
    pub on_disk: FileState,
    pub index: Index,
    /// Holds at least every byte that is not written or not committed.
    pub tail: Option<Box<Tail>>,
}

impl Segment {
    pub fn new(folder: &Path, base_offset: Offset) -> Self {
        let file = FileRef::new(folder.join(format!("{:020}.log", base_offset.0)), Access::Segment);
        let start = Cursor::start(base_offset);
        Self {
            base_offset,
            file,
            end: start,
            committed: start,
            checked: start,
            times: Times::default(),
            generation: None,
            is_sealed: false,
            on_disk: FileState::default(),
            index: Index::default(),
            tail: None,
        }
    }

    /// For a file that is still under its draft's name.
    pub fn rewritten(folder: &Path, base_offset: Offset, generation: Generation) -> Self {
        let segment = Self::new(folder, base_offset);
        let (draft_path, path) = (generation.draft_path(folder, base_offset), segment.file.path().to_owned());
        let file = FileRef::renamed(draft_path, path, Access::Segment);
        Self { file, generation: Some(generation), is_sealed: true, ..segment }
    }

    pub fn recovered(folder: &Path, state: &SegmentState) -> Self {
        let written = state.end.position;
        Self {
            end: state.end,
            committed: state.end,
            times: state.times,
            generation: state.generation,
            is_sealed: state.generation.is_some(),
            on_disk: FileState {
                exists: true,
                named: true,
                written,
                flushed: true,
                exact: state.exact,
                journaled_from: written,
                is_listed_open: !state.exact,
                ..FileState::default()
            },
            index: Index::recovered(state.filed_index_entries),
            ..Self::new(folder, state.base_offset)
        }
    }

    pub fn append(&mut self, batch: &BatchHeader, pieces: [&[u8]; 2], index_interval_bytes: u64, wall_ms: i64) {
        if self.end.position == 0 {
            self.times.first_ms = time_of(batch, wall_ms);
        }
        self.times.appended_ms = wall_ms;
        self.index.note_appended(self.end, index_interval_bytes);
        self.tail.get_or_insert_with(|| Box::new(Tail::new(self.end.position))).append(self.end.next_offset, pieces);
        self.end = self.end.past(batch);
    }

    pub fn truncate(&mut self, end: Cursor) {
        assert!(end.position >= self.committed.position, "committed batches are never cut");
        self.index.truncate(end.position);
        self.tail.iter_mut().for_each(|tail| tail.truncate(end.position));
        self.tail.take_if(|tail| tail.chunk_count() == 0);
        self.end = end;
    }

    /// What retention goes by: the greatest timestamp, or with none the time of the last append.
    pub fn newest_ms(&self) -> i64 {
        if self.end.max_timestamp_ms < 0 { self.times.appended_ms } else { self.end.max_timestamp_ms }
    }

    /// Batches before this position are wholly in the file, and are read from there.
    pub fn cold_end(&self) -> u64 {
        self.tail.as_ref().map_or(self.end.position, |tail| tail.first_batch())
    }

    /// The memory that the tail holds, and in how many chunks.
    pub fn tail_size(&self) -> (usize, usize) {
        self.tail.as_ref().map_or((0, 0), |tail| (tail.held_bytes(), tail.chunk_count()))
    }

    /// Drops the tail's oldest chunk, unless it is yet to be written or committed.
    pub fn evict(&mut self) -> bool {
        let settled = self.on_disk.written.min(self.committed.position);
        let evicted = self.tail.as_mut().is_none_or(|tail| tail.evict(settled));
        self.tail.take_if(|tail| tail.chunk_count() == 0);
        evicted
    }

    pub fn index_file(&self) -> FileRef {
        FileRef::new(self.file.path().with_extension("marks"), Access::Buffered)
    }

    pub fn index_seed(&self, replica: ReplicaId) -> u32 {
        let words = [replica.0, self.base_offset.0 as u64, self.generation.map_or(0, |generation| generation.0)];
        crc32c(words.map(u64::to_le_bytes).as_flattened())
    }
}
