//! One machine: its disk, and the broker process that comes and goes on it.
//!
//! It may use `disk`. It starts and stops in the order that `server` does, and knows nothing of clients or checks.

mod core;
mod process;
mod settings;
mod stages;

use std::cell::{RefCell, RefMut};
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use penstock::cluster::{FormatLevels, Image};
use penstock::config::BrokerConfig;
use penstock::peer::{Incarnation, PeerMessage};
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::mesh::ShardId;
use penstock::shard::{Shard, ShardError, ShardMetrics, ShardSetup};
use penstock::storage::{DataFolders, Sharding, StorageError};
use penstock::wire::{DirectoryId, NodeId};
use prometheus_client::registry::Registry;

use self::core::Core;
pub use self::core::{Job, Round};
pub use self::process::Output;
use self::process::Process;
pub use self::settings::Settings;
use self::stages::Stage;
use crate::clock::Clock;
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
    /// Those that the release of its next start reads.
    pub levels: FormatLevels,
    /// Why the controller turned its last start away. A scenario that expects that must take it.
    pub refusal: Option<String>,
    /// Its shards see no other time.
    pub clock: Clock,
    /// Until then it does nothing, and its sockets stay open.
    pub paused_until: Moment,
    /// What the rest of the world has yet to hear of, oldest first.
    pub outputs: Vec<(Life, Output)>,
    /// For the next start.
    pub roots: &'static [&'static str],
    /// Those of its last start.
    pub directories: Vec<DirectoryId>,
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
            levels: FormatLevels::OURS,
            refusal: None,
            clock: Clock::new(Now::default()),
            paused_until: Moment::default(),
            outputs: Vec::new(),
            roots: &[ROOT],
            directories: Vec::new(),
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
        assert_eq!(self.refusal, None, "the controller refused node {}", self.id());
        if self.is_bulk {
            self.settings.suit_bulk();
        }
        trace(format_args!("{:?} {} starts with {:?}", now.moment, self.id(), self.settings));
        if self.disk.is_spoilt {
            self.settings.scrub_at_once();
        }
        let mut folders = self.open_folders()?;
        self.clock.restart(now);
        let incarnation = Incarnation(self.random.u64(..));
        let cores = loop {
            let (mut cores, mut harms) = (Vec::new(), Vec::new());
            for id in ShardId::all(self.settings.shard_count.into()) {
                match self.recover(&folders, id, incarnation, now) {
                    Err(ShardError::Storage(StorageError::Harmed(more))) => harms.extend(more),
                    core => cores.push(core?),
                }
            }
            if harms.is_empty() {
                break cores;
            }
            folders = folders.mend(&mut self.disk, harms, &self.settings.limits, &mut || self.random.u64(..))?;
            self.tally.count("folders mended");
        };
        let known: Vec<_> = cores.iter().flat_map(|core| core.shard.folders()).collect();
        folders.check_partition_folders(&mut self.disk, &known)?;
        self.directories = folders.online().iter().map(|folder| folder.identity().directory).collect();
        let empty = Image::new(Arc::clone(&self.config));
        let mut process = Process::new(cores, folders, empty, self.settings, self.random.fork(), self.tally.clone());
        let stage = Stage::first(&mut process, now);
        self.life.number += 1;
        self.running = Some((process, stage));
        self.outputs.push((self.life, Output::Started));
        Ok(())
    }

    pub fn open_folders(&mut self) -> Result<DataFolders, ShardError> {
        let (id, sharding, roots) = (self.id(), self.sharding(), self.roots.iter().map(PathBuf::from).collect());
        let random = &mut || self.random.u64(..);
        let folders = DataFolders::open(&mut self.disk, roots, Vec::new(), id, random)?;
        Ok(folders.arrange(&mut self.disk, sharding, &self.settings.limits, random)?)
    }

    fn recover(
        &mut self,
        folders: &DataFolders,
        id: ShardId,
        incarnation: Incarnation,
        now: Now,
    ) -> Result<Core, ShardError> {
        let (mut registry, mut seed) = (Registry::default(), [0; 32]);
        self.random.fill(&mut seed);
        let (config, metrics) = (Arc::clone(&self.config), ShardMetrics::register(&mut registry));
        let setup =
            ShardSetup { id, config, limits: self.settings.limits, levels: self.levels, metrics, incarnation, seed };
        let reads_before = self.disk.segment_read_count;
        let shard = Shard::recover(&mut self.disk, folders, setup, self.clock.read(now))?;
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
        if let Some((process, stage)) = self.running.take() {
            self.refusal = stage.into_refusal();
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
        let result = process.step(&mut self.disk, &self.clock, now);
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
        self.cores().for_each(|core| core.check_idle_bounds(&self.settings.limits, self.roots.len()));
    }

    fn cores(&self) -> impl Iterator<Item = &Core> {
        self.running.iter().flat_map(|(process, _)| &process.cores)
    }
}
