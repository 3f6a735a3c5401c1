//! One workload on one broker or cluster: its phases, and the figures that come of them.
//! It may use `report`, `broker`, `host`, `load`, `client`, `workload` and `interrupt`.
//!
//! A figure is returned only once the writes behind it have been checked against what the broker stores.

mod compaction;
mod failover;
mod groups;
mod idle;
mod meter;
mod replicated;
mod single;

use std::time::Duration;

use anyhow::Result;
use kacrab_protocol::KafkaString;

use crate::broker::Fleet;
use crate::client::{Cluster, Topic, wait_until_healthy};
use crate::host::Scratch;
use crate::load::{Bystander, Generator, Load, Transactions};
use crate::report::Figure;
use crate::workload::{Goal, Workload};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const MB: f64 = 1e6;
const GB: f64 = 1e9;

pub struct Trial<'a> {
    pub workload: &'a Workload,
    pub warm_up: Duration,
    pub duration: Duration,
    pub settle_max: Duration,
    pub max_bytes: u64,
}

#[derive(Default)]
pub struct Findings {
    pub figures: Vec<Figure>,
    pub caveats: Vec<String>,
}

impl Trial<'_> {
    /// Runs on nodes that are up, and that keep their data in `scratch`.
    pub fn run(&self, fleet: &mut Fleet, scratch: &Scratch) -> Result<Findings> {
        match self.workload.goal {
            Goal::RecordRate | Goal::ByteRate => single::measure_rate(self, self.connect(fleet)?, &fleet.pids()),
            Goal::FirstAcknowledgement => single::measure_start(self.connect(fleet)?, fleet),
            Goal::TransactionRate => {
                let (mut cluster, shape) = (fleet.connect()?, &self.workload.shape);
                let topic = self.create_topic(&mut cluster, shape.partitions)?;
                single::measure_rate(self, Transactions::connect(&mut cluster, &topic, shape)?, &fleet.pids())
            }
            Goal::Settling(protocol) => groups::measure(self, fleet, protocol),
            Goal::Compaction => compaction::measure(self, fleet),
            Goal::ReplicatedRate => replicated::measure(self, fleet, scratch),
            Goal::Failover => failover::measure(self, fleet),
            Goal::IdleCost => idle::measure(self, fleet),
        }
    }

    pub fn run_on_running_broker(&self, generator: Generator) -> Result<Findings> {
        single::measure_rate(self, generator, &[])
    }

    pub fn create_topic(&self, cluster: &mut Cluster, partitions: usize) -> Result<KafkaString> {
        let topic = format!("penstock-bench-{}-{:08x}", self.workload.name, fastrand::u32(..)).into();
        cluster.create_topic(&topic, partitions)?;
        Ok(topic)
    }

    fn create_healthy_topic(&self, fleet: &Fleet, partitions: usize) -> Result<KafkaString> {
        let topic = self.create_topic(&mut fleet.connect()?, partitions)?;
        wait_until_healthy(&fleet.addresses(), &topic)?;
        Ok(topic)
    }

    /// On a single broker.
    fn create_served_topic(&self, fleet: &Fleet, partitions: usize) -> Result<Topic> {
        let mut cluster = fleet.connect()?;
        let name = self.create_topic(&mut cluster, partitions)?;
        Ok(cluster.locate_on_one_broker(&name, partitions)?.0)
    }

    fn bystander(&self, fleet: &Fleet) -> Result<Bystander> {
        Bystander::connect(fleet.addresses()[0], self.create_served_topic(fleet, 1)?)
    }

    fn connect(&self, fleet: &Fleet) -> Result<Generator> {
        let mut cluster = fleet.connect()?;
        let topic = self.create_topic(&mut cluster, self.workload.shape.partitions)?;
        Generator::connect(&mut cluster, &topic, &self.workload.shape)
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
