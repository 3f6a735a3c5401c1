//! Raft for one replica, with the shard's journal as its log.
//!
//! It may use `storage` and the folders below, and is the only one that names the `raft` crate. Groups are never
//! ticked. An entry is reported committed only once it is durable here.

mod entries;
mod group;

pub use entries::Body;
pub use group::{Group, ReadyNumber, Restored};
pub use raft::Error as RaftError;
