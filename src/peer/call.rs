//! Calls between partitions and coordinators. Each does no harm if it is late or repeated.

use rkyv::{Archive, Deserialize, Serialize};

use super::Incarnation;
use crate::storage::ShardKey;
use crate::wire::{MarkerWrite, PartitionIndex, ProducerId, TopicId};

/// One call, apart from all others that its node has made or will make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct CallId {
    pub incarnation: Incarnation,
    /// Where the answer goes.
    pub shard: u16,
    pub number: u64,
}

/// For the leader of one partition.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub key: ShardKey,
    pub topic: TopicId,
    pub partition: PartitionIndex,
    pub question: Question,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Question {
    /// For a coordinator. The answer has a code for each partition.
    Enlist(Enlistment),
    /// The answer has one code, and comes once the marker has committed.
    Mark(MarkerWrite),
    /// For the node's own first shard. The answer has one code, and comes once the caller's image shows all that the
    /// controller had decided.
    CatchUp,
    /// For a group coordinator: whether it could hold back new partitions of this topic from all that subscribe to it.
    /// The answer has one code.
    MayGrow(String),
}

/// Partitions that a producer is about to write to in its transaction.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Enlistment {
    pub transactional_id: String,
    pub producer: ProducerId,
    pub epoch: i16,
    /// Whether to add them, and not only to verify that the producer has. Only for producers whose epoch rises with
    /// each transaction, which is what keeps a late call out of the next one.
    pub adds: bool,
    /// Each with the id that its topic has for whoever asks.
    pub partitions: Vec<(String, TopicId, PartitionIndex)>,
}
