//! Small files that are replaced whole: a checksum, a format version, and rkyv fields.

use std::path::Path;

use bytes::{Buf, BufMut, Bytes};

use super::StorageError;
use crate::runtime::disk::{Access, BlockingDisk, DiskOp, FileRef};
use crate::wire::crc32c;

/// The version of everything in the folder that does not carry its own.
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: usize = 16 << 20;

/// `parse` is given the fields.
pub(super) fn read<T>(
    disk: &mut dyn BlockingDisk,
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Option<T>,
) -> Result<T, StorageError> {
    let file = FileRef::new(path.to_owned(), Access::Buffered);
    let mut bytes = disk.run(DiskOp::Read { file, position: 0, size_bytes: MAX_BYTES })?.bytes;
    if bytes.len() < 8 || bytes.get_u32_le() != crc32c(&bytes) {
        return Err(StorageError::damaged(path, 0, "its checksum is wrong"));
    }
    match bytes.get_u32_le() {
        FORMAT_VERSION => parse(&bytes).ok_or_else(|| StorageError::damaged(path, 8, "it is malformed")),
        version => Err(StorageError::TooNew { path: path.to_owned(), what: format!("format version {version}") }),
    }
}

/// Its bytes are durable afterwards, and its name is not.
pub(super) fn write(disk: &mut dyn BlockingDisk, path: &Path, fields: &[u8]) -> Result<(), StorageError> {
    let mut checked = FORMAT_VERSION.to_le_bytes().to_vec();
    checked.put_slice(fields);
    let parts = vec![Bytes::copy_from_slice(&crc32c(&checked).to_le_bytes()), checked.into()];
    let file = FileRef::new(path.to_owned(), Access::Buffered);
    disk.run(DiskOp::Create(file.clone()))?;
    disk.run(DiskOp::Write { file: file.clone(), position: 0, parts })?;
    disk.run(DiskOp::Sync(file))?;
    Ok(())
}
