//! What a leader knows of its followers: who answers, who is in sync, and who needs entries.

use std::time::Duration;

use raft::{Progress, ProgressState};

use super::entries::{Body, Held};
use super::group::{Env, Group, Neighbourhood, presence};
use super::members::{Member, Role};
use super::shipping::Shipping;
use crate::cluster::Replica;
use crate::runtime::clock::Moment;
use crate::wire::{Offset, RaftIndex, ReplicaId};

/// Applied entries that are kept for a slow follower. One that is further behind is caught up by offset.
const RETAINED_ENTRIES: u64 = 4096;

pub(super) struct Follower {
    pub member: Member,
    /// It has answered in this term, and since its node last came up.
    pub has_answered: bool,
    pub is_in_sync: bool,
    /// It has taken longer than `replica.lag.time.max.ms` to reach the mark.
    is_lagging: bool,
    /// The entry that it must reach to count as keeping up, and since when.
    mark: (RaftIndex, Moment),
    pub shipping: Option<Shipping>,
    /// All that it holds was shipped by this leader, in one go.
    pub is_copying: bool,
    /// It has said that its log is damaged, which holds until then.
    pub damaged_until: Option<Moment>,
}

#[derive(Default)]
pub(super) struct Followers(pub Vec<Follower>);

impl Followers {
    pub fn get(&self, id: ReplicaId) -> Option<&Follower> {
        self.0.iter().find(|follower| follower.member.replica.id == id)
    }

    pub fn get_mut(&mut self, id: ReplicaId) -> Option<&mut Follower> {
        self.0.iter_mut().find(|follower| follower.member.replica.id == id)
    }

    /// For a follower that does not seem to know its leader.
    pub fn ask_again(&mut self, id: ReplicaId) {
        self.get_mut(id).into_iter().for_each(|follower| follower.has_answered = false);
    }

    /// Forgets what was known of the followers on nodes that went or came. Returns whether any was in sync.
    pub fn doubt(&mut self, has_changed: impl Fn(Replica) -> bool) -> bool {
        let mut any_in_sync = false;
        for follower in self.0.iter_mut().filter(|follower| has_changed(follower.member.replica)) {
            any_in_sync |= follower.is_in_sync;
            (follower.has_answered, follower.is_in_sync, follower.shipping) = (false, false, None);
            (follower.is_copying, follower.damaged_until) = (false, None);
        }
        any_in_sync
    }
}

impl Group {
    pub(super) fn followers(&self) -> &[Follower] {
        self.lead.as_ref().map_or(&[], |lead| &lead.followers.0)
    }

    pub(super) fn progress(&self, id: ReplicaId) -> Option<&Progress> {
        self.node.raft.prs().get(id.0)
    }

    pub(super) fn matched(&self, id: ReplicaId) -> RaftIndex {
        RaftIndex(self.progress(id).map_or(0, |progress| progress.matched))
    }

    /// Brings the list into line with the members.
    pub(super) fn track_followers(&mut self, now: Moment) {
        let (own, mark) = (self.node.raft.id, (RaftIndex(self.node.raft.raft_log.last_index()), now));
        let (members, Some(lead)) = (&self.node.store().members, &mut self.lead) else { return };
        lead.followers.0.retain(|follower| members.contains(follower.member.replica.id));
        for member in members.list.iter().filter(|member| member.replica.id.0 != own).copied() {
            match lead.followers.get_mut(member.replica.id) {
                Some(follower) => follower.member = member,
                None => lead.followers.0.push(Follower {
                    member,
                    has_answered: false,
                    is_in_sync: false,
                    is_lagging: false,
                    mark,
                    shipping: None,
                    is_copying: false,
                    damaged_until: None,
                }),
            }
        }
    }

    /// `index` is set if the follower acknowledged entries.
    pub(super) fn handle_answer(&mut self, from: ReplicaId, index: Option<RaftIndex>, env: &Env<'_>) {
        let base = self.entries().base();
        let Some(follower) = self.lead.as_mut().and_then(|lead| lead.followers.get_mut(from)) else { return };
        follower.has_answered = true;
        let is_in_sync = follower.is_in_sync;
        let is_over = |shipping: &mut Shipping| {
            !matches!(shipping, Shipping::Clearing(_))
                && index.is_some_and(|index| index >= base.min(shipping.install().unwrap_or(base)))
        };
        if follower.shipping.take_if(is_over).is_some() {
            follower.is_copying = false;
            self.node.raft.send_append(from.0);
        }
        // A late rejection can move the library's next entry to one that the follower has.
        if let Some(progress) = self.node.raft.mut_prs().get_mut(from.0) {
            progress.next_idx = progress.next_idx.max(progress.matched + 1);
        }
        if !is_in_sync {
            self.review_followers(env, false);
        }
    }

    /// Decides who is in sync. The mark of one that is out moves only on a tick, or under load it could never reach it.
    pub(super) fn review_followers(&mut self, env: &Env<'_>, is_tick: bool) {
        let (log, now) = (&self.node.raft.raft_log, env.now.moment);
        let (last, committed) = (RaftIndex(log.last_index()), RaftIndex(log.committed));
        let Some(lead) = &mut self.lead else { return };
        for follower in &mut lead.followers.0 {
            let matched = RaftIndex(
                self.node.raft.prs().get(follower.member.replica.id.0).map_or(0, |progress| progress.matched),
            );
            let (is_live, was_in_sync) =
                (presence(self.key, &self.gone, &follower.member, env.around).is_some(), follower.is_in_sync);
            if is_live && follower.has_answered && follower.shipping.is_none() && matched >= follower.mark.0 {
                (follower.is_in_sync, follower.is_lagging, follower.mark) = (true, false, (last, now));
            } else if !is_live || now.since(follower.mark.1) > env.around.lag_max {
                (follower.is_in_sync, follower.is_lagging) = (false, true);
            }
            if !follower.is_in_sync && (is_tick || !follower.has_answered) {
                follower.mark.0 = follower.mark.0.max(committed);
            }
            self.has_news |= follower.is_in_sync != was_in_sync;
        }
    }

    /// The longest that a live follower with a vote and data has been short of its mark.
    pub fn longest_lag(&self, around: &Neighbourhood, now: Moment) -> Duration {
        let is_behind = |follower: &&Follower| {
            follower.member.role == Role::Voter
                && self.matched(follower.member.replica.id) < follower.mark.0
                && self.presence(&follower.member, around).is_some()
        };
        self.followers().iter().filter(is_behind).map(|follower| now.since(follower.mark.1)).max().unwrap_or_default()
    }

    /// A witness gets entries only while the replicas with data cannot commit by themselves. If it ran ahead of a
    /// follower that was merely slow and the leader died, nobody could be elected.
    pub(super) fn is_held_witness(&self, member: &Member, around: &Neighbourhood) -> bool {
        let can_commit = |voter: &Member| {
            let follower = self.followers().iter().find(|follower| follower.member == *voter);
            let keeps_up = |follower: &Follower| !follower.is_lagging && follower.shipping.is_none();
            voter.role == Role::Voter
                && follower.is_none_or(|follower| keeps_up(follower) && self.presence(voter, around).is_some())
        };
        member.role == Role::Witness && (self.members().is_majority(can_commit) || self.is_leaving_a_pair())
    }

    /// Whether the leader was elected with its own removal in its log, from two replicas and a witness. If it committed
    /// that with the witness and went, the other replica could never get the witness's vote.
    fn is_leaving_a_pair(&self) -> bool {
        let removes_leader = |held: &Held| matches!(&held.body, Body::Members(next) if !next.contains(self.replica()));
        self.node.raft.has_pending_conf()
            && self.members().voting().count() == 3
            && self.entries().unapplied().any(removes_leader)
    }

    /// Whether writes go on however slowly this follower is caught up.
    pub fn can_wait_for(&self, id: ReplicaId, around: &Neighbourhood) -> bool {
        let is_voter = self.members().get(id).is_some_and(|member| member.role == Role::Voter);
        let can_commit = |member: &Member| match member.role {
            Role::Witness => self.presence(member, around).is_some(),
            _ => self.is_in_sync(member.replica.id),
        };
        !self.is_in_sync(id) && (!is_voter || self.members().is_majority(can_commit))
    }

    pub(super) fn takes_entries(&self, member: &Member, around: &Neighbourhood) -> bool {
        let is_shipping =
            self.followers().iter().any(|follower| follower.member == *member && follower.shipping.is_some());
        !is_shipping && self.presence(member, around).is_some() && !self.is_held_witness(member, around)
    }

    /// Stops appends to a follower until its next answer to a ping.
    pub(super) fn pause(&mut self, id: ReplicaId) {
        if let Some(progress) = self.node.raft.mut_prs().get_mut(id.0) {
            if progress.state != ProgressState::Probe {
                progress.become_probe();
            }
            progress.pause();
        }
    }

    /// Whether a follower has all that it is going to get.
    pub(super) fn is_settled(&self, follower: &Follower, around: &Neighbourhood) -> bool {
        let log = &self.node.raft.raft_log;
        let has_all =
            |progress: &Progress| progress.matched == log.last_index() && progress.committed_index >= log.committed;
        let is_level = follower.is_in_sync && self.progress(follower.member.replica.id).is_none_or(has_all);
        self.presence(&follower.member, around).is_none()
            || (follower.has_answered
                && follower.shipping.is_none()
                && follower.damaged_until.is_none()
                && (is_level || self.is_held_witness(&follower.member, around)))
    }

    /// The entries after this one are still to be sent to somebody.
    pub(super) fn needed_after(&self, around: &Neighbourhood) -> RaftIndex {
        let applied = self.applied().index;
        let reached = self.followers().iter().filter_map(|follower| match &follower.shipping {
            Some(shipping) => shipping.install(),
            None => self.takes_entries(&follower.member, around).then(|| self.matched(follower.member.replica.id)),
        });
        reached.fold(applied, RaftIndex::min).max(RaftIndex(applied.0.saturating_sub(RETAINED_ENTRIES)))
    }

    /// Up to where this many nodes hold the batches on their disks, the leader's among them.
    pub fn held_by(&self, replica_count: usize) -> Option<Offset> {
        let applied = self.applied().index;
        let matched = |follower: &Follower| self.matched(follower.member.replica.id).min(applied);
        let holds = |index, follower: &Follower| follower.member.role != Role::Witness && matched(follower) >= index;
        let is_held = |index: &RaftIndex| self.node_count(|follower| holds(*index, follower)) >= replica_count;
        self.entries().end_at(self.followers().iter().map(matched).chain([applied]).filter(is_held).max()?)
    }

    /// The nodes of the leader and of the voters with data that keep up with it.
    pub fn in_sync_count(&self) -> usize {
        self.node_count(|follower| follower.is_in_sync && follower.member.role == Role::Voter)
    }

    /// The leader's node and those of some followers. One that is moving a replica between its folders counts once.
    fn node_count(&self, counts: impl Fn(&Follower) -> bool) -> usize {
        let (own, all) = (self.members().get(self.replica()).map(|own| own.replica.node), self.followers());
        let is_first = |(place, follower): &(usize, &Follower)| {
            let node = follower.member.replica.node;
            Some(node) != own && !all[..*place].iter().any(|other| other.member.replica.node == node && counts(other))
        };
        1 + all.iter().enumerate().filter(|(_, follower)| counts(follower)).filter(is_first).count()
    }
}
