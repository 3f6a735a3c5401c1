//! A classic group's state and timers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::members::{Member, Members};
use super::messages::{JoinResult, SyncResult};
use crate::config::GroupConfig;
use crate::coordinator::group::gates::Gatekeeper;
use crate::coordinator::group::history::Round;
use crate::coordinator::group::ids::{Generation, GroupId, MemberId};
use crate::coordinator::group::record::GroupRecord;
use crate::coordinator::{Charge, Deadlines, Outcome, Room};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;

// What each takes in memory beside its texts. The first member brings a node of each of the group's trees.
const GROUP_BYTES: usize = 1024;
const TREES_BYTES: usize = 4096;
pub(super) const MEMBER_BYTES: usize = 768;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Empty,
    /// Waiting for the members to join.
    PreparingRebalance,
    /// Waiting for the leader to assign.
    CompletingRebalance,
    Stable,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Empty, Self::PreparingRebalance, Self::CompletingRebalance, Self::Stable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

/// What a group is lent while it handles one request or timeout.
pub struct Step<'a> {
    pub now: Now,
    pub config: &'a GroupConfig,
    pub room: &'a Room,
    pub random: &'a mut fastrand::Rng,
    pub gatekeeper: Gatekeeper<'a>,
    pub outcome: &'a mut Outcome<GroupRecord>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// The end of the wait for joins.
    Joins,
    /// The end of the wait for every member to ask for its assignment.
    Syncs,
    /// The end of a member's or a pending member's session.
    Session(MemberId),
}

/// An Empty group's first round waits for more members, and waits again for as long as they keep coming.
pub(super) struct InitialDelay {
    pub has_newcomer: bool,
    /// What the rebalance timeout leaves for further waits.
    pub remaining: Duration,
}

pub struct ClassicGroup {
    pub(super) id: GroupId,
    pub(super) state: State,
    pub(super) state_changed_at_ms: i64,
    pub(super) generation: Generation,
    pub(super) protocol_type: Option<String>,
    pub(super) protocol: Option<String>,
    pub(super) leader: Option<MemberId>,
    pub(super) members: Members,
    /// Ids that were handed out with MEMBER_ID_REQUIRED. A round of joins waits for them too.
    pub(super) pending: BTreeSet<MemberId>,
    pub(super) held_joins: BTreeMap<MemberId, Reply<JoinResult>>,
    pub(super) held_syncs: BTreeMap<MemberId, Reply<SyncResult>>,
    /// Members that have not asked for their assignment in this generation.
    pub(super) unsynced: BTreeSet<MemberId>,
    pub(super) initial_delay: Option<InitialDelay>,
    pub(super) timers: Deadlines<Timer>,
    pub round: Option<Box<Round>>,
    /// The log names this group, so only a tombstone ends it.
    pub(super) is_stored: bool,
    charge: Charge,
}

impl ClassicGroup {
    pub fn new(id: GroupId) -> Self {
        Self {
            id,
            state: State::Empty,
            state_changed_at_ms: 0,
            generation: Generation::default(),
            protocol_type: None,
            protocol: None,
            leader: None,
            members: Members::default(),
            pending: BTreeSet::new(),
            held_joins: BTreeMap::new(),
            held_syncs: BTreeMap::new(),
            unsynced: BTreeSet::new(),
            initial_delay: None,
            timers: Deadlines::new(),
            round: None,
            is_stored: false,
            charge: Charge::default(),
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn protocol_type(&self) -> Option<&str> {
        self.protocol_type.as_deref()
    }

    pub fn mark_stored(&mut self) {
        self.is_stored = true;
    }

    /// Call it after each change.
    pub fn pay(&mut self, room: &Room) {
        let texts = [Some(self.id.as_str()), self.protocol_type.as_deref(), self.protocol.as_deref()];
        let own_bytes = GROUP_BYTES + texts.into_iter().flatten().map(str::len).sum::<usize>();
        let count = self.members.len() + self.pending.len();
        // A tree that has been emptied keeps its first node.
        let trees_bytes = if count > 0 || self.protocol_type.is_some() { TREES_BYTES } else { 0 };
        let members_bytes = count * MEMBER_BYTES + self.members.size_bytes() + self.members.assigned_bytes();
        room.charge(&mut self.charge, own_bytes + trees_bytes + members_bytes);
    }

    /// Whether dropping the group would lose nothing.
    pub fn is_blank(&self) -> bool {
        !self.is_stored && self.state == State::Empty && self.pending.is_empty()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.timers.earliest()
    }

    pub fn handle_timeout(&mut self, step: &mut Step) {
        while let Some(timer) = self.timers.pop_due(step.now.moment) {
            match timer {
                Timer::Joins => self.end_wait_for_joins(step),
                Timer::Syncs => self.end_wait_for_syncs(step),
                Timer::Session(id) => self.end_session(&id, step),
            }
        }
    }

    pub(super) fn enter(&mut self, state: State, step: &Step) {
        self.state = state;
        self.state_changed_at_ms = step.now.wall_ms;
    }

    /// Removes every trace of a member or a pending member, and answers its held requests with the code.
    pub(super) fn remove(&mut self, id: &MemberId, code: ErrorCode, step: &mut Step) -> Option<Member> {
        if let Some(reply) = self.held_joins.remove(id) {
            step.outcome.reply(reply, Err(code.into()));
        }
        if let Some(reply) = self.held_syncs.remove(id) {
            step.outcome.reply(reply, Err(code));
        }
        self.pending.remove(id);
        self.unsynced.remove(id);
        self.timers.cancel(&Timer::Session(id.clone()));
        let member = self.members.remove(id);
        if self.leader.as_ref() == Some(id) {
            self.leader = self.members.ids().next().cloned();
        }
        member
    }
}
