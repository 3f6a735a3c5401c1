//! The table of workloads.

use clap::builder::PossibleValue;

pub const CLUSTER_NODES: usize = 3;
/// The records that a transaction writes to each of its partitions.
pub const TRANSACTION_BATCHES: [usize; 4] = [3, 3, 2, 2];
pub const TRANSACTION_RECORDS: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub name: &'static str,
    pub summary: &'static str,
    pub goal: Goal,
    pub shape: Shape,
}

/// What a workload measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    RecordRate,
    ByteRate,
    /// The time from launching the broker on an empty folder to its first acknowledgement.
    FirstAcknowledgement,
    TransactionRate,
    /// The time that a new group takes to share its partitions out.
    Settling(GroupProtocol),
    /// The time to compact one partition.
    Compaction,
    /// A cluster's record rate, and the elections that it holds under that load.
    ReplicatedRate,
    /// The time from losing a node until every partition takes a write.
    Failover,
    /// What each node of a cluster uses at rest.
    IdleCost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupProtocol {
    Classic,
    Consumer,
}

impl Workload {
    pub fn nodes(&self) -> usize {
        match self.goal {
            Goal::ReplicatedRate | Goal::Failover | Goal::IdleCost => CLUSTER_NODES,
            _ => 1,
        }
    }

    /// What it adds to both brokers' properties files.
    pub fn properties(&self) -> &'static str {
        match self.goal {
            Goal::TransactionRate => "transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\n",
            // Otherwise up to 15 s would pass before the work begins.
            Goal::Compaction => "log.cleaner.backoff.ms=100\n",
            _ => "",
        }
    }
}

/// The topic and its clients. Each request goes to distinct partitions, drawn at random.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub partitions: usize,
    pub producers: usize,
    pub consumers: usize,
    pub batches_per_request: usize,
    pub records_per_batch: usize,
    pub record_bytes: usize,
}

const LARGE_GROUP: Shape = Shape {
    partitions: 5000,
    producers: 0,
    consumers: 1000,
    batches_per_request: 1,
    records_per_batch: 1,
    record_bytes: 1024,
};

const TRANSACTIONS: Shape = Shape {
    partitions: 16,
    producers: 16,
    consumers: 0,
    batches_per_request: TRANSACTION_BATCHES.len(),
    records_per_batch: TRANSACTION_BATCHES[0],
    record_bytes: 1024,
};

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "keyed",
        summary: "Small batches spread over many partitions",
        goal: Goal::RecordRate,
        shape: Shape {
            partitions: 288,
            producers: 50,
            consumers: 4,
            batches_per_request: 16,
            records_per_batch: 1,
            record_bytes: 1024,
        },
    },
    Workload {
        name: "bulk",
        summary: "Large batches on a few partitions",
        goal: Goal::ByteRate,
        shape: Shape {
            partitions: 16,
            producers: 4,
            consumers: 2,
            batches_per_request: 4,
            records_per_batch: 128,
            record_bytes: 1024,
        },
    },
    Workload {
        name: "start",
        summary: "From an empty folder to the first acknowledgement",
        goal: Goal::FirstAcknowledgement,
        shape: Shape {
            partitions: 1,
            producers: 1,
            consumers: 1,
            batches_per_request: 1,
            records_per_batch: 1,
            record_bytes: 1024,
        },
    },
    Workload {
        name: "classic-group",
        summary: "A large group settles by the classic protocol",
        goal: Goal::Settling(GroupProtocol::Classic),
        shape: LARGE_GROUP,
    },
    Workload {
        name: "consumer-group",
        summary: "A large group settles by the consumer protocol",
        goal: Goal::Settling(GroupProtocol::Consumer),
        shape: LARGE_GROUP,
    },
    Workload {
        name: "transactions",
        summary: "Small transactions from many producers",
        goal: Goal::TransactionRate,
        shape: TRANSACTIONS,
    },
    Workload {
        name: "transactions-serial",
        summary: "Small transactions from one producer",
        goal: Goal::TransactionRate,
        shape: Shape { producers: 1, ..TRANSACTIONS },
    },
    Workload {
        name: "compaction",
        summary: "Compaction of 2 GB with 10 million keys",
        goal: Goal::Compaction,
        shape: Shape {
            partitions: 1,
            producers: 1,
            consumers: 1,
            batches_per_request: 1,
            records_per_batch: 1000,
            record_bytes: 100,
        },
    },
    Workload {
        name: "keyed3",
        summary: "Three nodes: small batches over many partitions, and the elections that they cause",
        goal: Goal::ReplicatedRate,
        shape: Shape {
            partitions: 288,
            producers: 16,
            consumers: 4,
            batches_per_request: 16,
            records_per_batch: 1,
            record_bytes: 1024,
        },
    },
    Workload {
        name: "failover",
        summary: "Three nodes: from the loss of one until every partition takes a write",
        goal: Goal::Failover,
        shape: Shape {
            partitions: 300,
            producers: 1,
            consumers: 0,
            batches_per_request: 300,
            records_per_batch: 1,
            record_bytes: 1024,
        },
    },
    Workload {
        name: "idle3",
        summary: "Three nodes: CPU and memory at rest, with many partitions",
        goal: Goal::IdleCost,
        shape: Shape {
            partitions: 10_000,
            producers: 1,
            consumers: 1,
            batches_per_request: 10_000,
            records_per_batch: 1,
            record_bytes: 1024,
        },
    },
];

impl clap::ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        WORKLOADS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.summary))
    }
}
