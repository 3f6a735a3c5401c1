//! The operations that storage may ask of a disk.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;

/// How a file's bytes reach the device. Direct transfers are whole, aligned blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Direct reads and writes, and a write is durable when it completes.
    Journal,
    /// Direct writes, durable after [`DiskOp::Sync`]. Reads go through the page cache.
    Segment,
    /// Through the page cache, durable after [`DiskOp::Sync`].
    Buffered,
}

/// One file, as opposed to one path: a later file of the same name has another `FileRef`.
///
/// It holds no descriptor. Each shard opens the file when it needs to, within its own budget.
#[derive(Clone, Debug)]
pub struct FileRef(Arc<Identity>);

#[derive(Debug)]
struct Identity {
    path: PathBuf,
    draft_path: Option<PathBuf>,
    access: Access,
    retired: AtomicBool,
    suspected: AtomicBool,
}

impl FileRef {
    pub fn new(path: PathBuf, access: Access) -> Self {
        Self::with_draft(None, path, access)
    }

    /// A file that is about to be renamed to `path`, and may be opened at any moment of that.
    pub fn renamed(draft_path: PathBuf, path: PathBuf, access: Access) -> Self {
        Self::with_draft(Some(draft_path), path, access)
    }

    fn with_draft(draft_path: Option<PathBuf>, path: PathBuf, access: Access) -> Self {
        Self(Arc::new(Identity { path, draft_path, access, retired: false.into(), suspected: false.into() }))
    }

    /// Where to look first. No other file ever has this name, so if none is there, this one is at its path.
    pub fn draft_path(&self) -> Option<&Path> {
        self.0.draft_path.as_deref()
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn access(&self) -> Access {
        self.0.access
    }

    /// Must precede the file's removal or renaming. A reader checks it after opening the path, and so can never take
    /// a recreated topic's segment for this one.
    pub fn retire(&self) {
        self.0.retired.store(true, Ordering::SeqCst);
    }

    pub fn is_retired(&self) -> bool {
        self.0.retired.load(Ordering::SeqCst)
    }

    /// A read has failed on a shard that need not be the file's owner.
    pub fn suspect(&self) {
        self.0.suspected.store(true, Ordering::Relaxed);
    }

    pub fn take_suspicion(&self) -> bool {
        self.0.suspected.load(Ordering::Relaxed) && self.0.suspected.swap(false, Ordering::Relaxed)
    }

    /// Distinct among the `FileRef`s that are alive.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// Bytes of a file whose writes have completed.
#[derive(Clone, Debug)]
pub struct FileRange {
    pub file: FileRef,
    pub bytes: Range<u64>,
    /// How far a reader may read ahead. Pages past it may still be written.
    pub written_end: u64,
}

#[derive(Clone, Debug)]
pub enum DiskOp {
    /// Makes the file, empty, and its folders. Neither name is durable before [`DiskOp::SyncFolder`].
    Create(FileRef),
    Write {
        file: FileRef,
        position: u64,
        parts: Vec<Bytes>,
    },
    /// Gives fewer bytes only at the file's end.
    Read {
        file: FileRef,
        position: u64,
        size_bytes: usize,
    },
    SetLength {
        file: FileRef,
        size_bytes: u64,
    },
    /// Makes the file if need be, and has the file system set aside this much for it.
    Allocate {
        file: FileRef,
        size_bytes: u64,
    },
    Sync(FileRef),
    SyncFolder(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    /// Removes a folder and all in it, if it exists.
    RemoveFolder(PathBuf),
    RemoveFile(PathBuf),
    /// The names in a folder, sorted.
    List(PathBuf),
    /// The [`Space`] of the file system that holds a folder.
    Measure(PathBuf),
}

impl DiskOp {
    /// The error for this operation's failure, which names what was tried.
    pub fn failed(&self, cause: io::Error) -> DiskError {
        let (action, path) = match self {
            Self::Create(file) => ("create", file.path()),
            Self::Write { file, .. } => ("write", file.path()),
            Self::Read { file, .. } => ("read", file.path()),
            Self::SetLength { file, .. } => ("cut", file.path()),
            Self::Allocate { file, .. } => ("allocate", file.path()),
            Self::Sync(file) => ("flush", file.path()),
            Self::SyncFolder(path) => ("flush", path.as_path()),
            Self::Rename { from, .. } => ("rename", from.as_path()),
            Self::RemoveFolder(path) | Self::RemoveFile(path) => ("remove", path.as_path()),
            Self::List(path) => ("list", path.as_path()),
            Self::Measure(path) => ("measure", path.as_path()),
        };
        let is_full = matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        let repeat = (is_full && !matches!(self, Self::Sync(_) | Self::SyncFolder(_))).then(|| Box::new(self.clone()));
        DiskError { action, path: path.to_owned(), cause, repeat }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    pub total_bytes: u64,
    pub usable_bytes: u64,
}

/// What an operation gave: bytes for a read, names for a listing, space for a measuring, and otherwise nothing.
#[derive(Debug, Default)]
pub struct DiskReply {
    pub bytes: Bytes,
    pub names: Vec<String>,
    pub space: Space,
}

impl From<Bytes> for DiskReply {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, ..Self::default() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct DiskError {
    pub action: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
    /// The operation itself, if it only lacked space. Never a flush, which may have lost what it covered.
    pub repeat: Option<Box<DiskOp>>,
}

impl DiskError {
    pub fn is_not_found(&self) -> bool {
        self.cause.kind() == ErrorKind::NotFound
    }

    /// Whether it speaks of the file's contents, and not of this process's rights, descriptors or memory.
    pub fn is_damage(&self) -> bool {
        self.is_not_found() || self.is_unreadable()
    }

    /// Of a read: whether the disk or the file system found a block bad.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.cause.raw_os_error(), Some(libc::EIO | libc::EBADMSG | libc::EUCLEAN))
    }
}
