//! Which core runs what.

use anyhow::{Context, Result, bail};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone, Copy)]
pub struct Cores {
    pub first: usize,
    pub second: usize,
    /// Whether brokers and load all run on both. Otherwise the broker has the first, and the load the second.
    is_shared: bool,
}

impl Cores {
    /// The first two cores that this process may use.
    pub fn pick() -> Result<Self> {
        let allowed = sched_getaffinity(None).context("cannot list the cores")?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (Some(first), Some(second)) = (cores.next(), cores.next()) else {
            bail!(
                "the broker and the load need a core each, and only one is available; allow two, or use --bootstrap-server"
            );
        };
        Ok(Self { first, second, is_shared: false })
    }

    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    pub fn both(self) -> CpuSet {
        cpu_set(&[self.first, self.second])
    }

    pub fn of_broker(self) -> CpuSet {
        if self.is_shared { self.both() } else { cpu_set(&[self.first]) }
    }

    /// Moves the calling thread to the load's cores.
    pub fn pin_load(self) -> Result<()> {
        let cores = if self.is_shared { self.both() } else { cpu_set(&[self.second]) };
        sched_setaffinity(None, &cores).with_context(|| format!("cannot move to core {}", self.second))
    }
}

fn cpu_set(cores: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    set
}
