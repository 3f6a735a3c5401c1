//! What this machine offers the process: cores, memory, descriptors and io_uring.

use std::io;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};
use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use super::locked_memory::LockedMemory;

#[derive(Debug, thiserror::Error)]
pub enum UnfitHost {
    #[error(
        "cannot use io_uring: {0}; Penstock needs Linux 5.14 or later with the sysctl kernel.io_uring_disabled=0, \
         and in a container a seccomp profile that allows io_uring_setup, io_uring_enter and io_uring_register"
    )]
    NoIoUring(io::Error),
    #[error(
        "the rings of {shards} shards need {needed_kib} KiB of locked memory, and all of this user's processes together \
         may lock {limit_kib} KiB; raise the limit with `ulimit -l` or systemd's LimitMEMLOCK, or lower \"penstock.shards\""
    )]
    LockedMemory { shards: u64, needed_kib: u64, limit_kib: u64 },
}

pub fn check_io_uring(locked_memory: LockedMemory) -> Result<(), UnfitHost> {
    try_io_uring().map_err(|cause| locked_memory.blame(cause).unwrap_or_else(UnfitHost::NoIoUring))
}

pub fn try_io_uring() -> io::Result<()> {
    super::disk::probe_ring()
}

/// How many descriptors the process may open, once its soft limit is raised to the hard one.
pub fn descriptor_limit() -> usize {
    raise_limit(Resource::Nofile).map_or(usize::MAX, |limit| limit as usize)
}

pub(super) fn raise_limit(resource: Resource) -> Option<u64> {
    let Rlimit { current, maximum } = getrlimit(resource);
    setrlimit(resource, Rlimit { current: maximum, maximum }).map_or(current, |()| maximum)
}

/// The cores that the calling thread may run on.
pub fn cores() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect())
}

/// The host's memory, or the cgroup's if that is less.
pub fn memory_bytes() -> io::Result<u64> {
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let mut system = System::new_with_specifics(memory).map_err(io::Error::other)?;
    let this = Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[this]), false, ProcessRefreshKind::nothing());
    let cgroup = system.process(this).and_then(Process::cgroup_limits);
    Ok(cgroup.map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory()))
}

/// The path itself, or the folder in which it would be made.
pub fn nearest_existing(absolute: &Path) -> &Path {
    absolute.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(absolute)
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn random<const BYTES: usize>() -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}
