//! A topic as the metadata log has it: its settings, and where each partition's replicas are.

use std::sync::Arc;

use smallvec::SmallVec;

use super::names::is_internal_topic;
use super::record::TopicCreation;
use crate::config::{BrokerConfig, Overrides, TopicConfig};
use crate::wire::{NodeId, PartitionIndex, ReplicaId, TopicId};

/// One copy of a partition. This is also a layout in the metadata log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Replica {
    pub id: ReplicaId,
    pub node: NodeId,
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub overrides: Overrides,
    pub config: TopicConfig,
    /// In order and without gaps. Growing a topic shares the earlier runs with the images that still show it smaller.
    runs: Vec<Run>,
}

/// The partitions that one record added.
#[derive(Clone, Debug)]
struct Run {
    from: PartitionIndex,
    partitions: Arc<[SmallVec<[Replica; 3]>]>,
}

impl Topic {
    pub(super) fn new(broker: &BrokerConfig, creation: &TopicCreation) -> Self {
        let mut topic = Self {
            id: creation.id,
            name: creation.name.as_str().into(),
            overrides: creation.overrides.clone(),
            config: TopicConfig::resolve(broker, &creation.overrides),
            runs: Vec::with_capacity(1),
        };
        topic.grow(&creation.partitions);
        topic
    }

    pub(super) fn grow(&mut self, partitions: &[Vec<Replica>]) {
        let partitions = partitions.iter().map(|replicas| SmallVec::from_slice(replicas)).collect();
        self.runs.push(Run { from: PartitionIndex(self.partition_count()), partitions });
    }

    pub fn partition_count(&self) -> i32 {
        self.runs.last().map_or(0, |run| run.from.0 + run.partitions.len() as i32)
    }

    /// The preferred leader comes first.
    pub fn replicas(&self, partition: PartitionIndex) -> Option<&[Replica]> {
        let run = &self.runs[self.runs.partition_point(|run| run.from <= partition).checked_sub(1)?];
        run.partitions.get((partition.0 - run.from.0) as usize).map(SmallVec::as_slice)
    }

    pub fn replica_on(&self, partition: PartitionIndex, node: NodeId) -> Option<ReplicaId> {
        self.replicas(partition)?.iter().find(|replica| replica.node == node).map(|replica| replica.id)
    }

    /// Every partition with its replicas, in order.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionIndex, &[Replica])> {
        (0..).map(PartitionIndex).zip(self.runs.iter().flat_map(|run| run.partitions.iter().map(SmallVec::as_slice)))
    }

    /// The first new partition of each time that the topic grew.
    pub fn growths(&self) -> impl Iterator<Item = PartitionIndex> {
        self.runs.iter().skip(1).map(|run| run.from)
    }

    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }
}
