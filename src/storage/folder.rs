//! One data folder: claiming an empty one, and knowing what is in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::journal::JournalHome;
use super::manifest::{self, Identity, Manifest};
use super::{Sharding, Slot, StorageError};
use crate::cluster::{Founding, check_topic_name};
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::runtime::mesh::ShardId;

/// No partition's folder has this name, since theirs end in a number.
pub(super) const JOURNALS: &str = "journals";

#[derive(Clone)]
pub struct DataFolder {
    pub(super) slot: Slot,
    pub(super) root: PathBuf,
    pub(super) manifest: Manifest,
}

impl DataFolder {
    /// Opens a folder of ours, or claims an empty one under `identity`. Any other is refused, and left as it is.
    pub fn open(disk: &mut dyn BlockingDisk, root: PathBuf, identity: Identity) -> Result<Self, StorageError> {
        let names = disk.run(DiskOp::List(root.clone()))?.names;
        if names.iter().any(|name| name == manifest::NAME) {
            return Self::open_existing(disk, root);
        }
        if names.iter().any(|name| name == JOURNALS) {
            return Err(StorageError::damaged(&manifest::path(&root), 0, "the file is missing"));
        }
        let is_harmless = |name: &str| name == manifest::DRAFT_NAME || name == "lost+found" || name.starts_with('.');
        if let Some(name) = names.into_iter().find(|name| !is_harmless(name)) {
            return Err(StorageError::Foreign { path: root, name });
        }
        let manifest = Manifest { identity, generation: 0, shard_count: 0, salt: 0 };
        manifest.write(disk, &root)?;
        Ok(Self { slot: Slot(0), root, manifest })
    }

    pub fn open_existing(disk: &mut dyn BlockingDisk, root: PathBuf) -> Result<Self, StorageError> {
        // After kill -9 the manifest may be visible and not yet durable.
        disk.run(DiskOp::SyncFolder(root.clone()))?;
        Ok(Self { slot: Slot(0), manifest: Manifest::read(disk, &root)?, root })
    }

    /// Refuses anything that is named like a partition's folder and is not among those that the shards recovered.
    pub fn check_partition_folders(
        &self,
        disk: &mut dyn BlockingDisk,
        known: &BTreeSet<String>,
    ) -> Result<(), StorageError> {
        match self.unknown_partition_folders(disk, known)?.into_iter().next() {
            Some(name) => Err(StorageError::UnknownPartition { path: self.root.clone(), name }),
            None => Ok(()),
        }
    }

    pub(super) fn unknown_partition_folders(
        &self,
        disk: &mut dyn BlockingDisk,
        known: &BTreeSet<String>,
    ) -> Result<Vec<String>, StorageError> {
        let could_be_taken = |name: &str| {
            name.rsplit_once('-')
                .is_some_and(|(topic, number)| check_topic_name(topic).is_ok() && number.parse::<u32>().is_ok())
        };
        let names = disk.run(DiskOp::List(self.root.clone()))?.names;
        Ok(names.into_iter().filter(|name| could_be_taken(name) && !known.contains(name)).collect())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn manifest_path(&self) -> PathBuf {
        Self::manifest_in(&self.root)
    }

    pub fn manifest_in(root: &Path) -> PathBuf {
        manifest::path(root)
    }

    pub fn identity(&self) -> &Identity {
        &self.manifest.identity
    }

    /// Ties the folder to a cluster. [`Self::identity`] shows that from the next start on.
    pub fn store_founding(&self, disk: &mut dyn BlockingDisk, founding: &Founding) -> Result<(), StorageError> {
        let mut manifest = self.manifest.clone();
        manifest.identity.founding = Some(founding.clone());
        manifest.write(disk, &self.root)
    }

    pub(super) fn shards(&self) -> impl Iterator<Item = ShardId> + use<> {
        ShardId::all(self.manifest.shard_count.into())
    }

    pub fn sharding(&self) -> Sharding {
        Sharding { shard_count: self.manifest.shard_count }
    }

    pub(super) fn journal_home(&self, shard: ShardId) -> JournalHome {
        JournalHome::new(&self.generation_folder(self.manifest.generation), shard, self.manifest.salt)
    }

    pub(super) fn generation_folder(&self, generation: u64) -> PathBuf {
        self.root.join(JOURNALS).join(format!("generation-{generation}"))
    }
}
