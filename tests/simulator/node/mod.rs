//! One machine: its disk, and the broker process that comes and goes on it.
//!
//! It may use `disk`. It starts and stops in the order that `server` does, and knows nothing of clients or checks.

mod core;
mod process;
mod settings;

use std::sync::Arc;

use fastrand::Rng;
use penstock::cluster::Image;
use penstock::config::BrokerConfig;
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::mesh::ShardId;
use penstock::runtime::reply::{Answer, Reply};
use penstock::shard::{Shard, ShardError, ShardMetrics, ShardSetup};
use penstock::storage::{DataFolder, Identity, Sharding};
use penstock::wire::{NodeId, Offset};
use prometheus_client::registry::Registry;

use self::core::Core;
pub use self::core::{Job, Round};
use self::process::Process;
pub use self::settings::Settings;
use crate::disk::{Disk, ROOT};
use crate::tally::{Tally, trace};

const CLUSTER_ID: &str = "simulated";

/// One run of the broker process. Whatever was sent to one never reaches the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Life(u64);

enum Phase {
    Registering(Answer<()>),
    /// The published image must reflect the metadata log up to here, and show every leader.
    AwaitingLeaders(Offset),
    Serving,
    Closing,
}

pub struct Node {
    pub disk: Disk,
    /// For the next start.
    pub settings: Settings,
    config: Arc<BrokerConfig>,
    life: Life,
    running: Option<(Process, Phase)>,
    random: Rng,
    tally: Tally,
}

impl Node {
    pub fn new(config: Arc<BrokerConfig>, mut random: Rng, tally: Tally) -> Self {
        let (disk, settings) = (Disk::new(random.fork(), tally.clone()), Settings::random(&mut random));
        Self { disk, settings, config, life: Life(0), running: None, random, tally }
    }

    pub fn id(&self) -> NodeId {
        self.config.node_id
    }

    pub fn sharding(&self) -> Sharding {
        Sharding { shard_count: self.settings.shard_count }
    }

    pub fn start(&mut self, now: Now) -> Result<(), ShardError> {
        assert!(self.running.is_none());
        trace(format_args!("start with {:?}", self.settings));
        let identity =
            Identity { cluster_id: CLUSTER_ID.into(), node_id: self.id(), directory_id: self.random.u128(..) };
        let (sharding, salt) = (self.sharding(), self.random.u64(..));
        let folder = DataFolder::open(&mut self.disk, ROOT.into(), identity)?;
        let folder = folder.arrange(&mut self.disk, sharding, salt, &self.settings.limits)?;
        let cores = ShardId::all(sharding.shard_count.into()).map(|id| self.recover(&folder, id, now));
        let (cores, empty) = (cores.collect::<Result<_, _>>()?, Image::new(Arc::clone(&self.config)));
        let mut process = Process::new(cores, empty, self.settings, self.random.fork(), self.tally.clone());
        let (reply, registered) = Reply::pair();
        let register =
            |shard: &mut Shard, now| shard.decide(|controller| controller.register_self(CLUSTER_ID), reply, now);
        process.tell(ShardId::FIRST, Box::new(register), now);
        (self.life, self.running) = (Life(self.life.0 + 1), Some((process, Phase::Registering(registered))));
        Ok(())
    }

    fn recover(&mut self, folder: &DataFolder, id: ShardId, now: Now) -> Result<Core, ShardError> {
        let (mut registry, mut seed) = (Registry::default(), [0; 32]);
        self.random.fill(&mut seed);
        let (config, metrics) = (Arc::clone(&self.config), ShardMetrics::register(&mut registry));
        let setup = ShardSetup { id, config, limits: self.settings.limits, metrics, seed };
        Ok(Core::new(Shard::recover(&mut self.disk, folder, setup, now)?, registry, now))
    }

    /// As SIGTERM does. The process ends once every shard has closed.
    pub fn close(&mut self, now: Now) {
        trace(format_args!("close"));
        let Some((process, phase)) = &mut self.running else { return };
        *phase = Phase::Closing;
        for shard in ShardId::all(process.cores.len()) {
            process.tell(shard, Box::new(|shard, _| shard.close()), now);
        }
    }

    /// As SIGKILL does.
    pub fn kill(&mut self) {
        if let Some((process, _)) = self.running.take() {
            trace(format_args!("the process ends"));
            process.kill(&mut self.disk);
        }
    }

    pub fn cut_power(&mut self) {
        self.kill();
        trace(format_args!("power cut"));
        self.disk.cut_power();
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// The life that takes connections now.
    pub fn serving(&self) -> Option<Life> {
        matches!(self.running, Some((_, Phase::Serving))).then_some(self.life)
    }

    /// The newest image, and the offset up to which it reflects the metadata log. `None` once that life is over.
    pub fn published(&self, life: Life) -> Option<&(Arc<Image>, Offset)> {
        self.running.as_ref().filter(|_| life == self.life).map(|(process, _)| &process.published)
    }

    /// If that life is over, the job is dropped, and its reply with it.
    pub fn tell(&mut self, life: Life, shard: ShardId, job: Job, now: Now) {
        if let Some((process, _)) = self.running.as_mut().filter(|_| life == self.life) {
            process.tell(shard, job, now);
        }
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.running.as_ref()?.0.next_due()
    }

    /// Takes one step that is due. A shard's failure ends the process.
    pub fn step(&mut self, now: Now) -> Result<(), ShardError> {
        let (process, phase) = self.running.as_mut().expect("a step is due");
        let result = process.step(&mut self.disk, now);
        let (image, published_end) = &process.published;
        match phase {
            _ if result.is_err() => self.kill(),
            Phase::Registering(registered) => {
                if let Some(()) = registered.try_recv().expect("the controller answers its own node") {
                    *phase = Phase::AwaitingLeaders(process.cores[0].shard.metadata_end().expect("it has committed"));
                }
            }
            Phase::AwaitingLeaders(end) if published_end >= end && image.topics().all(|it| image.is_fully_led(it)) => {
                *phase = Phase::Serving;
            }
            Phase::Closing if process.cores.iter().all(|core| core.shard.is_closed()) => self.kill(),
            _ => {}
        }
        result
    }

    /// For each shard, the rounds of this life that a restart would read.
    pub fn live_rounds(&self) -> Vec<Vec<Round>> {
        self.cores().map(Core::live_rounds).collect()
    }

    pub fn check_idle_bounds(&self) {
        self.cores().for_each(|core| core.check_idle_bounds(&self.settings.limits));
    }

    fn cores(&self) -> impl Iterator<Item = &Core> {
        self.running.iter().flat_map(|(process, _)| &process.cores)
    }
}
