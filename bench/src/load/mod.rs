//! The load generator: producers and consumers on one thread, and the books on what they move.
//! It may use `client`, `workload` and `interrupt`.
//!
//! The generator retries nothing. A refused write or a broken connection ends its run, since its figures would mean
//! something else. The prober, which times a recovery, retries until it succeeds.

mod batch;
mod consumer;
mod generator;
mod ledger;
mod prober;
mod producer;

pub use generator::Generator;
pub use prober::Prober;
