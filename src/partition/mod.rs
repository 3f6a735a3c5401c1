//! Kafka's rules for one replica: appending, producers' sequences and leader epochs.
//!
//! It may use `replication` and the folders below. A leader shows no offset until its term's first entry is applied,
//! and an idempotent producer's batches are stored once and in order.

mod epochs;
mod producers;
mod refusals;
mod replica;
mod state;

pub use refusals::Refusals;
pub use replica::{AppendRules, Appended, Partition, UnreadableState, epoch_of};
