//! The first shard's part in the cluster: who is up, founding, the metadata, leaders' announcements and commands.
//!
//! It talks to its own node as to any other, so a cluster of one takes no other path. The node acts on no metadata
//! before it has read the log up to its own registration, so never on older metadata than it has acted on before.

mod announcer;
mod barriers;
mod commands;
mod directories;
mod entry;
mod fitness;
mod follower;
mod founder;
mod heartbeats;
mod state;

pub use fitness::Unfit;
pub(super) use state::Agent;
