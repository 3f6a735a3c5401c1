//! The table of offsets: those that are committed, and those that open transactions have staged.
//!
//! The offset that was written last wins, whichever transaction ends last, because compaction keeps only that one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::ids::{GroupId, TopicName};
use super::record::{CommittedOffset, GroupRecord, OffsetKey};
use crate::wire::{PartitionIndex, ProducerId};

/// A partition, among those of one group.
pub type Place = (TopicName, PartitionIndex);
type TopicSlots = BTreeMap<PartitionIndex, Slot>;

/// What one group has for one partition.
#[derive(Default)]
pub struct Slot {
    pub committed: Option<CommittedOffset>,
    /// In the order written. One that a later write has overtaken holds no offset, but its transaction is still open.
    staged: Vec<(ProducerId, Option<CommittedOffset>)>,
}

impl Slot {
    pub fn is_stable(&self) -> bool {
        self.staged.is_empty()
    }

    /// The offset that the log holds last, staged or not.
    pub fn newest(&self) -> Option<&CommittedOffset> {
        self.staged.iter().rev().find_map(|(_, staged)| staged.as_ref()).or(self.committed.as_ref())
    }

    /// `earlier` is how many of the staged offsets were written before this one.
    fn commit(&mut self, committed: CommittedOffset, earlier: usize) {
        self.committed = Some(committed);
        self.staged[..earlier].iter_mut().for_each(|(_, overtaken)| *overtaken = None);
    }

    fn end_transaction(&mut self, producer: ProducerId, is_commit: bool) {
        let Some(earlier) = self.staged.iter().position(|(id, _)| *id == producer) else { return };
        if let Some(committed) = self.staged.remove(earlier).1.filter(|_| is_commit) {
            self.commit(committed, earlier);
        }
        self.staged.shrink_to_fit();
    }
}

/// It holds no empty slot, map or set.
#[derive(Default)]
pub struct Offsets {
    by_group: BTreeMap<GroupId, BTreeMap<TopicName, TopicSlots>>,
    readers: BTreeMap<TopicName, BTreeSet<GroupId>>,
    staged_by: BTreeMap<ProducerId, BTreeSet<(GroupId, Place)>>,
}

impl Offsets {
    pub fn insert(&mut self, key: OffsetKey, committed: CommittedOffset) {
        let slot = self.make_slot(key);
        slot.commit(committed, slot.staged.len());
    }

    pub fn stage(&mut self, producer: ProducerId, key: OffsetKey, staged: CommittedOffset) {
        self.staged_by.entry(producer).or_default().insert((key.group_id.clone(), (key.topic.clone(), key.partition)));
        let slot = self.make_slot(key);
        slot.staged.retain(|(id, _)| *id != producer);
        slot.staged.push((producer, Some(staged)));
    }

    pub fn end_transaction(&mut self, producer: ProducerId, is_commit: bool) {
        for (group_id, (topic, partition)) in self.staged_by.remove(&producer).unwrap_or_default() {
            let slots = self.by_group.get_mut(&group_id).and_then(|topics| topics.get_mut(&topic));
            let Some(slot) = slots.and_then(|slots| slots.get_mut(&partition)) else { continue };
            slot.end_transaction(producer, is_commit);
            if slot.committed.is_none() && slot.is_stable() {
                self.remove(&OffsetKey { group_id, topic, partition });
            }
        }
    }

    /// Also what is staged, which was written before the tombstone too.
    pub fn remove(&mut self, key: &OffsetKey) {
        let Some(topics) = self.by_group.get_mut(&key.group_id) else { return };
        let Some(slots) = topics.get_mut(&key.topic) else { return };
        for (producer, _) in slots.remove(&key.partition).unwrap_or_default().staged {
            remove_from(&mut self.staged_by, &producer, &(key.group_id.clone(), (key.topic.clone(), key.partition)));
        }
        if slots.is_empty() {
            topics.remove(&key.topic);
            remove_from(&mut self.readers, &key.topic, &key.group_id);
        }
        if topics.is_empty() {
            self.by_group.remove(&key.group_id);
        }
    }

    pub fn get(&self, group_id: &GroupId, topic: &TopicName, partition: PartitionIndex) -> Option<&Slot> {
        self.by_group.get(group_id)?.get(topic)?.get(&partition)
    }

    pub fn topics_of(&self, group_id: &GroupId) -> impl Iterator<Item = (&TopicName, &TopicSlots)> {
        self.by_group.get(group_id).into_iter().flatten()
    }

    /// Every group that has offsets under this topic's name.
    pub fn readers_of<'a>(&'a self, topic: &'a TopicName) -> impl Iterator<Item = (&'a GroupId, &'a TopicSlots)> {
        let groups = self.readers.get(topic).into_iter().flatten();
        groups.filter_map(move |group_id| Some((group_id, self.by_group.get(group_id)?.get(topic)?)))
    }

    /// A group's slots in order, from the start or from a place on.
    pub fn slots_from<'a>(
        &'a self,
        group_id: &GroupId,
        from: Option<&'a Place>,
    ) -> impl Iterator<Item = (&'a TopicName, PartitionIndex, &'a Slot)> + use<'a> {
        let first_topic = from.map_or(Bound::Unbounded, |(topic, _)| Bound::Included(topic));
        let topics = self.by_group.get(group_id).map(|topics| topics.range((first_topic, Bound::Unbounded)));
        topics.into_iter().flatten().flat_map(move |(topic, slots)| {
            let first = from.filter(|(first, _)| first == topic).map_or(PartitionIndex(i32::MIN), |(_, first)| *first);
            slots.range(first..).map(move |(partition, slot)| (topic, *partition, slot))
        })
    }

    /// The records that delete all that a group has committed or staged.
    pub fn tombstones_of(&self, group_id: &GroupId) -> impl Iterator<Item = GroupRecord> {
        self.slots_from(group_id, None).map(move |(topic, partition, _)| tombstone(group_id, topic, partition))
    }

    fn make_slot(&mut self, OffsetKey { group_id, topic, partition }: OffsetKey) -> &mut Slot {
        let topics = self.by_group.entry(group_id.clone()).or_default();
        let slots = topics.entry(topic).or_insert_with_key(|topic| {
            self.readers.entry(topic.clone()).or_default().insert(group_id);
            TopicSlots::new()
        });
        slots.entry(partition).or_default()
    }
}

pub fn tombstone(group_id: &GroupId, topic: &TopicName, partition: PartitionIndex) -> GroupRecord {
    GroupRecord::Offset(OffsetKey { group_id: group_id.clone(), topic: topic.clone(), partition }, None)
}

fn remove_from<K: Ord, V: Ord>(sets: &mut BTreeMap<K, BTreeSet<V>>, key: &K, value: &V) {
    if sets.get_mut(key).is_some_and(|set| set.remove(value) && set.is_empty()) {
        sets.remove(key);
    }
}
