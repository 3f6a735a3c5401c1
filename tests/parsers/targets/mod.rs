//! The fuzz targets, which `tests/parsers` and `fuzz/` share.
//!
//! A target takes any bytes, repairs their checksums and lengths, and gives them to a parser and to the code that uses
//! what it parsed. A refusal is an error, and a fault is a panic.

mod batches;
mod files;
mod journal;
mod memory;
pub mod parts;
mod peers;
mod records;
mod rig;

pub type Verdict<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub struct Target {
    /// Inputs that the broker's own encoders wrote, and that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub check: fn(&[u8]) -> Verdict,
}

pub const BATCHES: Target = Target { seeds: batches::seeds, check: batches::check };
pub const JOURNAL: Target = Target { seeds: journal::seeds, check: journal::check };
pub const FILES: Target = Target { seeds: files::seeds, check: files::check };
pub const PEERS: Target = Target { seeds: peers::seeds, check: peers::check };
pub const RECORDS: Target = Target { seeds: records::seeds, check: records::check };
