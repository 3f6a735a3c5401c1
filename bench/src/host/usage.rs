//! What a process has used, by the kernel's account.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

// Fields of /proc/PID/stat, numbered as in proc_pid_stat(5).
const FIRST_FIELD_AFTER_NAME: usize = 3;
const USER_TICKS_FIELD: usize = 14;
const SYSTEM_TICKS_FIELD: usize = 15;
const RESIDENT_PAGES_FIELD: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// User and system time of all threads since the process began.
    pub cpu: Duration,
    pub resident_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let path = format!("/proc/{pid}/stat");
        let stat = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        Self::parse(&stat).with_context(|| format!("cannot parse {path}"))
    }

    pub fn of_all(pids: &[u32]) -> Result<Self> {
        pids.iter().try_fold(Self::default(), |sum, &pid| {
            let one = Self::of(pid)?;
            Ok(Self { cpu: sum.cpu + one.cpu, resident_bytes: sum.resident_bytes + one.resident_bytes })
        })
    }

    fn parse(stat: &str) -> Option<Self> {
        // The name, in parentheses, may hold spaces and parentheses of its own.
        let (_, fields) = stat.rsplit_once(')')?;
        let field = |number: usize| fields.split_whitespace().nth(number - FIRST_FIELD_AFTER_NAME)?.parse::<u64>().ok();
        let ticks = field(USER_TICKS_FIELD)? + field(SYSTEM_TICKS_FIELD)?;
        Some(Self {
            cpu: Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64),
            resident_bytes: field(RESIDENT_PAGES_FIELD)? * rustix::param::page_size() as u64,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_read_past_an_awkward_name() {
        let usage = Usage::parse("9 (a) b) S 1 9 9 0 -1 0 11 12 13 14 150 50 7 8 20 0 3 0 99 4096000 25 0\n").unwrap();
        assert_eq!(usage.cpu, Duration::from_secs(2));
        assert_eq!(usage.resident_bytes, 25 * rustix::param::page_size() as u64);
    }
}
