//! Puts the machine's memory in the state that a long-running server has it in: all of it page cache.
//!
//! On a virtual machine the first touch of a free page costs several times its reuse. Kafka writes through the page
//! cache, so on a fresh machine it would pay that for every byte.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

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
