//! What one core owns, the messages between cores, and the loop that drives it.
//!
//! It may use `coordinator` and the folders below. [`Shard`] is a synchronous state machine with two drivers:
//! [`LocalShard`] on a reactor, and the simulator. Only its own shard ever touches a replica.

mod agent;
mod barriers;
mod calls;
mod catch_up;
mod commits;
mod compaction;
mod confirm;
mod controlling;
mod coordinators;
mod delete_records;
mod disks;
mod driver;
mod fetch;
mod groups;
mod held_back;
mod hosted;
mod insight;
mod machine;
mod markers;
mod message;
mod metrics;
mod offsets;
mod placement;
mod produce;
mod producer_room;
mod published;
mod readiness;
mod reads;
mod receipt;
mod repair;
mod rescue;
mod retention;
mod stores;
mod time_search;
mod traffic;
mod watch;

pub use agent::Unfit;
pub use commits::Staging;
pub use delete_records::Deletion;
pub use driver::{Job, LocalShard, Surroundings, ask_every_shard};
pub use fetch::{Fetch, Fetched, Want};
pub use insight::BusyPartition;
pub use machine::{Shard, ShardError, ShardSetup};
pub use message::{Announcement, Changes, Message, Report};
pub use metrics::ShardMetrics;
pub use offsets::{EpochQuery, Listed, OffsetQuery, Sought};
pub use placement::ReplicaSize;
pub use produce::{Append, ConnectionId, Produce, Stored};
pub use published::Published;
pub use readiness::is_ready;
pub use repair::Inspection;
pub use rescue::{Choice, Rescue, Survivor};
pub use watch::Watch;
