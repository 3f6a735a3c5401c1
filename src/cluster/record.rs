//! The records of the metadata log, and their bytes.
//!
//! A key is one byte for the kind of thing, then that thing's id. The last record of each key, in log order, rebuilds
//! the same state as the whole log, so compaction is a snapshot.
//!
//! A value is one byte that names a layout, then that layout in rkyv. A released layout never changes: a new version of
//! it takes a new number. Each is archived alone, since adding a variant to an archived enum can move all the others.

use rkyv::api::high::{HighSerializer, HighValidator, to_bytes_in};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::{Error, Strategy};
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Archive, Deserialize, Serialize};

use super::{Broker, Replica};
use crate::config::Overrides;
use crate::wire::{PartitionIndex, ProducerId, ReplicaId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetadataRecord {
    Founded {
        cluster_id: String,
    },
    BrokerRegistered(Broker),
    TopicCreated(TopicCreation),
    TopicGrown(TopicGrowth),
    /// It takes the key of the topic's creation, and is no tombstone: a broker that was away needs it to delete data.
    TopicRemoved(TopicRemoval),
    /// The tombstone of a removed topic's growth.
    GrowthForgotten {
        topic: TopicId,
        from: PartitionIndex,
    },
    /// Every replica id below this one is spent.
    ReplicaIdsTaken {
        below: ReplicaId,
    },
    /// Every producer id below this one may have been handed out.
    ProducerIdsReserved {
        below: ProducerId,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicCreation {
    pub id: TopicId,
    pub name: String,
    pub overrides: Overrides,
    pub partitions: Vec<Vec<Replica>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicGrowth {
    pub id: TopicId,
    pub from: PartitionIndex,
    pub partitions: Vec<Vec<Replica>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicRemoval {
    pub id: TopicId,
    pub name: String,
    pub replicas: Vec<(PartitionIndex, Replica)>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadMetadataRecord {
    #[error("a metadata record has layout version {0}, which only a newer Penstock writes; run that release again")]
    UnknownLayout(u8),
    #[error("a metadata record is damaged ({0}); restore the data folder from a copy")]
    Damaged(String),
}

mod key {
    pub const CLUSTER: u8 = 1;
    pub const BROKER: u8 = 2;
    pub const TOPIC: u8 = 3;
    pub const GROWTH: u8 = 4;
    pub const REPLICA_IDS: u8 = 5;
    pub const PRODUCER_IDS: u8 = 6;
}

mod layout {
    pub const FOUNDED: u8 = 1;
    pub const BROKER_REGISTERED: u8 = 2;
    pub const TOPIC_CREATED: u8 = 3;
    pub const TOPIC_GROWN: u8 = 4;
    pub const TOPIC_REMOVED: u8 = 5;
    pub const REPLICA_IDS_TAKEN: u8 = 6;
    pub const PRODUCER_IDS_RESERVED: u8 = 7;
}

impl MetadataRecord {
    /// The key and the value. No value is a tombstone.
    pub fn encode(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        (self.key(), self.value())
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, BadMetadataRecord> {
        let record = match value {
            Some(value) => Self::from_value(value)?,
            None => Self::from_tombstone(key).ok_or_else(|| damaged("its key needs a value"))?,
        };
        if record.key() != key {
            return Err(damaged("its key and its value disagree"));
        }
        Ok(record)
    }

    fn key(&self) -> Vec<u8> {
        match self {
            Self::Founded { .. } => vec![key::CLUSTER],
            Self::BrokerRegistered(broker) => [&[key::BROKER][..], &broker.id.0.to_be_bytes()].concat(),
            Self::TopicCreated(TopicCreation { id, .. }) | Self::TopicRemoved(TopicRemoval { id, .. }) => {
                [&[key::TOPIC][..], &id.0.to_be_bytes()].concat()
            }
            Self::TopicGrown(TopicGrowth { id, from, .. }) | Self::GrowthForgotten { topic: id, from } => {
                [&[key::GROWTH][..], &id.0.to_be_bytes(), &from.0.to_be_bytes()].concat()
            }
            Self::ReplicaIdsTaken { .. } => vec![key::REPLICA_IDS],
            Self::ProducerIdsReserved { .. } => vec![key::PRODUCER_IDS],
        }
    }

    fn value(&self) -> Option<Vec<u8>> {
        Some(match self {
            Self::Founded { cluster_id } => seal(layout::FOUNDED, cluster_id),
            Self::BrokerRegistered(broker) => seal(layout::BROKER_REGISTERED, broker),
            Self::TopicCreated(creation) => seal(layout::TOPIC_CREATED, creation),
            Self::TopicGrown(growth) => seal(layout::TOPIC_GROWN, growth),
            Self::TopicRemoved(removal) => seal(layout::TOPIC_REMOVED, removal),
            Self::GrowthForgotten { .. } => return None,
            Self::ReplicaIdsTaken { below } => seal(layout::REPLICA_IDS_TAKEN, below),
            Self::ProducerIdsReserved { below } => seal(layout::PRODUCER_IDS_RESERVED, below),
        })
    }

    fn from_value(value: &[u8]) -> Result<Self, BadMetadataRecord> {
        let (&layout, body) = value.split_first().ok_or_else(|| damaged("its value is empty"))?;
        Ok(match layout {
            layout::FOUNDED => Self::Founded { cluster_id: open(body)? },
            layout::BROKER_REGISTERED => Self::BrokerRegistered(open(body)?),
            layout::TOPIC_CREATED => Self::TopicCreated(open(body)?),
            layout::TOPIC_GROWN => Self::TopicGrown(open(body)?),
            layout::TOPIC_REMOVED => Self::TopicRemoved(open(body)?),
            layout::REPLICA_IDS_TAKEN => Self::ReplicaIdsTaken { below: open(body)? },
            layout::PRODUCER_IDS_RESERVED => Self::ProducerIdsReserved { below: open(body)? },
            unknown => return Err(BadMetadataRecord::UnknownLayout(unknown)),
        })
    }

    fn from_tombstone(key: &[u8]) -> Option<Self> {
        let (topic, from) = key.strip_prefix(&[key::GROWTH])?.split_first_chunk()?;
        let from = PartitionIndex(i32::from_be_bytes(from.try_into().ok()?));
        Some(Self::GrowthForgotten { topic: TopicId(u128::from_be_bytes(*topic)), from })
    }
}

fn seal(layout: u8, body: &impl for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Error>>) -> Vec<u8> {
    let body = to_bytes_in(body, Vec::new()).expect("the controller's limits keep a record far below rkyv's 2 GiB");
    [&[layout][..], &body].concat()
}

fn open<T: Archive>(body: &[u8]) -> Result<T, BadMetadataRecord>
where
    T::Archived: for<'a> CheckBytes<HighValidator<'a, Error>> + Deserialize<T, Strategy<rkyv::de::Pool, Error>>,
{
    rkyv::from_bytes(body).map_err(|error: Error| damaged(&error.to_string()))
}

fn damaged(cause: &str) -> BadMetadataRecord {
    BadMetadataRecord::Damaged(cause.into())
}

#[cfg(test)]
mod tests;
