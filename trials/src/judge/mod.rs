//! Decides whether what a trial saw is allowed. It uses no other module, and does no I/O.
//!
//! An unknown outcome may turn out either way, but only one way for all readers.

mod anomaly;
mod flatness;
mod history;
mod records;
mod tally;
#[cfg(test)]
mod tests;

pub use flatness::{Sample, trends};
pub use history::{Ending, History, Isolation, Outcome, Place, Reading, RecordId, Write};
pub use records::judge;
pub use tally::Tally;
