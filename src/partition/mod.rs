//! Kafka's rules for one replica: appending, producers' sequences, transactions and leader epochs.
//!
//! It may use `replication` and the folders below. A leader shows no offset until its term's first entry is applied,
//! an idempotent producer's batches are stored once and in order, and no transaction opens that no marker will end.

mod epochs;
mod guard;
mod producer;
mod producers;
mod refusals;
mod replica;
mod state;
mod transactions;
mod unstable;

pub use guard::{Guard, Pass};
pub use producer::ActiveProducer;
pub use refusals::Refusals;
pub use replica::{AppendRules, Appended, Partition, UnreadableState, epoch_of};
pub use state::company;
