//! A log's aborted transactions, in the order of their markers, which a `read_committed` reader needs with its records.
//!
//! It may use the rest of `storage`. Each committed range is in a flushed block that the checkpoint counts, in the
//! checkpoint itself, or in an entry after it. Files hold whole blocks only, so no block is ever written twice, and
//! neither memory nor the checkpoint holds more than the newest few ranges and a line for each file.

mod block;
mod filing;
mod reads;
mod search;
mod strays;
#[cfg(test)]
mod tests;
mod verify;

use std::path::Path;

pub(super) use block::MAX_RANGES_PER_BLOCK;
pub(super) use filing::Filing;
pub(super) use reads::AbortedReads;
use rkyv::{Archive, Deserialize, Serialize};
pub(super) use search::Search;

use super::Store;
use super::appends::log_of;
use crate::runtime::disk::{Access, FileRef};
use crate::wire::{AbortedRange, Offset, ReplicaId};

const SUFFIX: &str = ".aborted";

/// Ranges for this many blocks bring a checkpoint, which files them.
const BLOCKS_IN_MEMORY: usize = 8;

/// Far beyond any file, and far from overflow.
const MAX_BLOCKS: u32 = 1 << 31;

/// One file of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
struct Filed {
    /// The base offset of the segment that held the first marker of each of its blocks.
    segment: Offset,
    block_count: u32,
    /// The lowest of its ranges'.
    first_offset: Offset,
    last: AbortedRange,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Aborted {
    /// Ranges whose markers are below it no longer count.
    floor: Offset,
    files: Vec<Filed>,
    /// Those after the files'.
    recent: Vec<AbortedRange>,
    /// Files that go once a checkpoint has said so.
    doomed: Vec<Offset>,
    /// How often ranges were dropped.
    generation: u64,
}

impl Aborted {
    /// Call it when the log no longer has an aborted record below the offset. A range must not outlive its marker, since
    /// only the marker tells a reader that the producer's later records count again.
    pub(super) fn forget_before(&mut self, offset: Offset) {
        let oldest = self.files.first().map(|file| file.first_offset).or(self.recent.first().map(|r| r.marker_offset));
        if offset > self.floor && oldest.is_some_and(|oldest| oldest < offset) {
            (self.floor, self.generation) = (offset, self.generation.wrapping_add(1));
        }
    }

    /// For a log that is emptied, and may get the same offsets again. Only while none of its flushes is under way.
    pub(super) fn clear(&mut self) {
        self.doomed.extend(std::mem::take(&mut self.files).iter().map(|file| file.segment));
        (self.floor, self.recent, self.generation) = (Offset(0), Vec::new(), self.generation.wrapping_add(1));
    }

    /// For one that was read from a journal. A search finds its file again by bisection.
    pub(super) fn is_possible(&self) -> bool {
        self.files.is_sorted_by(|one, next| one.segment < next.segment)
            && self.files.iter().all(|file| (1..MAX_BLOCKS).contains(&file.block_count))
    }

    /// About what it adds to a checkpoint.
    pub(super) fn size_bytes(&self) -> usize {
        size_of_val(&self.files[..]) + size_of_val(&self.recent[..])
    }

    fn count_before(&self, offset: Offset) -> usize {
        self.recent.partition_point(|range| range.marker_offset < offset)
    }

    /// Lets go of what is below the floor. Only while none of the log's flushes is under way.
    fn shed(&mut self) {
        let count = self.files.partition_point(|file| file.last.marker_offset < self.floor);
        self.doomed.extend(self.files.drain(..count).map(|file| file.segment));
        self.recent.drain(..self.count_before(self.floor));
    }
}

fn file_of(folder: &Path, segment: Offset) -> FileRef {
    FileRef::new(folder.join(format!("{:020}{SUFFIX}", segment.0)), Access::Buffered)
}

impl Store {
    /// Call it as soon as the range's marker is committed.
    pub fn note_aborted(&mut self, replica: ReplicaId, range: AbortedRange) {
        let recent = &mut log_of(&mut self.logs, replica).aborted.recent;
        recent.push(range);
        if recent.len().is_multiple_of(BLOCKS_IN_MEMORY * self.limits.aborted_per_block) {
            self.flusher.request_checkpoint(replica);
        }
    }

    /// Records and ranges belong together if this was the same before the first was read and after the second.
    pub fn aborted_generation(&self, replica: ReplicaId) -> u64 {
        self.log(replica).aborted.generation
    }
}
