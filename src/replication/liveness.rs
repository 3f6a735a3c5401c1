//! Which nodes are up, as this one sees them.

use std::collections::BTreeMap;

use crate::peer::Incarnation;
use crate::wire::{DirectoryId, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Presence {
    pub directory: DirectoryId,
    pub incarnation: Incarnation,
    /// Its partitions run. Until then only its replica of the metadata log does.
    pub is_serving: bool,
    /// It is shutting down, and takes no leadership.
    pub is_leaving: bool,
}

/// This node is always among them.
pub type Liveness = BTreeMap<NodeId, Presence>;
