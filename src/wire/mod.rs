//! What travels between Kafka clients and the broker: ids, errors, record batches and their codecs.
//!
//! It may use `runtime`. No bytes, however wrong, make it panic or allocate without a bound.

mod error;
mod ids;
mod rules;

pub use error::{ErrorCode, Refusal};
pub use ids::{LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerId, RaftIndex, ReplicaId, Term, TopicId};
pub use rules::{BatchRules, Codec, TimestampType};
