//! The newest bytes of a segment, in memory.
//!
//! Chunks line up with the file's blocks, so that the segment write and every fetch use them as they are.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use crate::runtime::chunk::{BLOCK_BYTES, Chunk, block_start};
use crate::runtime::pool::PIECE_BYTES;
use crate::wire::Offset;

/// Where a batch starts.
#[derive(Clone, Copy)]
struct Mark {
    /// Where the batch before it ends, so that an offset in a gap leads to the batch after the gap.
    base_offset: Offset,
    position: u64,
}

pub(super) struct Tail {
    /// Each with the file position of its first byte.
    chunks: VecDeque<(u64, Chunk)>,
    /// The first position held. The first chunk may begin before it, with zeros.
    start: u64,
    end: u64,
    /// The batches that are held whole.
    marks: VecDeque<Mark>,
    chunk_bytes: usize,
}

impl Tail {
    pub fn new(position: u64) -> Self {
        Self { chunks: VecDeque::new(), start: position, end: position, marks: VecDeque::new(), chunk_bytes: 0 }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    /// Where the first whole batch starts. What lies before it is read from the file.
    pub fn first_batch(&self) -> u64 {
        self.marks.front().map_or(self.end, |mark| mark.position)
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    pub fn held_bytes(&self) -> usize {
        self.chunk_bytes + self.marks.capacity() * size_of::<Mark>()
    }

    pub fn prefetch(&self, size_bytes: usize) {
        self.chunks.back().into_iter().for_each(|(_, chunk)| chunk.prefetch(size_bytes));
    }

    /// Copies in one batch, given in pieces, that is the first from `base_offset` on.
    pub fn append(&mut self, base_offset: Offset, pieces: [&[u8]; 2]) {
        self.marks.push_back(Mark { base_offset, position: self.end });
        for mut piece in pieces {
            while !piece.is_empty() {
                let rest = self.open_chunk(piece.len()).append(piece);
                self.end += (piece.len() - rest.len()) as u64;
                piece = rest;
            }
        }
    }

    /// Chunks double from one block up to a piece of the pool, so that a quiet partition holds little.
    fn open_chunk(&mut self, wanted_bytes: usize) -> &mut Chunk {
        let last = self.chunks.back().map(|(_, chunk)| chunk);
        if last.is_none_or(|chunk| chunk.spare() == 0) {
            let doubled = last.map_or(BLOCK_BYTES, |chunk| 2 * chunk.capacity());
            let mut chunk = Chunk::new(doubled.max(wanted_bytes).min(PIECE_BYTES).next_power_of_two());
            let position = block_start(self.end);
            chunk.append_zeros((self.end - position) as usize);
            self.chunk_bytes += chunk.capacity();
            self.chunks.push_back((position, chunk));
        }
        &mut self.chunks.back_mut().expect("a chunk was just pushed").1
    }

    /// The position of the batch that holds the offset, unless that lies before the tail.
    pub fn locate(&self, offset: Offset) -> Option<u64> {
        let after = partition_point_from_back(&self.marks, |mark| mark.base_offset <= offset);
        Some(self.marks.get(after.checked_sub(1)?)?.position)
    }

    /// The last batch boundary at or before a position.
    pub fn boundary_before(&self, position: u64) -> Option<u64> {
        let after = partition_point_from_back(&self.marks, |mark| mark.position <= position);
        Some(self.marks.get(after.checked_sub(1)?)?.position)
    }

    /// The base offset of the first batch that is held at or after a position.
    pub fn offset_from(&self, position: u64) -> Option<Offset> {
        Some(self.marks.get(partition_point_from_back(&self.marks, |mark| mark.position < position))?.base_offset)
    }

    /// The end of the batch that starts at a position.
    pub fn boundary_after(&self, position: u64) -> u64 {
        let after = partition_point_from_back(&self.marks, |mark| mark.position <= position);
        self.marks.get(after).map_or(self.end, |mark| mark.position)
    }

    pub fn slices(&self, range: Range<u64>) -> impl Iterator<Item = &[u8]> + Clone {
        self.pieces(range).map(|(chunk, range)| &chunk.filled()[range])
    }

    pub fn views(&self, range: Range<u64>) -> impl Iterator<Item = Bytes> {
        self.pieces(range).map(|(chunk, range)| chunk.view(range))
    }

    fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (&Chunk, Range<usize>)> + Clone {
        assert!(self.start <= range.start && range.end <= self.end, "{range:?} is not in the tail");
        let first = partition_point_from_back(&self.chunks, |(position, _)| *position <= range.start).saturating_sub(1);
        self.chunks.range(first..).map_while(move |(position, chunk)| {
            let from = range.start.max(*position) - position;
            let to = range.end.saturating_sub(*position).min(chunk.filled().len() as u64);
            (from < to).then_some((chunk, from as usize..to as usize))
        })
    }

    /// Drops the batches from `end` on. A chunk's bytes never change, so the one that is cut is replaced by a copy.
    pub fn truncate(&mut self, end: u64) {
        while self.marks.pop_back_if(|mark| mark.position >= end).is_some() {}
        while let Some((position, chunk)) =
            self.chunks.pop_back_if(|(position, chunk)| *position + chunk.filled().len() as u64 > end)
        {
            if position.max(self.start) < end {
                let mut kept = Chunk::new(chunk.capacity());
                kept.append(&chunk.filled()[..(end - position) as usize]);
                self.chunks.push_back((position, kept));
            } else {
                self.chunk_bytes -= chunk.capacity();
            }
        }
        self.end = end;
    }

    /// Drops the oldest chunk, if the file holds every batch that has a byte in it.
    pub fn evict(&mut self, written: u64) -> bool {
        let Some((position, chunk)) = self.chunks.front() else { return true };
        let chunk_end = position + chunk.filled().len() as u64;
        if self.boundary_after(chunk_end - 1) > written {
            return false;
        }
        self.chunk_bytes -= chunk.capacity();
        self.chunks.pop_front();
        self.start = chunk_end;
        while self.marks.pop_front_if(|mark| mark.position < chunk_end).is_some() {}
        if self.marks.len() < self.marks.capacity() / 4 {
            self.marks.shrink_to(2 * self.marks.len());
        }
        true
    }
}

/// As `partition_point`, but quick when the answer is near the end, where consumers and the journal read.
fn partition_point_from_back<T>(items: &VecDeque<T>, is_before: impl Fn(&T) -> bool) -> usize {
    let (mut high, mut step) = (items.len(), 1);
    let mut low = high.saturating_sub(step);
    while low > 0 && !is_before(&items[low]) {
        step *= 2;
        (high, low) = (low, low.saturating_sub(step));
    }
    while low < high {
        let middle = low + (high - low) / 2;
        (low, high) = if is_before(&items[middle]) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_from_the_back_agrees_with_binary_search() {
        for size in 0..40 {
            let items: VecDeque<i32> = (0..size).collect();
            for bound in -1..=size {
                assert_eq!(
                    partition_point_from_back(&items, |item| *item < bound),
                    items.partition_point(|item| *item < bound)
                );
            }
        }
    }

    #[test]
    fn chunk_stays_until_the_batch_that_runs_out_of_it_is_written() {
        let mut tail = Tail::new(100);
        tail.append(Offset(0), [&[1; 16], &[2; 4984]]);
        tail.append(Offset(1), [&[3; 16], &[4; 84]]);
        assert!(!tail.evict(5099));
        assert!(tail.evict(5100));
        assert_eq!((tail.locate(Offset(0)), tail.locate(Offset(1))), (None, Some(5100)));
        assert_eq!(tail.slices(5099..5102).collect::<Vec<_>>().concat(), [2, 3, 3]);
    }
}
