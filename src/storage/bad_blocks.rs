//! Reads around the blocks that a disk cannot give, for a start and for a repair.

use bytes::Bytes;

use crate::runtime::chunk::BLOCK_BYTES;
use crate::runtime::disk::{BlockingDisk, DiskError, DiskOp, FileRef};

/// One bad sector can fail a whole huge page. Twice that in a row is a disk that has failed.
const MOST_BAD_IN_A_ROW: usize = 1024;

pub(super) struct Salvaged {
    /// With zeros for each bad block.
    pub bytes: Bytes,
    /// The position of the first, and what the disk said of it.
    pub first_bad: Option<(u64, String)>,
}

/// A block is bad when it has failed twice: with the rest, and alone.
pub(super) fn read_around(
    disk: &mut dyn BlockingDisk,
    file: &FileRef,
    position: u64,
    size_bytes: usize,
) -> Result<Salvaged, DiskError> {
    let mut read = |position, size_bytes| disk.run(DiskOp::Read { file: file.clone(), position, size_bytes });
    match read(position, size_bytes) {
        Err(error) if error.is_unreadable() => {}
        whole => return whole.map(|reply| Salvaged { bytes: reply.bytes, first_bad: None }),
    }
    let (mut bytes, mut first_bad, mut bad_in_a_row) = (Vec::new(), None, 0);
    while bytes.len() < size_bytes {
        let start = position + bytes.len() as u64;
        let wanted_bytes = (BLOCK_BYTES - start as usize % BLOCK_BYTES).min(size_bytes - bytes.len());
        match read(start, wanted_bytes) {
            Err(error) if error.is_unreadable() && bad_in_a_row < MOST_BAD_IN_A_ROW => {
                first_bad.get_or_insert((start, error.cause.to_string()));
                bad_in_a_row += 1;
                bytes.resize(bytes.len() + wanted_bytes, 0);
            }
            block => {
                let block = block?.bytes;
                bad_in_a_row = 0;
                bytes.extend_from_slice(&block);
                if block.len() < wanted_bytes {
                    break;
                }
            }
        }
    }
    Ok(Salvaged { bytes: bytes.into(), first_bad })
}
