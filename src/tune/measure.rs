//! Times a data disk with the writes that a journal makes: direct, and flushed.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Finding, Verdict};
use crate::runtime::disk::{HostDisk, Space};

const BLOCK_BYTES: usize = 4 << 10;
const LARGE_WRITE_BYTES: usize = 4 << 20;
const MOST_BYTES: u64 = 256 << 20;
const MOST_SMALL_WRITES: u64 = 1000;
/// For each of the two sizes.
const TIME_LIMIT: Duration = Duration::from_secs(1);
const SLOW_FLUSH_MS: f64 = 2.0;

/// With one write at a time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct DiskSpeed {
    pub flush_p50_ms: f64,
    pub flush_p99_ms: f64,
    pub bytes_per_second: u64,
    pub is_direct: bool,
}

pub fn measure(folder: &Path) -> Finding {
    const WHY: &str = "Every acknowledgement waits for one such flush, and large batches go no faster than the disk.";
    let speed = match time_disk(folder) {
        Ok(speed) => speed,
        Err(cause) => {
            return Finding::new("disk", Verdict::Unknown, format!("cannot measure {folder:?}: {cause}"), WHY);
        }
    };
    let DiskSpeed { flush_p50_ms, flush_p99_ms, bytes_per_second, is_direct } = speed;
    let found = format!(
        "{folder:?} flushes 4 KiB in {flush_p50_ms:.2} ms (p99 {flush_p99_ms:.2} ms), and writes {} MB/s",
        bytes_per_second / 1_000_000
    );
    let (verdict, explanation) = match (is_direct, flush_p50_ms > SLOW_FLUSH_MS) {
        (false, _) => (Verdict::Advice, "It refuses O_DIRECT, so writes are copied through the page cache."),
        (true, true) => (
            Verdict::Advice,
            "Every acknowledgement waits that long. A disk with power-loss protection is far quicker.",
        ),
        (true, false) => (Verdict::Good, WHY),
    };
    Finding { speed: Some(speed), ..Finding::new("disk", verdict, found, explanation) }
}

fn time_disk(folder: &Path) -> io::Result<DiskSpeed> {
    let large_writes = MOST_BYTES.min(Space::of(folder)?.usable_bytes / 10) / LARGE_WRITE_BYTES as u64;
    if large_writes == 0 {
        return Err(io::Error::other("it has too little free space"));
    }
    let (file, is_direct) = open_nameless(folder)?;
    let mut memory = vec![0; LARGE_WRITE_BYTES + BLOCK_BYTES];
    // Some disks compress.
    fastrand::fill(&mut memory);
    let aligned = &memory[memory.as_ptr().addr().wrapping_neg() % BLOCK_BYTES..][..LARGE_WRITE_BYTES];
    let large = time_writes(&file, aligned, large_writes)?;
    let mut small = time_writes(&file, &aligned[..BLOCK_BYTES], MOST_SMALL_WRITES)?;
    small.sort();
    let percentile_ms = |percent: usize| small[small.len() * percent / 100].as_secs_f64() * 1e3;
    let large_seconds = large.iter().sum::<Duration>().as_secs_f64();
    Ok(DiskSpeed {
        flush_p50_ms: percentile_ms(50),
        flush_p99_ms: percentile_ms(99),
        bytes_per_second: ((large.len() * LARGE_WRITE_BYTES) as f64 / large_seconds) as u64,
        is_direct,
    })
}

/// The name goes before the first write, so that an interrupted run leaves no data. A broker passes over hidden files.
fn open_nameless(folder: &Path) -> io::Result<(File, bool)> {
    let path = folder.join(format!(".penstock-tune-{:x}", fastrand::u64(..)));
    File::create_new(&path)?;
    let opened = HostDisk::probe(&path).and_then(|disk| {
        let flags = libc::O_DSYNC | libc::O_NOFOLLOW | if disk.is_direct() { libc::O_DIRECT } else { 0 };
        Ok((OpenOptions::new().write(true).custom_flags(flags).open(&path)?, disk.is_direct()))
    });
    fs::remove_file(&path)?;
    opened
}

/// From the file's start on. It makes at least one.
fn time_writes(file: &File, bytes: &[u8], most: u64) -> io::Result<Vec<Duration>> {
    let start = Instant::now();
    let write = |number: u64| {
        let before = Instant::now();
        file.write_all_at(bytes, number * bytes.len() as u64).map(|()| before.elapsed())
    };
    (0..most).take_while(|number| *number == 0 || start.elapsed() < TIME_LIMIT).map(write).collect()
}
