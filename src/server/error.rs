//! Why a broker does not start, or cannot go on.

use std::io;
use std::path::PathBuf;

use crate::config::Endpoint;
use crate::runtime::host::UnfitHost;
use crate::runtime::locked_memory::LockedMemory;
use crate::security::SecurityError;
use crate::shard::ShardError;
use crate::storage::StorageError;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Host(#[from] UnfitHost),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Shard(#[from] ShardError),
    #[error(transparent)]
    Security(#[from] SecurityError),
    #[error("cannot listen on {endpoint}: {cause}; set \"{key}\" to another address, or stop what uses this one")]
    Listen { endpoint: Endpoint, key: &'static str, cause: io::Error },
    #[error("cannot use the data folder {}: {cause}; set \"log.dirs\" to a folder that this user may write", path.display())]
    Folder { path: PathBuf, cause: io::Error },
    #[error("the data folder {} is locked by another broker; stop that one, or set \"log.dirs\" to another folder", .0.display())]
    Locked(PathBuf),
    #[error("the data folder {} is locked by a running broker; stop it first", .0.display())]
    Running(PathBuf),
    #[error("{} holds no Penstock data; check \"log.dirs\", and that its disk is mounted", .0.display())]
    NoData(PathBuf),
    #[error("the data folder {} belongs to {key} {stored}, not {given}; set {key} to that, or \"log.dirs\" to another folder", path.display())]
    OtherIdentity { path: PathBuf, key: &'static str, stored: String, given: String },
    #[error("{0}")]
    Resources(String),
    #[error("{0}")]
    NotRegistered(String),
    #[error(
        "cannot start the broker's threads and rings: {0}; check the limits on processes, descriptors and locked memory"
    )]
    Runtime(#[from] io::Error),
    #[error(
        "cannot set aside a shard's memory: {0}; lower \"penstock.memory\", or raise the limits on virtual memory and processes"
    )]
    Pool(io::Error),
    #[error(
        "stopped by a second signal before all segments were closed; the next start recovers them from the journal"
    )]
    Interrupted,
}

impl ServeError {
    pub(super) fn of_rings(cause: io::Error, locked_memory: LockedMemory) -> Self {
        locked_memory.blame(cause).map_or_else(Self::Runtime, Self::Host)
    }
}
