//! Where one partition's replicas are meant to be, and which are on their way out.

use rkyv::{Archive, Deserialize, Serialize};
use smallvec::SmallVec;

use crate::wire::{DirectoryId, LeaderEpoch, NodeId, ReplicaId};

/// One member of a partition's Raft group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Replica {
    pub id: ReplicaId,
    pub node: NodeId,
    pub directory: DirectoryId,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ReplicaSet {
    /// Those that hold data, the preferred leader first.
    pub replicas: Vec<Replica>,
    /// It votes and holds no data. Clients never see it.
    pub witness: Option<Replica>,
}

/// A replica that has dropped out of the target. It runs until its group has settled without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Leaving {
    pub replica: Replica,
    pub is_witness: bool,
}

/// All of an assignment that can change.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Revision {
    pub epoch: u32,
    pub target: ReplicaSet,
    /// In the order in which they dropped out.
    pub leaving: Vec<Leaving>,
    /// The brokers from before the reassignment that is in progress.
    pub original: Option<Vec<NodeId>>,
    /// The leader epoch in which an operator last forced the partition onto one survivor.
    pub least_epoch: Option<LeaderEpoch>,
}

/// Until it is first revised, it needs no allocation for up to three members.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// The witness comes last.
    founders: SmallVec<[Replica; 3]>,
    has_founding_witness: bool,
    revision: Option<Box<Revision>>,
}

impl Assignment {
    pub(super) fn new(founders: &ReplicaSet) -> Self {
        Self {
            founders: founders.replicas.iter().copied().chain(founders.witness).collect(),
            has_founding_witness: founders.witness.is_some(),
            revision: None,
        }
    }

    pub(super) fn revised(&self, revision: &Revision) -> Self {
        Self { founders: self.founders.clone(), revision: Some(Box::new(revision.clone())), ..*self }
    }

    /// It is 0 at creation, and rises with each change of the target.
    pub fn epoch(&self) -> u32 {
        self.revision.as_ref().map_or(0, |revision| revision.epoch)
    }

    /// The target's data replicas, the preferred leader first.
    pub fn replicas(&self) -> &[Replica] {
        self.revision.as_ref().map_or_else(|| self.founders().0, |revision| &revision.target.replicas)
    }

    pub fn least_epoch(&self) -> Option<LeaderEpoch> {
        self.revision.as_ref()?.least_epoch
    }

    pub fn witness(&self) -> Option<Replica> {
        self.revision.as_ref().map_or_else(|| self.founders().1, |revision| revision.target.witness)
    }

    /// The data replicas and the witness at creation.
    pub fn founders(&self) -> (&[Replica], Option<Replica>) {
        match self.founders.split_last() {
            Some((witness, replicas)) if self.has_founding_witness => (replicas, Some(*witness)),
            _ => (&self.founders, None),
        }
    }

    /// The target and those that are leaving, each with whether it is a witness.
    pub fn hosted(&self) -> impl Iterator<Item = (Replica, bool)> {
        let replicas = self.replicas().iter().map(|replica| (*replica, false));
        let leaving = self.leaving().iter().map(|leaving| (leaving.replica, leaving.is_witness));
        replicas.chain(self.witness().map(|witness| (witness, true))).chain(leaving)
    }

    /// Also one that is leaving. A node has several while it moves one between its folders: then the one that `leads`,
    /// or else the target's.
    pub fn data_replica_on(&self, node: NodeId, leads: impl Fn(ReplicaId) -> bool) -> Option<Replica> {
        let own =
            || self.hosted().filter(|(it, is_witness)| it.node == node && !is_witness).map(|(replica, _)| replica);
        if self.leaving().is_empty() {
            own().next()
        } else {
            own().find(|replica| leads(replica.id)).or_else(|| own().next())
        }
    }

    /// Whether a replica that is lost can be given up, since it is not the one that holds the partition's data.
    pub fn can_spare(&self, id: ReplicaId) -> bool {
        let mut with_data = self.hosted().filter(|(_, is_witness)| !is_witness).map(|(replica, _)| replica.id);
        let is_moving_alone = self.replication_factor() == 1 && self.leaving().iter().any(|it| it.replica.id == id);
        // Those that join a lone replica may not have its data yet.
        let lone_node = self.original().and_then(|original| original.first().filter(|_| original.len() == 1));
        let mut on_lone_node = self.hosted().filter(|(it, is_witness)| Some(&it.node) == lone_node && !is_witness);
        let is_being_joined = on_lone_node.next().is_some_and(|(it, _)| it.id == id) && on_lone_node.next().is_none();
        self.hosted().any(|(replica, _)| replica.id == id)
            && with_data.any(|other| other != id)
            && !is_moving_alone
            && !is_being_joined
    }

    /// Kafka's replica list: the target, then the brokers that a reassignment is removing.
    pub fn shown(&self) -> impl Iterator<Item = NodeId> {
        self.replicas().iter().map(|replica| replica.node).chain(self.removing())
    }

    /// During a reassignment, the lower of the old one and the new.
    pub fn replication_factor(&self) -> usize {
        self.original().map_or(usize::MAX, <[_]>::len).min(self.replicas().len())
    }

    /// Whether a replica that was forced in this epoch is still one of these, and not yet recorded as the survivor.
    pub fn awaits_rebuild_from(&self, survivor: ReplicaId, epoch: LeaderEpoch) -> bool {
        self.least_epoch() < Some(epoch) && self.hosted().any(|(replica, _)| replica.id == survivor)
    }

    pub fn is_being_reassigned(&self) -> bool {
        self.original().is_some()
    }

    /// The brokers that the reassignment in progress brings in.
    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        let is_new = |node: &NodeId| self.original().is_some_and(|original| !original.contains(node));
        self.replicas().iter().map(|replica| replica.node).filter(is_new)
    }

    /// The brokers that the reassignment in progress takes out.
    pub fn removing(&self) -> impl Iterator<Item = NodeId> {
        let is_dropped = |node: &NodeId| self.replicas().iter().all(|replica| replica.node != *node);
        self.original().into_iter().flatten().copied().filter(is_dropped)
    }

    /// Whether the controller has something to do once the group has settled.
    pub fn is_unfinished(&self) -> bool {
        self.is_being_reassigned() || !self.leaving().is_empty()
    }

    /// A copy, for the controller to make the next one from.
    pub fn to_revision(&self) -> Revision {
        Revision {
            epoch: self.epoch(),
            target: ReplicaSet { replicas: self.replicas().to_vec(), witness: self.witness() },
            leaving: self.leaving().to_vec(),
            original: self.original().map(<[_]>::to_vec),
            least_epoch: self.least_epoch(),
        }
    }

    pub fn leaving(&self) -> &[Leaving] {
        self.revision.as_ref().map_or(&[], |revision| &revision.leaving)
    }

    fn original(&self) -> Option<&[NodeId]> {
        self.revision.as_ref()?.original.as_deref()
    }
}
