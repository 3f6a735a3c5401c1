//! Who is in a Raft group, and the way from one set of members to another, one change at a time.

use std::collections::BTreeSet;

use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use crate::cluster::{Assignment, Replica};
use crate::wire::{ReplicaId, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) enum Role {
    Voter,
    /// Gets the data, and has no vote until it has caught up.
    Learner,
    /// Votes, holds no data and never leads.
    Witness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(super) struct Member {
    pub replica: Replica,
    pub role: Role,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Members {
    /// Of the assignment that the group is moving to, so that a leader with older metadata does not move it back.
    pub(super) epoch: u32,
    /// It is a step on the way. The way ends with an entry that changes nothing but this, since a replica that restarts
    /// knows a change to be committed only if another follows it, and would otherwise wait for members that are gone.
    is_interim: bool,
    /// The term in which an operator last forced the group onto one survivor. Earlier terms have another history.
    pub(super) least_term: Term,
    /// The preferred leader comes first.
    pub(super) list: Vec<Member>,
}

pub(super) enum Move {
    Change(Members),
    /// The leader itself is to go, and the library cannot remove a leader.
    HandOver,
    Stay,
}

impl Members {
    pub fn new(epoch: u32, replicas: &[Replica], witness: Option<Replica>) -> Self {
        let voters = replicas.iter().map(|replica| Member { replica: *replica, role: Role::Voter });
        Self {
            epoch,
            is_interim: false,
            least_term: Term(0),
            list: voters.chain(witness.map(|replica| Member { replica, role: Role::Witness })).collect(),
        }
    }

    /// The target that an assignment sets.
    pub fn of(assignment: &Assignment) -> Self {
        let least_term = Term(assignment.least_epoch().map_or(0, |epoch| epoch.0.unsigned_abs().into()));
        Self { least_term, ..Self::new(assignment.epoch(), assignment.replicas(), assignment.witness()) }
    }

    pub(super) fn sole_survivor(replica: Replica, least_term: Term) -> Self {
        Self { is_interim: true, least_term, ..Self::new(0, &[replica], None) }
    }

    pub fn contains(&self, id: ReplicaId) -> bool {
        self.get(id).is_some()
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        rkyv::to_bytes::<Error>(self).expect("writing to memory cannot fail").to_vec()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        rkyv::from_bytes::<Self, Error>(bytes).ok().filter(|members| members.is_valid() && !members.list.is_empty())
    }

    /// A replica that is waiting to be caught up knows no members.
    pub fn is_valid(&self) -> bool {
        let mut ids = BTreeSet::new();
        self.list.iter().all(|member| member.replica.id.0 != 0 && ids.insert(member.replica.id))
            && (self.list.is_empty() || self.with_role(Role::Voter).next().is_some())
    }

    pub(super) fn get(&self, id: ReplicaId) -> Option<&Member> {
        self.list.iter().find(|member| member.replica.id == id)
    }

    pub(super) fn with_role(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.list.iter().filter(move |member| member.role == role)
    }

    pub(super) fn voting(&self) -> impl Iterator<Item = &Member> {
        self.list.iter().filter(|member| member.role != Role::Learner)
    }

    pub(super) fn is_majority(&self, counts: impl Fn(&Member) -> bool) -> bool {
        2 * self.voting().filter(|member| counts(member)).count() > self.voting().count()
    }

    /// A node has two votes while the leader's replica moves between its folders.
    fn has_majority_on_one_node(&self) -> bool {
        self.voting().any(|one| self.is_majority(|member| member.replica.node == one.replica.node))
    }

    /// The next step towards `target`: new replicas learn, then vote, and only then do old ones go. No step is taken
    /// that would leave the group without a live majority, or let one node of three acknowledge alone.
    pub(super) fn next_move(
        &self,
        target: &Self,
        leader: ReplicaId,
        is_live: impl Fn(&Member) -> bool,
        is_caught_up: impl Fn(ReplicaId) -> bool,
    ) -> Move {
        if target.epoch < self.epoch || target.least_term < self.least_term || self == target {
            return Move::Stay;
        }
        let role = |wanted: &Member| self.get(wanted.replica.id).map(|member| member.role);
        let unwanted = || self.list.iter().filter(|member| !target.contains(member.replica.id));
        let all_vote = target.with_role(Role::Voter).all(|wanted| role(wanted) == Some(Role::Voter));
        let all_joined = target.list.iter().all(|wanted| role(wanted) == Some(wanted.role));

        let joining = target.list.iter().filter_map(|wanted| match (role(wanted), wanted.role) {
            (None, Role::Voter) => Some(Member { role: Role::Learner, ..*wanted }),
            (None, _) => all_vote.then_some(*wanted),
            (Some(Role::Learner), _) => is_caught_up(wanted.replica.id).then_some(*wanted),
            _ => None,
        });
        let going =
            unwanted().filter(|member| member.replica.id != leader && (all_vote || member.role == Role::Learner));
        // A node with two votes would take the majority with it, so the one that is being replaced there goes first.
        let additions = joining.clone().map(|member| {
            let is_in_the_way = |old: &&Member| {
                old.replica.node == member.replica.node && old.role != Role::Learner && old.replica.id != leader
            };
            match unwanted().find(is_in_the_way).filter(|_| member.role != Role::Learner) {
                Some(old) => self.changed(target, old.replica.id, None),
                None => self.changed(target, member.replica.id, Some(member)),
            }
        });
        let removals = going.map(|member| self.changed(target, member.replica.id, None));
        // Unless another member is gone, and the group cannot spare that vote.
        let second_votes = joining.map(|member| self.changed(target, member.replica.id, Some(member)));
        let may_crowd = target.voting().count() < 3 || self.has_majority_on_one_node();
        let is_safe = |next: &Self| next.is_majority(&is_live) && (may_crowd || !next.has_majority_on_one_node());
        match additions.chain(removals).chain(second_votes).find(is_safe) {
            Some(members) => Move::Change(members),
            None if all_vote && !target.contains(leader) => Move::HandOver,
            None if all_joined && unwanted().next().is_none() => Move::Change(target.clone()),
            None => Move::Stay,
        }
    }

    fn changed(&self, target: &Self, id: ReplicaId, member: Option<Member>) -> Self {
        let mut list: Vec<_> = self.list.iter().copied().filter(|other| other.replica.id != id).chain(member).collect();
        list.sort_by_key(|member| {
            target.list.iter().position(|wanted| wanted.replica.id == member.replica.id).unwrap_or(usize::MAX)
        });
        Self { epoch: target.epoch, is_interim: true, least_term: target.least_term, list }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{DirectoryId, NodeId};

    fn members(epoch: u32, ids: &[u64], witness: Option<u64>) -> Members {
        let replica = |id: u64| Replica { id: ReplicaId(id), node: NodeId(id as i32 % 10), directory: DirectoryId(id) };
        Members::new(epoch, &ids.iter().copied().map(replica).collect::<Vec<_>>(), witness.map(replica))
    }

    /// The voters after each step, and whether the way ended in a hand-over.
    fn way(mut from: Members, target: &Members, down: u64) -> (Vec<Vec<u64>>, bool) {
        let mut steps = Vec::new();
        loop {
            match from.next_move(target, ReplicaId(1), |member| member.replica.id.0 != down, |id| id.0 != down) {
                Move::Change(next) => from = next,
                end => return (steps, matches!(end, Move::HandOver)),
            }
            steps.push(from.voting().map(|member| member.replica.id.0).collect());
        }
    }

    #[test]
    fn new_replica_votes_before_the_old_one_goes() {
        let expected = vec![vec![1, 2, 3], vec![1, 2, 4, 3], vec![1, 2, 4], vec![1, 2, 4]];
        assert_eq!(way(members(0, &[1, 2, 3], None), &members(1, &[1, 2, 4], None), 3), (expected, false));
    }

    #[test]
    fn wiped_node_never_has_two_votes() {
        let expected = vec![vec![1, 2, 3], vec![1, 2], vec![1, 2, 13], vec![1, 2, 13]];
        assert_eq!(way(members(0, &[1, 2, 3], None), &members(1, &[1, 2, 13], None), 3), (expected, false));
    }

    #[test]
    fn node_whose_leader_moves_between_folders_never_has_the_majority_while_others_move_too() {
        for target in [[11, 12, 13], [12, 11, 3], [11, 2, 13]] {
            let (steps, hands_over) = way(members(0, &[1, 2, 3], None), &members(1, &target, None), 0);
            let is_crowded = |voters: &Vec<u64>| 2 * voters.iter().filter(|id| *id % 10 == 1).count() > voters.len();
            assert!(hands_over && !steps.iter().any(is_crowded), "{steps:?}");
        }
    }

    #[test]
    fn witness_that_the_majority_needs_stays_until_its_successor_votes() {
        let target = members(1, &[1, 13], Some(12));
        let (steps, _) = way(members(0, &[1, 2], Some(3)), &target, 2);
        assert_eq!((&steps[1], steps.last().unwrap()), (&vec![1, 13, 2, 3], &vec![1, 13, 12]));
    }

    #[test]
    fn old_replica_stays_while_the_new_one_is_down() {
        assert_eq!(way(members(0, &[1, 2, 3], None), &members(1, &[1, 2, 4], None), 4), (vec![vec![1, 2, 3]], false));
    }

    #[test]
    fn leader_that_is_to_go_hands_over_last() {
        let expected = vec![vec![1], vec![2, 1]];
        assert_eq!(way(members(0, &[1], None), &members(1, &[2], None), 0), (expected, true));
    }

    #[test]
    fn older_target_moves_nothing() {
        assert_eq!(way(members(2, &[1, 2], Some(3)), &members(1, &[1], None), 0), (vec![], false));
    }
}
