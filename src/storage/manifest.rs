//! The one file that says whose a data folder is, and which journals are current.

use std::path::{Path, PathBuf};

use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use super::{StorageError, sealed};
use crate::cluster::Founding;
use crate::config::MAX_SHARDS;
use crate::runtime::disk::{BlockingDisk, DiskOp};
use crate::wire::{DirectoryId, NodeId};

pub(super) const NAME: &str = "penstock.manifest";
pub(super) const DRAFT_NAME: &str = "penstock.manifest.new";

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Identity {
    pub node_id: NodeId,
    pub directory: DirectoryId,
    /// Stored before the folder holds any replica.
    pub founding: Option<Founding>,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub identity: Identity,
    /// Counts the sets of journals. Zero until the first set is whole.
    pub generation: u64,
    pub shard_count: u16,
    pub salt: u64,
}

pub(super) fn path(root: &Path) -> PathBuf {
    root.join(NAME)
}

impl Manifest {
    pub fn read(disk: &mut dyn BlockingDisk, root: &Path) -> Result<Self, StorageError> {
        sealed::read(disk, &path(root), |fields| rkyv::from_bytes::<Self, Error>(fields).ok().filter(Self::is_possible))
    }

    /// A start removes the generations on both sides of this one, and takes a folder without shards for an empty one.
    fn is_possible(&self) -> bool {
        (self.generation == 0) == (self.shard_count == 0) && self.generation < 1 << 62 && self.shard_count <= MAX_SHARDS
    }

    /// Replaces the manifest in one step that survives a power cut.
    pub fn write(&self, disk: &mut dyn BlockingDisk, root: &Path) -> Result<(), StorageError> {
        let draft = root.join(DRAFT_NAME);
        sealed::write(disk, &draft, &rkyv::to_bytes::<Error>(self).expect("writing to memory cannot fail"))?;
        disk.run(DiskOp::Rename { from: draft, to: path(root) })?;
        disk.run(DiskOp::SyncFolder(root.to_owned()))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manifest_with_more_shards_than_a_node_may_have_is_malformed() {
        let identity = Identity { node_id: NodeId(1), directory: DirectoryId(1), founding: None };
        let with = |shard_count| Manifest { identity: identity.clone(), generation: 1, shard_count, salt: 0 };
        assert_eq!([1, 1024, 1025, u16::MAX].map(|count| with(count).is_possible()), [true, true, false, false]);
    }
}
