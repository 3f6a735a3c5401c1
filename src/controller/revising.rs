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

    /// Replaces the members that this node has in folders which it has not registered.
    pub fn leave_unknown_directories(mut self, node: NodeId) -> Self {
        let is_unknown =
            |it: &Replica| it.node == node && self.placement.directories.current(node, it.directory).is_none();
        let target = &self.revision.target;
        let (at, witness) = (target.replicas.iter().position(is_unknown), target.witness.filter(is_unknown));
        if let Some(at) = at
            && let Some(new) = self.bring_in(node, false)
        {
            let old = std::mem::replace(&mut self.revision.target.replicas[at], new);
            self.drop_out(old, false);
        }
        if let Some(witness) = witness {
            self.revision.target.witness = self.bring_in(node, true);
            self.drop_out(witness, true);
        }
        self
    }

    /// Moves this node's data replica to another of its folders. The old one runs until the new one has caught up.
    pub fn move_to_directory(mut self, node: NodeId, directory: DirectoryId) -> Self {
        let is_there = |replica: &Replica| replica.directory.folder() == directory.folder();
        if let Some(at) = self.revision.target.replicas.iter().position(|it| it.node == node && !is_there(it)) {
            let new = match self.revision.leaving.iter().position(|it| !it.is_witness && is_there(&it.replica)) {
                Some(at) => self.revision.leaving.remove(at).replica,
                None => self.placement.new_replica(node, directory),
            };
            let old = std::mem::replace(&mut self.revision.target.replicas[at], new);
            self.drop_out(old, false);
        }
        self
    }

    /// Removes a replica that its node has lost, at once, so that its group counts it as down. If it is in the target, a
    /// new one takes its place and its folder.
    pub fn replace_lost(mut self, lost: ReplicaId) -> MetadataRecord {
        self.revision.leaving.retain(|leaving| leaving.replica.id != lost);
        self.renew(|replica| replica.id == lost);
        let revision = Revision { epoch: self.revision.epoch + 1, ..self.revision };
        MetadataRecord::Reassigned(Reassignment {
            topic: self.key.0,
            partition: self.key.1,
            revision,
            removed: vec![lost],
        })
    }

    fn renew(&mut self, is_replaced: impl Fn(&Replica) -> bool) {
        let target = &mut self.revision.target;
        for replica in target.replicas.iter_mut().chain(&mut target.witness).filter(|replica| is_replaced(replica)) {
            let directory = self.placement.directories.current(replica.node, replica.directory);
            *replica = self.placement.new_replica(replica.node, directory.unwrap_or(replica.directory));
        }
    }

    /// Gives two replicas a witness on a third registered node, and any other number none.
    pub fn fit_witness(mut self) -> Self {
        self.choose_witness();
        self
    }

    /// Keeps one replica, and gives every other place in the target a new one. The old ones may hold a history that
    /// the survivor lacks, so they are removed at once.
    pub fn rebuild_from(mut self, survivor: ReplicaId, epoch: LeaderEpoch) -> MetadataRecord {
        self.revision.leaving.retain(|leaving| leaving.replica.id == survivor);
        self.renew(|replica| replica.id != survivor);
        let removed = self.before.hosted().map(|(replica, _)| replica.id).filter(|id| *id != survivor).collect();
        let revision =
            Revision { epoch: self.revision.epoch.saturating_add(1), least_epoch: Some(epoch), ..self.revision };
        MetadataRecord::Reassigned(Reassignment { topic: self.key.0, partition: self.key.1, revision, removed })
    }

    /// `None` if nothing changed.
    pub fn into_record(self) -> Option<MetadataRecord> {
        let Self { key: (topic, partition), before, mut revision, .. } = self;
        if revision == before.to_revision() {
            return None;
        }
        revision.epoch = revision.epoch.saturating_add(1);
        Some(MetadataRecord::Reassigned(Reassignment { topic, partition, revision, removed: Vec::new() }))
    }

    fn retarget(&mut self, nodes: &[NodeId]) {
        let old = std::mem::take(&mut self.revision.target.replicas);
        for &replica in old.iter().filter(|replica| !nodes.contains(&replica.node)) {
            self.drop_out(replica, false);
        }
        for &node in nodes {
            let kept = old.iter().copied().find(|replica| replica.node == node);
            let replica = kept.or_else(|| self.bring_in(node, false));
            self.revision.target.replicas.extend(replica);
        }
        self.choose_witness();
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
            let leaving = |is_witness| self.find_leaving(host.id, is_witness).is_some();
            (!leaving(true), leaving(false))
        };
        let host = self.placement.witness_host(&self.revision.target.replicas, rank);
        self.revision.target.witness = host.and_then(|host| self.bring_in(host.id, true));
    }

    fn drop_out(&mut self, replica: Replica, is_witness: bool) {
        self.revision.leaving.push(Leaving { replica, is_witness });
    }

    fn bring_in(&mut self, node: NodeId, is_witness: bool) -> Option<Replica> {
        match self.find_leaving(node, is_witness) {
            Some(at) => Some(self.revision.leaving.remove(at).replica),
            None => self.placement.new_replica_on(node, is_witness),
        }
    }

    /// The last to drop out, in a folder that the node still has. A cancellation may go back to a broker that is no
    /// longer registered.
    fn find_leaving(&self, node: NodeId, is_witness: bool) -> Option<usize> {
        let directories = &self.placement.directories;
        let is_there =
            |it: Replica| !directories.is_registered(node) || directories.current(node, it.directory).is_some();
        self.revision
            .leaving
            .iter()
            .rposition(|it| (it.replica.node, it.is_witness) == (node, is_witness) && is_there(it.replica))
    }
}
