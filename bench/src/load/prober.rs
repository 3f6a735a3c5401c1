//! Gets one write acknowledged on every partition, as soon as the cluster allows.
//!
//! It asks each node again and again which partitions it leads, and writes to those. No call blocks, and no request
//! queues behind another, so a write that waits for a lost replica delays nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kacrab_protocol::generated::{ErrorCode, MetadataRequestData, PartitionProduceData, ProduceRequestData};

use super::batch::{BatchFactory, BatchId};
use super::producer::{now_ms, produce_request};
use crate::client::{Connection, Topic, metadata_request, succeeded};
use crate::workload::Shape;

const GIVE_UP_AFTER: Duration = Duration::from_secs(120);
/// A broker answers a connection's requests in order, so each write in flight has a connection to itself.
const WRITERS_PER_NODE: usize = 32;
/// The pause between questions is this fraction of the time so far, within the bounds below.
const PAUSE_DIVISOR: u32 = 50;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Without idempotence a write can be repeated on any node, whatever became of the last one.
const NO_PRODUCER: BatchId = BatchId { producer_id: -1, base_sequence: -1 };
const NO_PRODUCER_EPOCH: i16 = -1;

/// The offset of the acknowledged write on each partition that has one.
type Acknowledged = BTreeMap<i32, i64>;

pub struct Prober {
    topic: Topic,
    partitions: usize,
    targets: Vec<Target>,
    factory: BatchFactory,
}

struct Target {
    node: i32,
    metadata: Connection,
    writers: Vec<Connection>,
    /// The partitions with a write in flight to this node.
    pending: BTreeSet<i32>,
}

impl Prober {
    /// Opens every connection that it will need. It talks to the given nodes, by id and address, and to no other.
    pub fn connect<'a>(nodes: impl Iterator<Item = (i32, &'a str)>, topic: &Topic, shape: &Shape) -> Result<Self> {
        let targets = nodes.map(|(node, address)| Target::connect(node, address)).collect::<Result<_>>()?;
        Ok(Self { topic: topic.clone(), partitions: shape.partitions, targets, factory: BatchFactory::new(shape)? })
    }

    /// Returns when the last partition acknowledged, and at which offset each did.
    pub fn write_everywhere(mut self) -> Result<(Instant, Acknowledged)> {
        let (began, mut acknowledged) = (Instant::now(), Acknowledged::new());
        let mut ask_at = began;
        while acknowledged.len() < self.partitions {
            if began.elapsed() > GIVE_UP_AFTER {
                bail!(
                    "only {} of {} partitions took a write in {GIVE_UP_AFTER:?}",
                    acknowledged.len(),
                    self.partitions
                );
            }
            if Instant::now() >= ask_at {
                self.targets.iter_mut().try_for_each(|target| target.ask(&self.topic))?;
                ask_at = Instant::now() + (began.elapsed() / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            }
            let busy = self.targets.iter().flat_map(Target::busy_connections);
            Connection::wait_for_any(busy, ask_at.saturating_duration_since(Instant::now()))?;
            for target in &mut self.targets {
                target
                    .collect(&mut acknowledged)
                    .and_then(|()| target.write_where_it_leads(&self.topic, &acknowledged, &mut self.factory))
                    .with_context(|| format!("cannot probe node {}", target.node))?;
            }
        }
        Ok((Instant::now(), acknowledged))
    }
}

impl Target {
    fn connect(node: i32, address: &str) -> Result<Self> {
        let writers = (0..WRITERS_PER_NODE).map(|_| Connection::open(address)).collect::<Result<_>>()?;
        Ok(Self { node, metadata: Connection::open(address)?, writers, pending: BTreeSet::new() })
    }

    fn busy_connections(&self) -> impl Iterator<Item = &Connection> {
        self.writers.iter().chain([&self.metadata]).filter(|connection| connection.in_flight() > 0)
    }

    fn ask(&mut self, topic: &Topic) -> Result<()> {
        if self.metadata.in_flight() == 0 {
            self.metadata.queue(&metadata_request(&topic.name))?;
        }
        self.metadata.flush()
    }

    fn collect(&mut self, acknowledged: &mut Acknowledged) -> Result<()> {
        for writer in self.writers.iter_mut().filter(|writer| writer.in_flight() > 0) {
            writer.flush()?;
            writer.receive::<ProduceRequestData>(|response| {
                for answer in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
                    self.pending.remove(&answer.index);
                    if !ErrorCode::from(answer.error_code).is_retriable() {
                        succeeded(answer.error_code)
                            .with_context(|| format!("a write to partition {} failed", answer.index))?;
                        acknowledged.insert(answer.index, answer.base_offset);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Acts on the node's metadata, if that has come.
    fn write_where_it_leads(&mut self, topic: &Topic, done: &Acknowledged, factory: &mut BatchFactory) -> Result<()> {
        let mut due = Vec::new();
        self.metadata.receive::<MetadataRequestData>(|response| {
            let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
            due.extend(partitions.filter(|one| one.leader_id == self.node).map(|one| one.partition_index));
            Ok(())
        })?;
        due.retain(|partition| !done.contains_key(partition) && !self.pending.contains(partition));
        let idle = self.writers.iter_mut().find(|writer| writer.in_flight() == 0);
        let Some(writer) = idle.filter(|_| !due.is_empty()) else { return Ok(()) };
        let now_ms = now_ms()?;
        factory.reserve(due.len());
        let batch = |&partition: &i32| {
            let records = factory.build(NO_PRODUCER, NO_PRODUCER_EPOCH, now_ms);
            PartitionProduceData::default().with_index(partition).with_records(Some(records))
        };
        writer.queue(&produce_request(topic, due.iter().map(batch).collect()))?;
        self.pending.extend(due);
        writer.flush()
    }
}
