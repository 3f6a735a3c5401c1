//! What one core owns, the messages between cores, and the loop that drives it.
//!
//! It may use `coordinator` and the folders below. [`Shard`] is a synchronous state machine with two drivers:
//! [`LocalShard`] on a reactor, and the simulator. Only its own shard ever touches a replica.

mod coordinators;
mod driver;
mod fetch;
mod hosted;
mod machine;
mod metadata;
mod metrics;
mod offsets;
mod placement;
mod produce;
mod published;
mod watch;

pub use driver::{Job, LocalShard, ask_every_shard};
pub use fetch::{Fetch, Fetched, Want};
pub use machine::{Shard, ShardError, ShardSetup};
pub use metadata::{Changes, Message};
pub use metrics::ShardMetrics;
pub use offsets::{EpochQuery, Listed, OffsetQuery, Sought};
pub use produce::{Append, Stored};
pub use published::Published;
pub use watch::Watch;
