//! Namespaces that last as long as this process.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::tool;

/// Gives the calling thread, and all that it starts from now on, their own mounts and an empty network.
pub fn isolate() -> Result<()> {
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWNET)?;
    tool::run("mount --make-rslave /", &[]).map(drop)
}

/// A network namespace.
pub struct Namespace(File);

impl Namespace {
    pub fn current() -> Result<Self> {
        File::open("/proc/thread-self/ns/net").map(Self).context("cannot open the network namespace")
    }

    pub fn create() -> Result<Self> {
        Self::current()?.enter(|| unshare(UnshareFlags::NEWNET).and_then(|()| Self::current()))
    }

    /// The processes that `work` starts stay inside, and so do its sockets.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let home = Self::current()?;
        self.join()?;
        let result = work();
        home.join().and(result)
    }

    /// How another process names it.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }

    fn join(&self) -> Result<()> {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).context("cannot enter a namespace")
    }
}

#[allow(unsafe_code, reason = "rustix has no safe form of unshare")]
fn unshare(flags: UnshareFlags) -> Result<()> {
    assert!(!flags.contains(UnshareFlags::FILES));
    // SAFETY: the one hazard is a thread with a descriptor table of its own, which takes `FILES`.
    unsafe { unshare_unsafe(flags) }.context("cannot create a namespace; the trials need root")
}
