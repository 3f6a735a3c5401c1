//! Opens the data folder of a node that is not running, for a command that works on it.

use super::ServeError;
use crate::config::BrokerConfig;
use crate::runtime::disk::{FolderLock, HostDisk};
use crate::storage::DataFolder;

/// The folder must exist. No broker can start on it while the lock is held.
pub fn open_stopped(config: &BrokerConfig) -> Result<(FolderLock, HostDisk, DataFolder), ServeError> {
    let unusable = |cause| ServeError::Folder { path: config.log_dir.clone(), cause };
    let root = config.log_dir.canonicalize().map_err(unusable)?;
    let lock = FolderLock::acquire(&root).map_err(unusable)?.ok_or_else(|| ServeError::Locked(root.clone()))?;
    let folder = DataFolder::open_existing(&mut { HostDisk::BUFFERED }, root)?;
    Ok((lock, HostDisk::probe(&folder.manifest_path()).map_err(unusable)?, folder))
}
