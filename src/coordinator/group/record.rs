//! What the group coordinator keeps in `__consumer_offsets`.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::consumer::ConsumerRecord;
use super::gates::StoredGates;
use super::history::StoredRebalance;
use super::ids::{Generation, GroupId, InstanceId, MemberId, TopicName};
use crate::wire::{LeaderEpoch, Offset, PartitionIndex, TopicId};

/// A key and its value. No value is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupRecord {
    Offset(OffsetKey, Option<CommittedOffset>),
    ClassicGroup(GroupId, Option<StoredGroup>),
    Consumer(GroupId, ConsumerRecord),
    /// One slot of the ring that holds a group's history.
    Rebalance(GroupId, i16, Option<StoredRebalance>),
    Gates(GroupId, Option<StoredGates>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetKey {
    pub group_id: GroupId,
    pub topic: TopicName,
    pub partition: PartitionIndex,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    /// Whatever the client sent, negative or past the log's end.
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: Arc<str>,
    pub committed_at_ms: i64,
    /// Set by a commit that names its own retention. The format for those has no leader epoch and no topic id.
    pub expires_at_ms: Option<i64>,
    pub topic_id: Option<TopicId>,
}

impl CommittedOffset {
    /// False if it was committed to another topic of the same name.
    pub fn is_for(&self, topic: TopicId) -> bool {
        self.topic_id.is_none_or(|own| own == topic)
    }
}

/// A classic group that is Stable or, with no members, Empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredGroup {
    pub protocol_type: Option<String>,
    pub generation: Generation,
    pub protocol: Option<String>,
    pub leader: Option<MemberId>,
    pub state_changed_at_ms: i64,
    pub members: Vec<StoredMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMember {
    pub id: MemberId,
    pub instance_id: Option<InstanceId>,
    pub client_id: String,
    pub client_host: String,
    pub rebalance_timeout: Duration,
    pub session_timeout: Duration,
    /// The member's metadata for the group's protocol. That for its other protocols is not stored.
    pub subscription: Bytes,
    pub assignment: Bytes,
}
