//! What an operator asks of a cluster, as typed operations for the command line and the console.
//!
//! It may use `client` and the folders below. The keys of what it serialises are a promise: they may be added to, and
//! never change. A description leaves `None` where an ACL or a node that is down keeps something from it, and says why
//! in its `gaps`; only a change fails as a whole. A destructive change is planned first, so that it can be shown.

pub mod acls;
pub mod cluster;
pub mod configs;
pub mod counters;
pub mod elections;
mod gaps;
pub mod group_changes;
pub mod groups;
pub mod insight;
pub mod load;
pub mod moves;
mod placement;
mod position;
pub mod records;
pub mod sizes;
pub mod topic_changes;
pub mod topics;
pub mod users;

pub use gaps::Gaps;
pub use position::{Position, resolve};
