//! All of a node's data folders. One that cannot be used is offline, and the node starts with the others.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{DataFolder, Harm, Identity, Limits, Scope, Sharding, StorageError};
use crate::cluster::Founding;
use crate::runtime::disk::BlockingDisk;
use crate::wire::{DirectoryId, NodeId};

/// Recoveries that a start may need. A disk that spoils what was just written to it would need them without end.
const MOST_MENDS: usize = 4;

/// A data folder's place among those that a node runs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub usize);

#[derive(Clone)]
pub struct DataFolders {
    /// There is at least one.
    online: Vec<DataFolder>,
    /// Each with the reason.
    offline: Vec<(PathBuf, String)>,
    mend_count: usize,
}

impl DataFolders {
    /// Opens or claims each of `roots`, of which there is at least one. `offline` are those that could not be locked.
    pub fn open(
        disk: &mut dyn BlockingDisk,
        roots: Vec<PathBuf>,
        offline: Vec<(PathBuf, String)>,
        node_id: NodeId,
        random: &mut dyn FnMut() -> u64,
    ) -> Result<Self, StorageError> {
        let open = |root: PathBuf| {
            let identity = Identity { node_id, directory: DirectoryId(random()), founding: None };
            (root.clone(), DataFolder::open(disk, root, identity))
        };
        Self { online: Vec::new(), offline, mend_count: 0 }.with(roots.into_iter().map(open).collect())
    }

    pub fn online(&self) -> &[DataFolder] {
        &self.online
    }

    pub fn offline(&self) -> &[(PathBuf, String)] {
        &self.offline
    }

    pub fn sharding(&self) -> Sharding {
        self.online[0].sharding()
    }

    /// A crash may have come between storing it in one folder and in the next.
    pub fn founding(&self) -> Option<&Founding> {
        let stored = self.online.iter().filter_map(|folder| folder.identity().founding.as_ref());
        stored.max_by_key(|founding| founding.least_epoch)
    }

    /// Ties the folders to a cluster. [`Self::founding`] shows that from the next start on.
    pub fn store_founding(&self, disk: &mut dyn BlockingDisk, founding: &Founding) -> Result<(), StorageError> {
        self.online.iter().try_for_each(|folder| folder.store_founding(disk, founding))
    }

    /// Gives each folder the founding, and one journal for each shard.
    pub fn arrange(
        &self,
        disk: &mut dyn BlockingDisk,
        sharding: Sharding,
        limits: &Limits,
        random: &mut dyn FnMut() -> u64,
    ) -> Result<Self, StorageError> {
        let mut arrange = |mut folder: DataFolder| {
            if folder.identity().founding.as_ref() != self.founding() {
                folder.manifest.identity.founding = self.founding().cloned();
                folder.manifest.write(disk, &folder.root)?;
            }
            folder.arrange(disk, sharding, random(), limits)
        };
        self.clone().with(self.online.iter().map(|folder| (folder.root.clone(), arrange(folder.clone()))).collect())
    }

    /// Sets aside what the shards could not recover, and takes failed folders offline. All must then recover again.
    pub fn mend(
        &self,
        disk: &mut dyn BlockingDisk,
        mut harms: Vec<Harm>,
        limits: &Limits,
        random: &mut dyn FnMut() -> u64,
    ) -> Result<Self, StorageError> {
        let mut mend = |folder: &DataFolder| {
            let mut own: Vec<_> = harms.extract_if(.., |harm| harm.slot == folder.slot).collect();
            match own.iter().position(|harm| harm.scope == Scope::Folder || self.mend_count >= MOST_MENDS) {
                Some(at) => Err(own.swap_remove(at).error),
                None => folder.rebuild(disk, folder.sharding(), random(), limits, own),
            }
        };
        let outcomes = self.online.iter().map(|folder| (folder.root.clone(), mend(folder))).collect();
        Self { mend_count: self.mend_count + 1, ..self.clone() }.with(outcomes)
    }

    /// `known` are the partition folders that the shards recovered.
    pub fn check_partition_folders(
        &self,
        disk: &mut dyn BlockingDisk,
        known: &[(Slot, String)],
    ) -> Result<(), StorageError> {
        self.online.iter().try_for_each(|folder| {
            let own = known.iter().filter(|(slot, _)| *slot == folder.slot).map(|(_, name)| name.clone());
            folder.check_partition_folders(disk, &own.collect())
        })
    }

    /// Goes on with the folders that are usable, unless the node cannot do without one of the others.
    fn with(mut self, outcomes: Vec<(PathBuf, Result<DataFolder, StorageError>)>) -> Result<Self, StorageError> {
        let mut first_error = None;
        self.online.clear();
        for (root, outcome) in outcomes {
            let error = match outcome {
                Ok(folder) => {
                    self.online.push(DataFolder { slot: Slot(self.online.len()), ..folder });
                    continue;
                }
                Err(error @ StorageError::Damaged { .. }) => StorageError::Unusable(error.into()),
                Err(error @ StorageError::Disk(_)) => error,
                Err(error) => return Err(error),
            };
            self.offline.push((root, error.to_string()));
            first_error.get_or_insert(error);
        }
        self.check_identities()?;
        let problem = match self.founding().map(|founding| &founding.voters[..]) {
            _ if self.online.is_empty() => "no data folder is usable",
            // The one that is offline may hold a cluster's data.
            None if !self.offline.is_empty() => "a node joins or founds a cluster only with all its data folders",
            Some([only]) if only.node == self.online[0].identity().node_id && !self.has(only.directory) => {
                "none of the usable folders in \"log.dirs\" holds the metadata log, of which this node has the only copy"
            }
            _ => return Ok(self),
        };
        Err(match (first_error, &self.offline[..]) {
            (Some(error), [_]) if self.online.is_empty() => error,
            (_, []) => StorageError::Folders(format!("{problem}; mount its disk, or name its folder there again")),
            (_, offline) => {
                let causes: Vec<_> = offline.iter().map(|(_, cause)| cause.as_str()).collect();
                StorageError::Folders(format!("{problem}: {}", causes.join("; ")))
            }
        })
    }

    fn has(&self, directory: DirectoryId) -> bool {
        self.online.iter().any(|folder| folder.identity().directory.folder() == directory.folder())
    }

    fn check_identities(&self) -> Result<(), StorageError> {
        let mut seen = BTreeSet::new();
        for folder in &self.online {
            let (identity, cluster) = (folder.identity(), self.founding().map(|founding| founding.id));
            let problem = if !seen.insert(identity.directory.folder()) {
                "is a copy of another data folder, or the same one under another name"
            } else if identity.founding.as_ref().is_some_and(|founding| Some(founding.id) != cluster) {
                "belongs to another cluster than the other data folders"
            } else {
                continue;
            };
            return Err(StorageError::Folders(format!("{:?} {problem}; take it out of \"log.dirs\"", folder.root)));
        }
        Ok(())
    }
}
