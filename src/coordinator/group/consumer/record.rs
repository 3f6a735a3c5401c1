//! What is stored of a consumer group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::config::Assignor;
use crate::coordinator::group::classic::Protocol;
use crate::coordinator::group::ids::{InstanceId, MemberId, TopicName};
use crate::wire::{PartitionIndex, TopicId};

/// A key within one group, and its value. No value is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConsumerRecord {
    /// The group exists for as long as this does.
    Epoch(Option<GroupEpoch>),
    Member(MemberId, Option<ConsumerProfile>),
    TargetEpoch(Option<TargetEpoch>),
    Target(MemberId, Option<Partitions>),
    Progress(MemberId, Option<Progress>),
}

impl ConsumerRecord {
    pub fn is_tombstone(&self) -> bool {
        use ConsumerRecord::{Epoch, Member, Progress, Target, TargetEpoch};
        matches!(self, Epoch(None) | Member(_, None) | TargetEpoch(None) | Target(_, None) | Progress(_, None))
    }
}

/// A group's epoch, or the one that its target or a member has caught up with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub i32);

impl Epoch {
    /// Zero is what a member says to join.
    pub(super) const FIRST: Self = Self(1);

    /// What the wire and the records say for a static member that has left and will be back.
    pub const AWAY: i32 = -2;

    pub(super) fn next(self) -> Self {
        self.0.checked_add(1).map_or(Self::FIRST, Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupEpoch {
    pub epoch: Epoch,
    /// Of the subscribed topics' ids and partition counts. It shows a new coordinator whether they have changed.
    pub topics_hash: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetEpoch {
    pub epoch: Epoch,
    pub assigned_at_ms: Option<i64>,
}

pub type TopicPartition = (TopicId, PartitionIndex);
pub type Partitions = BTreeSet<TopicPartition>;

/// Partitions, each with the epoch in which the member was given it.
pub type Holdings = BTreeMap<TopicPartition, Epoch>;

/// Sorted partitions, as the wire and the records list them.
pub fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics = Vec::<(TopicId, Vec<i32>)>::new();
    for (topic, index) in partitions {
        match topics.last_mut().filter(|(last, _)| last == topic) {
            Some((_, indexes)) => indexes.push(index.0),
            None => topics.push((*topic, vec![index.0])),
        }
    }
    topics
}

/// Members that subscribe alike share one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subscription {
    pub names: Arc<BTreeSet<TopicName>>,
    pub pattern: Option<Arc<str>>,
}

/// What a member has said of itself. Cloning takes constant time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConsumerProfile {
    pub instance_id: Option<InstanceId>,
    pub rack: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub subscription: Subscription,
    pub rebalance_timeout: Duration,
    pub assignor: Option<Assignor>,
    /// Set for a member that speaks the classic protocol.
    pub classic: Option<ClassicTerms>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicTerms {
    pub session_timeout: Duration,
    /// The preferred one first.
    pub protocols: Arc<[Protocol]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// It has all that the target of its epoch gives it.
    #[default]
    Stable,
    /// It has been told to give up partitions, and has not said that it has.
    Revoking,
    /// It waits for partitions that others still hold.
    Waiting,
}

/// How far a member has come towards its target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// `None` while a static member is away.
    pub epoch: Option<Epoch>,
    pub previous_epoch: Epoch,
    pub stage: Stage,
    pub assigned: Holdings,
    pub revoking: Holdings,
}

impl Progress {
    /// Every partition that the member may be reading.
    pub(super) fn held(&self) -> impl Iterator<Item = &TopicPartition> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub(super) fn held_since(&self, partition: &TopicPartition) -> Option<Epoch> {
        self.assigned.get(partition).or_else(|| self.revoking.get(partition)).copied()
    }

    pub(super) fn has_reached(&self, epoch: Epoch) -> bool {
        self.stage == Stage::Stable && self.epoch == Some(epoch)
    }
}
