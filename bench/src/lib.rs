//! Measures brokers that speak the Kafka protocol. It shares no code with Penstock, so that a mistake in the broker
//! cannot be matched by the same mistake here.
//!
//! Each module uses only those after it: `plan`, `trial`, `report`, `options`, `broker`, `host`, `load`, `client`,
//! `workload`, `interrupt`. No figure is reported from a run whose records do not add up.

mod broker;
mod client;
mod host;
pub mod interrupt;
mod load;
mod options;
mod plan;
mod report;
mod trial;
mod workload;

pub use broker::{Kafka, Node, Penstock, Process, Program, target_dir};
pub use client::Cluster;
pub use host::{Cores, Usage};
pub use interrupt::exit_cleanly_on_signals;
pub use options::Options;
pub use plan::run;
pub use report::Report;
