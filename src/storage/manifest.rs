//! The one file that says whose a data folder is, and which journals are current.

use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use super::StorageError;
use crate::cluster::Founding;
use crate::runtime::disk::{Access, BlockingDisk, DiskOp, FileRef};
use crate::wire::{DirectoryId, NodeId, crc32c};

pub(super) const NAME: &str = "penstock.manifest";
pub(super) const DRAFT_NAME: &str = "penstock.manifest.new";

/// The version of everything in the folder that does not carry its own.
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 20;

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
        let path = path(root);
        let file = FileRef::new(path.clone(), Access::Buffered);
        let mut bytes = disk.run(DiskOp::Read { file, position: 0, size_bytes: MAX_BYTES })?.bytes;
        if bytes.len() < 8 || bytes.get_u32_le() != crc32c(&bytes) {
            return Err(StorageError::damaged(&path, 0, "its checksum is wrong"));
        }
        match bytes.get_u32_le() {
            FORMAT_VERSION => {
                rkyv::from_bytes::<Self, Error>(&bytes).map_err(|_| StorageError::damaged(&path, 8, "it is malformed"))
            }
            version => Err(StorageError::TooNew { path, what: format!("format version {version}") }),
        }
    }

    /// Replaces the manifest in one step that survives a power cut.
    pub fn write(&self, disk: &mut dyn BlockingDisk, root: &Path) -> Result<(), StorageError> {
        let mut checked = FORMAT_VERSION.to_le_bytes().to_vec();
        checked.put_slice(&rkyv::to_bytes::<Error>(self).expect("writing to memory cannot fail"));
        let parts = vec![crc32c(&checked).to_le_bytes().to_vec().into(), checked.into()];
        let draft = FileRef::new(root.join(DRAFT_NAME), Access::Buffered);
        for op in [
            DiskOp::Create(draft.clone()),
            DiskOp::Write { file: draft.clone(), position: 0, parts },
            DiskOp::Sync(draft.clone()),
            DiskOp::Rename { from: draft.path().to_owned(), to: path(root) },
            DiskOp::SyncFolder(root.to_owned()),
        ] {
            disk.run(op)?;
        }
        Ok(())
    }
}
