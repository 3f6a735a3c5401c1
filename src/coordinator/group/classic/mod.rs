//! One group under the classic protocol: the members join, one of them assigns, and the coordinator passes that on.
//!
//! It may use the rest of `group`. The members always have a protocol in common, and each held reply belongs to a
//! current member. A request costs O(log n) in the members, unless it begins or ends a phase or stores the group.
//!
//! ```text
//! Empty --> PreparingRebalance --> CompletingRebalance --> Stable
//!   ^          |     ^    all have joined    |   the leader    |
//!   +----------+     +-----------------------+---- assigns ----+
//!   none is left          a member comes, goes or changes
//! ```

mod causes;
mod describe;
mod group;
mod handover;
mod join;
mod members;
mod messages;
mod rebalance;
mod session;
mod stored;
mod sync;

pub use describe::{DescribedMember, Description, Subscriptions};
pub use group::{ClassicGroup, State, Step};
pub use messages::{
    Claim, JoinRefusal, JoinRequest, JoinResult, Joined, JoinedMember, Leaver, Profile, Protocol, SyncRequest,
    SyncResult, Synced,
};
