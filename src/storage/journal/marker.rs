//! An empty file whose name says which journal file was the newest to hold a durable round.
//!
//! Rounds only point back, so without it the loss of the newest file would pass for a shorter journal. It follows
//! the rounds and no round waits for it, so after a crash it may name an earlier file, but never a later one.

use std::path::PathBuf;

use super::FileNumber;
use crate::runtime::disk::{Access, DiskOp, FileRef};

pub(super) const SUFFIX: &str = ".newest";

pub struct Marker {
    folder: PathBuf,
    /// What its name says, or will once the operation in flight is done.
    named: Option<FileNumber>,
    wanted: Option<FileNumber>,
    busy: bool,
}

impl Marker {
    pub fn new(folder: PathBuf, named: Option<FileNumber>) -> Self {
        Self { folder, named, wanted: named, busy: false }
    }

    pub fn note_durable_round(&mut self, file: FileNumber) {
        self.wanted = Some(file);
    }

    pub fn poll_op(&mut self) -> Option<DiskOp> {
        let wanted = self.wanted.filter(|_| self.wanted != self.named && !self.busy)?;
        let to = self.folder.join(wanted.name(SUFFIX));
        self.busy = true;
        Some(match self.named.replace(wanted) {
            Some(earlier) => DiskOp::Rename { from: self.folder.join(earlier.name(SUFFIX)), to },
            None => DiskOp::Create(FileRef::new(to, Access::Buffered)),
        })
    }

    pub fn handle_op_done(&mut self) {
        self.busy = false;
    }

    pub fn is_settled(&self) -> bool {
        self.wanted == self.named && !self.busy
    }
}
