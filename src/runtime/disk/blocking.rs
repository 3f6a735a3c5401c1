//! Disk operations by blocking system calls: for start-up, and for the worker threads.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use bytes::Bytes;
use rustix::fs::FallocateFlags;

use super::{Access, DiskError, DiskOp, DiskReply, FileRef, Space};
use crate::runtime::chunk::Chunk;

/// A disk for code that runs before any reactor does.
pub trait BlockingDisk {
    fn run(&mut self, op: DiskOp) -> Result<DiskReply, DiskError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Read,
    Write,
}

impl Space {
    /// It blocks.
    pub fn of(folder: &Path) -> io::Result<Self> {
        let counts = rustix::fs::statvfs(folder)?;
        let [total_bytes, usable_bytes] = [counts.f_blocks, counts.f_bavail].map(|it| it * counts.f_frsize);
        Ok(Self { total_bytes, usable_bytes })
    }
}

/// The real file system.
#[derive(Clone, Copy, Debug)]
pub struct HostDisk {
    direct: bool,
}

impl HostDisk {
    /// Goes through the page cache, with the same flushes.
    pub const BUFFERED: Self = Self { direct: false };

    /// Uses O_DIRECT unless the file system that holds this file refuses it.
    pub fn probe(existing_file: &Path) -> io::Result<Self> {
        match OpenOptions::new().read(true).custom_flags(libc::O_DIRECT).open(existing_file) {
            Ok(_) => Ok(Self { direct: true }),
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(Self::BUFFERED),
            Err(error) => Err(error),
        }
    }

    pub fn is_direct(self) -> bool {
        self.direct
    }

    pub(super) fn open(self, file: &FileRef, purpose: Purpose) -> io::Result<File> {
        let direct = if self.direct { libc::O_DIRECT } else { 0 };
        let flags = match (file.access(), purpose) {
            (Access::Journal, Purpose::Write) => direct | libc::O_DSYNC,
            (Access::Journal, Purpose::Read) | (Access::Segment, Purpose::Write) => direct,
            _ => 0,
        };
        let open = |path| OpenOptions::new().read(true).write(purpose == Purpose::Write).custom_flags(flags).open(path);
        let is_there = |draft: &io::Result<File>| !matches!(draft, Err(error) if error.kind() == ErrorKind::NotFound);
        let opened = file.draft_path().map(open).filter(is_there).unwrap_or_else(|| open(file.path()))?;
        if file.is_retired() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(opened)
    }

    pub(super) fn execute(self, op: &DiskOp) -> io::Result<DiskReply> {
        match op {
            DiskOp::Read { file, position, size_bytes } => {
                return self.read(file, *position, *size_bytes).map(Into::into);
            }
            DiskOp::List(folder) => return list(folder),
            DiskOp::Measure(folder) => return Ok(DiskReply { space: Space::of(folder)?, ..DiskReply::default() }),
            DiskOp::Allocate { file, size_bytes } => {
                let file = OpenOptions::new().write(true).create(true).truncate(false).open(file.path())?;
                rustix::fs::fallocate(file, FallocateFlags::empty(), 0, *size_bytes)?;
            }
            DiskOp::Create(file) => {
                file.path().parent().map_or(Ok(()), fs::create_dir_all)?;
                File::create(file.path())?;
            }
            DiskOp::Write { file, position, parts } => {
                let (file, mut position) = (self.open(file, Purpose::Write)?, *position);
                for part in parts {
                    file.write_all_at(part, position)?;
                    position += part.len() as u64;
                }
            }
            DiskOp::SetLength { file, size_bytes } => self.open(file, Purpose::Write)?.set_len(*size_bytes)?,
            DiskOp::Sync(file) => self.open(file, Purpose::Write)?.sync_data()?,
            DiskOp::SyncFolder(folder) => File::open(folder)?.sync_all()?,
            DiskOp::Rename { from, to } => fs::rename(from, to)?,
            DiskOp::RemoveFile(path) => fs::remove_file(path)?,
            DiskOp::RemoveFolder(folder) => match fs::remove_dir_all(folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed?,
            },
        }
        Ok(DiskReply::default())
    }

    fn read(self, file: &FileRef, position: u64, size_bytes: usize) -> io::Result<Bytes> {
        let file = self.open(file, Purpose::Read)?;
        let size_bytes = size_bytes.min(file.metadata()?.len().saturating_sub(position) as usize);
        let mut buffer = Chunk::new(size_bytes);
        buffer.append_zeros(buffer.capacity());
        let mut filled = 0;
        while filled < size_bytes {
            match file.read_at(&mut buffer.filled_mut()[filled..], position + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(buffer.view(0..filled.min(size_bytes)))
    }
}

impl BlockingDisk for HostDisk {
    fn run(&mut self, op: DiskOp) -> Result<DiskReply, DiskError> {
        self.execute(&op).map_err(|cause| op.failed(cause))
    }
}

fn list(folder: &Path) -> io::Result<DiskReply> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(DiskReply { names, ..DiskReply::default() })
}
