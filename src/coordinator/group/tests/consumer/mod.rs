//! Groups under the consumer protocol.

mod membership;
mod migration;
mod offsets;
mod rig;
mod scale;
mod subscriptions;
