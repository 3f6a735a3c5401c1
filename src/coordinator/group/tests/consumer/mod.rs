//! Groups under the consumer protocol.

mod membership;
mod migration;
mod offsets;
pub(super) mod rig;
mod scale;
mod subscriptions;
