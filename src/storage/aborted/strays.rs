//! Removes the files of a checkpoint that a crash cut short. If their ranges expire before the next one, nothing would.

use std::io::ErrorKind;
use std::path::Path;

use super::{Aborted, SUFFIX};
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp};
use crate::storage::RecoveredStep;

impl Aborted {
    /// At recovery. Only a log with ranges enough for a block has its folder listed.
    pub(in crate::storage) fn remove_strays(
        &self,
        disk: &mut dyn BlockingDisk,
        folder: &Path,
        replayed: &[RecoveredStep],
        ranges_per_block: usize,
    ) -> Result<(), DiskError> {
        let markers = replayed.iter().flat_map(|step| &step.batches).filter_map(|(_, marker)| *marker);
        if self.recent.len() + markers.filter(|marker| !marker.commits).count() < ranges_per_block {
            return Ok(());
        }
        let names = match disk.run(DiskOp::List(folder.to_owned())) {
            Err(error) if error.cause.kind() == ErrorKind::NotFound => return Ok(()),
            listed => listed?.names,
        };
        let is_stray = |name: &&String| {
            let segment = name.strip_suffix(SUFFIX).and_then(|base| base.parse().ok());
            segment.is_some_and(|segment| self.files.binary_search_by_key(&segment, |file| file.segment.0).is_err())
        };
        for name in names.iter().filter(is_stray) {
            disk.run(DiskOp::RemoveFile(folder.join(name)))?;
        }
        // Even if none was there: a start that was killed may have removed them, and not made that durable.
        disk.run(DiskOp::SyncFolder(folder.to_owned())).map(drop)
    }
}
