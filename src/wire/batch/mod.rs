//! Record batches in Kafka's format 2: checking a producer's, building our own, and reading and sifting stored ones.
//!
//! It may use the rest of `wire`. A `ValidBatch` holds exactly the records that its header counts, numbered from zero
//! without a gap, under a correct checksum and a correct greatest timestamp.

mod builder;
mod header;
mod marker;
mod piecewise;
mod read;
mod record;
mod record_checks;
mod sift;
mod stored;
mod valid;
mod validate;

#[cfg(test)]
mod tests;

pub use builder::BatchBuilder;
pub use header::{BATCH_HEADER_BYTES, BatchHeader, ProducerStamp};
pub use marker::{AbortedRange, Marker, MarkerWrite};
pub use piecewise::{PartialBatch, empty_batch};
pub use read::{Reader, Record, find_newest, find_timestamp, read_records};
pub use record::Header;
pub use sift::{IntactBatch, Keyed, SiftBuffers, Sifted};
pub use stored::StoredBatches;
pub use valid::{BatchRefusal, ValidBatch};
pub use validate::validate;
