//! Finds the aborted transactions that overlap a stretch of a log: by bisecting a file, and then reading on.

use std::ops::Range;
use std::path::Path;

use super::block::{self, Home};
use super::{Filed, file_of};
use crate::runtime::chunk::BLOCK_BYTES;
use crate::runtime::disk::{DiskOp, FileRef};
use crate::storage::StorageError;
use crate::storage::io::DiskResult;
use crate::storage::log::Log;
use crate::wire::{AbortedRange, Offset, ReplicaId};

const BLOCKS_PER_READ: u32 = 16;

/// How far the search has come in one file.
struct Probe {
    file: FileRef,
    segment: Offset,
    /// The first block with a range that is not dealt with is neither below this one nor above `high`.
    low: u32,
    high: u32,
    asked: Range<u32>,
}

pub struct Search {
    replica: ReplicaId,
    /// Ranges whose markers are below it are dealt with.
    next: Offset,
    until: Offset,
    probe: Option<Probe>,
    is_over: bool,
    /// In the order of their markers.
    pub found: Vec<AbortedRange>,
}

impl Search {
    /// `offsets` must end at or before the last stable offset.
    pub fn new(replica: ReplicaId, offsets: Range<Offset>) -> Self {
        let is_over = offsets.is_empty();
        Self { replica, next: offsets.start, until: offsets.end, probe: None, is_over, found: Vec::new() }
    }

    /// Takes the result of the last read, or none at the start. Gives the next read, or none once all is found.
    pub fn step(&mut self, log: &Log, root: &Path, result: Option<DiskResult>) -> Result<Option<DiskOp>, StorageError> {
        let aborted = &log.aborted;
        self.next = self.next.max(aborted.floor);
        // The file may have been dropped during the read, and then holds nothing that counts.
        self.probe.take_if(|probe| aborted.files.binary_search_by_key(&probe.segment, |file| file.segment).is_err());
        if let (Some(mut probe), Some(result)) = (self.probe.take(), result) {
            self.take_blocks(&mut probe, &result?.bytes)?;
            self.probe = Some(probe);
        }
        let first = aborted.files.partition_point(|file| file.last.marker_offset < self.next);
        for file in &aborted.files[first..] {
            if !self.is_over && file.first_offset < self.until {
                return self.read(file, &log.folder(root)).map(Some);
            }
            self.take(&[file.last]);
        }
        self.take(&aborted.recent);
        Ok(None)
    }

    fn read(&mut self, file: &Filed, folder: &Path) -> Result<DiskOp, StorageError> {
        let (segment, count) = (file.segment, file.block_count);
        self.probe.take_if(|probe| probe.segment != segment);
        let new = || Probe { file: file_of(folder, segment), segment, low: 0, high: count, asked: 0..0 };
        let probe = self.probe.get_or_insert_with(new);
        let middle = probe.low.midpoint(probe.high);
        probe.asked = match probe.high > probe.low + BLOCKS_PER_READ {
            true => middle..middle + 1,
            false => probe.low..count.min(probe.low + BLOCKS_PER_READ),
        };
        let first = Home { replica: self.replica, segment, number: probe.asked.start };
        if probe.asked.is_empty() {
            return Err(damaged(probe, first));
        }
        let size_bytes = probe.asked.len() * BLOCK_BYTES;
        Ok(DiskOp::Read { file: probe.file.clone(), position: first.position(), size_bytes })
    }

    fn take_blocks(&mut self, probe: &mut Probe, bytes: &[u8]) -> Result<(), StorageError> {
        for (number, start) in probe.asked.clone().zip((0..).step_by(BLOCK_BYTES)) {
            let home = Home { replica: self.replica, segment: probe.segment, number };
            let ranges =
                block::read(home, bytes.get(start..).unwrap_or_default()).ok_or_else(|| damaged(probe, home))?;
            if number == probe.low || ranges[0].marker_offset <= self.next {
                self.take(&ranges);
                probe.low = number + 1;
            } else {
                probe.high = number;
            }
            if self.is_over {
                break;
            }
        }
        Ok(())
    }

    /// No range between the last one that was dealt with and these may overlap the stretch.
    fn take(&mut self, ranges: &[AbortedRange]) {
        for range in &ranges[ranges.partition_point(|range| range.marker_offset < self.next)..] {
            if self.is_over {
                return;
            }
            self.found.extend(Some(*range).filter(|range| range.first_offset < self.until));
            // Ranges that are out of order must not lead back to a file that was left.
            (self.next, self.is_over) = (self.next.max(range.marker_offset + 1), range.stable_offset >= self.until);
        }
    }
}

fn damaged(probe: &Probe, block: Home) -> StorageError {
    StorageError::damaged(
        probe.file.path(),
        block.position(),
        "its list of aborted transactions is broken or cut short",
    )
}
