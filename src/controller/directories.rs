//! Which of a node's data folders gets a new replica: as in Kafka, the one that has the fewest.

use std::collections::BTreeMap;

use crate::cluster::{Broker, Image};
use crate::wire::{DirectoryId, NodeId};

struct Candidate {
    id: DirectoryId,
    /// It is offline or full, and is chosen only if all are.
    is_unfit: bool,
    replica_count: usize,
}

pub struct Directories(BTreeMap<NodeId, Vec<Candidate>>);

impl Directories {
    /// Replicas are counted only if some node has a choice.
    pub fn new(image: &Image, view: &Image) -> Self {
        let candidate =
            |id| Candidate { id, is_unfit: view.directory(id).is_none_or(|state| state.is_full), replica_count: 0 };
        let of_node = |node: &Broker| (node.id, node.directories.iter().copied().map(candidate).collect());
        let mut all = Self(image.brokers().map(of_node).collect());
        if all.0.values().any(|own| own.len() > 1) {
            let hosted = image.topics().flat_map(|topic| topic.partitions()).flat_map(|(_, it)| it.hosted());
            for (replica, _) in hosted.filter(|(_, is_witness)| !is_witness) {
                let own = all.0.get_mut(&replica.node).into_iter().flatten();
                own.filter(|it| it.id.folder() == replica.directory.folder()).for_each(|it| it.replica_count += 1);
            }
        }
        all
    }

    /// For a node whose registration is being decided.
    pub fn register(&mut self, node: &Broker) {
        let before = self.0.remove(&node.id).unwrap_or_default();
        let count = |id: DirectoryId| before.iter().find(|it| it.id.folder() == id.folder()).map(|it| it.replica_count);
        let candidate = |&id| Candidate { id, is_unfit: false, replica_count: count(id).unwrap_or(0) };
        self.0.insert(node.id, node.directories.iter().map(candidate).collect());
    }

    pub fn is_registered(&self, node: NodeId) -> bool {
        self.0.contains_key(&node)
    }

    /// The present id of a folder, if the node has registered it.
    pub fn current(&self, node: NodeId, directory: DirectoryId) -> Option<DirectoryId> {
        self.0.get(&node)?.iter().map(|it| it.id).find(|id| id.folder() == directory.folder())
    }

    pub fn choose(&mut self, node: NodeId, is_witness: bool) -> Option<DirectoryId> {
        let chosen = self.0.get_mut(&node)?.iter_mut().min_by_key(|it| (it.is_unfit, it.replica_count))?;
        chosen.replica_count += usize::from(!is_witness);
        Some(chosen.id)
    }
}
