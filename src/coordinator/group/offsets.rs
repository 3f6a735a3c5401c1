//! The table of offsets: those that are committed, and those that open transactions have staged.
//!
//! The offset that was written last wins, whichever transaction ends last, because compaction keeps only that one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::ids::{GroupId, TopicName};
use super::pace::Pace;
use super::record::{CommittedOffset, GroupRecord, OffsetKey};
use crate::wire::{PartitionIndex, ProducerId};

// What each takes in memory beside its texts. A tree's first node has room for eleven.
const GROUP_BYTES: usize = 640;
const TOPIC_BYTES: usize = 1536;
const OFFSET_BYTES: usize = 256;
const STAGED_BYTES: usize = 640;

/// A partition, among those of one group.
pub type Place = (TopicName, PartitionIndex);
type TopicSlots = BTreeMap<PartitionIndex, Slot>;

/// What one group has for one partition.
#[derive(Default)]
pub struct Slot {
    pub committed: Option<CommittedOffset>,
    pub pace: Pace,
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

    fn size_bytes(&self, key: (&GroupId, &TopicName)) -> usize {
        let metadata_bytes = |offset: &Option<CommittedOffset>| offset.as_ref().map_or(0, |it| it.metadata.len());
        let staged = self.staged.iter().map(|(_, staged)| STAGED_BYTES + texts_bytes(key) + metadata_bytes(staged));
        OFFSET_BYTES + metadata_bytes(&self.committed) + staged.sum::<usize>()
    }

    /// `earlier` is how many of the staged offsets were written before this one.
    fn commit(&mut self, committed: CommittedOffset, earlier: usize) {
        self.pace = self.committed.as_ref().map_or_else(Pace::default, |before| self.pace.after(before, &committed));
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
    size_bytes: usize,
}

impl Offsets {
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// At most what an offset adds, if its partition has none in this group yet.
    pub fn new_bytes(group_id: &GroupId, topic: &TopicName, metadata: &str, is_first_of_topic: bool) -> usize {
        let topic_bytes = if is_first_of_topic { TOPIC_BYTES + texts_bytes((group_id, topic)) } else { 0 };
        topic_bytes + OFFSET_BYTES + metadata.len()
    }

    /// What an offset adds for as long as its transaction is open.
    pub fn staged_bytes(group_id: &GroupId, topic: &TopicName, metadata: &str) -> usize {
        STAGED_BYTES + texts_bytes((group_id, topic)) + metadata.len()
    }

    pub fn insert(&mut self, key: OffsetKey, committed: CommittedOffset) {
        self.change_slot(&key, |slot| slot.commit(committed, slot.staged.len()));
    }

    pub fn stage(&mut self, producer: ProducerId, key: OffsetKey, staged: CommittedOffset) {
        self.staged_by.entry(producer).or_default().insert((key.group_id.clone(), (key.topic.clone(), key.partition)));
        self.change_slot(&key, |slot| {
            slot.staged.retain(|(id, _)| *id != producer);
            slot.staged.push((producer, Some(staged)));
        });
    }

    pub fn end_transaction(&mut self, producer: ProducerId, is_commit: bool) {
        for (group_id, (topic, partition)) in self.staged_by.remove(&producer).unwrap_or_default() {
            let key = OffsetKey { group_id, topic, partition };
            let is_empty = self.change_slot(&key, |slot| {
                slot.end_transaction(producer, is_commit);
                slot.committed.is_none() && slot.is_stable()
            });
            if is_empty {
                self.remove(&key);
            }
        }
    }

    /// Also what is staged, which was written before the tombstone too.
    pub fn remove(&mut self, key: &OffsetKey) {
        let OffsetKey { group_id, topic, partition } = key;
        let Some(topics) = self.by_group.get_mut(group_id) else { return };
        let Some(slots) = topics.get_mut(topic) else { return };
        let Some(slot) = slots.remove(partition) else { return };
        self.size_bytes -= slot.size_bytes((group_id, topic));
        for (producer, _) in slot.staged {
            remove_from(&mut self.staged_by, &producer, &(group_id.clone(), (topic.clone(), *partition)));
        }
        if slots.is_empty() {
            topics.remove(topic);
            remove_from(&mut self.readers, topic, group_id);
            self.size_bytes -= TOPIC_BYTES + texts_bytes((group_id, topic));
        }
        if topics.is_empty() {
            self.by_group.remove(group_id);
            self.size_bytes -= GROUP_BYTES + group_id.as_str().len();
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

    /// Makes the slot if there is none.
    fn change_slot<T>(&mut self, key: &OffsetKey, change: impl FnOnce(&mut Slot) -> T) -> T {
        let OffsetKey { group_id, topic, partition } = key;
        let topics = self.by_group.entry(group_id.clone()).or_insert_with(|| {
            self.size_bytes += GROUP_BYTES + group_id.as_str().len();
            BTreeMap::new()
        });
        let slots = topics.entry(topic.clone()).or_insert_with(|| {
            self.size_bytes += TOPIC_BYTES + texts_bytes((group_id, topic));
            self.readers.entry(topic.clone()).or_default().insert(group_id.clone());
            TopicSlots::new()
        });
        let slot = slots.entry(*partition).or_insert_with(|| {
            self.size_bytes += OFFSET_BYTES;
            Slot::default()
        });
        self.size_bytes -= slot.size_bytes((group_id, topic));
        let result = change(slot);
        self.size_bytes += slot.size_bytes((group_id, topic));
        result
    }
}

fn texts_bytes((group_id, topic): (&GroupId, &TopicName)) -> usize {
    group_id.as_str().len() + topic.as_str().len()
}

pub fn tombstone(group_id: &GroupId, topic: &TopicName, partition: PartitionIndex) -> GroupRecord {
    GroupRecord::Offset(OffsetKey { group_id: group_id.clone(), topic: topic.clone(), partition }, None)
}

fn remove_from<K: Ord, V: Ord>(sets: &mut BTreeMap<K, BTreeSet<V>>, key: &K, value: &V) {
    if sets.get_mut(key).is_some_and(|set| set.remove(value) && set.is_empty()) {
        sets.remove(key);
    }
}
