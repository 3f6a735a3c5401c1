//! One broker to a data folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

/// A killed broker keeps the lock until the kernel has finished its last writes.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// An exclusive lock on a folder itself, so that a folder that we refuse is left as it was.
#[derive(Debug)]
pub struct FolderLock(File);

impl FolderLock {
    /// Makes the folder if need be. `None` if another process holds it.
    pub fn acquire(folder: &Path) -> io::Result<Option<Self>> {
        let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::create_dir_all(folder)?;
        for parent in folder.ancestors().skip(1).take(missing) {
            File::open(parent)?.sync_all()?;
        }
        let (handle, start) = (File::open(folder)?, Instant::now());
        loop {
            match handle.try_lock() {
                Ok(()) => return Ok(Some(Self(handle))),
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => thread::sleep(RETRY_INTERVAL),
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// For a broker that has no write in flight. Its successor then need not wait for the rings to be torn down.
    pub fn release(&self) -> io::Result<()> {
        self.0.unlock()
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
