//! The load generator: producers and consumers on one thread, and the books on what they move.
//! It may use `client`, `workload` and `interrupt`.
//!
//! Nothing is retried. A refused write or a broken connection ends the run, since its figures would mean something else.

mod batch;
mod consumer;
mod generator;
mod ledger;
mod producer;

pub use generator::Generator;
