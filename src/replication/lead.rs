//! A leader's duties besides entries: pings, changes of members, handing over, and confirming that it still leads.

use std::sync::Arc;
use std::time::Duration;

use raft::ReadState;
use smallvec::SmallVec;

use super::entries::Body;
use super::followers::Followers;
use super::group::{Env, Group, Neighbourhood};
use super::members::{Member, Move, Role};
use super::messages;
use crate::runtime::clock::Moment;
use crate::storage::{RoundNumber, ShardKey};
use crate::wire::{NodeId, ReplicaId, Term};

const PING_INTERVAL: Duration = Duration::from_millis(100);
/// Writes are refused during a hand-over, so one that does not finish is given up, and not tried again at once.
const HANDOVER_LIMIT: Duration = Duration::from_secs(1);
const HANDOVER_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Lead {
    pub followers: Followers,
    /// The round that makes its own term and vote durable.
    pub vote_round: RoundNumber,
    next_ping: Moment,
    /// To whom, and until when.
    handover: Option<(ReplicaId, Moment)>,
    next_handover: Moment,
    asked_round: u64,
    confirmed_round: u64,
}

/// What a leader announces.
pub struct Standing {
    pub term: Term,
    pub in_sync: SmallVec<[NodeId; 3]>,
    /// The epoch of the assignment, once the group has just its members.
    pub settled_epoch: Option<u32>,
    /// The term in which an operator made it the only member, until the assignment says so.
    pub forced_in: Option<Term>,
}

impl Group {
    pub fn standing(&self) -> Option<Standing> {
        let term = self.leading_term()?;
        let in_sync = self.members().with_role(Role::Voter).filter(|member| self.is_in_sync(member.replica.id));
        let settled_epoch = (self.target.as_ref() == Some(self.members())).then_some(self.members().epoch);
        let forced_in = self.forced_in();
        let mut nodes = SmallVec::new();
        // A node has two voters while it moves a replica between its folders.
        for node in in_sync.map(|member| member.replica.node) {
            nodes.extend((!nodes.contains(&node)).then_some(node));
        }
        Some(Standing { forced_in, term, in_sync: nodes, settled_epoch })
    }

    fn forced_in(&self) -> Option<Term> {
        Some(self.members().least_term)
            .filter(|term| self.target.as_ref().is_some_and(|target| target.least_term < *term))
    }

    /// Another replica may have been forced too, and the controller keeps only one. The metadata log cannot wait for that.
    pub fn awaits_controller(&self) -> bool {
        self.forced_in().is_some() && self.key != ShardKey::METADATA
    }

    pub fn is_in_sync(&self, id: ReplicaId) -> bool {
        id == self.replica()
            || self.lead.as_ref().and_then(|lead| lead.followers.get(id)).is_some_and(|follower| follower.is_in_sync)
    }

    /// Its owner must propose what it has appended, and append no more.
    pub fn is_handing_over(&self) -> bool {
        self.lead.as_ref().is_some_and(|lead| lead.handover.is_some())
    }

    /// Hands over to the preferred leader, if that is another replica, and is in sync and fit.
    pub fn prefer(&mut self, env: &Env<'_>) {
        let preferred = self.target.as_ref().and_then(|target| target.list.first()).map(|member| member.replica.id);
        self.hand_over(|group, member| Some(member.replica.id) == preferred && group.is_fit(member, env), env);
    }

    /// Whether a member could serve all its records, and take more.
    fn is_fit(&self, member: &Member, env: &Env<'_>) -> bool {
        let is_damaged = match self.lead.as_ref().and_then(|lead| lead.followers.get(member.replica.id)) {
            Some(follower) => follower.damaged_until.is_some(),
            None => self.complaint.is_some() && env.store.log(self.replica()).is_damaged(),
        };
        !is_damaged && !self.is_full(member, env.around)
    }

    fn is_full(&self, member: &Member, around: &Neighbourhood) -> bool {
        let directory = || self.presence(member, around)?.directory(member.replica.directory);
        around.has_full_directory && self.key != ShardKey::METADATA && directory().is_some_and(|it| it.is_full)
    }

    /// Whether full disks leave too few members to commit batches. Those would then hold up the commands that free space.
    pub fn lacks_room(&self, around: &Neighbourhood) -> bool {
        let is_full = |member: &Member| member.role != Role::Witness && self.is_full(member, around);
        around.has_full_directory
            && self.members().voting().any(is_full)
            && !self.members().is_majority(|member| !is_full(member) && self.presence(member, around).is_some())
    }

    /// Whether another replica could refill this one.
    pub fn has_peers(&self) -> bool {
        self.members().with_role(Role::Voter).count() > 1
    }

    /// Asks a majority whether this replica still leads. `None` if there is nobody to ask, and otherwise a number for
    /// [`Self::is_confirmed`].
    pub fn confirm(&mut self) -> Option<u64> {
        self.leading_term().filter(|_| self.members().voting().count() > 1)?;
        let lead = self.lead.as_mut()?;
        lead.asked_round += 1;
        self.node.read_index(messages::encode_round(lead.asked_round));
        Some(lead.asked_round)
    }

    pub fn is_confirmed(&self, round: u64) -> bool {
        self.lead.as_ref().is_some_and(|lead| lead.confirmed_round >= round)
    }

    pub(super) fn note_confirmations(&mut self, states: &[ReadState]) {
        if let (Some(lead), Some(round)) =
            (&mut self.lead, states.last().and_then(|state| messages::decode_round(&state.request_ctx)))
        {
            lead.confirmed_round = round;
        }
    }

    pub(super) fn lead_is_restless(&self, around: &Neighbourhood) -> bool {
        let Some(lead) = self.lead.as_ref().filter(|lead| !lead.followers.0.is_empty()) else { return false };
        lead.handover.is_some()
            || lead.next_handover > lead.next_ping
            || lead.confirmed_round < lead.asked_round
            || !lead.followers.0.iter().all(|follower| self.is_settled(follower, around))
    }

    pub(super) fn tick_lead(&mut self, env: &mut Env<'_>) {
        if self.members().voting().count() > 1 && (env.around.is_stalled || !self.has_live_majority(env.around)) {
            return self.resign(env);
        }
        self.review_followers(env, true);
        self.retry_shipping(env.now.moment);
        self.advance_refills(env);
        let (now, is_restless) = (env.now.moment, self.lead_is_restless(env.around));
        let Some(lead) = &mut self.lead else { return };
        if lead.handover.take_if(|(_, deadline)| *deadline <= now).is_some() {
            (lead.next_handover, self.has_news) = (now + HANDOVER_PAUSE, true);
            self.node.raft.abort_leader_transfer();
        }
        // Nothing else sends a lost append again, or tells followers of the last commit.
        if is_restless && lead.next_ping <= now {
            lead.next_ping = now + PING_INTERVAL;
            self.node.ping();
        }
    }

    /// After the library's work is done, and with every appended batch proposed if it is handing over.
    pub(super) fn advance_lead(&mut self, env: &mut Env<'_>) {
        self.give_up_on_removed_successor();
        if !self.is_leader()
            || (self.members().list.len() == 1
                && self.target.as_ref().is_none_or(|target| Arc::ptr_eq(target, self.members())))
        {
            return;
        }
        if self.has_news {
            self.track_followers(env.now.moment);
        }
        self.start_shipping(env);
        if let Some((successor, _)) = self.lead.as_ref().and_then(|lead| lead.handover) {
            // Only once all has been applied, so that no write is left with an unknown outcome.
            let last = self.entries().last();
            let is_drained = last.0 == self.applied() && last.1 == env.store.log(self.replica()).end_offset();
            if is_drained && self.matched(successor) == last.0.index && self.node.raft.lead_transferee.is_none() {
                self.node.transfer_leader(successor.0);
            }
        } else if env.around.liveness.get(&env.around.node).is_some_and(|own| own.is_leaving) {
            self.hand_over(|_, _| true, env);
        } else {
            if (self.complaint.is_some() || env.around.has_full_directory)
                && self.members().get(self.replica()).is_some_and(|own| !self.is_fit(own, env))
            {
                self.hand_over(|group, member| group.is_fit(member, env), env);
            }
            if !self.is_handing_over() {
                self.move_members(env);
            }
        }
    }

    /// Its removal may have been under way when the hand-over began, and a group of one has no tick to end that.
    fn give_up_on_removed_successor(&mut self) {
        let (members, Some(lead)) = (&self.node.store().members, &mut self.lead) else { return };
        if lead.handover.take_if(|(successor, _)| !members.contains(*successor)).is_some() {
            self.has_news = true;
            self.node.raft.abort_leader_transfer();
        }
    }

    fn move_members(&mut self, env: &Env<'_>) {
        let Some(target) = self.target.clone().filter(|target| !Arc::ptr_eq(target, self.members())) else { return };
        // A change that is proposed while another is pending would become a no-op.
        if self.leading_term().is_none() || self.node.raft.has_pending_conf() {
            return;
        }
        let is_live =
            |member: &Member| member.replica.id == self.replica() || self.presence(member, env.around).is_some();
        match self.members().next_move(&target, self.replica(), is_live, |id| self.is_in_sync(id)) {
            Move::Change(members) => self.propose_body(Body::Members(members.into())),
            Move::HandOver => self.hand_over(|_, member| target.contains(member.replica.id), env),
            Move::Stay => {}
        }
    }

    fn hand_over(&mut self, is_wanted: impl Fn(&Self, &Member) -> bool, env: &Env<'_>) {
        let now = env.now.moment;
        let can_take_over = |member: &&Member| {
            let stays = self.presence(member, env.around).is_some_and(|presence| !presence.is_leaving);
            member.replica.id != self.replica()
                && is_wanted(self, member)
                && stays
                && self.is_in_sync(member.replica.id)
        };
        let successor =
            self.members().with_role(Role::Voter).find(can_take_over).filter(|_| self.leading_term().is_some());
        if let (Some(successor), Some(lead)) = (successor.map(|member| member.replica.id), &mut self.lead)
            && lead.handover.is_none()
            && lead.next_handover <= now
        {
            (lead.handover, self.has_news) = (Some((successor, now + HANDOVER_LIMIT)), true);
        }
    }
}
