//! A disk with a volatile write cache, whose power can be cut.
//!
//! ```text
//! file system > loop device > page cache of a second loop device > image, on an XFS of its own
//! ```
//!
//! The page cache in the middle holds what was written to the disk and not flushed, `O_DIRECT` writes too. The image
//! holds what a power cut would leave. XFS clones it under the file's lock, so a copy is of one instant.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::ioctl_ficlone;

use super::{Disk, FileSystem, tool};

const LIVE_IMAGE: &str = "live.img";
/// Left as the cut left it, as evidence.
const CUT_IMAGE: &str = "last-cut.img";

pub struct Drive {
    /// It is unmounted before the vault that holds its image.
    disk: Option<Disk>,
    vault: Disk,
    folder: PathBuf,
}

impl Drive {
    /// Mounts an empty file system on `folder`, and the vault beside it.
    pub fn create(folder: &Path, file_system: FileSystem, size_bytes: u64) -> Result<Self> {
        let vault = Disk::create(&folder.with_file_name("vault"), FileSystem::Xfs, 2 * size_bytes + (256 << 20))?;
        file_system.format(&vault.folder().join(LIVE_IMAGE), size_bytes)?;
        let mut drive = Self { disk: None, vault, folder: folder.to_owned() };
        drive.mount()?;
        Ok(drive)
    }

    /// Calls `silence` and copies the image at once, with no flush and with writes still on their way.
    ///
    /// All that was acknowledged before `silence` returned must be in the copy.
    pub fn cut_power(&self, silence: impl FnOnce() -> Result<()>) -> Result<()> {
        let live = File::open(self.vault.folder().join(LIVE_IMAGE))?;
        let copy = File::create(self.vault.folder().join(CUT_IMAGE))?;
        silence()?;
        ioctl_ficlone(&copy, &live).context("cannot copy the image")
    }

    /// Throws the mounted file system away, and mounts the copy in its place.
    pub fn restore_power(&mut self) -> Result<()> {
        self.disk = None;
        let live = self.vault.folder().join(LIVE_IMAGE);
        fs::remove_file(&live)?;
        ioctl_ficlone(File::create_new(&live)?, File::open(self.vault.folder().join(CUT_IMAGE))?)?;
        self.mount()
    }

    fn mount(&mut self) -> Result<()> {
        let cache = PathBuf::from(tool::run("losetup --find --show", &[&self.vault.folder().join(LIVE_IMAGE)])?);
        let disk = Disk::mount(&cache, &self.folder);
        // A device that is in use goes when its last user does.
        tool::run("losetup --detach", &[&cache])?;
        self.disk = Some(disk?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn only_a_flushed_write_survives_a_cut() -> Result<()> {
        crate::rig::isolate()?;
        for file_system in [FileSystem::Ext4, FileSystem::Xfs] {
            let scratch = tempfile::tempdir()?;
            let mut drive = Drive::create(&scratch.path().join("disk"), file_system, 320 << 20)?;
            let [flushed, direct, buffered] = ["flushed", "direct", "buffered"].map(|name| drive.folder.join(name));
            for file in [&flushed, &direct, &buffered] {
                fs::write(file, [1; 4096])?;
            }
            rustix::fs::syncfs(File::open(&drive.folder)?)?;
            for (file, flags) in [(&flushed, "oflag=direct,dsync"), (&direct, "oflag=direct"), (&buffered, "")] {
                let output = PathBuf::from(format!("of={}", file.display()));
                tool::run(&format!("dd if=/dev/zero bs=4096 count=1 conv=notrunc {flags}"), &[&output])?;
            }
            drive.cut_power(|| Ok(()))?;
            drive.restore_power()?;
            assert_eq!([fs::read(flushed)?[0], fs::read(direct)?[0], fs::read(buffered)?[0]], [0, 1, 1]);
        }
        Ok(())
    }
}
