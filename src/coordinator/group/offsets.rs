//! The table of committed offsets. It holds no empty inner map.

use std::collections::BTreeMap;

use super::ids::{GroupId, TopicName};
use super::record::{CommittedOffset, OffsetKey};
use crate::wire::PartitionIndex;

pub type TopicOffsets = BTreeMap<PartitionIndex, CommittedOffset>;

#[derive(Default)]
pub struct Offsets(BTreeMap<GroupId, BTreeMap<TopicName, TopicOffsets>>);

impl Offsets {
    pub fn insert(&mut self, key: OffsetKey, committed: CommittedOffset) {
        self.0.entry(key.group_id).or_default().entry(key.topic).or_default().insert(key.partition, committed);
    }

    pub fn remove(&mut self, key: &OffsetKey) {
        let Some(topics) = self.0.get_mut(&key.group_id) else { return };
        let Some(partitions) = topics.get_mut(&key.topic) else { return };
        partitions.remove(&key.partition);
        if partitions.is_empty() {
            topics.remove(&key.topic);
        }
        if topics.is_empty() {
            self.0.remove(&key.group_id);
        }
    }

    pub fn get(&self, group_id: &GroupId, topic: &TopicName, partition: PartitionIndex) -> Option<&CommittedOffset> {
        self.0.get(group_id)?.get(topic)?.get(&partition)
    }

    pub fn group_ids(&self) -> impl Iterator<Item = &GroupId> {
        self.0.keys()
    }

    pub fn topics_of(&self, group_id: &GroupId) -> impl Iterator<Item = (&TopicName, &TopicOffsets)> {
        self.0.get(group_id).into_iter().flatten()
    }

    pub fn entries_of(&self, group_id: &GroupId) -> impl Iterator<Item = (OffsetKey, &CommittedOffset)> {
        self.topics_of(group_id).flat_map(move |(topic, partitions)| {
            partitions.iter().map(move |(&partition, committed)| {
                (OffsetKey { group_id: group_id.clone(), topic: topic.clone(), partition }, committed)
            })
        })
    }
}
