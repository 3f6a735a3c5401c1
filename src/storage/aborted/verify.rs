//! Checks every block of a stopped log's files.

use std::path::Path;

use super::block::{self, Home};
use super::{Aborted, file_of};
use crate::runtime::chunk::BLOCK_BYTES;
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp};
use crate::storage::StorageError;
use crate::wire::ReplicaId;

impl Aborted {
    /// The first damage, if there is any.
    pub(in crate::storage) fn check_files(
        &self,
        disk: &mut dyn BlockingDisk,
        replica: ReplicaId,
        folder: &Path,
    ) -> Result<Option<StorageError>, DiskError> {
        let homes = self
            .files
            .iter()
            .flat_map(|it| (0..it.block_count).map(|number| Home { replica, segment: it.segment, number }));
        for home in homes {
            let file = file_of(folder, home.segment);
            let bytes =
                match disk.run(DiskOp::Read { file: file.clone(), position: home.position(), size_bytes: BLOCK_BYTES })
                {
                    Err(error) if error.is_damage() => Default::default(),
                    read => read?.bytes,
                };
            if block::read(home, &bytes).is_none() {
                let what = "its list of aborted transactions is broken, cut short or missing";
                return Ok(Some(StorageError::damaged(file.path(), home.position(), what)));
            }
        }
        Ok(None)
    }
}
