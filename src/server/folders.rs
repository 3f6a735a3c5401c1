//! Locks and opens the data folders, for a broker or for a command that works on a stopped one.

use std::io;
use std::path::PathBuf;

use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use super::ServeError;
use crate::config::BrokerConfig;
use crate::runtime::disk::{FolderLock, HostDisk};
use crate::runtime::host;
use crate::storage::{DataFolder, DataFolders};

/// The folders that this process alone may use, and the others with the reason.
pub(super) struct Locked {
    pub locks: Vec<FolderLock>,
    roots: Vec<PathBuf>,
    offline: Vec<(PathBuf, String)>,
}

impl Locked {
    pub fn acquire(config: &BrokerConfig) -> Result<Self, ServeError> {
        let (mut locked, mut last_error) = (Self { locks: Vec::new(), roots: Vec::new(), offline: Vec::new() }, None);
        for path in &config.log_dirs {
            let root = std::path::absolute(path).map_err(|cause| ServeError::Folder { path: path.clone(), cause })?;
            match FolderLock::acquire(&root) {
                Ok(lock) => {
                    locked.locks.push(lock.ok_or_else(|| ServeError::Locked(root.clone()))?);
                    locked.roots.push(root);
                }
                Err(cause) => {
                    let error = last_error.insert(ServeError::Folder { path: path.clone(), cause });
                    locked.offline.push((root, error.to_string()));
                }
            }
        }
        last_error.filter(|_| locked.roots.is_empty()).map_or(Ok(locked), Err)
    }

    pub fn open(&self, config: &BrokerConfig) -> Result<(HostDisk, DataFolders), ServeError> {
        let (roots, offline, mut disk) = (self.roots.clone(), self.offline.clone(), HostDisk::BUFFERED);
        let folders = DataFolders::open(&mut disk, roots, offline, config.node_id, &mut random()?)?;
        folders.online().iter().try_for_each(|folder| check_identity(folder, config))?;
        Ok((probe(folders.online())?, folders))
    }
}

/// The folders must exist. No broker can start on them while the locks are held.
pub fn open_stopped(config: &BrokerConfig) -> Result<(Vec<FolderLock>, HostDisk, Vec<DataFolder>), ServeError> {
    let (mut locks, mut folders) = (Vec::new(), Vec::new());
    for path in &config.log_dirs {
        let unusable = |cause| ServeError::Folder { path: path.clone(), cause };
        if !DataFolder::manifest_in(path).try_exists().map_err(unusable)? {
            return Err(ServeError::NoData(path.clone()));
        }
        let root = path.canonicalize().map_err(unusable)?;
        locks.push(FolderLock::acquire(&root).map_err(unusable)?.ok_or_else(|| ServeError::Running(root.clone()))?);
        folders.push(DataFolder::open_existing(&mut { HostDisk::BUFFERED }, root)?);
    }
    Ok((locks, probe(&folders)?, folders))
}

/// For ids and salts, which clients must not be able to guess.
pub fn random() -> io::Result<impl FnMut() -> u64> {
    let mut random = ChaCha12Rng::from_seed(host::random()?);
    Ok(move || random.next_u64())
}

/// O_DIRECT is used only if every folder allows it.
fn probe(folders: &[DataFolder]) -> Result<HostDisk, ServeError> {
    let probe = |folder: &DataFolder| {
        HostDisk::probe(&folder.manifest_path())
            .map_err(|cause| ServeError::Folder { path: folder.root().into(), cause })
    };
    let disks = folders.iter().map(probe).collect::<Result<Vec<_>, _>>()?;
    Ok(disks.into_iter().min_by_key(|disk| disk.is_direct()).unwrap_or(HostDisk::BUFFERED))
}

pub(super) fn check_identity(folder: &DataFolder, config: &BrokerConfig) -> Result<(), ServeError> {
    let (identity, path) = (folder.identity(), folder.root().to_owned());
    let (key, stored, given) = match (&config.cluster_id, &identity.founding) {
        (Some(given), Some(founding)) if *given != founding.cluster_id => {
            ("CLUSTER_ID", format!("{:?}", founding.cluster_id), format!("{given:?}"))
        }
        _ if config.node_id != identity.node_id => {
            ("node.id", identity.node_id.to_string(), config.node_id.to_string())
        }
        _ => return Ok(()),
    };
    Err(ServeError::OtherIdentity { path, key, stored, given })
}
