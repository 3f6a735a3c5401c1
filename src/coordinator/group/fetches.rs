//! Reading a group's offsets.

use std::collections::BTreeSet;

use super::groups::Groups;
use super::ids::{GroupId, TopicName};
use super::offsets::Slot;
use super::record::CommittedOffset;
use crate::wire::{PartitionIndex, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedTopic {
    pub name: TopicName,
    /// If given, an offset that was committed to another topic of this name does not count.
    pub id: Option<TopicId>,
    pub partitions: Vec<PartitionIndex>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FetchedTopic {
    pub name: TopicName,
    /// The id that it was asked for by.
    pub id: Option<TopicId>,
    pub partitions: Vec<(PartitionIndex, Option<CommittedOffset>)>,
    /// Those of the partitions for which an open transaction has staged an offset.
    pub unstable: BTreeSet<PartitionIndex>,
}

impl FetchedTopic {
    fn new<'a>(
        name: TopicName,
        id: Option<TopicId>,
        slots: impl Iterator<Item = (PartitionIndex, Option<&'a Slot>)>,
    ) -> Self {
        let is_same_topic = |found: &&CommittedOffset| id.is_none_or(|id| found.is_for(id));
        let mut topic = Self { name, id, partitions: Vec::new(), unstable: BTreeSet::new() };
        for (index, slot) in slots {
            let found = slot.and_then(|slot| slot.committed.as_ref()).filter(is_same_topic);
            topic.partitions.push((index, found.cloned()));
            topic.unstable.extend(slot.filter(|slot| !slot.is_stable()).map(|_| index));
        }
        topic
    }
}

impl Groups {
    /// The wanted offsets in the order asked, or with `None` all that the group has. An unknown group has none.
    pub fn fetch_offsets(&self, group_id: &GroupId, wanted: Option<Vec<WantedTopic>>) -> Vec<FetchedTopic> {
        let Some(wanted) = wanted else {
            let whole = self.offsets.topics_of(group_id).map(|(name, slots)| {
                let committed = slots.iter().filter(|(_, slot)| slot.committed.is_some());
                FetchedTopic::new(name.clone(), None, committed.map(|(index, slot)| (*index, Some(slot))))
            });
            return whole.filter(|topic| !topic.partitions.is_empty()).collect();
        };
        // Each is answered once: a repeat costs four bytes to ask for, and its metadata may take thousands.
        let mut seen = BTreeSet::new();
        let fetch = |WantedTopic { name, id, partitions }| {
            let distinct = partitions.into_iter().filter(|&index| seen.insert((name.clone(), index)));
            FetchedTopic::new(name.clone(), id, distinct.map(|index| (index, self.offsets.get(group_id, &name, index))))
        };
        wanted.into_iter().map(fetch).collect()
    }
}
