//! Why stored data cannot be used.

use std::path::{Path, PathBuf};

use super::Harm;
use crate::runtime::disk::DiskError;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{0}; check the disk's health, free space and permissions")]
    Disk(#[from] DiskError),
    #[error("{} is damaged at byte {position}: {what}", path.display())]
    Damaged { path: PathBuf, position: u64, what: String },
    #[error(
        "{0}; no other node has this data, so restore the data folder from a copy, or run \"penstock data repair\""
    )]
    Irreplaceable(Box<Self>),
    #[error(
        "{0}; in a cluster, move the data folder aside and the other replicas refill it; on a single node, restore it from a copy"
    )]
    Unusable(Box<Self>),
    #[error("{0}")]
    Folders(String),
    /// For [`super::DataFolders::mend`]. There is at least one.
    #[error("{}", .0[0].error)]
    Harmed(Vec<Harm>),
    #[error("{} was written by a newer Penstock ({what}); run that version or a later one", path.display())]
    TooNew { path: PathBuf, what: String },
    #[error("{} holds data that is not Penstock's, such as {name:?}; set \"log.dirs\" to an empty folder", path.display())]
    Foreign { path: PathBuf, name: String },
    #[error("{} holds {name:?}, which is none of this node's partitions, and a new topic could overwrite it; move it elsewhere", path.display())]
    UnknownPartition { path: PathBuf, name: String },
}

impl StorageError {
    /// Whether something that was stored is spoilt or gone, on a disk that may well work.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Damaged { .. }) || matches!(self, Self::Disk(error) if error.is_not_found())
    }

    /// The same, or a block that the disk did not give this time.
    pub(super) fn may_be_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. }) || matches!(self, Self::Disk(error) if error.is_damage())
    }

    pub(super) fn damaged(path: &Path, position: u64, what: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), position, what: what.into() }
    }
}
