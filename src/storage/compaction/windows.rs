//! Segments are read in windows of a fixed size, and cut into batches again, each of which is checked.

use std::collections::VecDeque;

use bytes::Bytes;

use super::pass::Outcome;
use crate::runtime::disk::{DiskOp, FileRef};
use crate::storage::StorageError;
use crate::storage::io::DiskResult;
use crate::storage::segment::{Cursor, Segment};
use crate::wire::{BATCH_HEADER_BYTES, BatchHeader, IntactBatch, Offset, Refusal};

/// A closed segment, as it was when its pass began.
#[derive(Clone)]
pub(super) struct Input {
    pub file: FileRef,
    pub base_offset: Offset,
    pub end: Cursor,
    pub newest_ms: i64,
}

impl Input {
    pub fn of(segment: &Segment) -> Self {
        Self {
            file: segment.file.clone(),
            base_offset: segment.base_offset,
            end: segment.end,
            newest_ms: segment.newest_ms(),
        }
    }
}

pub(super) struct Window {
    input: Input,
    position: u64,
    bytes: Bytes,
}

/// Reads one window ahead of its user.
#[derive(Default)]
pub(super) struct Reader {
    inputs: VecDeque<Input>,
    position: u64,
    /// The size of the read in flight.
    reading_bytes: Option<usize>,
    ready: Option<Window>,
}

impl Reader {
    pub fn new(inputs: impl IntoIterator<Item = Input>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..Self::default() }
    }

    pub fn wants_to_read(&self) -> bool {
        !self.is_reading() && self.ready.is_none() && !self.inputs.is_empty()
    }

    pub fn poll_op(&mut self, window_bytes: usize) -> Option<DiskOp> {
        let input = self.inputs.front().filter(|_| self.wants_to_read())?;
        let size_bytes = window_bytes.min((input.end.position - self.position) as usize);
        self.reading_bytes = Some(size_bytes);
        Some(DiskOp::Read { file: input.file.clone(), position: self.position, size_bytes })
    }

    pub fn handle_read(&mut self, result: DiskResult) -> Result<(), Outcome> {
        let (wanted_bytes, position) = (self.reading_bytes.take(), self.position);
        let Some(input) = self.inputs.front().cloned() else { return Ok(()) };
        if input.file.is_retired() {
            return Err(Outcome::Abandoned);
        }
        let bytes = result.map_err(|error| Outcome::Failed(error.into()))?.bytes;
        self.position += bytes.len() as u64;
        if Some(bytes.len()) != wanted_bytes {
            let error = StorageError::damaged(input.file.path(), self.position, "the file is cut short");
            return Err(Outcome::Failed(error));
        }
        if self.position == input.end.position {
            self.inputs.pop_front();
            self.position = 0;
        }
        self.ready = Some(Window { input, position, bytes });
        Ok(())
    }

    pub fn stop(&mut self) {
        self.inputs.clear();
        self.ready = None;
    }

    pub fn take_window(&mut self) -> Option<Window> {
        self.ready.take()
    }

    pub fn is_reading(&self) -> bool {
        self.reading_bytes.is_some()
    }

    pub fn is_at_end(&self) -> bool {
        self.inputs.is_empty() && self.ready.is_none()
    }
}

/// Only a batch that lies across two windows is copied.
#[derive(Default)]
pub(super) struct Splitter {
    begun: Vec<u8>,
    /// Of the next batch.
    position: u64,
    least_offset: Offset,
}

impl Splitter {
    /// The end of the batches that it has given.
    pub fn next_offset(&self) -> Offset {
        self.least_offset
    }

    /// Takes a segment's windows in order, from its first.
    pub fn split(
        &mut self,
        window: &Window,
        mut each: impl FnMut(IntactBatch<'_>) -> Result<(), Refusal>,
    ) -> Result<(), StorageError> {
        let (input, mut rest) = (&window.input, &window.bytes[..]);
        if window.position == 0 {
            *self = Self { least_offset: input.base_offset, ..Self::default() };
        }
        while let Some(header) = self.next_header(&mut rest, input)? {
            let bytes = match rest.get(..header.size_bytes).filter(|_| self.begun.is_empty()) {
                Some(whole) => {
                    rest = &rest[whole.len()..];
                    whole
                }
                None if !self.gather(header.size_bytes, &mut rest) => break,
                None => &self.begun[..],
            };
            IntactBatch::check(bytes).and_then(&mut each).map_err(|refusal| self.damaged(input, refusal.message))?;
            self.begun.clear();
            (self.position, self.least_offset) = (self.position + header.size_bytes as u64, header.next_offset());
        }
        let is_last = window.position + window.bytes.len() as u64 == input.end.position;
        if is_last && (self.position, self.least_offset) != (input.end.position, input.end.next_offset) {
            return Err(self.damaged(input, "its last batch does not end where the segment does"));
        }
        Ok(())
    }

    /// No checksum covers a batch's offset and length, so they are checked against their neighbours.
    fn next_header(&mut self, rest: &mut &[u8], input: &Input) -> Result<Option<BatchHeader>, StorageError> {
        let is_in_window = self.begun.is_empty() && rest.len() >= BATCH_HEADER_BYTES;
        if !is_in_window && !self.gather(BATCH_HEADER_BYTES, rest) {
            return Ok(None);
        }
        let fits = |header: &BatchHeader| {
            header.base_offset >= self.least_offset
                && header.next_offset() <= input.end.next_offset
                && header.size_bytes <= IntactBatch::MAX_BYTES.min((input.end.position - self.position) as usize)
        };
        let header = BatchHeader::parse(if is_in_window { rest } else { &self.begun }).filter(fits);
        header.map(Some).ok_or_else(|| self.damaged(input, "no whole batch starts there"))
    }

    /// Returns whether it has that many bytes of the batch.
    fn gather(&mut self, size_bytes: usize, rest: &mut &[u8]) -> bool {
        let (taken, left) = rest.split_at(size_bytes.saturating_sub(self.begun.len()).min(rest.len()));
        self.begun.extend_from_slice(taken);
        *rest = left;
        self.begun.len() >= size_bytes
    }

    fn damaged(&self, input: &Input, what: impl Into<String>) -> StorageError {
        StorageError::damaged(input.file.path(), self.position, what)
    }
}
