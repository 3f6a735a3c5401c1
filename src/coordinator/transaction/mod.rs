//! The transaction coordinator: the transactional ids that hash to one partition of `__transaction_state`.
//!
//! It may use `peer` and the folders below. A transaction's fate is one record, and no marker leaves before that has
//! committed. The next transaction of the same id begins only when every marker of the last has.

mod admin;
mod codec;
mod end;
mod enlist;
mod init;
mod limits;
mod messages;
mod metrics;
mod partitions;
mod record;
mod table;
#[cfg(test)]
mod tests;
mod waiting;

pub use admin::{Description, ListFilter, Listing};
pub use limits::{ID_MAX_BYTES, MAX_PARTITIONS};
pub use messages::{Asker, Caller, Denial, Effect, End, Granted, Init, Markers, TransactionOutcome, Verdicts};
pub use metrics::TransactionMetrics;
pub use partitions::Addressee;
pub use record::{Producer, TransactionRecord, TransactionalId};
pub use table::Transactions;
