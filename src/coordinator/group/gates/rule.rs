//! Whether one group's gate on one partition is shut.

use super::TopicGates;
use crate::cluster::{Barrier, Image, Split, Topic};
use crate::coordinator::group::ids::{GroupId, TopicName};
use crate::coordinator::group::offsets::Offsets;
use crate::wire::insight::{Awaited, Gate};
use crate::wire::{Offset, PartitionIndex};

/// Without `--group`, Kafka's console consumer makes up such an id and never commits, so no gate would ever open.
const NEVER_COMMITS: &str = "console-consumer-";

/// One group's standing on one topic.
pub(super) struct Standing<'a> {
    pub group_id: &'a GroupId,
    pub topic: &'a Topic,
    pub name: TopicName,
    splits: &'a [Split],
    offsets: &'a Offsets,
    stored: Option<&'a TopicGates>,
}

impl<'a> Standing<'a> {
    /// `None` unless the topic keeps order and has grown, and the group is one that gates apply to.
    pub fn of(
        (group_id, stored): (&'a GroupId, Option<&'a TopicGates>),
        topic: &'a Topic,
        image: &'a Image,
        offsets: &'a Offsets,
    ) -> Option<Self> {
        let splits = Some(topic).filter(|it| it.config.keeps_order).map(|it| image.splits(it.id))?;
        let is_exempt = group_id.as_str().strip_prefix(NEVER_COMMITS).is_some_and(|rest| rest.parse::<u32>().is_ok());
        (!splits.is_empty() && !is_exempt).then(|| Self {
            group_id,
            topic,
            name: (*topic.name).into(),
            splits,
            offsets,
            stored,
        })
    }

    pub fn children(&self) -> impl Iterator<Item = PartitionIndex> + use<'a> {
        self.splits.iter().flat_map(Split::children)
    }

    /// Whether it is a child on which the group has nothing committed or staged.
    pub fn lacks_offset(&self, partition: PartitionIndex) -> bool {
        let newest = || self.offsets.get(self.group_id, &self.name, partition)?.newest();
        self.parent_of(partition).is_some() && !newest().is_some_and(|it| it.is_for(self.topic.id))
    }

    pub fn awaited(&self, child: PartitionIndex) -> Option<Awaited> {
        if self.stored.is_some_and(|stored| stored.lifted.contains(&child.0)) {
            return None;
        }
        match self.parent_of(child)? {
            (_, Barrier::Unsettled) => Some(Awaited::Settling),
            (parent, _) if self.awaited(parent).is_some() => Some(Awaited::ParentGate),
            (parent, Barrier::At(barrier)) if self.committed(parent) < Some(barrier) => Some(Awaited::Commit),
            _ => None,
        }
    }

    pub fn gate(&self, child: PartitionIndex) -> Option<Gate> {
        let (waits_for, (parent, barrier)) = (self.awaited(child)?, self.parent_of(child)?);
        Some(Gate {
            topic: self.topic.name.to_string(),
            partition: child.0,
            parent: parent.0,
            waits_for,
            barrier: if let Barrier::At(offset) = barrier { Some(offset.0) } else { None },
            committed: self.committed(parent).map(|offset| offset.0),
        })
    }

    fn parent_of(&self, child: PartitionIndex) -> Option<(PartitionIndex, Barrier)> {
        self.splits.iter().find_map(|split| split.parent_of(child))
    }

    fn committed(&self, partition: PartitionIndex) -> Option<Offset> {
        let committed = self.offsets.get(self.group_id, &self.name, partition)?.committed.as_ref()?;
        committed.is_for(self.topic.id).then_some(committed.offset)
    }
}
