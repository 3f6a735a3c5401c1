//! Why stored data cannot be used.

use std::path::{Path, PathBuf};

use crate::runtime::disk::DiskError;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{0}; check the disk's health, free space and permissions")]
    Disk(#[from] DiskError),
    #[error("{} is damaged at byte {position}: {what}; in a cluster, move the data folder aside and the other replicas refill it; on a single node, restore it from a copy", path.display())]
    Damaged { path: PathBuf, position: u64, what: String },
    #[error("{} was written by a newer Penstock ({what}); run that version or a later one", path.display())]
    TooNew { path: PathBuf, what: String },
    #[error("{} holds data that is not Penstock's, such as {name:?}; set \"log.dirs\" to an empty folder", path.display())]
    Foreign { path: PathBuf, name: String },
    #[error("{} holds {name:?}, which is none of this node's partitions, and a new topic could overwrite it; move it elsewhere", path.display())]
    UnknownPartition { path: PathBuf, name: String },
}

impl StorageError {
    pub(super) fn damaged(path: &Path, position: u64, what: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), position, what: what.into() }
    }
}
