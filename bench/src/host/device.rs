//! What a disk has read and written, by the kernel's account. That includes the file system's own writes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{major, minor};

// Fields of a block device's `stat`, from zero. Its sectors have this size on every device.
const READ_SECTORS_FIELD: usize = 2;
const WRITTEN_SECTORS_FIELD: usize = 6;
const SECTOR_BYTES: u64 = 512;

#[derive(Clone)]
pub struct Device {
    stat: PathBuf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub read_bytes: u64,
    /// With the pages that wait to be written, or a broker that never flushes would seem to write less than it takes.
    pub written_bytes: u64,
}

impl Device {
    /// `None` on a file system that has no single block device, such as Btrfs or an overlay.
    pub fn under(folder: &Path) -> Result<Option<Self>> {
        let number = fs::metadata(folder).with_context(|| format!("cannot inspect {folder:?}"))?.dev();
        let stat = PathBuf::from(format!("/sys/dev/block/{}:{}/stat", major(number), minor(number)));
        Ok(stat.exists().then_some(Self { stat }))
    }

    pub fn traffic(&self) -> Result<Traffic> {
        let read = |path: &Path| fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"));
        parse(&read(&self.stat)?, &read(Path::new("/proc/meminfo"))?)
            .with_context(|| format!("cannot parse {:?} and /proc/meminfo", self.stat))
    }
}

fn parse(stat: &str, meminfo: &str) -> Option<Traffic> {
    let number = |text: &str, field| text.split_whitespace().nth(field)?.parse::<u64>().ok();
    let kib = |name| number(meminfo.lines().find_map(|line| line.strip_prefix(name))?, 0);
    let waiting_bytes = (kib("Dirty:")? + kib("Writeback:")?) * 1024;
    Some(Traffic {
        read_bytes: number(stat, READ_SECTORS_FIELD)? * SECTOR_BYTES,
        written_bytes: number(stat, WRITTEN_SECTORS_FIELD)? * SECTOR_BYTES + waiting_bytes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_that_wait_count_as_written() {
        let traffic = parse(" 1 2 10 4 5 6 20 8 0", "Dirty:  3 kB\nWritebackTmp: 9 kB\nWriteback:  1 kB\n");
        assert_eq!(traffic, Some(Traffic { read_bytes: 5120, written_bytes: 10_240 + 4096 }));
    }
}
