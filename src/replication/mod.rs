//! Raft for one replica, with the shard's journal as its log; failure detection; and catch-up.
//!
//! It may use `peer` and the folders below, and is the only one that names the `raft` crate. Groups are never ticked,
//! and no safety rests on a clock. An entry is applied only once it is committed and durable here.

mod arrival;
mod catch_up;
mod detector;
mod election;
mod entries;
mod followers;
mod force;
mod group;
mod lead;
mod liveness;
mod members;
mod messages;
mod ready;
mod refill;
mod restore;
mod shipping;

pub use detector::{Detector, HEARTBEAT_INTERVAL};
pub use group::{Env, Group, LogEvent, Neighbourhood};
pub use lead::Standing;
pub use liveness::{Liveness, Presence};
pub use members::Members;
pub use restore::GroupState;
pub use shipping::Wanted;
