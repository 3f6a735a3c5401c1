//! Aligned memory that one owner appends to while the disk and sockets read what is already there.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use bytes::Bytes;

use super::pool::{PIECE_BYTES, Piece};

/// The unit and alignment of direct I/O.
pub const BLOCK_BYTES: usize = 4096;

/// In a longer copy the processor fetches ahead by itself.
const PREFETCH_BYTES: usize = 2048;
const CACHE_LINE_BYTES: usize = 64;

/// The start of the block that holds `position`.
pub fn block_start(position: u64) -> u64 {
    position - position % BLOCK_BYTES as u64
}

struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
    /// Without one, the memory is the heap's.
    piece: Option<Piece>,
}

// SAFETY: the memory is owned. Its one `Chunk` writes only past the bytes that views can read.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.piece.is_none() {
            // SAFETY: allocated in `Chunk::new` with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}

/// Whole blocks of append-only memory. Bytes never change once a view of them exists.
pub struct Chunk {
    allocation: Arc<Allocation>,
    filled: usize,
}

impl Chunk {
    /// The capacity is rounded up to whole blocks.
    pub fn new(capacity_bytes: usize) -> Self {
        let size = capacity_bytes.max(1).next_multiple_of(BLOCK_BYTES);
        let layout = Layout::from_size_align(size, BLOCK_BYTES).expect("callers bound a chunk's size");
        let piece = (size == PIECE_BYTES).then(Piece::take).flatten();
        // SAFETY: the size is not zero.
        let from_heap =
            || NonNull::new(unsafe { alloc::alloc(layout) }).unwrap_or_else(|| alloc::handle_alloc_error(layout));
        let start = piece.as_ref().map_or_else(from_heap, Piece::start);
        Self { allocation: Arc::new(Allocation { start, layout, piece }), filled: 0 }
    }

    /// An aligned copy of the parts, padded with zeros to whole blocks.
    pub fn padded_copy(parts: &[&[u8]]) -> Bytes {
        let mut chunk = Self::new(parts.iter().map(|part| part.len()).sum());
        for part in parts {
            chunk.append(part);
        }
        chunk.append_zeros(chunk.spare());
        chunk.into_bytes()
    }

    pub fn capacity(&self) -> usize {
        self.allocation.layout.size()
    }

    pub fn spare(&self) -> usize {
        self.capacity() - self.filled
    }

    /// Copies as much as fits, and returns the rest.
    pub fn append<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(self.spare()));
        // SAFETY: the target lies in the allocation and past `filled`, where no view or borrow reaches.
        unsafe { self.allocation.start.as_ptr().add(self.filled).copy_from_nonoverlapping(taken.as_ptr(), taken.len()) }
        self.filled += taken.len();
        rest
    }

    /// Has the processor fetch the memory that so many more bytes would take.
    pub fn prefetch(&self, size_bytes: usize) {
        for ahead in (0..size_bytes.min(self.spare()).min(PREFETCH_BYTES)).step_by(CACHE_LINE_BYTES) {
            prefetch_line(self.allocation.start.as_ptr().wrapping_add(self.filled + ahead));
        }
    }

    pub fn append_zeros(&mut self, count: usize) {
        assert!(count <= self.spare());
        // SAFETY: as in `append`.
        unsafe { self.allocation.start.as_ptr().add(self.filled).write_bytes(0, count) }
        self.filled += count;
    }

    pub fn filled(&self) -> &[u8] {
        // SAFETY: these bytes were written, and change only through `&mut self`.
        unsafe { std::slice::from_raw_parts(self.allocation.start.as_ptr(), self.filled) }
    }

    /// # Panics
    /// If a view exists.
    pub fn filled_mut(&mut self) -> &mut [u8] {
        let allocation = Arc::get_mut(&mut self.allocation).expect("a chunk is not changed once it is shared");
        // SAFETY: these bytes were written, and nothing else refers to the allocation.
        unsafe { std::slice::from_raw_parts_mut(allocation.start.as_ptr(), self.filled) }
    }

    /// Shares filled bytes without copying them.
    pub fn view(&self, range: Range<usize>) -> Bytes {
        assert!(range.start <= range.end && range.end <= self.filled);
        Bytes::from_owner(View { allocation: Arc::clone(&self.allocation), range })
    }

    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(View { range: 0..self.filled, allocation: self.allocation })
    }
}

/// Has the processor fetch a value that will soon be used.
pub fn prefetch<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..size_of::<T>() + CACHE_LINE_BYTES - 1)
        .step_by(CACHE_LINE_BYTES)
        .for_each(|at| prefetch_line(start.wrapping_add(at)));
}

fn prefetch_line(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can see, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast())
    }
}

struct View {
    allocation: Arc<Allocation>,
    range: Range<usize>,
}

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range was filled when the view was made, and is never written while a view exists.
        unsafe { std::slice::from_raw_parts(self.allocation.start.as_ptr().add(self.range.start), self.range.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn view_outlives_its_chunk_and_ignores_later_appends() {
        let mut chunk = Chunk::new(1);
        chunk.append(b"first");
        let view = chunk.view(1..5);
        assert_eq!(chunk.append(&[7; BLOCK_BYTES]).len(), 5);
        drop(chunk);
        assert_eq!(view, &b"irst"[..]);
    }

    #[test]
    fn padded_copy_is_aligned_whole_blocks() {
        let bytes = Chunk::padded_copy(&[b"ab", b"c"]);
        assert_eq!(bytes.as_ptr() as usize % BLOCK_BYTES, 0);
        assert_eq!((bytes.len(), &bytes[..4]), (BLOCK_BYTES, &b"abc\0"[..]));
    }
}
