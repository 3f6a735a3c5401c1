//! What makes a set of nodes one cluster.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};

use super::Replica;
use crate::wire::LeaderEpoch;

/// Made once, when every configured voter has reported an empty disk. Each node stores it in its manifest.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Founding {
    pub cluster_id: String,
    /// Random, so that a cluster founded again under the same cluster id is another.
    pub id: u128,
    /// The first replicas of the metadata log.
    pub voters: Vec<Replica>,
    /// Set when an operator has forced the metadata log onto one survivor. A controller of an earlier epoch has
    /// another history.
    pub least_epoch: Option<LeaderEpoch>,
}

/// The layouts that a node can read. A new one is written or sent only once the cluster's level has been raised to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct FormatLevels {
    pub lowest: u16,
    pub highest: u16,
}

impl FormatLevels {
    pub const OURS: Self = Self { lowest: 1, highest: 1 };

    pub fn includes(self, level: u16) -> bool {
        (self.lowest..=self.highest).contains(&level)
    }

    pub fn overlap(self, other: Self) -> bool {
        self.lowest <= other.highest && other.lowest <= self.highest
    }
}

impl fmt::Display for FormatLevels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} to {}", self.lowest, self.highest)
    }
}
