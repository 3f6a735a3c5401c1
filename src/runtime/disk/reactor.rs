//! Disk operations on a reactor: data through the shard's ring, names through the worker threads.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_lock::{Mutex, Semaphore};
use bytes::{Buf, Bytes};
use io_uring::opcode;
use io_uring::types::{Fd, FsyncFlags};
use rustix::fs::Advice;

use super::blocking::Purpose;
use super::descriptors::{Descriptors, OpenFile};
use super::residency::UNIT_BYTES;
use super::ring::Ring;
use super::{Access, DiskError, DiskOp, DiskReply, FileRange, FileRef, FolderLock, HostDisk};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::executor;
use crate::runtime::workers::Workers;

/// Linux's limit on the parts of one vectored write.
const PARTS_PER_WRITE: usize = 1024;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// Cold reads for sockets that one shard may have in flight, and as many again for reading ahead.
const COLD_READS: usize = 8;
const READ_AHEAD_BYTES: u64 = 1 << 20;
/// For a range of this size, whole huge pages are read. A smaller one may be all that its reader wants.
const BULK_BYTES: u64 = 128 << 10;
/// The page cache is asked for this much before a cold read waits, so that it need not wait page by page.
const WAIT_STEP_BYTES: u64 = 256 << 10;

/// For how long after a write's start more are expected.
const WRITING_SPELL: Duration = Duration::from_millis(100);

/// What every shard's disk is made from.
#[derive(Clone)]
pub struct DiskSetup {
    pub host: HostDisk,
    pub locks: Arc<[FolderLock]>,
    pub workers: Workers,
    /// The cores that the process may use.
    pub cores: Vec<usize>,
    pub open_files_per_shard: usize,
}

pub struct Disk {
    host: HostDisk,
    pub workers: Workers,
    ring: Rc<Ring>,
    descriptors: RefCell<Descriptors>,
    cold_reads: Semaphore,
    /// Until when the shard counts as writing.
    writing_until: Cell<Moment>,
    /// Meanwhile huge pages are read one at a time. Flushes that queue behind several fall seconds behind.
    read_turn: Mutex<()>,
    read_aheads: Arc<Semaphore>,
}

impl Disk {
    pub fn start(setup: DiskSetup) -> io::Result<Rc<Self>> {
        let locks: Vec<_> = setup.locks.iter().map(FolderLock::descriptor).collect();
        let disk = Rc::new(Self {
            host: setup.host,
            workers: setup.workers,
            ring: Ring::start(&locks, &setup.cores)?,
            descriptors: RefCell::new(Descriptors::new(setup.open_files_per_shard)),
            cold_reads: Semaphore::new(COLD_READS),
            writing_until: Cell::default(),
            read_turn: Mutex::new(()),
            read_aheads: Semaphore::new(COLD_READS).into(),
        });
        let sweeper = Rc::clone(&disk);
        executor::spawn(async move {
            loop {
                executor::sleep(SWEEP_INTERVAL).await;
                let stale = sweeper.descriptors.borrow_mut().sweep();
                sweeper.close(stale).await;
            }
        });
        Ok(disk)
    }

    pub async fn run(&self, op: DiskOp) -> Result<DiskReply, DiskError> {
        let nothing = |()| DiskReply::default();
        let result = match &op {
            DiskOp::Write { file, position, parts } => self.write(file, *position, parts.clone()).await.map(nothing),
            DiskOp::Read { file, position, size_bytes } if file.access() != Access::Journal => {
                self.read(file, *position, *size_bytes).await.map(Into::into)
            }
            DiskOp::Sync(file) => self.sync(file).await.map(nothing),
            _ => {
                let (host, op) = (self.host, op.clone());
                self.workers.run(move || host.execute(&op)).await
            }
        };
        result.map_err(|cause| op.failed(cause))
    }

    /// Starts bringing a range, and what its reader will want next, into the page cache. A busy disk skips it.
    pub fn read_ahead(self: &Rc<Self>, ranges: Vec<FileRange>) {
        let Some(slot) = ranges.first().and_then(|_| self.read_aheads.try_acquire_arc()) else { return };
        let disk = Rc::clone(self);
        executor::spawn(async move {
            for range in ranges {
                let mut position = range.bytes.start;
                let end = range.written_end.clamp(range.bytes.end, range.bytes.end + READ_AHEAD_BYTES);
                while position < end {
                    let piece = within_unit(position..end);
                    position = piece.end;
                    // Whoever sends the range meets the same error, and reports it.
                    drop(disk.request_missing(&range, piece).await);
                }
            }
            drop(slot);
        });
    }

    /// Waits until this position of the range is in the page cache, and says how much is from there on.
    pub(in crate::runtime) async fn load(
        &self,
        whole: &FileRange,
        position: u64,
    ) -> io::Result<(Arc<OpenFile>, usize)> {
        let (file, range) = (&whole.file, position..whole.bytes.end);
        let open = self.open(file, Purpose::Read).await?;
        let resident_bytes = open.resident_prefix(&range)?;
        if resident_bytes > 0 {
            return Ok((open, resident_bytes));
        }
        drop(open);
        let _slot = self.cold_reads.acquire().await;
        let range = within_unit(range);
        self.request_missing(whole, range.clone()).await?;
        self.read(file, range.end.min(range.start + WAIT_STEP_BYTES) - 1, 1).await?;
        let open = self.open(file, Purpose::Read).await?;
        if open.resident_prefix(&range)? == 0 {
            self.read(file, range.start, 1).await?;
        }
        // The first page was just read. Should it be gone again, one blocking read is the price of progress.
        let resident_bytes = open.resident_prefix(&range)?.max(1);
        Ok((open, resident_bytes))
    }

    /// `range` lies within one unit.
    async fn request_missing(&self, whole: &FileRange, range: Range<u64>) -> io::Result<()> {
        let open = self.open(&whole.file, Purpose::Read).await?;
        let mut start = range.start + open.resident_prefix(&range)? as u64;
        let unit_end = unit_end(range.start);
        if start < range.end && whole.bytes.end - whole.bytes.start >= BULK_BYTES && unit_end <= whole.written_end {
            let is_writing = Now::read().moment < self.writing_until.get();
            let _turn = if is_writing { Some(self.read_turn.lock().await) } else { None };
            let residency = open.residency(unit_end)?;
            // Whoever had the turn before may have read this unit, and then the fault costs no read.
            for step in residency.fault_in(unit_end - UNIT_BYTES) {
                // SAFETY: the entry names only the mapping. What it fails to read is asked for below.
                drop(unsafe { self.ring.run(step, Arc::clone(&residency)) }.await);
            }
            start = range.start + open.resident_prefix(&range)? as u64;
        }
        if start < range.end {
            let advise = opcode::Fadvise::new(descriptor(&open), (range.end - start) as _, libc::POSIX_FADV_WILLNEED);
            // SAFETY: the entry names only the descriptor.
            unsafe { self.ring.run(advise.offset(start).build(), open) }.await?;
        }
        Ok(())
    }

    async fn write(&self, file: &FileRef, mut position: u64, mut parts: Vec<Bytes>) -> io::Result<()> {
        let open = self.open(file, Purpose::Write).await?;
        self.writing_until.set(Now::read().moment + WRITING_SPELL);
        parts.retain(|part| !part.is_empty());
        while !parts.is_empty() {
            let vector = |part: &Bytes| libc::iovec { iov_base: part.as_ptr().cast_mut().cast(), iov_len: part.len() };
            let vectors: Vec<_> = parts.iter().take(PARTS_PER_WRITE).map(vector).collect();
            let write = opcode::Writev::new(descriptor(&open), vectors.as_ptr(), vectors.len() as u32).offset(position);
            let mut written;
            // SAFETY: the tuple owns the descriptor, the vectors and the bytes, and the last two are on the heap.
            (written, (_, _, parts)) =
                unsafe { self.ring.run(write.build(), (Arc::clone(&open), vectors, parts)) }.await?;
            if written == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            position += written as u64;
            parts.retain_mut(|part| {
                let taken = written.min(part.len());
                part.advance(taken);
                written -= taken;
                !part.is_empty()
            });
        }
        Ok(())
    }

    async fn read(&self, file: &FileRef, position: u64, size_bytes: usize) -> io::Result<Bytes> {
        let open = self.open(file, Purpose::Read).await?;
        let mut buffer = Vec::<u8>::with_capacity(size_bytes);
        while buffer.len() < size_bytes {
            let (room, wanted) = (buffer.spare_capacity_mut().as_mut_ptr().cast(), size_bytes - buffer.len());
            let read = opcode::Read::new(descriptor(&open), room, wanted as u32).offset(position + buffer.len() as u64);
            let count;
            // SAFETY: the pair owns the descriptor and the buffer, which is on the heap.
            (count, (_, buffer)) = unsafe { self.ring.run(read.build(), (Arc::clone(&open), buffer)) }.await?;
            if count == 0 {
                break;
            }
            // SAFETY: the kernel has written that many bytes of the spare room.
            unsafe { buffer.set_len(buffer.len() + count) }
        }
        Ok(buffer.into())
    }

    async fn sync(&self, file: &FileRef) -> io::Result<()> {
        let open = self.open(file, Purpose::Write).await?;
        let sync = opcode::Fsync::new(descriptor(&open)).flags(FsyncFlags::DATASYNC);
        // SAFETY: the entry names only the descriptor.
        unsafe { self.ring.run(sync.build(), open) }.await.map(drop)
    }

    async fn open(&self, file: &FileRef, purpose: Purpose) -> io::Result<Arc<OpenFile>> {
        if let Some(open) = self.descriptors.borrow_mut().get(file, purpose) {
            return Ok(open);
        }
        let (host, wanted) = (self.host, file.clone());
        let opening = self.workers.run(move || {
            let opened = host.open(&wanted, purpose)?;
            if purpose == Purpose::Read {
                // The kernel's own read-ahead would run into blocks that are being written, and slow their writer.
                rustix::fs::fadvise(&opened, 0, None, Advice::Random)?;
            }
            Ok(OpenFile::new(opened))
        });
        let open = opening.await?;
        let evicted = self.descriptors.borrow_mut().insert(file.clone(), purpose, Arc::clone(&open));
        self.close(evicted.into_iter().collect()).await;
        Ok(open)
    }

    /// The last close of a removed file frees its blocks, which is too slow for a reactor.
    async fn close(&self, files: Vec<Arc<OpenFile>>) {
        if !files.is_empty() {
            let closing = self.workers.run(move || {
                drop(files);
                Ok(())
            });
            drop(closing.await);
        }
    }
}

/// The start of a range, up to the end of its first unit.
fn within_unit(range: Range<u64>) -> Range<u64> {
    range.start..range.end.min(unit_end(range.start))
}

fn unit_end(position: u64) -> u64 {
    (position + 1).next_multiple_of(UNIT_BYTES)
}

fn descriptor(file: &OpenFile) -> Fd {
    Fd(file.as_fd().as_raw_fd())
}
