//! Changing one partition's target.
//!
//! A replica that drops out becomes leaving, and is taken back if its directory is wanted again. So no data is given
//! up before the group has settled, and a directory never holds two data replicas of one partition.

use super::placement::{Host, Placement};
use super::state::PartitionKey;
use crate::cluster::{Assignment, Leaving, MetadataRecord, Reassignment, Replica, Revision};
use crate::wire::{DirectoryId, LeaderEpoch, NodeId, ReplicaId, TopicId};

/// The next revision of an assignment, in the making.
pub struct Draft<'a> {
    key: PartitionKey,
    before: &'a Assignment,
    revision: Revision,
    placement: &'a mut Placement,
}

/// The metadata log's voters are what the operator configured, even when they are two.
pub fn lacks_witness(topic: TopicId, assignment: &Assignment) -> bool {
    topic != TopicId::METADATA && assignment.replicas().len() == 2 && assignment.witness().is_none()
}

impl<'a> Draft<'a> {
    pub fn new(key: PartitionKey, before: &'a Assignment, placement: &'a mut Placement) -> Self {
        Self { key, before, revision: before.to_revision(), placement }
    }

    /// Starts a reassignment, or gives the one in progress another target.
    pub fn reassign(mut self, nodes: &[NodeId]) -> Self {
        let current: Vec<_> = self.before.replicas().iter().map(|replica| replica.node).collect();
        if current != nodes {
            self.revision.original.get_or_insert(current);
            self.retarget(nodes);
        }
        self
    }

    pub fn cancel(mut self) -> Self {
        if let Some(original) = self.revision.original.take() {
            self.retarget(&original);
        }
        self
    }

    /// Replaces the members that this node has in any other directory.
    pub fn move_to_directory(mut self, node: NodeId, directory: DirectoryId) -> Self {
        let is_elsewhere = |replica: &Replica| replica.node == node && replica.directory != directory;
        if let Some(at) = self.revision.target.replicas.iter().position(is_elsewhere) {
            self.drop_out(self.revision.target.replicas[at], false);
            self.revision.target.replicas[at] = self.bring_in(node, directory, false);
        }
        if let Some(witness) = self.revision.target.witness.filter(is_elsewhere) {
            self.drop_out(witness, true);
            self.revision.target.witness = Some(self.bring_in(node, directory, true));
        }
        self
    }

    /// Gives two replicas a witness on a third registered node, and any other number none.
    pub fn fit_witness(mut self) -> Self {
        self.choose_witness();
        self
    }

    /// Keeps one replica, and gives every other place in the target a new one. The old ones may hold a history that
    /// the survivor lacks, so they are removed at once.
    pub fn rebuild_from(mut self, survivor: ReplicaId, epoch: LeaderEpoch) -> MetadataRecord {
        let Revision { target, leaving, .. } = &mut self.revision;
        leaving.retain(|leaving| leaving.replica.id == survivor);
        for replica in target.replicas.iter_mut().chain(&mut target.witness).filter(|replica| replica.id != survivor) {
            *replica = self.placement.new_replica(replica.node, replica.directory);
        }
        let removed = self.before.hosted().map(|(replica, _)| replica.id).filter(|id| *id != survivor).collect();
        let revision = Revision { epoch: self.revision.epoch + 1, least_epoch: Some(epoch), ..self.revision };
        MetadataRecord::Reassigned(Reassignment { topic: self.key.0, partition: self.key.1, revision, removed })
    }

    /// `None` if nothing changed.
    pub fn into_record(self) -> Option<MetadataRecord> {
        let Self { key: (topic, partition), before, mut revision, .. } = self;
        if revision == before.to_revision() {
            return None;
        }
        revision.epoch += 1;
        Some(MetadataRecord::Reassigned(Reassignment { topic, partition, revision, removed: Vec::new() }))
    }

    fn retarget(&mut self, nodes: &[NodeId]) {
        let old = std::mem::take(&mut self.revision.target.replicas);
        for &replica in old.iter().filter(|replica| !nodes.contains(&replica.node)) {
            self.drop_out(replica, false);
        }
        for &node in nodes {
            let kept = old.iter().copied().find(|replica| replica.node == node);
            let replica = kept.or_else(|| Some(self.bring_in(node, self.directory_of(node)?, false)));
            self.revision.target.replicas.extend(replica);
        }
        self.choose_witness();
    }

    /// A cancellation may go back to a broker that is no longer registered.
    fn directory_of(&self, node: NodeId) -> Option<DirectoryId> {
        let last_known = || self.revision.leaving.iter().rfind(|it| it.replica.node == node && !it.is_witness);
        self.placement.host(node).map(|host| host.directory).or_else(|| Some(last_known()?.replica.directory))
    }

    fn choose_witness(&mut self) {
        let target = &self.revision.target;
        if let Some(witness) = target.witness {
            let is_third = target.replicas.len() == 2 && target.replicas.iter().all(|it| it.node != witness.node);
            if is_third && self.placement.host(witness.node).is_some() {
                return;
            }
            self.drop_out(witness, true);
        }
        // A node that loses its data replica is often being retired.
        let rank = |host: &Host| {
            let leaving = |is_witness| self.find_leaving(host.id, host.directory, is_witness).is_some();
            (!leaving(true), leaving(false))
        };
        let host = self.placement.witness_host(&self.revision.target.replicas, rank);
        self.revision.target.witness = host.map(|host| self.bring_in(host.id, host.directory, true));
    }

    fn drop_out(&mut self, replica: Replica, is_witness: bool) {
        self.revision.leaving.push(Leaving { replica, is_witness });
    }

    fn bring_in(&mut self, node: NodeId, directory: DirectoryId, is_witness: bool) -> Replica {
        match self.find_leaving(node, directory, is_witness) {
            Some(at) => self.revision.leaving.remove(at).replica,
            None => self.placement.new_replica(node, directory),
        }
    }

    fn find_leaving(&self, node: NodeId, directory: DirectoryId, is_witness: bool) -> Option<usize> {
        let wanted = (node, directory, is_witness);
        self.revision.leaving.iter().position(|it| (it.replica.node, it.replica.directory, it.is_witness) == wanted)
    }
}
