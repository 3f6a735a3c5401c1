//! Gets Penstock, Kafka and Kafka's producer ready, and runs them.
//! It may use `host`, `client`, `workload` and `interrupt`.
//!
//! Both start from the same properties, confined to their cores from their first instruction, and neither outlives us.

mod fleet;
mod java_producer;
mod kafka;
mod node;
mod penstock;
mod process;
mod security;
mod target;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

pub use fleet::Fleet;
pub use java_producer::JavaProducer;
pub use kafka::Kafka;
pub use node::Node;
pub use penstock::Penstock;
pub use process::Process;
pub use target::Target;

use crate::host::Cores;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A broker that is ready to run.
pub trait Program {
    fn name(&self) -> &'static str;

    /// How long one node takes under load to reach a steady speed.
    fn warm_up(&self) -> Duration;

    /// How long it keeps records in its own memory, out of reach of the page cache's controls.
    fn cache_age(&self) -> Duration {
        Duration::ZERO
    }

    /// Readies an empty folder. Whatever would make the comparison unfair goes into `caveats`.
    fn format(&self, node: &Node, cores: Cores, caveats: &mut Vec<String>) -> Result<()>;

    /// Returns without waiting for the broker to listen.
    fn launch(&self, node: &Node, cores: Cores, caveats: &mut Vec<String>) -> Result<Process>;
}

/// Where Cargo builds.
pub fn target_dir() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| Path::new(REPOSITORY).join("target"), Into::into)
}
