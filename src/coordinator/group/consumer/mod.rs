//! One group under the consumer protocol: the coordinator assigns, and each member moves to its share at its own pace.
//!
//! It may use the rest of `group`. A member is given a partition only once no other holds it. Stored state changes
//! only by [`ConsumerGroup::apply`], and depends only on the last record of each key. The heartbeat of a member that
//! has its share costs O(log n) in the members, and writes nothing.
//!
//! ```text
//! group epoch     rises when a member, a subscription or a subscribed topic comes, goes or changes
//! target epoch    catches up when the assignor runs, at most once in each assignment interval
//! member epoch    catches up when the member has let go of all that the target takes from it
//! ```

mod assignors;
mod causes;
mod classic_members;
pub(super) mod codec;
mod describe;
mod embedded;
mod fencing;
mod group;
mod heartbeat;
mod members;
mod messages;
mod migration;
mod pattern;
mod reconcile;
mod record;
mod target;

pub use describe::{ConsumerDescription, ConsumerState, DescribedConsumer};
pub use group::{ConsumerGroup, Step};
pub use messages::{Beat, Heartbeat, Intent};
pub use pattern::Pattern;
pub use record::{
    ClassicTerms, ConsumerProfile, ConsumerRecord, Epoch, GroupEpoch, Holdings, Partitions, Progress, Stage,
    Subscription, TargetEpoch, TopicPartition, by_topic,
};
