//! The records of the metadata log, and their bytes.
//!
//! A key is one byte for the kind of thing, then that thing's id. The last record of each key, in log order, rebuilds
//! the same state as the whole log, so compaction is a snapshot.
//! A value is a numbered layout, as `layout.rs` writes it.

use rkyv::{Archive, Deserialize, Serialize};

use super::layout::{open, seal};
use super::{Broker, Founding, Replica, ReplicaSet, Revision};
use crate::config::Overrides;
use crate::wire::{NodeId, PartitionIndex, ProducerId, ReplicaId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetadataRecord {
    Founded(Founding),
    /// From here on, the layouts of this level may be written and sent.
    FormatLevelRaised(u16),
    BrokerRegistered(Broker),
    /// The tombstone of a registration.
    BrokerUnregistered(NodeId),
    /// All the dynamic keys of one node or, without one, those that every node shares.
    BrokerReconfigured {
        node: Option<NodeId>,
        overrides: Overrides,
    },
    TopicCreated(TopicCreation),
    TopicGrown(TopicGrowth),
    /// It takes the key of the topic's creation, and is no tombstone: a broker that was away needs it to delete data.
    TopicRemoved(TopicRemoval),
    /// The tombstone of a removed topic's growth.
    GrowthForgotten {
        topic: TopicId,
        from: PartitionIndex,
    },
    /// All of the topic's own keys.
    TopicReconfigured {
        topic: TopicId,
        overrides: Overrides,
    },
    /// The tombstone of a removed topic's keys.
    OverridesForgotten(TopicId),
    /// All of a group's own keys. With none it is a tombstone.
    GroupReconfigured {
        group: String,
        overrides: Overrides,
    },
    Reassigned(Reassignment),
    /// The tombstone of a removed topic's reassignment.
    ReassignmentForgotten {
        topic: TopicId,
        partition: PartitionIndex,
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
    pub partitions: Vec<ReplicaSet>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicGrowth {
    pub id: TopicId,
    pub from: PartitionIndex,
    pub partitions: Vec<ReplicaSet>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicRemoval {
    pub id: TopicId,
    pub name: String,
    pub replicas: Vec<(PartitionIndex, Replica)>,
}

/// It replaces all that earlier ones said of the partition.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Reassignment {
    pub topic: TopicId,
    pub partition: PartitionIndex,
    pub revision: Revision,
    /// A record that names any has a key of its own, which no later one takes: a node that was away needs it to delete
    /// data.
    pub removed: Vec<ReplicaId>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadMetadataRecord {
    #[error("a metadata record has layout version {0}, which only a newer Penstock writes; run that release again")]
    UnknownLayout(u8),
    #[error(
        "a metadata record is damaged ({0}); in a cluster, move the data folder aside and the other replicas refill it; on a single node, restore it from a copy"
    )]
    Damaged(String),
}

mod key {
    pub const CLUSTER: u8 = 1;
    pub const BROKER: u8 = 2;
    pub const TOPIC: u8 = 3;
    pub const GROWTH: u8 = 4;
    pub const REPLICA_IDS: u8 = 5;
    pub const PRODUCER_IDS: u8 = 6;
    pub const FORMAT_LEVEL: u8 = 7;
    pub const BROKER_OVERRIDES: u8 = 8;
    pub const TOPIC_OVERRIDES: u8 = 9;
    pub const ASSIGNMENT: u8 = 10;
    pub const REPLICA_REMOVAL: u8 = 11;
    pub const GROUP_OVERRIDES: u8 = 12;
}

mod layout {
    pub const FOUNDED: u8 = 1;
    pub const BROKER_REGISTERED: u8 = 2;
    pub const TOPIC_CREATED: u8 = 3;
    pub const TOPIC_GROWN: u8 = 4;
    pub const TOPIC_REMOVED: u8 = 5;
    pub const REPLICA_IDS_TAKEN: u8 = 6;
    pub const PRODUCER_IDS_RESERVED: u8 = 7;
    pub const FORMAT_LEVEL_RAISED: u8 = 8;
    pub const BROKER_RECONFIGURED: u8 = 9;
    pub const TOPIC_RECONFIGURED: u8 = 10;
    pub const REASSIGNED: u8 = 11;
    pub const GROUP_RECONFIGURED: u8 = 12;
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
        let join = |kind: u8, id: &[u8]| [&[kind], id].concat();
        let of_partition = |kind: u8, topic: &TopicId, partition: &PartitionIndex| {
            [&[kind][..], &topic.0.to_be_bytes(), &partition.0.to_be_bytes()].concat()
        };
        match self {
            Self::Founded(_) => vec![key::CLUSTER],
            Self::FormatLevelRaised(_) => vec![key::FORMAT_LEVEL],
            Self::BrokerRegistered(Broker { id, .. }) | Self::BrokerUnregistered(id) => {
                join(key::BROKER, &id.0.to_be_bytes())
            }
            Self::BrokerReconfigured { node, .. } => join(key::BROKER_OVERRIDES, &NodeId::to_wire(*node).to_be_bytes()),
            Self::TopicCreated(TopicCreation { id, .. }) | Self::TopicRemoved(TopicRemoval { id, .. }) => {
                join(key::TOPIC, &id.0.to_be_bytes())
            }
            Self::TopicGrown(TopicGrowth { id, from, .. }) | Self::GrowthForgotten { topic: id, from } => {
                of_partition(key::GROWTH, id, from)
            }
            Self::TopicReconfigured { topic, .. } | Self::OverridesForgotten(topic) => {
                join(key::TOPIC_OVERRIDES, &topic.0.to_be_bytes())
            }
            Self::GroupReconfigured { group, .. } => join(key::GROUP_OVERRIDES, group.as_bytes()),
            Self::Reassigned(Reassignment { removed, .. }) if !removed.is_empty() => {
                join(key::REPLICA_REMOVAL, &removed[0].0.to_be_bytes())
            }
            Self::Reassigned(Reassignment { topic, partition, .. })
            | Self::ReassignmentForgotten { topic, partition } => of_partition(key::ASSIGNMENT, topic, partition),
            Self::ReplicaIdsTaken { .. } => vec![key::REPLICA_IDS],
            Self::ProducerIdsReserved { .. } => vec![key::PRODUCER_IDS],
        }
    }

    fn value(&self) -> Option<Vec<u8>> {
        Some(match self {
            Self::Founded(founding) => seal(layout::FOUNDED, founding),
            Self::FormatLevelRaised(level) => seal(layout::FORMAT_LEVEL_RAISED, level),
            Self::BrokerRegistered(broker) => seal(layout::BROKER_REGISTERED, broker),
            Self::BrokerReconfigured { node, overrides } => {
                seal(layout::BROKER_RECONFIGURED, &(*node, overrides.clone()))
            }
            Self::TopicCreated(creation) => seal(layout::TOPIC_CREATED, creation),
            Self::TopicGrown(growth) => seal(layout::TOPIC_GROWN, growth),
            Self::TopicRemoved(removal) => seal(layout::TOPIC_REMOVED, removal),
            Self::TopicReconfigured { topic, overrides } => {
                seal(layout::TOPIC_RECONFIGURED, &(*topic, overrides.clone()))
            }
            Self::GroupReconfigured { overrides, .. } if overrides.is_empty() => return None,
            Self::GroupReconfigured { group, overrides } => {
                seal(layout::GROUP_RECONFIGURED, &(group.clone(), overrides.clone()))
            }
            Self::Reassigned(reassignment) => seal(layout::REASSIGNED, reassignment),
            Self::ReplicaIdsTaken { below } => seal(layout::REPLICA_IDS_TAKEN, below),
            Self::ProducerIdsReserved { below } => seal(layout::PRODUCER_IDS_RESERVED, below),
            Self::BrokerUnregistered(_)
            | Self::GrowthForgotten { .. }
            | Self::OverridesForgotten(_)
            | Self::ReassignmentForgotten { .. } => return None,
        })
    }

    fn from_value(value: &[u8]) -> Result<Self, BadMetadataRecord> {
        let (&layout, body) = value.split_first().ok_or_else(|| damaged("its value is empty"))?;
        let record = match layout {
            layout::FOUNDED => open(body).map(Self::Founded),
            layout::FORMAT_LEVEL_RAISED => open(body).map(Self::FormatLevelRaised),
            layout::BROKER_REGISTERED => open(body).map(Self::BrokerRegistered),
            layout::BROKER_RECONFIGURED => {
                open(body).map(|(node, overrides)| Self::BrokerReconfigured { node, overrides })
            }
            layout::TOPIC_CREATED => open(body).map(Self::TopicCreated),
            layout::TOPIC_GROWN => open(body).map(Self::TopicGrown),
            layout::TOPIC_REMOVED => open(body).map(Self::TopicRemoved),
            layout::TOPIC_RECONFIGURED => {
                open(body).map(|(topic, overrides)| Self::TopicReconfigured { topic, overrides })
            }
            layout::GROUP_RECONFIGURED => {
                open(body).map(|(group, overrides)| Self::GroupReconfigured { group, overrides })
            }
            layout::REASSIGNED => open(body).map(Self::Reassigned),
            layout::REPLICA_IDS_TAKEN => open(body).map(|below| Self::ReplicaIdsTaken { below }),
            layout::PRODUCER_IDS_RESERVED => open(body).map(|below| Self::ProducerIdsReserved { below }),
            unknown => return Err(BadMetadataRecord::UnknownLayout(unknown)),
        };
        record.map_err(|error| damaged(&error.to_string()))
    }

    fn from_tombstone(key: &[u8]) -> Option<Self> {
        let (&kind, id) = key.split_first()?;
        let topic = || Some(TopicId(u128::from_be_bytes(*id.first_chunk()?)));
        let number = || Some(i32::from_be_bytes(*id.last_chunk()?));
        Some(match kind {
            key::BROKER => Self::BrokerUnregistered(NodeId(number()?)),
            key::GROWTH => Self::GrowthForgotten { topic: topic()?, from: PartitionIndex(number()?) },
            key::TOPIC_OVERRIDES => Self::OverridesForgotten(topic()?),
            key::GROUP_OVERRIDES => {
                Self::GroupReconfigured { group: str::from_utf8(id).ok()?.into(), overrides: Overrides::new() }
            }
            key::ASSIGNMENT => Self::ReassignmentForgotten { topic: topic()?, partition: PartitionIndex(number()?) },
            _ => return None,
        })
    }
}

fn damaged(cause: &str) -> BadMetadataRecord {
    BadMetadataRecord::Damaged(cause.into())
}

#[cfg(test)]
mod tests;
