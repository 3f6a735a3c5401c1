//! Which of a file's pages are in the page cache, and how to bring them there as huge pages.
//!
//! It asks `mincore`, since `cachestat` also counts pages that are still being read, and `sendfile` waits for those.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr;

use io_uring::{opcode, squeue};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

/// Mappings grow in steps, so that a growing file is seldom mapped again.
const STEP_BYTES: usize = 64 << 20;

/// The most pages that one call looks at.
const WINDOW_PAGES: usize = 512;

/// A huge page, where pages have 4 KiB.
pub(super) const UNIT_BYTES: u64 = 2 << 20;

/// A mapping of a file that only the kernel touches, and that keeps no page.
pub(super) struct Residency {
    address: usize,
    size_bytes: usize,
}

impl Residency {
    pub(super) fn map(file: &File, end: u64) -> io::Result<Self> {
        let size_bytes = (end as usize).next_multiple_of(STEP_BYTES);
        // SAFETY: a new mapping at an address of the kernel's choice, through which nothing is read or written.
        let address = unsafe { mmap(ptr::null_mut(), size_bytes, ProtFlags::READ, MapFlags::SHARED, file, 0) }?;
        for advice in [Advice::LinuxHugepage, Advice::Random] {
            // SAFETY: neither changes any memory. A kernel without huge pages refuses the first, which only costs speed.
            let _ = unsafe { madvise(address, size_bytes, advice) };
        }
        Ok(Self { address: address.expose_provenance(), size_bytes })
    }

    /// To be run in turn: a fault, which reads the whole unit as one page, and the end of its mapping. `FADV_WILLNEED`
    /// gives 512 small pages, and with those a replay takes twice the CPU.
    pub(super) fn fault_in(&self, unit_start: u64) -> [squeue::Entry; 2] {
        assert!(self.covers(unit_start + UNIT_BYTES));
        let start = self.pointer(unit_start as usize);
        [(1, libc::MADV_POPULATE_READ), (UNIT_BYTES, libc::MADV_DONTNEED)]
            .map(|(size_bytes, advice)| opcode::Madvise::new(start, size_bytes as _, advice).build())
    }

    pub(super) fn covers(&self, end: u64) -> bool {
        end <= self.size_bytes as u64
    }

    /// How many bytes at the start of the range can be read without the disk.
    pub(super) fn resident_prefix(&self, range: &Range<u64>) -> io::Result<usize> {
        assert!(self.covers(range.end));
        let page_bytes = rustix::param::page_size();
        let (start, end) = (range.start as usize, range.end as usize);
        let first_page = start - start % page_bytes;
        let pages = (end - first_page).div_ceil(page_bytes).min(WINDOW_PAGES);
        let mut flags = [0u8; WINDOW_PAGES];
        // SAFETY: the pages lie within the mapping, and `flags` has a byte for each.
        if unsafe { libc::mincore(self.pointer(first_page), pages * page_bytes, flags.as_mut_ptr()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let resident = flags[..pages].iter().take_while(|flag| *flag & 1 == 1).count();
        Ok((first_page + resident * page_bytes).min(end).saturating_sub(start))
    }

    fn pointer(&self, position: usize) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.address + position)
    }
}

impl Drop for Residency {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it.
        let _ = unsafe { munmap(self.pointer(0), self.size_bytes) };
    }
}
