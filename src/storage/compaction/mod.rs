//! Compaction: a log keeps the newest record of each key. A shard compacts one log at a time.
//!
//! It may use the rest of `storage`. At every moment, and after a crash at any, a log holds the newest committed record
//! of each key, or no record of a key whose newest was a tombstone. Offsets and their order never change.

mod compactor;
mod keys;
mod output;
mod pass;
mod pipeline;
mod plan;
mod progress;
mod sieve;
mod survey;
mod swap;
mod windows;
mod work;

#[cfg(test)]
mod tests;

pub use compactor::Report;
pub(super) use compactor::{Compactor, Purpose};
pub use pass::{Outcome, Secret};
pub use plan::Terms;
pub use progress::Progress;
pub use swap::Generation;
pub(super) use swap::settle_drafts;
pub use work::{Task, Worked};
