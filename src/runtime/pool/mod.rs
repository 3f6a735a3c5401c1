//! Memory for a shard's largest chunks, in huge pages that a thread of its own makes ready and gives back.
//!
//! Direct I/O is much cheaper from huge pages. But the first touch of one can take 100 ms while the kernel makes room, so
//! a reactor never does that, and the heap asks for none.
#![allow(unsafe_code)]

mod stock;

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};

use self::stock::{PIECES_PER_PAGE, Stock};
use super::chunk::BLOCK_BYTES;
use super::workers;

pub const PIECE_BYTES: usize = 64 << 10;
const PAGE_BYTES: usize = PIECES_PER_PAGE * PIECE_BYTES;
/// Pages that were not needed for this long are given back.
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

thread_local! {
    static LOCAL: Cell<Option<&'static Pool>> = const { Cell::new(None) };
}

/// It lasts as long as the process, since a piece may outlive its shard.
pub struct Pool {
    address: usize,
    stock: Mutex<Stock>,
    runs_low: Condvar,
}

/// Aligned memory of [`PIECE_BYTES`], which nothing else refers to.
pub struct Piece {
    pool: &'static Pool,
    number: usize,
}

impl Pool {
    /// Only addresses are reserved. Call it from an unpinned thread, whose affinity the pool's inherits.
    pub fn start(name: String, limit_bytes: usize) -> io::Result<&'static Self> {
        let most_pages = limit_bytes / PAGE_BYTES;
        let (size_bytes, access) = ((most_pages + 1) * PAGE_BYTES, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks addresses that are not in use.
        let start =
            unsafe { mmap_anonymous(ptr::null_mut(), size_bytes, access, MapFlags::PRIVATE | MapFlags::NORESERVE) }?;
        // So as not to ask for them, the allocator has refused huge pages for the whole process. A kernel without them
        // gives small ones.
        let _ = rustix::thread::disable_transparent_huge_pages(false);
        // SAFETY: the advice changes no contents.
        let _ = unsafe { madvise(start, size_bytes, Advice::LinuxHugepage) };
        let pool: &Self = Box::leak(Box::new(Self {
            address: start.expose_provenance().next_multiple_of(PAGE_BYTES),
            stock: Mutex::new(Stock::new(most_pages)),
            runs_low: Condvar::new(),
        }));
        thread::Builder::new().name(name).spawn(|| pool.keep_stocked())?;
        Ok(pool)
    }

    pub fn serve_this_thread(&'static self) {
        LOCAL.set(Some(self));
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn at(&self, position: usize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address + position)
    }

    /// The lock is never held during a fault or a system call.
    fn keep_stocked(&self) -> ! {
        workers::lower_priority();
        let mut trimmed_at = Instant::now();
        loop {
            let waiting = self.runs_low.wait_timeout_while(self.stock(), TRIM_INTERVAL, |stock| !stock.is_low());
            let wanted = waiting.unwrap_or_else(PoisonError::into_inner).0.wanted_page();
            if let Some(page) = wanted {
                for position in (page * PAGE_BYTES..(page + 1) * PAGE_BYTES).step_by(BLOCK_BYTES) {
                    // SAFETY: the page is mapped, and none of its pieces is in stock or taken.
                    unsafe { self.at(position).write_volatile(0) }
                }
                self.stock().add_page();
            } else if trimmed_at.elapsed() >= TRIM_INTERVAL {
                self.give_back();
                trimmed_at = Instant::now();
            }
        }
    }

    fn give_back(&self) {
        for page in iter::from_fn(|| self.stock().remove_spare_page()) {
            // SAFETY: the page is mapped, and none of its pieces is in stock or taken.
            let _ = unsafe { madvise(self.at(page * PAGE_BYTES).cast(), PAGE_BYTES, Advice::LinuxDontNeed) };
        }
        // While the shards are idle, the heap too returns what was freed a while ago only when asked.
        mimalloc::collect(false);
    }
}

impl Piece {
    /// `None` unless this thread has a pool, and that has a piece ready.
    pub fn take() -> Option<Self> {
        let pool = LOCAL.get()?;
        let mut stock = pool.stock();
        let (was_low, number) = (stock.is_low(), stock.take()?);
        let has_run_low = !was_low && stock.is_low();
        drop(stock);
        if has_run_low {
            pool.runs_low.notify_one();
        }
        Some(Self { pool, number })
    }

    pub fn start(&self) -> NonNull<u8> {
        NonNull::new(self.pool.at(self.number * PIECE_BYTES)).expect("no mapping is at address zero")
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.pool.stock().put_back(self.number);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pieces_are_aligned_and_apart_and_end_at_the_limit() {
        Pool::start("pool".into(), 2 * PAGE_BYTES).unwrap().serve_this_thread();
        let (mut pieces, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(60));
        while pieces.len() < 2 * PIECES_PER_PAGE {
            assert!(Instant::now() < deadline, "the pool has stopped at {} pieces", pieces.len());
            pieces.extend(Piece::take());
            thread::yield_now();
        }
        let addresses: BTreeSet<_> = pieces.iter().map(|piece| piece.start().addr().get()).collect();
        assert!(addresses.len() == pieces.len() && addresses.iter().all(|address| address % PIECE_BYTES == 0));
        assert!(Piece::take().is_none());
        let returned = pieces.swap_remove(7).start();
        assert_eq!(Piece::take().map(|piece| piece.start()), Some(returned));
    }
}
