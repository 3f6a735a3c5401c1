//! A new segment's bytes as aligned blocks, with its index.

use bytes::Bytes;

use crate::runtime::chunk::{BLOCK_BYTES, Chunk};
use crate::storage::Limits;
use crate::storage::index::Index;
use crate::storage::segment::Cursor;
use crate::wire::{IntactBatch, Offset};

const LARGEST_CHUNK_BYTES: usize = 256 << 10;

pub(super) struct Output {
    pub end: Cursor,
    pub index: Index,
    index_interval_bytes: u64,
    open: Chunk,
    full: Vec<Bytes>,
}

impl Output {
    pub fn new(base_offset: Offset, limits: &Limits) -> Self {
        Self {
            end: Cursor::start(base_offset),
            index: Index::default(),
            index_interval_bytes: limits.index_interval_bytes,
            open: Chunk::new(limits.compaction_step_bytes.min(LARGEST_CHUNK_BYTES)),
            full: Vec::new(),
        }
    }

    pub fn append(&mut self, batch: IntactBatch<'_>) {
        self.index.note_appended(self.end, self.index_interval_bytes);
        self.end = self.end.past(batch.header());
        let mut rest = self.open.append(batch.bytes());
        while !rest.is_empty() {
            let next = Chunk::new(self.open.capacity());
            self.full.push(std::mem::replace(&mut self.open, next).into_bytes());
            rest = self.open.append(rest);
        }
    }

    /// Pads the last block. Nothing may be appended afterwards.
    pub fn finish(&mut self) {
        self.open.append_zeros(self.open.spare() % BLOCK_BYTES);
        self.full.push(self.open.view(0..self.open.filled().len()));
    }

    /// Those that follow the ones taken before.
    pub fn take_blocks(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.full)
    }
}
