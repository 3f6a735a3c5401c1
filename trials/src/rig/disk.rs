//! A file system on a loop device.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

use super::tool;

const BALLAST: &str = "ballast";
const BLOCK_BYTES: u64 = 4096;
/// A killed process's io_uring keeps its files open for a moment after it has gone.
const BUSY_FOR: Duration = Duration::from_secs(30);
const BUSY_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum FileSystem {
    Ext4,
    Xfs,
}

impl FileSystem {
    /// Creates a sparse image.
    pub fn format(self, image: &Path, size_bytes: u64) -> Result<()> {
        File::create_new(image)
            .and_then(|file| file.set_len(size_bytes))
            .with_context(|| format!("cannot create {image:?}"))?;
        let command = match self {
            Self::Ext4 => "mkfs.ext4 -q -b 4096 -m 0 -O has_journal -E lazy_itable_init=0",
            Self::Xfs => "mkfs.xfs -q -m reflink=1",
        };
        tool::run(command, &[image]).map(drop)
    }
}

/// Unmounted on drop, which frees its loop device.
pub struct Disk {
    folder: PathBuf,
}

impl Disk {
    /// Its image goes beside `folder`.
    pub fn create(folder: &Path, file_system: FileSystem, size_bytes: u64) -> Result<Self> {
        let image = folder.with_extension("img");
        fs::create_dir_all(folder).with_context(|| format!("cannot create {folder:?}"))?;
        file_system.format(&image, size_bytes)?;
        Self::mount(&image, folder)
    }

    pub fn mount(source: &Path, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {folder:?}"))?;
        tool::run("mount -o loop", &[source, folder])?;
        Ok(Self { folder: folder.to_owned() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn used_bytes(&self) -> Result<u64> {
        let usage = statvfs(&self.folder)?;
        Ok((usage.f_blocks - usage.f_bfree) * usage.f_frsize)
    }

    /// Takes every free block. Call it again to take those that were freed since.
    pub fn fill(&self) -> Result<()> {
        let ballast = File::options().create(true).append(true).open(self.folder.join(BALLAST))?;
        let mut step_bytes = 1 << 30;
        while step_bytes >= BLOCK_BYTES {
            match fallocate(&ballast, FallocateFlags::empty(), ballast.metadata()?.len(), step_bytes) {
                Err(Errno::NOSPC) => step_bytes /= 2,
                result => result.with_context(|| format!("cannot fill {:?}", self.folder))?,
            }
        }
        Ok(())
    }

    /// Gives back what [`Self::fill`] took.
    pub fn free(&self) -> Result<()> {
        File::create(self.folder.join(BALLAST))?.sync_all().with_context(|| format!("cannot free {:?}", self.folder))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let began = Instant::now();
        while let Err(error) = tool::run("umount", &[&self.folder]) {
            if began.elapsed() > BUSY_FOR {
                return eprintln!("warning: {error:#}");
            }
            thread::sleep(BUSY_PAUSE);
        }
    }
}
