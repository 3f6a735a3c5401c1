//! An operator's last resort: a stopped replica becomes its group's only member, with whatever it holds.

use super::arrival::Arrival;
use super::group::Group;
use super::members::{Member, Members, Role};
use crate::cluster::Replica;
use crate::runtime::clock::Now;
use crate::storage::{EntryId, Store, Vote};
use crate::wire::{NodeId, Term};

const TERMS_PER_STEP: u64 = 1024;
const HOUR_MS: i64 = 3_600_000;

impl Group {
    pub fn last_term(&self) -> Term {
        self.entries().last().0.term
    }

    pub fn other_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.members()
            .list
            .iter()
            .filter(|member| member.replica.id != self.replica())
            .map(|member| member.replica.node)
    }

    /// Witnesses do not count, since one that is ahead of the surviving data keeps it from being elected.
    pub fn is_lost_without(&self, nodes: &[NodeId]) -> bool {
        let is_lost = |member: &Member| nodes.contains(&member.replica.node);
        self.members().with_role(Role::Voter).any(is_lost)
            && !self.members().is_majority(|member| member.role == Role::Voter && !is_lost(member))
    }

    /// Journals the change, which takes effect at the next recovery. Every entry counts as committed.
    ///
    /// Terms must never fall, and the lost replicas may have reached one that this one never heard of. So the new term
    /// grows with the clock, far faster than elections raise it, and differs from any other node's.
    pub fn force(&self, own: Replica, store: &mut Store, now: Now) -> Term {
        let step = (self.term().0 / TERMS_PER_STEP + 2).max((now.wall_ms / HOUR_MS).unsigned_abs());
        let term = Term(step * TERMS_PER_STEP + u64::from(own.node.0.unsigned_abs()) % TERMS_PER_STEP);
        let last = self.entries().last().0.index;
        let arrival =
            Arrival { members: Members::sole_survivor(own, term), marks: store.log(own.id).marks(), state: None };
        let reaches = (EntryId { index: last.next(), term }, arrival.encode());
        store.journal_vote(own.id, Vote { term, voted_for: None });
        store.journal_shipment(own.id, last, None, Some(reaches), now);
        term
    }
}
