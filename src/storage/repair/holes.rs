//! Finds the damaged stretches of one segment's file, and writes the segment again without them.

use std::ops::Range;

use bytes::Bytes;

use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, FileRef};
use crate::storage::bad_blocks::read_around;
use crate::storage::check::BatchCheck;
use crate::storage::journal::record::SegmentState;
use crate::storage::loss::if_found;
use crate::storage::segment::Cursor;
use crate::wire::{BATCH_HEADER_BYTES, BatchHeader, Offset, empty_batch};

const WINDOW_BYTES: usize = 1 << 20;

pub struct Hole {
    pub bytes: Range<u64>,
    pub offsets: Range<Offset>,
    pub what: &'static str,
}

/// A segment as far as a checkpoint counts on its file.
pub struct Source<'a> {
    pub file: FileRef,
    pub state: &'a SegmentState,
    pub has_gaps: bool,
    /// The journal's copy of its last block, which a crash may have torn in the file.
    pub last_block: Option<(u64, &'a Bytes)>,
}

impl Source<'_> {
    pub fn find_holes(&self, disk: &mut dyn BlockingDisk) -> Result<Vec<Hole>, DiskError> {
        let (mut holes, mut from) = (Vec::new(), Cursor::start(self.state.base_offset));
        while let (sound, Some(what)) = self.check(disk, from, u64::MAX)? {
            from = self.next_sound(disk, sound)?;
            holes.push(Hole {
                bytes: sound.position..from.position,
                offsets: sound.next_offset..from.next_offset,
                what,
            });
        }
        Ok(holes)
    }

    /// How far the batches are sound, and what is wrong there. It may stop once they reach past `enough`.
    fn check(
        &self,
        disk: &mut dyn BlockingDisk,
        from: Cursor,
        enough: u64,
    ) -> Result<(Cursor, Option<&'static str>), DiskError> {
        let mut check = BatchCheck::new(from, (self.state.end.position, self.state.end.next_offset), self.has_gaps);
        while let Some((position, size_bytes)) =
            check.next_piece(WINDOW_BYTES).filter(|_| check.sound.position <= enough)
        {
            let piece = self.read(disk, position, size_bytes)?;
            if let Err(what) = piece.map_or(Err("the file is missing"), |piece| check.take(&piece)) {
                return Ok((check.sound, Some(what)));
            }
        }
        Ok((check.sound, None))
    }

    /// The start of the next sound batch after a bad one, or the segment's end.
    fn next_sound(&self, disk: &mut dyn BlockingDisk, bad: Cursor) -> Result<Cursor, DiskError> {
        let (end, first) = (self.state.end, bad.position + BATCH_HEADER_BYTES as u64);
        // A file that ends early does not reach the block that the journal holds.
        let journaled = self.last_block.map(|(start, _)| start).filter(|start| *start >= first);
        for start in (first..end.position).step_by(WINDOW_BYTES).chain(journaled) {
            let window = self.read(disk, start, WINDOW_BYTES + BATCH_HEADER_BYTES - 1)?.unwrap_or_default();
            for (position, bytes) in (start..end.position).zip(window.windows(BATCH_HEADER_BYTES)) {
                let is_later =
                    |batch: &BatchHeader| bad.next_offset < batch.base_offset && batch.base_offset < end.next_offset;
                let Some(batch) = BatchHeader::parse(bytes).filter(is_later) else { continue };
                let candidate = Cursor { next_offset: batch.base_offset, position, ..bad };
                if self.check(disk, candidate, position)?.0.position > position {
                    return Ok(candidate);
                }
            }
        }
        Ok(end)
    }

    /// `None` if the file is missing. A block that the disk cannot read gives zeros.
    fn read(&self, disk: &mut dyn BlockingDisk, position: u64, size_bytes: usize) -> Result<Option<Bytes>, DiskError> {
        let Some((start, block)) = self.last_block.filter(|(start, _)| position + size_bytes as u64 > *start) else {
            return self.read_file(disk, position, size_bytes);
        };
        let head_bytes = start.saturating_sub(position) as usize;
        let head = if head_bytes > 0 { self.read_file(disk, position, head_bytes)? } else { Some(Bytes::new()) };
        let rest = block.get(position.saturating_sub(start) as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(size_bytes - head_bytes)];
        Ok(head.map(|head| if head.len() < head_bytes { head } else { [&head, rest].concat().into() }))
    }

    fn read_file(
        &self,
        disk: &mut dyn BlockingDisk,
        position: u64,
        size_bytes: usize,
    ) -> Result<Option<Bytes>, DiskError> {
        Ok(if_found(read_around(disk, &self.file, position, size_bytes))?.map(|read| read.bytes))
    }

    /// Each hole becomes a batch without records, so that consumers get past its offsets. Returns the draft's size.
    pub fn write_draft(&self, disk: &mut dyn BlockingDisk, holes: &[Hole], draft: &FileRef) -> Result<u64, DiskError> {
        disk.run(DiskOp::Create(draft.clone()))?;
        let (mut from, mut size_bytes) = (0, 0);
        let mut write = |disk: &mut dyn BlockingDisk, part: Bytes| {
            let position = size_bytes;
            size_bytes += part.len() as u64;
            disk.run(DiskOp::Write { file: draft.clone(), position, parts: vec![part] })
        };
        for hole in holes.iter().map(Some).chain([None]) {
            let end = hole.map_or(self.state.end.position, |hole| hole.bytes.start);
            while from < end {
                let wanted = (end - from).min(WINDOW_BYTES as u64) as usize;
                let Some(piece) = self.read(disk, from, wanted)?.filter(|piece| !piece.is_empty()) else {
                    let read = DiskOp::Read { file: self.file.clone(), position: from, size_bytes: wanted };
                    return Err(read.failed(std::io::ErrorKind::UnexpectedEof.into()));
                };
                from += piece.len() as u64;
                write(disk, piece)?;
            }
            from = hole.map_or(from, |hole| hole.bytes.end);
            if let Some(batch) = hole.and_then(|hole| empty_batch(hole.offsets.clone())) {
                write(disk, Bytes::copy_from_slice(&batch))?;
            }
        }
        disk.run(DiskOp::Sync(draft.clone()))?;
        Ok(size_bytes)
    }
}
