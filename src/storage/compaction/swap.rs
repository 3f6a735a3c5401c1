//! How a rewritten segment takes the place of its inputs.
//!
//! It is written as a draft, under a name of its own. A checkpoint flushes the draft, lists it in place of the inputs,
//! and dooms those but the first. Only when that is durable is the draft renamed over the first. Recovery renames a
//! draft that the checkpoint lists, and removes any other.

use std::path::{Path, PathBuf};

use super::windows::Input;
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp};
use crate::storage::Store;
use crate::storage::index::Index;
use crate::storage::log::Log;
use crate::storage::segment::{Cursor, FileState, Segment, Times};
use crate::wire::{Offset, ReplicaId};

const DRAFT_SUFFIX: &str = ".compacted";

/// Tells one rewriting of a segment from every other. It is random, since a count could repeat after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Generation(pub u64);

impl Generation {
    pub(in crate::storage) fn draft_path(self, folder: &Path, base_offset: Offset) -> PathBuf {
        folder.join(format!("{:020}.{:016x}{DRAFT_SUFFIX}", base_offset.0, self.0))
    }
}

/// A draft that is written and cut to its length.
pub(super) struct Replacement {
    pub inputs: Vec<Input>,
    pub generation: Generation,
    /// Once it is in the log, no aborted record lies below this offset.
    pub clean_below: Offset,
    pub end: Cursor,
    pub index: Index,
}

impl Replacement {
    /// Retention may have taken an input meanwhile.
    pub fn fits(&self) -> bool {
        !self.inputs.iter().any(|input| input.file.is_retired())
    }
}

impl Store {
    /// For a checkpoint that begins now. Adds to the segments that it dooms, and gives the operations that follow it,
    /// last first.
    pub(in crate::storage) fn swap_segments(&mut self, replica: ReplicaId, doomed: &mut Vec<Offset>) -> Vec<DiskOp> {
        let log = self.logs.get_mut(&replica).expect("the replica has a log");
        let Some(replacement) = self.compactor.handle_checkpoint_begun(replica, log) else { return Vec::new() };
        let Replacement { inputs, generation, clean_below, end, index } = *replacement;
        let (folder, base_offset) = (log.folder(&self.root), inputs[0].base_offset);
        let first = log.segments.partition_point(|segment| segment.base_offset < base_offset);
        let old = &log.segments[first..first + inputs.len()];
        let new = Segment {
            end,
            committed: end,
            times: Times { first_ms: old[0].times.first_ms, appended_ms: old[old.len() - 1].times.appended_ms },
            on_disk: FileState {
                exists: true,
                named: false,
                written: end.position,
                flushed: false,
                exact: true,
                journaled_from: end.position,
                ..FileState::default()
            },
            index,
            ..Segment::rewritten(&folder, base_offset, generation)
        };
        let rename = DiskOp::Rename { from: generation.draft_path(&folder, base_offset), to: new.file.path().into() };
        for old in log.segments.splice(first..first + inputs.len(), [new]) {
            old.file.retire();
            self.cache.forget(&old);
        }
        doomed.extend(inputs[1..].iter().map(|input| input.base_offset));
        log.compaction.has_gaps = true;
        log.aborted.forget_before(clean_below);
        vec![DiskOp::SyncFolder(folder), rename]
    }
}

/// At recovery.
pub(in crate::storage) fn settle_drafts(
    disk: &mut dyn BlockingDisk,
    log: &mut Log,
    folder: &Path,
) -> Result<(), DiskError> {
    if !std::mem::take(&mut log.compaction.is_untidy) {
        return Ok(());
    }
    let names = disk.run(DiskOp::List(folder.to_owned()))?.names;
    for draft in names.iter().filter(|name| name.ends_with(DRAFT_SUFFIX)).map(|name| folder.join(name)) {
        let is_listed =
            |it: &&Segment| it.generation.is_some_and(|own| own.draft_path(folder, it.base_offset) == draft);
        disk.run(match log.segments.iter().find(is_listed) {
            Some(segment) => DiskOp::Rename { from: draft, to: segment.file.path().to_owned() },
            None => DiskOp::RemoveFile(draft),
        })?;
    }
    // Even if none was there: the run that ended may have renamed one, and not made that durable.
    disk.run(DiskOp::SyncFolder(folder.to_owned())).map(drop)
}
