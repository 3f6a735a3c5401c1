//! What a disk demands of those who use it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use penstock::runtime::chunk::BLOCK_BYTES;
use penstock::runtime::disk::{Access, DiskOp, FileRef};

use super::file::blocks;

/// The segments and journal files that one process has used.
#[derive(Default)]
pub struct UsedFiles(BTreeMap<PathBuf, FileRef>);

impl UsedFiles {
    /// A file is retired before it loses its name, or a late reader could open its successor.
    pub fn check_retirement(&mut self, op: &DiskOp) {
        match op {
            DiskOp::Write { file, .. } | DiskOp::Read { file, .. } if file.access() != Access::Buffered => {
                self.0.insert(file.path().to_owned(), file.clone());
            }
            DiskOp::RemoveFolder(gone) | DiskOp::RemoveFile(gone) | DiskOp::Rename { from: gone, .. } => {
                for (path, file) in self.0.extract_if(gone.clone().., |path, _| path.starts_with(gone)) {
                    assert!(file.is_retired(), "{path:?} loses its name before it is retired");
                }
            }
            _ => {}
        }
    }
}

/// O_DIRECT takes whole blocks, from memory that is aligned like them.
pub fn check_alignment(op: &DiskOp) {
    let (file, position, parts) = match op {
        DiskOp::Write { file, position, parts } if file.access() != Access::Buffered => (file, position, &parts[..]),
        DiskOp::Read { file, position, .. } if file.access() == Access::Journal => (file, position, &[][..]),
        _ => return,
    };
    let numbers = parts.iter().flat_map(|part| [part.as_ptr().addr(), part.len()]);
    assert!(
        numbers.chain([*position as usize]).all(|number| number % BLOCK_BYTES == 0),
        "a direct transfer at {position} of {:?} is not aligned",
        file.path()
    );
}

/// Of two changes to one block that are in flight together, either may land last.
pub fn check_no_overlap<'a>(op: &DiskOp, in_flight: impl Iterator<Item = &'a DiskOp>) {
    let Some((path, ours)) = changed_blocks(op) else { return };
    for (other_path, theirs) in in_flight.filter_map(changed_blocks) {
        let overlap = ours.start < theirs.end && theirs.start < ours.end;
        assert!(!overlap || path != other_path, "changes to blocks {ours:?} and {theirs:?} of {path:?} overlap");
    }
}

fn changed_blocks(op: &DiskOp) -> Option<(&Path, Range<usize>)> {
    let (file, bytes) = match op {
        DiskOp::Write { file, position, parts } => {
            (file, *position as usize..*position as usize + parts.iter().map(Bytes::len).sum::<usize>())
        }
        DiskOp::SetLength { file, size_bytes } => (file, *size_bytes as usize..usize::MAX),
        DiskOp::Create(file) => (file, 0..usize::MAX),
        _ => return None,
    };
    Some((file.path(), blocks(bytes)))
}
