//! One machine: its disk, and the broker process that comes and goes on it.
//!
//! It may use `disk`. It starts and stops in the order that `server` does, and knows nothing of clients or checks.

mod core;
mod process;
mod settings;
mod stages;

use std::cell::{RefCell, RefMut};
use std::sync::Arc;

use fastrand::Rng;
use penstock::cluster::Image;
use penstock::config::BrokerConfig;
use penstock::peer::{Incarnation, PeerMessage};
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::mesh::ShardId;
use penstock::shard::{Shard, ShardError, ShardMetrics, ShardSetup};
use penstock::storage::{DataFolder, Identity, Sharding};
use penstock::wire::{DirectoryId, NodeId};
use prometheus_client::registry::Registry;

use self::core::Core;
pub use self::core::{Job, Round};
pub use self::process::Output;
use self::process::Process;
pub use self::settings::Settings;
use self::stages::Stage;
use crate::disk::{Disk, ROOT};
use crate::tally::{Tally, trace};

/// One run of a broker process. Whatever was sent to one never reaches the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Life {
    pub node: NodeId,
    number: u64,
}

/// Their ids count from 1.
pub struct Nodes(pub Vec<RefCell<Node>>);

impl Nodes {
    pub fn get(&self, id: NodeId) -> RefMut<'_, Node> {
        self.0[id.0 as usize - 1].borrow_mut()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (1..=self.0.len() as i32).map(NodeId)
    }
}

pub struct Node {
    pub disk: Disk,
    /// For the next start.
    pub settings: Settings,
    /// Each start first makes the settings suit large batches.
    pub is_bulk: bool,
    pub config: Arc<BrokerConfig>,
    /// Until then it does nothing, and its sockets stay open.
    pub paused_until: Moment,
    /// What the rest of the world has yet to hear of, oldest first.
    pub outputs: Vec<(Life, Output)>,
    /// That of its last start.
    pub directory: DirectoryId,
    life: Life,
    running: Option<(Process, Stage)>,
    random: Rng,
    tally: Tally,
}

impl Node {
    pub fn new(config: Arc<BrokerConfig>, settings: Settings, mut random: Rng, tally: Tally) -> Self {
        Self {
            disk: Disk::new(config.node_id, random.fork(), tally.clone()),
            settings,
            is_bulk: false,
            paused_until: Moment::default(),
            outputs: Vec::new(),
            directory: DirectoryId(0),
            life: Life { node: config.node_id, number: 0 },
            config,
            running: None,
            random,
            tally,
        }
    }

    pub fn id(&self) -> NodeId {
        self.config.node_id
    }

    pub fn sharding(&self) -> Sharding {
        Sharding { shard_count: self.settings.shard_count }
    }

    pub fn start(&mut self, now: Now) -> Result<(), ShardError> {
        assert!(self.running.is_none());
        if self.is_bulk {
            self.settings.suit_bulk();
        }
        trace(format_args!("{:?} {} starts with {:?}", now.moment, self.id(), self.settings));
        let (folder, sharding) = (self.open_folder()?, self.sharding());
        let incarnation = Incarnation(self.random.u64(..));
        self.directory = folder.identity().directory;
        let cores = ShardId::all(sharding.shard_count.into()).map(|id| self.recover(&folder, id, incarnation, now));
        let (cores, empty) = (cores.collect::<Result<_, _>>()?, Image::new(Arc::clone(&self.config)));
        let mut process = Process::new(cores, folder, empty, self.settings, self.random.fork(), self.tally.clone());
        let stage = Stage::first(&mut process, now);
        self.life.number += 1;
        self.running = Some((process, stage));
        self.outputs.push((self.life, Output::Started));
        Ok(())
    }

    pub fn open_folder(&mut self) -> Result<DataFolder, ShardError> {
        let identity = Identity { node_id: self.id(), directory: DirectoryId(self.random.u64(..)), founding: None };
        let (sharding, salt) = (self.sharding(), self.random.u64(..));
        let folder = DataFolder::open(&mut self.disk, ROOT.into(), identity)?;
        Ok(folder.arrange(&mut self.disk, sharding, salt, &self.settings.limits)?)
    }

    fn recover(
        &mut self,
        folder: &DataFolder,
        id: ShardId,
        incarnation: Incarnation,
        now: Now,
    ) -> Result<Core, ShardError> {
        let (mut registry, mut seed) = (Registry::default(), [0; 32]);
        self.random.fill(&mut seed);
        let (config, metrics) = (Arc::clone(&self.config), ShardMetrics::register(&mut registry));
        let setup = ShardSetup { id, config, limits: self.settings.limits, metrics, incarnation, seed };
        let reads_before = self.disk.segment_read_count;
        let shard = Shard::recover(&mut self.disk, folder, setup, now)?;
        self.tally.add("direct entries read back", self.disk.segment_read_count - reads_before);
        Ok(Core::new(shard, registry, now))
    }

    /// As SIGTERM does. The process ends once it has handed over and every shard has closed.
    pub fn close(&mut self, now: Now) {
        trace(format_args!("{:?} {} closes", now.moment, self.id()));
        if let Some((process, stage)) = &mut self.running {
            stage.leave(process, now);
        }
    }

    /// As SIGKILL does.
    pub fn kill(&mut self) {
        self.end(false);
    }

    pub fn cut_power(&mut self) {
        self.end(true);
        trace(format_args!("{} loses its power", self.id()));
        self.disk.cut_power();
    }

    fn end(&mut self, is_silent: bool) {
        if let Some((process, _)) = self.running.take() {
            trace(format_args!("{} ends", self.id()));
            process.kill(&mut self.disk);
            self.paused_until = Moment::default();
            self.outputs.push((self.life, Output::Ended { is_silent }));
        }
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn is_stopping(&self) -> bool {
        self.running.as_ref().is_some_and(|(_, stage)| stage.is_stopping())
    }

    pub fn life(&self) -> Option<Life> {
        self.running.as_ref().map(|_| self.life)
    }

    /// The life that takes connections now.
    pub fn serving(&self) -> Option<Life> {
        self.running.as_ref().filter(|(_, stage)| stage.is_serving()).map(|_| self.life)
    }

    /// The newest image. `None` once that life is over.
    pub fn published(&self, life: Life) -> Option<&Arc<Image>> {
        self.running.as_ref().filter(|_| life == self.life).map(|(process, _)| &process.published)
    }

    pub fn first_shard(&self) -> Option<&Shard> {
        self.cores().next().map(|core| &core.shard)
    }

    /// If that life is over, the job is dropped, and its reply with it.
    pub fn tell(&mut self, life: Life, shard: ShardId, job: Job, now: Now) {
        if let Some((process, _)) = self.running.as_mut().filter(|_| life == self.life) {
            process.tell(shard, job, now);
        }
    }

    pub fn deliver(&mut self, from: NodeId, message: PeerMessage, now: Now) {
        let owner = message.shard(self.sharding());
        self.tell(self.life, owner, Box::new(move |shard, now| shard.handle_peer(from, message, now)), now);
    }

    pub fn next_due(&self) -> Option<Moment> {
        Some(self.running.as_ref()?.0.next_due()?.max(self.paused_until))
    }

    /// Takes one step that is due. A shard's failure ends the process.
    pub fn step(&mut self, now: Now) -> Result<(), ShardError> {
        let (process, stage) = self.running.as_mut().expect("a step is due");
        let result = process.step(&mut self.disk, now);
        self.outputs.extend(process.outputs.drain(..).map(|output| (self.life, output)));
        if result.is_err() || stage.advance(process, now) {
            self.kill();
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
