//! A topic as the metadata log has it: its settings, and where each partition's replicas are.

use std::sync::Arc;

use imbl::OrdMap;

use super::names::is_internal_topic;
use super::{Assignment, MetadataRecord, Reassignment, ReplicaSet, Revision, TopicCreation, TopicGrowth};
use crate::config::{BrokerConfig, Overrides, TopicConfig};
use crate::wire::{PartitionIndex, TopicId};

/// In a snapshot.
const PARTITIONS_PER_RECORD: usize = 1000;

/// Cloning takes constant time.
#[derive(Clone, Debug)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub overrides: Arc<Overrides>,
    pub config: TopicConfig,
    /// In order and without gaps. Growing a topic shares the earlier runs with the images that still show it smaller.
    runs: Arc<Vec<Run>>,
    /// These come before what the runs say.
    revised: OrdMap<PartitionIndex, Arc<Assignment>>,
}

/// The partitions that one record added, as it added them.
#[derive(Clone, Debug)]
struct Run {
    from: PartitionIndex,
    partitions: Arc<[Assignment]>,
}

impl Run {
    fn new(from: PartitionIndex, partitions: &[ReplicaSet]) -> Self {
        Self { from, partitions: partitions.iter().map(Assignment::new).collect() }
    }
}

impl Topic {
    pub(super) fn new(broker: &BrokerConfig, creation: &TopicCreation) -> Self {
        Self {
            id: creation.id,
            name: creation.name.as_str().into(),
            overrides: Arc::new(creation.overrides.clone()),
            config: TopicConfig::resolve(broker, &creation.overrides),
            runs: Arc::new(vec![Run::new(PartitionIndex(0), &creation.partitions)]),
            revised: OrdMap::new(),
        }
    }

    pub(super) fn grow(&mut self, partitions: &[ReplicaSet]) {
        let run = Run::new(PartitionIndex(self.partition_count()), partitions);
        Arc::make_mut(&mut self.runs).push(run);
    }

    pub(super) fn reconfigure(&mut self, broker: &BrokerConfig, overrides: &Overrides) {
        self.overrides = Arc::new(overrides.clone());
        self.config = TopicConfig::resolve(broker, overrides);
    }

    pub(super) fn revise(&mut self, partition: PartitionIndex, revision: &Revision) {
        if let Some(revised) = self.assignment(partition).map(|assignment| assignment.revised(revision)) {
            self.revised.insert(partition, Arc::new(revised));
        }
    }

    pub fn partition_count(&self) -> i32 {
        self.runs.last().map_or(0, |run| run.from.0 + run.partitions.len() as i32)
    }

    pub fn assignment(&self, partition: PartitionIndex) -> Option<&Assignment> {
        if let Some(revised) = self.revised.get(&partition) {
            return Some(revised);
        }
        let run = &self.runs[self.runs.partition_point(|run| run.from <= partition).checked_sub(1)?];
        run.partitions.get((partition.0 - run.from.0) as usize)
    }

    /// Every partition, in order.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionIndex, &Assignment)> {
        let created = (0..).map(PartitionIndex).zip(self.runs.iter().flat_map(|run| run.partitions.iter()));
        created.map(|(index, created)| (index, self.revised.get(&index).map_or(created, Arc::as_ref)))
    }

    /// The partitions with a reassignment in progress, in order.
    pub fn reassignments(&self) -> impl Iterator<Item = (PartitionIndex, &Assignment)> {
        let revised = self.revised.iter().map(|(index, assignment)| (*index, assignment.as_ref()));
        revised.filter(|(_, assignment)| assignment.is_being_reassigned())
    }

    /// The records that build it again. The metadata log's own topic is created by the founding.
    pub(super) fn into_records(self: Arc<Self>) -> impl Iterator<Item = MetadataRecord> {
        let (id, count) = (self.id, if self.id == TopicId::METADATA { 0 } else { self.partition_count() });
        let moves = self.revised.clone().into_iter().map(move |(partition, assignment)| {
            let revision = assignment.to_revision();
            MetadataRecord::Reassigned(Reassignment { topic: id, partition, revision, removed: Vec::new() })
        });
        let runs = (0..count).step_by(PARTITIONS_PER_RECORD).map(move |from| {
            let assignments =
                (from..count).take(PARTITIONS_PER_RECORD).filter_map(|at| self.assignment(PartitionIndex(at)));
            let partitions = assignments
                .map(Assignment::founders)
                .map(|(replicas, witness)| ReplicaSet { replicas: replicas.to_vec(), witness })
                .collect();
            if from > 0 {
                return MetadataRecord::TopicGrown(TopicGrowth { id, from: PartitionIndex(from), partitions });
            }
            let (name, overrides) = (self.name.to_string(), Overrides::clone(&self.overrides));
            MetadataRecord::TopicCreated(TopicCreation { id, name, overrides, partitions })
        });
        runs.chain(moves)
    }

    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }
}
