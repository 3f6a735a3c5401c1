//! The state machine of the metadata log: it decides which nodes and topics exist, where replicas go, and who has which id.
//!
//! It may use `cluster` and the folders below. Deciding changes no stored state: only [`Controller::replay`] does, live
//! and at load alike. No replica id or producer id is given out twice.

mod acls;
mod command;
mod creation;
mod credentials;
mod directories;
mod growth;
mod housekeeping;
mod limits;
mod nodes;
mod placement;
mod producer_ids;
mod quotas;
mod reassignment;
mod reconfiguration;
mod relocation;
mod removal;
mod removed;
mod revising;
mod snapshots;
mod splits;
mod state;
#[cfg(test)]
mod tests;

pub use acls::{AddAcls, REQUEST_MAX_ACLS, RemoveAcls};
pub use command::{CatchUp, Command, DescribeQuorum, QuorumProgress, Verdicts};
pub use creation::{CreateTopics, CreatedTopic, Layout, NewTopic};
pub use credentials::{AlterCredentials, CredentialChange, CredentialEdit};
pub use growth::{GrowTopics, NewPartitions};
pub use limits::{CLUSTER_MAX_PARTITIONS, REQUEST_MAX_PARTITIONS, REQUEST_MAX_TOPICS, check_command_size};
pub use nodes::{Register, Unregister};
pub use producer_ids::NewProducerId;
pub use quotas::{AlterQuotas, QuotaChange};
pub use reassignment::{Move, Reassign};
pub use reconfiguration::{Reconfigure, Resource, ResourceEdits};
pub use relocation::{LostReplica, Relocate, ReplaceLost};
pub use removal::{RemoveTopics, RemovedTopic, TopicRef};
pub use splits::{Parent, SetBarriers};
pub use state::{Controller, Decision};
