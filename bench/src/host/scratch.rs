//! The folder that a broker under test writes to.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

const NAME: &str = "penstock-bench-data";
/// The magic numbers of tmpfs and ramfs.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
/// Room for journals, indexes and whatever else uses the disk.
const RESERVE_BYTES: u64 = 5_000_000_000;
const SMALLEST_RUN_BYTES: u64 = 1_000_000_000;
/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

/// An empty folder on a real disk, removed on drop.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// The name is fixed so that the data of a killed run, which may be tens of gigabytes, goes with the next one.
    pub fn create(parent: &Path) -> Result<Self> {
        let lock = fs::create_dir_all(parent)
            .and_then(|()| File::open(parent))
            .with_context(|| format!("cannot use {parent:?}; pass another --data-dir"))?;
        ensure!(
            !MEMORY_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&lock)?.f_type as u32)),
            "{parent:?} is in memory, where a flush costs nothing; pass a --data-dir on a real disk"
        );
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another benchmark is using {parent:?}; wait for it to end"),
            locking => locking.with_context(|| format!("cannot lock {parent:?}"))?,
        }
        let path = std::path::absolute(parent.join(NAME))?;
        remove(&path)?;
        fs::create_dir(&path).with_context(|| format!("cannot create {path:?}; pass another --data-dir"))?;
        // Earlier writes and deletions would otherwise take the disk's time during the run.
        rustix::fs::syncfs(&lock).with_context(|| format!("cannot flush the file system of {parent:?}"))?;
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The disk space that the folder takes now.
    pub fn used_bytes(&self) -> Result<u64> {
        allocated_bytes(&self.path).with_context(|| format!("cannot measure {:?}", self.path))
    }

    /// How much a run may write.
    pub fn room_bytes(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.path)?;
        let free_bytes = disk.f_bavail * disk.f_frsize;
        ensure!(
            free_bytes >= RESERVE_BYTES + SMALLEST_RUN_BYTES,
            "{:?} has {:.1} GB free, and a run needs {} GB; make room, or pass another --data-dir",
            self.path,
            free_bytes as f64 / 1e9,
            (RESERVE_BYTES + SMALLEST_RUN_BYTES) as f64 / 1e9
        );
        Ok(free_bytes - RESERVE_BYTES)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.path) {
            eprintln!("warning: {error:#}");
        }
    }
}

fn allocated_bytes(path: &Path) -> io::Result<u64> {
    let measure = || {
        let metadata = fs::symlink_metadata(path)?;
        if !metadata.is_dir() {
            return Ok(metadata.blocks() * BLOCK_BYTES);
        }
        fs::read_dir(path)?.map(|entry| allocated_bytes(&entry?.path())).sum::<io::Result<u64>>()
    };
    // The broker deletes files while we count.
    measure().or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(0) } else { Err(error) })
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removal => removal.with_context(|| format!("cannot remove {path:?}")),
    }
}
