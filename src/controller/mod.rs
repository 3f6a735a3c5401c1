//! The state machine of the metadata log: it decides which topics exist, where replicas go, and who has which id.
//!
//! It may use `cluster` and the folders below. Deciding changes no stored state: only [`Controller::replay`] does, live
//! and at load alike. No replica id or producer id is given out twice.

mod creation;
mod growth;
mod limits;
mod placement;
mod producer_ids;
mod removal;
mod state;
#[cfg(test)]
mod tests;

pub use creation::{CreatedTopic, Layout, NewTopic};
pub use growth::NewPartitions;
pub use limits::{CLUSTER_MAX_PARTITIONS, REQUEST_MAX_PARTITIONS, REQUEST_MAX_TOPICS};
pub use removal::{RemovedTopic, TopicRef};
pub use state::{Controller, Decision};
