//! The peak of the memory that a process has allocated.
//!
//! The kernel's own peak counts the program's code too. How much of that is resident depends on the page cache, and a
//! debug build has three times as much as a release. So we sample, which is enough since freed memory stays for a while.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(2);

pub struct MemoryWatch {
    status: File,
    peak_bytes: AtomicUsize,
}

impl MemoryWatch {
    /// It samples until it is dropped or the process ends.
    pub fn start(pid: u32) -> Arc<Self> {
        let status = File::open(format!("/proc/{pid}/status")).unwrap();
        let watch = Arc::new(Self { status, peak_bytes: AtomicUsize::new(0) });
        let watched = Arc::downgrade(&watch);
        thread::spawn(move || {
            while watched.upgrade().and_then(|watch| watch.sample()).is_some() {
                thread::sleep(INTERVAL);
            }
        });
        watch
    }

    pub fn peak_bytes(&self) -> usize {
        self.sample().expect("the watched process has ended")
    }

    /// Returns the peak so far.
    fn sample(&self) -> Option<usize> {
        let mut buffer = [0; 4096];
        let length = self.status.read_at(&mut buffer, 0).ok()?;
        let status = String::from_utf8_lossy(&buffer[..length]);
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
        let now_bytes = kib.trim().parse::<usize>().unwrap() << 10;
        Some(self.peak_bytes.fetch_max(now_bytes, Ordering::Relaxed).max(now_bytes))
    }
}
