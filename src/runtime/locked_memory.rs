//! Shares the limit on locked memory, which the kernel charges rings to, among the shards.
//!
//! An executor also locks buffers that we never use, four times the size of its rings, but starts without them if they
//! do not fit. So executors are made one by one, under a limit that keeps back what the rings still to come need.

use std::io::{self, ErrorKind};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::host::{UnfitHost, raise_limit};

/// glommio starts under no lower limit.
const LEAST_BYTES: u64 = 512 << 10;
const RINGS_PER_EXECUTOR: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub struct LockedMemory {
    shards: u64,
    /// `None` if there is no limit.
    limit_bytes: Option<u64>,
    ring_bytes: u64,
}

impl LockedMemory {
    /// Raises the soft limit to the hard one, which must be enough for this many shards.
    pub fn check(shards: usize) -> Result<Self, UnfitHost> {
        // A ring of 128 entries is two regions of up to 8 KiB.
        let ring_bytes = 2 * rustix::param::page_size().max(8 << 10) as u64;
        let this = Self { shards: shards as u64, limit_bytes: raise_limit(Resource::Memlock), ring_bytes };
        let is_exempt = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK));
        let least_bytes = if is_exempt { LEAST_BYTES } else { this.needed_bytes() };
        match this.limit_bytes {
            Some(limit_bytes) if limit_bytes < least_bytes => Err(this.shortage(limit_bytes)),
            _ => Ok(this),
        }
    }

    /// Call it before each executor is made, with the count that includes that one.
    pub fn allow_executors(self, count: usize) -> io::Result<()> {
        set_soft_limit(self.limit_for_executors(count as u64))
    }

    pub fn allow_all(self) -> io::Result<()> {
        set_soft_limit(self.limit_bytes)
    }

    /// Explains a failure to make a ring, if this limit is its cause. Otherwise gives the error back.
    pub fn blame(self, error: io::Error) -> Result<UnfitHost, io::Error> {
        let limit_bytes = self.limit_bytes.filter(|_| error.kind() == ErrorKind::OutOfMemory);
        limit_bytes.map(|limit_bytes| self.shortage(limit_bytes)).ok_or(error)
    }

    fn needed_bytes(self) -> u64 {
        LEAST_BYTES + self.shards * (RINGS_PER_EXECUTOR + 1) * self.ring_bytes
    }

    /// Each shard's ring for the disk comes after all the executors.
    fn limit_for_executors(self, count: u64) -> Option<u64> {
        let kept_bytes = ((self.shards - count) * RINGS_PER_EXECUTOR + self.shards) * self.ring_bytes;
        self.limit_bytes.map(|limit_bytes| limit_bytes.saturating_sub(kept_bytes).max(LEAST_BYTES))
    }

    fn shortage(self, limit_bytes: u64) -> UnfitHost {
        UnfitHost::LockedMemory {
            shards: self.shards,
            needed_kib: self.needed_bytes() >> 10,
            limit_kib: limit_bytes >> 10,
        }
    }
}

fn set_soft_limit(current: Option<u64>) -> io::Result<()> {
    Ok(setrlimit(Resource::Memlock, Rlimit { current, ..getrlimit(Resource::Memlock) })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: LockedMemory = LockedMemory { shards: 120, limit_bytes: Some(8 << 20), ring_bytes: 16 << 10 };

    #[test]
    fn every_ring_finds_room_even_if_each_executor_takes_all_that_it_may() {
        let limits: Vec<_> = (1..=120).map(|count| USUAL.limit_for_executors(count).unwrap()).collect();
        assert!(limits.is_sorted_by(|before, after| after - before >= 48 << 10));
        assert_eq!((8 << 20) - limits[119], 120 * (16 << 10));
    }

    #[test]
    fn only_a_lack_of_memory_is_blamed_on_the_limit() {
        let line = USUAL.blame(ErrorKind::OutOfMemory.into()).unwrap().to_string();
        assert!(["120 shards", "8192 KiB", "ulimit -l"].iter().all(|part| line.contains(part)), "{line}");
        assert!(USUAL.blame(ErrorKind::PermissionDenied.into()).is_err());
    }
}
