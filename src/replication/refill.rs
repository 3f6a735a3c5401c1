//! A replica whose segments are damaged empties its log, and gets a full copy.
//!
//! It keeps its id, its vote and its last entry's place, so it goes on refusing a candidate that lacks what it had.
//! The leader allows it only after reading its own log through, and while every other member is up and in sync.

use std::time::Duration;

use super::catch_up::MAX_START;
use super::followers::Follower;
use super::group::{Env, Group};
use super::members::Role;
use super::messages;
use super::shipping::Shipping;
use crate::peer::Say;
use crate::runtime::clock::Moment;
use crate::storage::EntryId;
use crate::wire::{Offset, ReplicaId, Term};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(1);
/// A follower that has stopped complaining is taken to be sound: retention may have removed the damage.
const COMPLAINT_HOLDS: Duration = Duration::from_secs(3);
const ORDER_INTERVAL: Duration = Duration::from_millis(100);

/// When the leader of which term was last told.
#[derive(Default)]
pub(super) struct Complaint(Option<(Term, Moment)>);

impl Group {
    /// The store has found damage in this replica's log.
    pub fn handle_damage(&mut self) {
        self.complaint.get_or_insert_default();
    }

    /// A new leader hears it ahead of any acknowledgement, so that it never hands over to this replica.
    pub(super) fn complain(&mut self, env: &mut Env<'_>) {
        let (replica, term, now) = (self.replica(), self.term(), env.now.moment);
        self.complaint.take_if(|_| !env.store.log(replica).is_damaged());
        let leader = Some(ReplicaId(self.node.raft.leader_id)).filter(|leader| leader.0 != 0 && *leader != replica);
        if let (Some(complaint), Some(leader)) = (&mut self.complaint, leader)
            && complaint.0.is_none_or(|(told_in, at)| told_in != term || now.since(at) >= COMPLAINT_INTERVAL)
        {
            complaint.0 = Some((term, now));
            self.send(leader, Say::Damaged, env.around);
        }
    }

    pub(super) fn handle_complaint(&mut self, from: ReplicaId, now: Moment) {
        if let Some(follower) = self.lead.as_mut().and_then(|lead| lead.followers.get_mut(from)) {
            follower.damaged_until = Some(now + COMPLAINT_HOLDS);
        }
    }

    /// On the leader's tick. One follower at a time is refilled.
    pub(super) fn advance_refills(&mut self, env: &mut Env<'_>) {
        let now = env.now.moment;
        for place in 0..self.followers().len() {
            let follower = &self.followers()[place];
            let (id, shipping) = (follower.member.replica.id, follower.shipping);
            let is_damaged = follower.damaged_until.is_some_and(|until| now < until);
            let is_clearing = matches!(shipping, Some(Shipping::Clearing(_)));
            let is_due = is_damaged && self.can_do_without(id, env) && env.store.vouch(self.replica(), now);
            let order = Say::Refill { applied: self.applied(), start: env.store.log(self.replica()).start_offset() };
            let Some(follower) = self.lead.as_mut().and_then(|lead| lead.followers.get_mut(id)) else { continue };
            follower.damaged_until.take_if(|_| !is_damaged);
            if is_due && !matches!(shipping, Some(Shipping::Clearing(next)) if now < next) {
                follower.shipping = Some(Shipping::Clearing(now + ORDER_INTERVAL));
                self.has_news |= std::mem::take(&mut follower.is_in_sync);
                self.send(id, order, env.around);
            } else if is_clearing && !is_due {
                follower.shipping = Some(Shipping::Unasked);
            }
        }
    }

    fn can_do_without(&self, id: ReplicaId, env: &Env<'_>) -> bool {
        let holds_all = |other: &Follower| {
            self.presence(&other.member, env.around).is_some()
                && (other.member.role != Role::Voter || (other.is_in_sync && other.shipping.is_none()))
        };
        self.leading_term().is_some()
            && !self.is_handing_over()
            && self.followers().iter().filter(|other| other.member.replica.id != id).all(holds_all)
    }

    /// It gives up no entry that a commit may still count on: either it has applied all, or it lacks the leader's applied
    /// entry, as in catch-up.
    pub(super) fn refill(
        &mut self,
        leader: (ReplicaId, Term),
        leaders_entry: EntryId,
        start: Offset,
        env: &mut Env<'_>,
    ) -> bool {
        if !messages::is_possible(leaders_entry, leader.1) || !(0..MAX_START).contains(&start.0) {
            return false;
        }
        let is_safe = self.entries().last().0 == self.applied() || !self.has_entry(leaders_entry);
        if is_safe && self.is_quiet_in(leader.1) && env.store.log(self.replica()).is_damaged() {
            tracing::warn!(
                "{:?} is emptied, and filled again from its leader",
                env.store.log(self.replica()).name().folder()
            );
            self.empty_log(start, env);
        }
        true
    }
}
