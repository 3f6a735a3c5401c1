//! A shard's journal: the Raft log of all its replicas, made durable by one write a round.

mod files;
mod marker;
mod reader;
pub mod record;
mod remains;
mod round;
mod writer;

use std::path::{Path, PathBuf};

pub(super) use reader::{JournalEnd, read};
pub(super) use remains::read_remains;
pub(super) use writer::Journal;

use crate::runtime::disk::{Access, FileRef};
use crate::runtime::mesh::ShardId;

const SUFFIX: &str = ".journal";

/// Rounds are numbered without gaps, across files and restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoundNumber(u64);

impl RoundNumber {
    pub(super) fn count(self) -> u64 {
        self.0
    }

    fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

/// A journal file's name. A file that is used again is renamed to a higher number first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileNumber(u64);

impl FileNumber {
    fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    fn name(self, suffix: &str) -> String {
        format!("{:020}{suffix}", self.0)
    }

    fn from_name(name: &str, suffix: &str) -> Option<Self> {
        name.strip_suffix(suffix)?.parse().ok().map(Self)
    }
}

/// Where one shard's journal is, and how its rounds are recognised.
#[derive(Clone, Debug)]
pub(super) struct JournalHome {
    pub folder: PathBuf,
    pub salt: u64,
}

impl JournalHome {
    pub fn new(generation_folder: &Path, shard: ShardId, salt: u64) -> Self {
        Self { folder: generation_folder.join(format!("shard-{shard}")), salt }
    }

    fn file(&self, number: FileNumber) -> FileRef {
        FileRef::new(self.folder.join(number.name(SUFFIX)), Access::Journal)
    }
}
