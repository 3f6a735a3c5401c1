//! The journal's files: those that recovery needs, a spare made ready ahead of time, and released ones to use again.
//!
//! A write into blocks that exist changes no file metadata, so its flush is cheaper. Hence the zeroing and recycling.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{FileNumber, JournalEnd, JournalHome};
use crate::runtime::chunk::{BLOCK_BYTES, Chunk};
use crate::runtime::disk::{DiskOp, FileRef};

const ZEROING_STEP_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub struct JournalFile {
    pub number: FileNumber,
    pub file: FileRef,
}

struct Spare {
    file: JournalFile,
    /// The name is durable, or will be once the operation in flight is done.
    named: bool,
    zeroed_bytes: u64,
    busy: bool,
}

pub struct Files {
    home: JournalHome,
    file_bytes: u64,
    live: VecDeque<JournalFile>,
    /// Where the next round goes in the last live file. Never a file of an earlier run, whose end may be torn.
    position: Option<u64>,
    spare: Option<Spare>,
    free: Vec<FileRef>,
    next_number: FileNumber,
}

impl Files {
    pub fn new(home: JournalHome, file_bytes: u64, end: &JournalEnd) -> Self {
        let live = end.live.iter().map(|number| JournalFile { number: *number, file: home.file(*number) }).collect();
        let free = end.free.iter().map(|number| home.file(*number)).collect();
        let next_number = end.live.iter().chain(&end.free).max().copied().unwrap_or_default().next();
        Self { home, file_bytes, live, position: None, spare: None, free, next_number }
    }

    pub fn live_count(&self) -> u64 {
        self.live.len() as u64
    }

    /// The oldest of the newest `count` files, if there are more than that.
    pub fn horizon(&self, count: u64) -> Option<FileNumber> {
        let older = self.live.len().checked_sub(count as usize).filter(|older| *older > 0)?;
        self.live.get(older).map(|file| file.number)
    }

    /// The next round goes to this file or a later one.
    pub fn current(&self) -> FileNumber {
        match (self.position, self.live.back(), &self.spare) {
            (Some(_), Some(file), _) => file.number,
            (_, _, Some(spare)) => spare.file.number,
            _ => self.next_number,
        }
    }

    /// Whether there is a file for the next round. A full one serves until the spare is ready.
    pub fn is_writable(&self) -> bool {
        self.position.is_some() || self.spare_is_usable()
    }

    /// The file and position for a round.
    pub fn next_place(&mut self) -> Option<(JournalFile, u64)> {
        if self.has_used(self.file_bytes) && self.spare_is_usable() {
            self.live.extend(self.spare.take().map(|spare| spare.file));
            self.position = Some(0);
        }
        Some((self.live.back()?.clone(), self.position?))
    }

    pub fn advance(&mut self, size_bytes: u64) {
        self.position = self.position.map(|position| position + size_bytes);
    }

    /// Call it once a durable round says that no file before `oldest` is needed.
    pub fn release_before(&mut self, oldest: FileNumber) {
        while let Some(released) = self.live.pop_front_if(|file| file.number < oldest) {
            self.free.push(released.file);
        }
    }

    /// The next step in getting a spare ready. Zeroing gives way as soon as the spare is needed.
    pub fn poll_spare(&mut self) -> Option<DiskOp> {
        let needed = self.has_used(self.file_bytes);
        let Some(spare) = &mut self.spare else {
            return self.has_used(self.file_bytes / 4).then(|| self.begin_spare());
        };
        let op = if spare.busy {
            return None;
        } else if !spare.named {
            spare.named = true;
            DiskOp::SyncFolder(self.home.folder.clone())
        } else if spare.zeroed_bytes < self.file_bytes && !needed {
            let (position, size_bytes) =
                (spare.zeroed_bytes, ZEROING_STEP_BYTES.min(self.file_bytes - spare.zeroed_bytes));
            spare.zeroed_bytes += size_bytes;
            DiskOp::Write { file: spare.file.file.clone(), position, parts: zeros(size_bytes) }
        } else {
            return None;
        };
        spare.busy = true;
        Some(op)
    }

    pub fn handle_spare_step_done(&mut self) {
        if let Some(spare) = &mut self.spare {
            spare.busy = false;
        }
    }

    pub fn is_busy(&self) -> bool {
        self.spare.as_ref().is_some_and(|spare| spare.busy)
    }

    fn begin_spare(&mut self) -> DiskOp {
        let file = JournalFile { number: self.next_number, file: self.home.file(self.next_number) };
        self.next_number = self.next_number.next();
        let (op, zeroed_bytes) = match self.free.pop() {
            Some(old) => {
                old.retire();
                (DiskOp::Rename { from: old.path().to_owned(), to: file.file.path().to_owned() }, self.file_bytes)
            }
            None => (DiskOp::Create(file.file.clone()), 0),
        };
        self.spare = Some(Spare { file, named: false, zeroed_bytes, busy: true });
        op
    }

    fn has_used(&self, size_bytes: u64) -> bool {
        self.position.is_none_or(|position| position >= size_bytes)
    }

    fn spare_is_usable(&self) -> bool {
        self.spare.as_ref().is_some_and(|spare| spare.named && !spare.busy)
    }
}

fn zeros(size_bytes: u64) -> Vec<Bytes> {
    vec![Chunk::padded_copy(&[]); (size_bytes as usize).div_ceil(BLOCK_BYTES)]
}
