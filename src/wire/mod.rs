//! What travels between Kafka clients and the broker: ids, errors, record batches and their codecs.
//!
//! It may use `runtime`. No bytes, however wrong, make it panic or allocate without a bound.

mod batch;
mod checksum;
mod codec;
mod error;
pub mod extension;
mod fetch_response;
mod ids;
pub mod insight;
mod partitioner;
mod rules;
mod scram;

pub use batch::{
    AbortedRange, BATCH_HEADER_BYTES, BatchBuilder, BatchHeader, BatchRefusal, Header, IntactBatch, Keyed, Marker,
    MarkerWrite, PartialBatch, ProducerStamp, Reader, Record, SiftBuffers, Sifted, StoredBatches, ValidBatch,
    empty_batch, find_newest, find_timestamp, read_records, validate,
};
pub use checksum::{crc32c, crc32c_append};
pub use error::{ErrorCode, Refusal, is_retried};
pub use fetch_response::{FetchEncoder, FetchedPartition};
pub use ids::{
    DirectoryId, LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerId, RaftIndex, ReplicaId, Term, TopicId,
};
pub use partitioner::partition_of;
pub use rules::{BatchRules, Codec, TimestampType};
pub use scram::ScramHash;
