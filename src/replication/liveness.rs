//! Which nodes are up, as this one sees them.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::cluster::DirectoryState;
use crate::peer::Incarnation;
use crate::wire::{DirectoryId, NodeId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Presence {
    pub directories: SmallVec<[DirectoryState; 1]>,
    pub incarnation: Incarnation,
    /// Its partitions run. Until then only its replica of the metadata log does.
    pub is_serving: bool,
    /// It is shutting down, and takes no leadership.
    pub is_leaving: bool,
}

impl Presence {
    /// `None` unless that folder is online there.
    pub fn directory(&self, id: DirectoryId) -> Option<DirectoryState> {
        self.directories.iter().copied().find(|state| state.id.folder() == id.folder())
    }
}

/// This node is always among them.
pub type Liveness = BTreeMap<NodeId, Presence>;
