//! Which core runs what.

use anyhow::{Context, Result, bail};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone, Copy)]
pub struct Cores {
    pub broker: usize,
    pub load: usize,
}

impl Cores {
    /// The first two cores that this process may use.
    pub fn pick() -> Result<Self> {
        let allowed = sched_getaffinity(None).context("cannot list the cores")?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (Some(broker), Some(load)) = (cores.next(), cores.next()) else {
            bail!(
                "the broker and the load need a core each, and only one is available; allow two, or use --bootstrap-server"
            );
        };
        Ok(Self { broker, load })
    }

    /// Moves the calling thread to the load's core.
    pub fn pin_load(self) -> Result<()> {
        sched_setaffinity(None, &cpu_set(&[self.load])).with_context(|| format!("cannot move to core {}", self.load))
    }
}

pub fn cpu_set(cores: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    set
}
