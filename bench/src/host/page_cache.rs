//! Fills the page cache, as it is on a long-running server, and takes a broker's files out of it.
//!
//! On a virtual machine the first touch of a free page costs several times its reuse. Kafka writes through the page
//! cache, so on a fresh machine it would pay that for every byte.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise, syncfs};

use crate::interrupt;

const READ_BYTES: usize = 1 << 20;

/// A nameless sparse file, whose holes stay in the page cache until it is dropped or the memory is needed.
pub struct Ballast {
    file: File,
    size_bytes: u64,
}

impl Ballast {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).with_context(|| format!("cannot create a file in {folder:?}"))?;
        Ok(Self { file, size_bytes: 0 })
    }

    /// Grows by as much as is free now.
    pub fn fill_free_memory(&mut self) -> Result<()> {
        let memory = rustix::system::sysinfo();
        let from = self.size_bytes;
        self.size_bytes += memory.freeram * u64::from(memory.mem_unit);
        self.file.set_len(self.size_bytes).context("cannot grow a sparse file; --skip-cache-fill does without")?;
        let mut buffer = vec![0; READ_BYTES];
        for position in (from..self.size_bytes).step_by(READ_BYTES) {
            interrupt::check()?;
            self.file.read_at(&mut buffer, position).context("cannot read a sparse file")?;
        }
        Ok(())
    }
}

/// Drops the pages of every file under `folder`.
pub fn evict(folder: &Path) -> Result<()> {
    // The kernel keeps dirty pages.
    let flush = || Ok(syncfs(File::open(folder)?)?);
    flush().and_then(|()| drop_pages(folder)).with_context(|| format!("cannot evict {folder:?} from the page cache"))
}

fn drop_pages(path: &Path) -> io::Result<()> {
    let visit = || {
        if fs::symlink_metadata(path)?.is_dir() {
            return fs::read_dir(path)?.try_for_each(|entry| drop_pages(&entry?.path()));
        }
        Ok(fadvise(File::open(path)?, 0, None, Advice::DontNeed)?)
    };
    // The broker deletes files meanwhile.
    visit().or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
