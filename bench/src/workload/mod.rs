//! What a workload is, and the table of them. It uses nothing else.
//!
//! A workload is data. Those that differ only in their numbers share a [`Goal`], and so share their code.

mod table;

use std::time::Duration;

use clap::builder::PossibleValue;

pub use table::WORKLOADS;

pub const CLUSTER_NODES: usize = 3;
/// The records that a transaction writes to each of its partitions.
pub const TRANSACTION_BATCHES: [usize; 4] = [3, 3, 2, 2];
pub const TRANSACTION_RECORDS: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub name: &'static str,
    pub summary: &'static str,
    pub goal: Goal,
    pub unit: Unit,
    pub shape: Shape,
    pub setup: Setup,
    /// Whether it runs when none is named.
    pub is_default: bool,
}

/// What a workload measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Rate,
    /// The time from when a request was due until its records are read.
    Latency {
        requests_per_s: u32,
    },
    /// The rates of writers at full speed and of readers that stay behind them.
    Lagging {
        lag: Duration,
    },
    /// The time that readers take to catch up with writers at a fixed rate.
    Backlog {
        stored_gb: f64,
        requests_per_s: u32,
    },
    /// The rate while old segments are deleted.
    Retention {
        partition_bytes: u64,
    },
    /// The rate of Kafka's own `ProducerPerformance`.
    JavaProducer {
        records: u64,
    },
    /// The time to restart, and the rate of reading from the disk.
    Replay {
        stored_gb: f64,
    },
    /// The time to restart with this much stored, and with a tenth of it.
    Restart {
        stored_gb: f64,
    },
    /// What many partitions cost to create, to keep and to recover.
    Partitions,
    /// The time from launching the broker on an empty folder to its first acknowledgement.
    FirstAcknowledgement,
    TransactionRate,
    /// The time that a new group takes to share its partitions out.
    Settling(GroupProtocol),
    /// The time to compact one partition.
    Compaction,
    /// A cluster's rate, and the elections that it holds under that load.
    ReplicatedRate,
    /// The time from losing a node until every partition takes a write.
    Failover,
    /// What each node of a cluster uses at rest.
    IdleCost,
}

/// What rates and costs are stated in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Records,
    Bytes,
    Transactions,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupProtocol {
    Classic,
    Consumer,
}

/// The topic and its clients. Each client connects to every leader, and each request goes to distinct partitions,
/// drawn at random.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub partitions: usize,
    pub producers: usize,
    pub consumers: usize,
    pub batches_per_request: usize,
    pub records_per_batch: usize,
    pub record_bytes: usize,
    /// With one, values are text that compresses. Without, they are random bytes.
    pub codec: Option<Codec>,
    /// As in a Produce request.
    pub acks: i16,
}

/// Numbered as in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Lz4 = 3,
    Zstd = 4,
}

/// How the brokers are launched.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub nodes: usize,
    /// Whether the brokers and the load all run on both cores.
    pub shares_cores: bool,
    /// What it adds to both brokers' properties files.
    pub properties: &'static str,
    /// A soft and hard limit on each broker's descriptors.
    pub descriptors: Option<u64>,
    /// With mutual TLS and ACLs.
    pub is_secured: bool,
    pub is_penstock_only: bool,
}

impl Workload {
    /// Whether it restarts, configures or counts the brokers, which rules out a cluster that is already running.
    pub fn needs_launch(&self) -> bool {
        let takes_any_broker = matches!(
            self.goal,
            Goal::Rate
                | Goal::Latency { .. }
                | Goal::Lagging { .. }
                | Goal::Backlog { .. }
                | Goal::JavaProducer { .. }
                | Goal::TransactionRate
                | Goal::Settling(_)
                | Goal::Compaction
        );
        !takes_any_broker || self.setup.shares_cores || self.setup.is_secured
    }

    /// Whether its clients take the bootstrap broker for the leader and coordinator of everything.
    pub fn needs_single_broker(&self) -> bool {
        matches!(self.goal, Goal::TransactionRate | Goal::Settling(_) | Goal::Compaction)
    }
}

impl clap::ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        WORKLOADS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.summary))
    }
}
