//! When a replica stands for election. Groups are not ticked, so it does so only once it has given its leader up.

use std::time::Duration;

use raft::StateRole;

use super::group::{Env, Group, Neighbourhood};
use super::lead::Lead;
use super::members::Role;
use crate::peer::Say;
use crate::runtime::clock::Moment;
use crate::wire::{NodeId, ReplicaId};

/// Between the first attempts of one replica and the next, so that votes are seldom split.
const STAGGER: Duration = Duration::from_millis(150);
/// The same in a new group, whose preferred leader may not have heard of it yet.
const FIRST_STAGGER: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(50);
/// Retries double this many times, so that a slow disk has time to flush a vote.
const DOUBLINGS: u32 = 5;
/// What a candidate is given to win, once votes are being flushed.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(super) struct Election {
    pub leader_node: Option<NodeId>,
    due: Option<Moment>,
    attempts: u32,
}

impl Election {
    pub fn follow(&mut self, node: NodeId) {
        *self = Self { leader_node: Some(node), ..Self::default() };
    }

    /// Earlier failures say nothing once other nodes are up.
    pub fn hurry(&mut self) {
        (self.due, self.attempts) = (None, 0);
    }

    pub fn postpone(&mut self, now: Moment) {
        self.due = self.due.max(Some(now + PATIENCE * self.attempts.clamp(1, DOUBLINGS)));
    }
}

impl Group {
    /// Every follower must do this, or it would ignore the candidates. The vote is kept.
    pub(super) fn forget_leader(&mut self) {
        if self.node.raft.state == StateRole::Follower {
            self.node.raft.become_follower(self.node.raft.term, raft::INVALID_ID);
        }
        self.election = Election::default();
    }

    pub(super) fn may_lead(&self, around: &Neighbourhood) -> bool {
        let is_voter = self.members().get(self.replica()).is_some_and(|member| member.role == Role::Voter);
        let is_leaving = around.liveness.get(&around.node).is_some_and(|own| own.is_leaving);
        is_voter && !self.is_adrift && !around.is_stalled && !is_leaving
    }

    /// Records and heartbeats take different links. So a leader's last message may come after it was missed, or
    /// without its ever having been seen, and then no change in liveness follows that would have it forgotten.
    pub(super) fn has_live_leader(&self, around: &Neighbourhood) -> bool {
        let is_live = |node| match self.members().get(ReplicaId(self.node.raft.leader_id)) {
            Some(leader) => self.presence(leader, around).is_some(),
            None => around.liveness.contains_key(&node),
        };
        self.node.raft.leader_id != raft::INVALID_ID && self.election.leader_node.is_none_or(is_live)
    }

    pub(super) fn can_stand(&self, around: &Neighbourhood) -> bool {
        !self.has_live_leader(around) && self.may_lead(around) && self.has_live_majority(around)
    }

    pub(super) fn tick_election(&mut self, env: &mut Env<'_>) {
        if !self.can_stand(env.around) {
            return;
        }
        let (now, stagger) = (env.now.moment, if self.node.raft.term == 0 { FIRST_STAGGER } else { STAGGER });
        let ahead = self.members().with_role(Role::Voter).take_while(|member| member.replica.id != self.replica());
        let rank = ahead
            .filter(|member| self.presence(member, env.around).is_some_and(|presence| !presence.is_leaving))
            .count();
        // A candidate's log must be durable, which the library asserts of a sole voter.
        if *self.election.due.get_or_insert(now + stagger * rank as u32) > now || !self.flushing.is_empty() {
            return;
        }
        let retry = FIRST_RETRY * (1 << self.election.attempts.min(DOUBLINGS));
        self.election.due = Some(now + retry.mul_f32(1.0 + env.around.random.f32()));
        self.election.attempts += 1;
        self.node.campaign().expect("standing for election cannot fail");
    }

    /// Call it whenever the library may have made this replica the leader, or deposed it.
    pub(super) fn note_role(&mut self, env: &mut Env<'_>) {
        let is_leader = self.node.raft.state == StateRole::Leader;
        if is_leader && self.lead.is_none() {
            self.lead = Some(Box::new(Lead::default()));
            self.election = Election::default();
            self.track_followers(env.now.moment);
        } else if !is_leader && self.lead.take().is_some() {
            assert!(self.proposed.is_empty(), "proposals are journaled at once");
            self.cut_after(self.entries().last().0.index, env);
            self.has_news = true;
        }
    }

    pub(super) fn resign(&mut self, env: &mut Env<'_>) {
        self.node.raft.become_follower(self.node.raft.term, raft::INVALID_ID);
        self.note_role(env);
        for member in self.members().list.iter().filter(|member| member.replica.id != self.replica()) {
            self.send(member.replica.id, Say::Resign, env.around);
        }
    }
}
