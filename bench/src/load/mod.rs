//! The load generator: producers and consumers on one thread, and the books on what they move.
//! It may use `client`, `workload` and `interrupt`.
//!
//! The generator retries nothing. A refused write or a broken connection ends its run, since its figures would mean
//! something else. The prober, which times a recovery, retries until it succeeds.

mod batch;
mod books;
mod bystander;
mod consumer;
mod generator;
mod group;
mod keys;
mod ledger;
mod payload;
mod prober;
mod producer;
mod records;
mod schedule;
mod stopwatch;
mod transactions;

use std::time::Instant;

use anyhow::Result;

pub use books::Books;
pub use bystander::Bystander;
pub use generator::Generator;
pub use group::settle as settle_group;
pub use keys::Keys;
pub use prober::Prober;
pub use stopwatch::{Latencies, quantile_ms};
pub use transactions::Transactions;

/// Clients whose rate can be measured.
pub trait Load {
    /// Loads the broker until the deadline or until it has acknowledged that many records in all.
    fn run_until(&mut self, deadline: Instant, acknowledged_records: u64) -> Result<()>;

    fn acknowledged_records(&self) -> u64;

    /// Those that count towards the rate.
    fn completed_records(&self) -> u64;

    /// A record's share of its batch, as sent.
    fn sent_bytes_per_record(&self) -> f64;

    /// Stops producing, reads what is left and checks that everything adds up. Returns the number of records.
    fn finish(self) -> Result<u64>;
}
