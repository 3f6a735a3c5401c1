//! The machine under the benchmark: cores, disk, page cache and what a process uses. It may use `interrupt`.
//!
//! It changes no setting of the machine, and deletes only what it created.

mod cores;
mod device;
mod page_cache;
mod scratch;
mod usage;

pub use cores::Cores;
pub use device::{Device, Traffic};
pub use page_cache::{Ballast, evict};
pub use scratch::Scratch;
pub use usage::Usage;
