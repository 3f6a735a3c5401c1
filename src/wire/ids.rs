//! One type for each kind of number, so that none can stand in for another. Absence is `Option`; -1 is for the wire.

use std::fmt;
use std::ops::{Add, Sub};

use kacrab_protocol::KafkaUuid;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

/// A number that Kafka's protocol sends as -1 when there is none.
macro_rules! optional_on_the_wire {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        number!($(#[$doc])* $name($inner));

        impl $name {
            pub fn from_wire(value: $inner) -> Option<Self> {
                (value >= 0).then_some(Self(value))
            }

            pub fn to_wire(value: Option<Self>) -> $inner {
                value.map_or(-1, |value| value.0)
            }
        }
    };
}

optional_on_the_wire!(
    /// A record's place in its partition.
    Offset(i64)
);
optional_on_the_wire!(
    /// Kafka's name for a partition's Raft term.
    LeaderEpoch(i32)
);
optional_on_the_wire!(
    /// A broker or controller: `node.id`.
    NodeId(i32)
);
optional_on_the_wire!(
    /// An idempotent producer.
    ProducerId(i64)
);
number!(
    /// A partition's number within its topic.
    PartitionIndex(i32)
);
number!(
    /// An entry's place in a Raft log. Only batches take offsets, so the two counters differ.
    RaftIndex(u64)
);
number!(
    /// A Raft term.
    Term(u64)
);
number!(
    /// One replica in one data directory, and its Raft id. Never zero, and never used again.
    ReplicaId(u64)
);

number!(
    /// One data folder. It is random, so a disk that was wiped is never taken for the one that it replaces.
    DirectoryId(u64)
);

impl DirectoryId {
    const RENEWAL: u64 = 1 << 48;

    /// The id that the folder takes when it has lost replicas. It creates none that were meant for an earlier id, so a
    /// lost one never comes back empty.
    pub fn renewed(self) -> Self {
        Self(self.0.wrapping_add(Self::RENEWAL))
    }

    /// What all the ids of one folder share.
    pub fn folder(self) -> Self {
        Self(self.0 % Self::RENEWAL)
    }
}

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0.saturating_add(records))
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl RaftIndex {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl ReplicaId {
    /// The metadata log's replica on the node that founded the cluster.
    pub const FOUNDING: Self = Self(1);
}

/// A topic, apart from every other that had or will have its name.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize,
)]
pub struct TopicId(pub u128);

impl TopicId {
    /// The id that Kafka reserves for its metadata log.
    pub const METADATA: Self = Self(1);

    pub fn from_wire(id: KafkaUuid) -> Option<Self> {
        (!id.is_nil()).then(|| Self(u128::from_be_bytes(id.to_bytes())))
    }

    pub fn to_wire(self) -> KafkaUuid {
        KafkaUuid::from_parts((self.0 >> 64) as u64, self.0 as u64)
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_wire().fmt(formatter)
    }
}
