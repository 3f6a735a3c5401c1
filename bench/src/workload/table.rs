//! The table of workloads.

use std::time::Duration;

use super::{CLUSTER_NODES, Codec, Goal, GroupProtocol, Setup, Shape, TRANSACTION_BATCHES, Unit, Workload};

const ONE_RECORD: Shape = Shape {
    partitions: 1,
    producers: 1,
    consumers: 1,
    batches_per_request: 1,
    records_per_batch: 1,
    record_bytes: 1024,
    codec: None,
    acks: -1,
};
const KEYED: Shape = Shape { partitions: 288, producers: 50, consumers: 4, batches_per_request: 16, ..ONE_RECORD };
const TINY: Shape = Shape { partitions: 16, producers: 64, consumers: 2, record_bytes: 100, ..ONE_RECORD };
const BULK: Shape =
    Shape { partitions: 16, producers: 4, consumers: 2, batches_per_request: 4, records_per_batch: 128, ..ONE_RECORD };
const STORED: Shape = Shape { consumers: 4, ..BULK };
const LATENCY: Shape = Shape { batches_per_request: 1, records_per_batch: 10, ..BULK };
/// What the Java producer's `batch.size` of 16 KiB comes to.
const JAVA: Shape = Shape { producers: 1, records_per_batch: 15, ..BULK };
const LARGE_GROUP: Shape = Shape { partitions: 5000, producers: 0, consumers: 1000, ..ONE_RECORD };
const TRANSACTIONS: Shape = Shape {
    partitions: 16,
    producers: 16,
    consumers: 0,
    batches_per_request: TRANSACTION_BATCHES.len(),
    records_per_batch: TRANSACTION_BATCHES[0],
    ..ONE_RECORD
};

const ONE_NODE: Setup = Setup {
    nodes: 1,
    shares_cores: false,
    properties: "",
    descriptors: None,
    is_secured: false,
    is_penstock_only: false,
};
/// Its nodes share two cores, where Penstock's shards would otherwise be pinned on top of each other.
const CLUSTER: Setup = Setup {
    nodes: CLUSTER_NODES,
    shares_cores: true,
    properties: "min.insync.replicas=2\npenstock.pin.cores=false\npenstock.shards=1\n",
    ..ONE_NODE
};
const TRANSACTIONAL: Setup =
    with_properties("transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\n");
/// Otherwise up to 15 s would pass before the work begins.
const COMPACTING: Setup = with_properties("log.cleaner.backoff.ms=100\n");
/// Otherwise no check would fall within the run, and Kafka would remove its files only after it.
const DELETING: Setup = with_properties(
    "log.initial.task.delay.ms=0\nlog.retention.check.interval.ms=1000\nlog.segment.delete.delay.ms=5000\n",
);
/// Linux's default soft limit. Kafka needs a descriptor for each partition.
const FEW_DESCRIPTORS: Setup = Setup { descriptors: Some(1024), is_penstock_only: true, ..ONE_NODE };
const SECURED: Setup = Setup { is_secured: true, ..ONE_NODE };

pub const WORKLOADS: &[Workload] = &[
    row("keyed", Goal::Rate, KEYED, "Small batches spread over many partitions").by_default(),
    row("tiny", Goal::Rate, TINY, "One small record in each request").by_default(),
    row("bulk", Goal::Rate, BULK, "Large batches on a few partitions").in_bytes().by_default(),
    row("latency", Goal::Latency { requests_per_s: 2000 }, LATENCY, "From due to read, at a fixed rate").by_default(),
    row("replay", Goal::Replay { stored_gb: 4.0 }, STORED, "A restart, then reading from the disk")
        .in_bytes()
        .by_default(),
    row("start", Goal::FirstAcknowledgement, ONE_RECORD, "From an empty folder to the first write").by_default(),
    row("partitions", Goal::Partitions, one_record_each(10_000), "The cost of 10,000 partitions").by_default(),
    row("partitions-100k", Goal::Partitions, one_record_each(100_000), "Penstock with 100,000").on(FEW_DESCRIPTORS),
    row("restart", Goal::Restart { stored_gb: 20.0 }, STORED, "A restart with 2 GB stored, and with 20 GB").in_bytes(),
    row("lagging", Goal::Lagging { lag: Duration::from_secs(60) }, KEYED, "Consumers a minute behind full load"),
    row("backlog", Goal::Backlog { stored_gb: 4.0, requests_per_s: 200 }, STORED, "Catching up under load").in_bytes(),
    row("retention", Goal::Retention { partition_bytes: 256 << 20 }, BULK, "bulk, while old segments are deleted")
        .in_bytes()
        .on(DELETING),
    row("java-producer", Goal::JavaProducer { records: 4_000_000 }, JAVA, "kafka-producer-perf-test, untuned"),
    row("zstd", Goal::Rate, Shape { codec: Some(Codec::Zstd), ..BULK }, "bulk, with text in zstd").in_bytes(),
    row("lz4", Goal::Rate, Shape { codec: Some(Codec::Lz4), ..BULK }, "bulk, with text in lz4").in_bytes(),
    row("connections", Goal::Rate, Shape { producers: 1000, ..KEYED }, "keyed, from 1,000 producers"),
    row("keyed-tls", Goal::Rate, KEYED, "keyed, with mutual TLS and ACLs").on(SECURED),
    row("bulk-tls", Goal::Rate, BULK, "bulk, with mutual TLS and ACLs").in_bytes().on(SECURED),
    row("keyed-1shard", Goal::Rate, KEYED, "Penstock with one shard, on cores shared with the load")
        .on(sharded("penstock.pin.cores=false\npenstock.shards=1\n")),
    row("keyed-2shards", Goal::Rate, KEYED, "The same with two, so that half of the batches cross")
        .on(sharded("penstock.pin.cores=false\npenstock.shards=2\n")),
    row("classic-group", Goal::Settling(GroupProtocol::Classic), LARGE_GROUP, "A large classic group settles"),
    row("consumer-group", Goal::Settling(GroupProtocol::Consumer), LARGE_GROUP, "A large consumer group settles"),
    transactions("transactions", 16, "Small transactions from many producers"),
    transactions("transactions-serial", 1, "Small transactions from one producer"),
    row(
        "compaction",
        Goal::Compaction,
        Shape { records_per_batch: 1000, record_bytes: 100, ..ONE_RECORD },
        "Compaction of 2 GB with 10 million keys",
    )
    .on(COMPACTING),
    row("keyed3", Goal::ReplicatedRate, Shape { producers: 16, ..KEYED }, "keyed on three nodes").on(CLUSTER),
    row("bulk3", Goal::ReplicatedRate, Shape { partitions: 18, producers: 2, ..BULK }, "bulk on three nodes")
        .in_bytes()
        .on(CLUSTER),
    row(
        "latency3",
        Goal::Latency { requests_per_s: 600 },
        Shape { partitions: 18, ..LATENCY },
        "latency on three nodes",
    )
    .on(CLUSTER),
    row(
        "latency3-acks1",
        Goal::Latency { requests_per_s: 600 },
        Shape { partitions: 18, acks: 1, ..LATENCY },
        "latency3 with acks=1",
    )
    .on(CLUSTER),
    row("failover", Goal::Failover, Shape { consumers: 0, ..one_record_each(300) }, "Three nodes lose one").on(CLUSTER),
    row("idle3", Goal::IdleCost, one_record_each(10_000), "Three nodes at rest, with many partitions").on(CLUSTER),
];

const fn row(name: &'static str, goal: Goal, shape: Shape, summary: &'static str) -> Workload {
    Workload { name, summary, goal, unit: Unit::Records, shape, setup: ONE_NODE, is_default: false }
}

const fn transactions(name: &'static str, producers: usize, summary: &'static str) -> Workload {
    let plain = row(name, Goal::TransactionRate, Shape { producers, ..TRANSACTIONS }, summary);
    Workload { unit: Unit::Transactions, setup: TRANSACTIONAL, ..plain }
}

const fn one_record_each(partitions: usize) -> Shape {
    Shape { partitions, batches_per_request: partitions, ..ONE_RECORD }
}

const fn with_properties(properties: &'static str) -> Setup {
    Setup { properties, ..ONE_NODE }
}

const fn sharded(properties: &'static str) -> Setup {
    Setup { shares_cores: true, is_penstock_only: true, ..with_properties(properties) }
}

impl Workload {
    const fn by_default(self) -> Self {
        Self { is_default: true, ..self }
    }

    const fn in_bytes(self) -> Self {
        Self { unit: Unit::Bytes, ..self }
    }

    const fn on(self, setup: Setup) -> Self {
        Self { setup, ..self }
    }
}
