//! The three trials. It may use every other module. A trial that fails keeps its folder.

mod audit;
mod faults;
mod power_cuts;
mod soak;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;
use penstock_bench::{Kafka, Penstock, Program, interrupt, target_dir};

use crate::options::{Options, Trial};
use crate::rig::{self, Broker, Disk, FileSystem, Network};
use crate::schedule::NODES;

/// Small enough that journals wrap, segments roll and caches overflow within seconds.
const PENSTOCK_PROPERTIES: [&str; 9] = [
    "penstock.shards=2",
    "penstock.pin.cores=false",
    "penstock.memory=256MiB",
    "log.segment.bytes=16777216",
    "log.retention.check.interval.ms=1000",
    "log.initial.task.delay.ms=1000",
    "log.cleaner.backoff.ms=2000",
    "leader.imbalance.check.interval.seconds=10",
    "auto.create.topics.enable=false",
];

/// What every trial is given.
struct Stage<'a> {
    program: &'a dyn Program,
    network: Network,
    bootstrap: String,
    scratch: &'a Path,
}

pub fn run(options: &Options) -> Result<()> {
    // This may build or download, so it comes before the network is left.
    let program = prepare(options)?;
    interrupt::exit_cleanly_on_signals()?;
    let parent = std::path::absolute(options.data_dir.clone().unwrap_or_else(|| target_dir().join("trials")))?;
    let scratch = fs::create_dir_all(&parent)
        .and_then(|()| tempfile::Builder::new().prefix("trial-").tempdir_in(&parent))
        .with_context(|| format!("cannot use {parent:?}; pass another --data-dir"))?;
    rig::isolate()?;
    let network = Network::create(match options.trial {
        Trial::Faults { .. } => NODES.len(),
        Trial::PowerCuts { .. } => 1,
        Trial::Soak { nodes, .. } => nodes.into(),
    })?;
    let stage = Stage { program: &*program, bootstrap: Broker::bootstrap(&network), network, scratch: scratch.path() };
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("{}, seed {seed}", program.name());
    let rng = &mut Rng::with_seed(seed);
    let result = match &options.trial {
        Trial::Faults { seconds, faults } => faults::run(&stage, *seconds, faults, rng),
        Trial::PowerCuts { cuts, file_systems, .. } => power_cuts::run(&stage, (*cuts).into(), file_systems, rng),
        Trial::Soak { seconds, .. } => soak::run(&stage, *seconds, rng),
    };
    if result.is_err() && !interrupt::has_happened() {
        eprintln!("The logs and disk images are kept in {:?}.", scratch.keep());
    }
    result
}

fn prepare(options: &Options) -> Result<Box<dyn Program>> {
    if let Trial::PowerCuts { kafka: true, .. } = options.trial {
        return Ok(Box::new(Kafka::prepare()?));
    }
    let properties = [&PENSTOCK_PROPERTIES.map(String::from)[..], &options.penstock_property].concat();
    Ok(Box::new(Penstock::prepare(options.penstock_binary.as_deref(), &properties)?))
}

/// Every node on a disk of its own, in the order of their ids. Brokers go before their disks do.
struct Fleet<'a> {
    brokers: Vec<Broker<'a>>,
    disks: Vec<Disk>,
}

impl<'a> Fleet<'a> {
    fn launch(stage: &'a Stage, disk_bytes: u64) -> Result<Self> {
        let mut fleet = Self { brokers: Vec::new(), disks: Vec::new() };
        for node in stage.network.nodes() {
            fleet.disks.push(Disk::create(&Broker::mount_point(stage.scratch, node), FileSystem::Ext4, disk_bytes)?);
            fleet.brokers.push(Broker::launch(stage.program, &stage.network, stage.scratch, node)?);
        }
        crate::load::wait_until_healthy(&stage.bootstrap, || fleet.ensure_alive())?;
        Ok(fleet)
    }

    fn ensure_alive(&mut self) -> Result<()> {
        self.brokers.iter_mut().try_for_each(Broker::ensure_alive)
    }
}
