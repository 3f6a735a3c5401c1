//! The files that one shard has open, within its budget of descriptors.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::FileRef;
use super::blocking::Purpose;
use super::residency::Residency;

pub struct OpenFile {
    file: File,
    /// Only the owning shard takes this lock. It is there so that a worker thread may close the file.
    residency: Mutex<Option<Arc<Residency>>>,
}

impl OpenFile {
    pub(super) fn new(file: File) -> Arc<Self> {
        Arc::new(Self { file, residency: Mutex::new(None) })
    }

    pub(super) fn resident_prefix(&self, range: &Range<u64>) -> io::Result<usize> {
        self.residency(range.end)?.resident_prefix(range)
    }

    pub(super) fn residency(&self, end: u64) -> io::Result<Arc<Residency>> {
        let mut slot = self.residency.lock().unwrap_or_else(PoisonError::into_inner);
        let residency = match slot.take().filter(|residency| residency.covers(end)) {
            Some(residency) => residency,
            None => Arc::new(Residency::map(&self.file, end)?),
        };
        Ok(Arc::clone(slot.insert(residency)))
    }
}

impl AsFd for OpenFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

struct Entry {
    file: FileRef,
    open: Arc<OpenFile>,
    last_use: u64,
}

pub(super) struct Descriptors {
    entries: FxHashMap<(usize, Purpose), Entry>,
    limit: usize,
    uses: u64,
    uses_at_sweep: u64,
}

impl Descriptors {
    pub(super) fn new(limit: usize) -> Self {
        Self { entries: FxHashMap::default(), limit, uses: 0, uses_at_sweep: 0 }
    }

    pub(super) fn get(&mut self, file: &FileRef, purpose: Purpose) -> Option<Arc<OpenFile>> {
        let entry = self.entries.get_mut(&(file.key(), purpose))?;
        self.uses += 1;
        entry.last_use = self.uses;
        Some(Arc::clone(&entry.open))
    }

    /// Returns the file that had to make room, for the caller to close.
    pub(super) fn insert(&mut self, file: FileRef, purpose: Purpose, open: Arc<OpenFile>) -> Option<Arc<OpenFile>> {
        self.uses += 1;
        self.entries.insert((file.key(), purpose), Entry { file, open, last_use: self.uses });
        if self.entries.len() <= self.limit {
            return None;
        }
        let oldest = *self.entries.iter().min_by_key(|(_, entry)| entry.last_use)?.0;
        self.entries.remove(&oldest).map(|entry| entry.open)
    }

    /// Takes out the files that are retired, or were not used since the last sweep.
    pub(super) fn sweep(&mut self) -> Vec<Arc<OpenFile>> {
        let horizon = std::mem::replace(&mut self.uses_at_sweep, self.uses);
        let stale = self.entries.extract_if(|_, entry| entry.last_use <= horizon || entry.file.is_retired());
        stale.map(|(_, entry)| entry.open).collect()
    }
}
