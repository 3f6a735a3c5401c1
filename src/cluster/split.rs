//! A growth that keeps order. Each new partition takes keys from one old one, its parent.

use rkyv::{Archive, Deserialize, Serialize};

use super::MetadataRecord;
use crate::wire::{Offset, PartitionIndex, TopicId};

/// In a snapshot.
const BARRIERS_PER_RECORD: usize = 1000;

/// How far a group must read a parent before it may read the children. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Barrier {
    /// Producers may still write the children's keys to it.
    Unsettled,
    At(Offset),
    /// The log holds no record from before it.
    Passed,
}

impl Barrier {
    pub fn may_become(self, next: Self) -> bool {
        matches!((self, next), (Self::Unsettled, Self::At(_) | Self::Passed) | (Self::At(_), Self::Passed))
    }
}

/// Some barriers of the growth from this count.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Barriers {
    pub topic: TopicId,
    pub from: i32,
    pub parents: Vec<(PartitionIndex, Barrier)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// A multiple of the old count.
    pub to: i32,
    /// One for each old partition. There is at least one.
    pub barriers: Vec<Barrier>,
}

impl Split {
    /// The old count.
    pub fn from(&self) -> i32 {
        self.barriers.len() as i32
    }

    pub fn children(&self) -> impl Iterator<Item = PartitionIndex> + use<> {
        (self.from()..self.to).map(PartitionIndex)
    }

    /// With its barrier. `None` unless this growth added the child.
    pub fn parent_of(&self, child: PartitionIndex) -> Option<(PartitionIndex, Barrier)> {
        let parent = (self.from()..self.to).contains(&child.0).then(|| child.0 % self.from())?;
        Some((PartitionIndex(parent), self.barriers[parent as usize]))
    }

    pub fn is_settled(&self) -> bool {
        !self.barriers.contains(&Barrier::Unsettled)
    }

    pub(super) fn to_records(&self, topic: TopicId) -> Vec<MetadataRecord> {
        let from = self.from();
        let parents: Vec<_> = (0..).map(PartitionIndex).zip(self.barriers.iter().copied()).collect();
        let set = |parents: &[_]| MetadataRecord::BarriersSet(Barriers { topic, from, parents: parents.to_vec() });
        let first = MetadataRecord::TopicSplit { topic, from, to: self.to };
        [first].into_iter().chain(parents.chunks(BARRIERS_PER_RECORD).map(set)).collect()
    }
}
