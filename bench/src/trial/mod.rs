//! One workload on one broker or cluster: its phases, and the figures that come of them.
//! It may use `report`, `broker`, `host`, `load`, `client`, `workload` and `interrupt`.
//!
//! A figure is returned only once the writes behind it have been checked against what the broker stores.

mod backlog;
mod compaction;
mod failover;
mod groups;
mod idle;
mod java_producer;
mod lagging;
mod latency;
mod meter;
mod partitions;
mod rate;
mod replicated;
mod retention;
mod spent;
mod start;
mod stored;

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, bail};
use kacrab_protocol::KafkaString;

use crate::broker::{Fleet, Target};
use crate::client::{Topic, wait_until_healthy};
use crate::host::Scratch;
use crate::load::{Bystander, Generator, Load, Transactions};
use crate::report::{Figure, Findings};
use crate::workload::{Goal, Workload};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const MB: f64 = 1e6;
const GB: f64 = 1e9;

pub struct Trial<'a> {
    pub workload: &'a Workload,
    pub warm_up: Duration,
    /// How long the broker keeps records in its own memory.
    pub cache_age: Duration,
    pub duration: Duration,
    pub settle_max: Duration,
    pub max_bytes: u64,
    /// Multiplies the sizes that the workload fixes.
    pub scale: f64,
    /// Every topic that it has created.
    pub topics: RefCell<Vec<KafkaString>>,
}

impl Trial<'_> {
    /// Runs on nodes that are up, and that keep their data in `scratch`.
    pub fn run(&self, fleet: &mut Fleet, scratch: &Scratch) -> Result<Findings> {
        let target = &fleet.target();
        match self.workload.goal {
            Goal::FirstAcknowledgement => start::measure(self, target, fleet.launched_at),
            Goal::Retention { partition_bytes } => retention::measure(self, target, partition_bytes),
            Goal::Replay { stored_gb } => stored::measure_replay(self, fleet, stored_gb),
            Goal::Restart { stored_gb } => stored::measure_restarts(self, fleet, stored_gb),
            Goal::Partitions => partitions::measure(self, fleet),
            Goal::ReplicatedRate => replicated::measure(self, target, scratch),
            Goal::Failover => failover::measure(self, fleet),
            Goal::IdleCost => partitions::measure_each_node(self, target),
            _ => self.run_as_client(target),
        }
    }

    /// Runs a workload that does not need to have launched the brokers.
    pub fn run_as_client(&self, target: &Target) -> Result<Findings> {
        match self.workload.goal {
            Goal::Rate => rate::measure(self, target, self.connect(target)?),
            Goal::Latency { requests_per_s } => latency::measure(self, target, requests_per_s),
            Goal::Lagging { lag } => lagging::measure(self, target, lag),
            Goal::Backlog { stored_gb, requests_per_s } => backlog::measure(self, target, stored_gb, requests_per_s),
            Goal::JavaProducer { records } => java_producer::measure(self, target, records),
            Goal::TransactionRate => {
                let shape = &self.workload.shape;
                let topic = self.create_topic(target, shape.partitions)?;
                rate::measure(self, target, Transactions::connect(&mut target.connect()?, &topic, shape)?)
            }
            Goal::Settling(protocol) => groups::measure(self, target, protocol),
            Goal::Compaction => compaction::measure(self, target),
            _ => bail!("`{}` has to launch the broker itself", self.workload.name),
        }
    }

    /// On a cluster that we launched, it waits until the topic is healthy.
    fn create_topic(&self, target: &Target, partitions: usize) -> Result<KafkaString> {
        let topic: KafkaString = format!("penstock-bench-{}-{:08x}", self.workload.name, fastrand::u32(..)).into();
        target.connect()?.create_topic(&topic, partitions)?;
        self.topics.borrow_mut().push(topic.clone());
        if target.addresses.len() > 1 {
            wait_until_healthy(&target.addresses, &topic)?;
        }
        Ok(topic)
    }

    /// On a single broker.
    fn create_served_topic(&self, target: &Target, partitions: usize) -> Result<Topic> {
        let name = self.create_topic(target, partitions)?;
        Ok(target.connect()?.locate_on_one_broker(&name, partitions)?.0)
    }

    fn bystander(&self, target: &Target) -> Result<Bystander> {
        Bystander::connect(target.bootstrap(), self.create_served_topic(target, 1)?)
    }

    /// The workload's clients, on a new topic.
    fn connect(&self, target: &Target) -> Result<Generator> {
        let topic = self.create_topic(target, self.workload.shape.partitions)?;
        Generator::connect(&mut target.connect()?, &topic, &self.workload.shape)
    }

    /// The room that is left beside `bytes`, which the workload cannot do without.
    fn room_beside(&self, bytes: u64) -> Result<u64> {
        let Some(left_bytes) = self.max_bytes.checked_sub(bytes) else {
            let needed_gb = bytes as f64 / GB;
            bail!("it stores {needed_gb:.1} GB; raise --max-gb, make room on the disk, or lower --scale");
        };
        Ok(left_bytes)
    }
}

fn slowest_write(time: Duration) -> Figure {
    Figure { label: "another client's slowest write, ms", value: time.as_secs_f64() * 1000.0 }
}

fn audit(load: impl Load) -> Result<()> {
    let records = load.finish()?;
    eprintln!("  records acknowledged, stored and read: {records} each");
    Ok(())
}
