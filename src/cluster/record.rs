//! The records of the metadata log, and their bytes.
//!
//! A key is one byte for the kind of thing, then that thing's id.
//! A value is a numbered layout, as `layout.rs` writes it.

use rkyv::{Archive, Deserialize, Serialize};

use super::layout::{open, seal};
use super::{
    Acl, Barriers, Broker, Credential, Founding, QuotaEntity, Rates, Replica, ReplicaSet, Revision, check_topic_name,
};
use crate::config::Overrides;
use crate::wire::{DirectoryId, NodeId, Offset, PartitionIndex, ProducerId, ReplicaId, ScramHash, TopicId};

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
    /// The growth between these counts, which is in the same batch, keeps order.
    TopicSplit {
        topic: TopicId,
        from: i32,
        to: i32,
    },
    BarriersSet(Barriers),
    TopicRemoved(TopicRemoval),
    /// All of the topic's own keys.
    TopicReconfigured {
        topic: TopicId,
        overrides: Overrides,
    },
    /// All of a group's own keys. With none it is a tombstone.
    GroupReconfigured {
        group: String,
        overrides: Overrides,
    },
    Reassigned(Reassignment),
    AclAdded(Acl),
    AclRemoved(Acl),
    /// With no credential, the user's is deleted.
    CredentialSet {
        user: String,
        hash: ScramHash,
        credential: Option<Credential>,
    },
    /// All of the entity's rates.
    QuotaSet {
        entity: QuotaEntity,
        rates: Rates,
    },
    /// Every replica id below this one is spent.
    ReplicaIdsTaken {
        below: ReplicaId,
    },
    /// Every producer id below this one may have been handed out.
    ProducerIdsReserved {
        below: ProducerId,
    },
    /// In a snapshot: replicas that earlier records removed, and that may still be in this data folder.
    ReplicasRemoved {
        directory: DirectoryId,
        replicas: Vec<ReplicaId>,
    },
    /// The parts that follow hold the state as of here. A reader that has come this far passes over them.
    SnapshotBegan,
    SnapshotPart(Box<MetadataRecord>),
    /// A controller that fails leaves a snapshot without one, and the log never starts at such a snapshot.
    SnapshotEnded {
        began: Offset,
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
    /// Their data is to be deleted.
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
    pub const REPLICAS_REMOVED: u8 = 11;
    pub const GROUP_OVERRIDES: u8 = 12;
    pub const SNAPSHOT: u8 = 13;
    /// The rest of the key, and the value, are the part's own.
    pub const SNAPSHOT_PART: u8 = 14;
    /// These three have no id: the value says whom they concern.
    pub const ACL: u8 = 15;
    pub const CREDENTIAL: u8 = 16;
    pub const QUOTA: u8 = 17;
    pub const SPLIT: u8 = 18;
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
    pub const REPLICAS_REMOVED: u8 = 13;
    pub const SNAPSHOT_BEGAN: u8 = 14;
    pub const SNAPSHOT_ENDED: u8 = 15;
    pub const ACL_ADDED: u8 = 16;
    pub const ACL_REMOVED: u8 = 17;
    pub const CREDENTIAL_SET: u8 = 18;
    pub const QUOTA_SET: u8 = 19;
    pub const TOPIC_SPLIT: u8 = 20;
    pub const BARRIERS_SET: u8 = 21;
}

impl MetadataRecord {
    /// The key and the value. No value is a tombstone.
    pub fn encode(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        (self.key(), self.value())
    }

    pub fn size_bytes(&self) -> u64 {
        (self.key().len() + self.value().map_or(0, |value| value.len())) as u64
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, BadMetadataRecord> {
        match key {
            [key::SNAPSHOT_PART, key @ ..] => Ok(Self::SnapshotPart(Box::new(Self::decode_plain(key, value)?))),
            _ => Self::decode_plain(key, value),
        }
    }

    fn decode_plain(key: &[u8], value: Option<&[u8]>) -> Result<Self, BadMetadataRecord> {
        let record = match value {
            Some(value) => Self::from_value(value)?,
            None => Self::from_tombstone(key).ok_or_else(|| damaged("its key needs a value"))?,
        };
        if record.key() != key {
            return Err(damaged("its key and its value disagree"));
        }
        if !record.is_possible() {
            return Err(damaged("no controller writes it"));
        }
        Ok(record)
    }

    /// A topic's name becomes a path, and only the founding makes the metadata log's own topic.
    fn is_possible(&self) -> bool {
        let are_placed = |sets: &[ReplicaSet]| !sets.is_empty() && sets.iter().all(|set| !set.replicas.is_empty());
        match self {
            Self::TopicSplit { from, to, .. } => (1..*to).contains(from) && to % from == 0,
            Self::BrokerRegistered(node) => !node.directories.is_empty(),
            Self::TopicCreated(TopicCreation { id, name, partitions, .. }) => {
                *id > TopicId::METADATA && check_topic_name(name).is_ok() && are_placed(partitions)
            }
            Self::TopicGrown(TopicGrowth { id, partitions, .. }) => *id > TopicId::METADATA && are_placed(partitions),
            Self::TopicRemoved(TopicRemoval { id, .. }) | Self::TopicReconfigured { topic: id, .. } => {
                *id > TopicId::METADATA
            }
            _ => true,
        }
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
            Self::TopicGrown(TopicGrowth { id, from, .. }) => of_partition(key::GROWTH, id, from),
            Self::TopicSplit { topic, from, .. } | Self::BarriersSet(Barriers { topic, from, .. }) => {
                of_partition(key::SPLIT, topic, &PartitionIndex(*from))
            }
            Self::TopicReconfigured { topic, .. } => join(key::TOPIC_OVERRIDES, &topic.0.to_be_bytes()),
            Self::GroupReconfigured { group, .. } => join(key::GROUP_OVERRIDES, group.as_bytes()),
            Self::Reassigned(Reassignment { topic, partition, .. }) => of_partition(key::ASSIGNMENT, topic, partition),
            Self::AclAdded(_) | Self::AclRemoved(_) => vec![key::ACL],
            Self::CredentialSet { .. } => vec![key::CREDENTIAL],
            Self::QuotaSet { .. } => vec![key::QUOTA],
            Self::ReplicaIdsTaken { .. } => vec![key::REPLICA_IDS],
            Self::ProducerIdsReserved { .. } => vec![key::PRODUCER_IDS],
            Self::ReplicasRemoved { directory, .. } => join(key::REPLICAS_REMOVED, &directory.0.to_be_bytes()),
            Self::SnapshotBegan | Self::SnapshotEnded { .. } => vec![key::SNAPSHOT],
            Self::SnapshotPart(part) => join(key::SNAPSHOT_PART, &part.key()),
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
            Self::TopicSplit { topic, from, to } => seal(layout::TOPIC_SPLIT, &(*topic, *from, *to)),
            Self::BarriersSet(barriers) => seal(layout::BARRIERS_SET, barriers),
            Self::TopicRemoved(removal) => seal(layout::TOPIC_REMOVED, removal),
            Self::TopicReconfigured { topic, overrides } => {
                seal(layout::TOPIC_RECONFIGURED, &(*topic, overrides.clone()))
            }
            Self::GroupReconfigured { overrides, .. } if overrides.is_empty() => return None,
            Self::GroupReconfigured { group, overrides } => {
                seal(layout::GROUP_RECONFIGURED, &(group.clone(), overrides.clone()))
            }
            Self::Reassigned(reassignment) => seal(layout::REASSIGNED, reassignment),
            Self::AclAdded(acl) => seal(layout::ACL_ADDED, acl),
            Self::AclRemoved(acl) => seal(layout::ACL_REMOVED, acl),
            Self::CredentialSet { user, hash, credential } => {
                seal(layout::CREDENTIAL_SET, &(user.clone(), *hash, credential.clone()))
            }
            Self::QuotaSet { entity, rates } => seal(layout::QUOTA_SET, &(entity.clone(), *rates)),
            Self::ReplicaIdsTaken { below } => seal(layout::REPLICA_IDS_TAKEN, below),
            Self::ProducerIdsReserved { below } => seal(layout::PRODUCER_IDS_RESERVED, below),
            Self::ReplicasRemoved { directory, replicas } => {
                seal(layout::REPLICAS_REMOVED, &(*directory, replicas.clone()))
            }
            Self::SnapshotBegan => vec![layout::SNAPSHOT_BEGAN],
            Self::SnapshotPart(part) => return part.value(),
            Self::SnapshotEnded { began } => seal(layout::SNAPSHOT_ENDED, began),
            Self::BrokerUnregistered(_) => return None,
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
            layout::TOPIC_SPLIT => open(body).map(|(topic, from, to)| Self::TopicSplit { topic, from, to }),
            layout::BARRIERS_SET => open(body).map(Self::BarriersSet),
            layout::TOPIC_REMOVED => open(body).map(Self::TopicRemoved),
            layout::TOPIC_RECONFIGURED => {
                open(body).map(|(topic, overrides)| Self::TopicReconfigured { topic, overrides })
            }
            layout::GROUP_RECONFIGURED => {
                open(body).map(|(group, overrides)| Self::GroupReconfigured { group, overrides })
            }
            layout::REASSIGNED => open(body).map(Self::Reassigned),
            layout::ACL_ADDED => open(body).map(Self::AclAdded),
            layout::ACL_REMOVED => open(body).map(Self::AclRemoved),
            layout::CREDENTIAL_SET => {
                open(body).map(|(user, hash, credential)| Self::CredentialSet { user, hash, credential })
            }
            layout::QUOTA_SET => open(body).map(|(entity, rates)| Self::QuotaSet { entity, rates }),
            layout::REPLICA_IDS_TAKEN => open(body).map(|below| Self::ReplicaIdsTaken { below }),
            layout::PRODUCER_IDS_RESERVED => open(body).map(|below| Self::ProducerIdsReserved { below }),
            layout::REPLICAS_REMOVED => {
                open(body).map(|(directory, replicas)| Self::ReplicasRemoved { directory, replicas })
            }
            layout::SNAPSHOT_BEGAN => Ok(Self::SnapshotBegan),
            layout::SNAPSHOT_ENDED => open(body).map(|began| Self::SnapshotEnded { began }),
            unknown => return Err(BadMetadataRecord::UnknownLayout(unknown)),
        };
        record.map_err(|error| damaged(&error.to_string()))
    }

    fn from_tombstone(key: &[u8]) -> Option<Self> {
        let (&kind, id) = key.split_first()?;
        Some(match kind {
            key::BROKER => Self::BrokerUnregistered(NodeId(i32::from_be_bytes(*id.last_chunk()?))),
            key::GROUP_OVERRIDES => {
                Self::GroupReconfigured { group: str::from_utf8(id).ok()?.into(), overrides: Overrides::new() }
            }
            _ => return None,
        })
    }
}

fn damaged(cause: &str) -> BadMetadataRecord {
    BadMetadataRecord::Damaged(cause.into())
}

#[cfg(test)]
mod tests;
