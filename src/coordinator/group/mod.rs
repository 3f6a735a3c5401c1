//! The group coordinator: the groups and committed offsets of one partition of `__consumer_offsets`.
//!
//! It may use `controller`, `cluster`, `config`, `wire` and `runtime`. Replaying the records that it has emitted gives
//! back every committed offset, every consumer group, and every classic group as it last was while Stable or Empty.
//! Offsets are kept apart from membership, so that they do not depend on the protocol that a group speaks. `limits`
//! bounds what clients can make it hold.

mod admin;
mod assignment;
mod classic;
mod codec;
mod commits;
mod consumer;
mod consumers;
mod expiry;
mod fetches;
mod gates;
mod groups;
mod history;
mod ids;
mod limits;
mod membership;
mod metrics;
mod offsets;
mod pace;
mod record;
mod removal;
mod standing;
mod subscription;
#[cfg(test)]
mod tests;

pub use admin::{ListFilter, Listing};
pub use classic::{
    Claim, DescribedMember, Description, JoinRefusal, JoinRequest, JoinResult, Joined, JoinedMember, Leaver, Profile,
    Protocol, State, SyncRequest, SyncResult, Synced,
};
pub use commits::{Commit, CommitKind, CommitRequest, PartitionCodes};
pub use consumer::{
    Beat, ClassicTerms, ConsumerDescription, ConsumerProfile, ConsumerRecord, ConsumerState, DescribedConsumer, Epoch,
    GroupEpoch, Heartbeat, Holdings, Intent, Partitions, Pattern, Progress, Stage, Subscription, TargetEpoch,
    TopicPartition, by_topic,
};
pub use fetches::{FetchedTopic, WantedTopic};
pub use gates::StoredGates;
pub use groups::Groups;
pub use history::{StoredRebalance, stated_reason};
pub use ids::{Generation, GroupId, InstanceId, MemberId, TopicName};
pub use limits::TEXT_MAX_BYTES;
pub use metrics::GroupMetrics;
pub use record::{CommittedOffset, GroupRecord, OffsetKey, StoredGroup, StoredMember};
pub use removal::NamedTopic;
