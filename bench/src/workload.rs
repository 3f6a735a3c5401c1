//! The table of workloads.

use clap::builder::PossibleValue;

pub const CLUSTER_NODES: usize = 3;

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
    /// A cluster's record rate, and the elections that it holds under that load.
    ReplicatedRate,
    /// The time from losing a node until every partition takes a write.
    Failover,
    /// What each node of a cluster uses at rest.
    IdleCost,
}

impl Workload {
    pub fn nodes(&self) -> usize {
        match self.goal {
            Goal::RecordRate | Goal::ByteRate | Goal::FirstAcknowledgement => 1,
            Goal::ReplicatedRate | Goal::Failover | Goal::IdleCost => CLUSTER_NODES,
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
