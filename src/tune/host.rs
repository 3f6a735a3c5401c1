//! What the checks look at: a tree with /proc and /sys, and what this process found out by trying.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::BrokerConfig;
use crate::runtime::host;
use crate::runtime::locked_memory::LockedMemory;

pub struct Host {
    pub(super) root: PathBuf,
    /// Each as far as it exists, with links resolved.
    pub data_folders: Vec<PathBuf>,
    pub(super) cores: Vec<usize>,
    pub(super) shards: usize,
    pub(super) descriptor_limit: usize,
    /// Each says why not, if the broker could not have it.
    pub(super) lock_memory: fn(usize) -> Result<(), String>,
    pub(super) try_io_uring: fn() -> Result<(), String>,
}

impl Host {
    pub fn new(root: &Path, config: &BrokerConfig) -> io::Result<Self> {
        let resolve = |folder: &PathBuf| host::nearest_existing(&std::path::absolute(folder)?).canonicalize();
        let cores = host::cores()?;
        Ok(Self {
            root: std::path::absolute(root)?,
            data_folders: config.log_dirs.iter().map(resolve).collect::<Result<_, _>>()?,
            shards: config.shards.unwrap_or(cores.len()),
            cores,
            descriptor_limit: host::descriptor_limit(),
            lock_memory: |shards| LockedMemory::check(shards).map(drop).map_err(|unfit| unfit.to_string()),
            try_io_uring: || host::try_io_uring().map_err(|cause| cause.to_string()),
        })
    }

    pub(super) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }
}

/// `None` if the host has no such setting, or hides it.
pub(super) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned())
}

/// In order of name.
pub(super) fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
