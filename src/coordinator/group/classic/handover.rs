//! A classic group's side of a change to the consumer protocol and back.

use std::mem;

use bytes::Bytes;

use super::group::{ClassicGroup, Step};
use super::messages::Profile;
use crate::coordinator::group::ids::{Generation, MemberId};
use crate::coordinator::group::record::GroupRecord;
use crate::wire::ErrorCode;
use crate::wire::insight::CauseKind;

impl ClassicGroup {
    pub fn generation(&self) -> Generation {
        self.generation
    }

    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    /// Each member, with its assignment.
    pub fn roster(&self) -> Vec<(&MemberId, &Profile, &Bytes)> {
        self.members.iter().map(|(id, member)| (id, &member.profile, &member.assignment)).collect()
    }

    /// Sends those that wait on to the consumer group that takes this one's place.
    pub fn disband(&mut self, step: &mut Step) {
        for reply in mem::take(&mut self.held_joins).into_values() {
            step.outcome.reply(reply, Err(ErrorCode::RebalanceInProgress.into()));
        }
        self.answer_held_syncs(Some(ErrorCode::RebalanceInProgress), step);
        self.round = None;
        step.outcome.record(GroupRecord::ClassicGroup(self.id.clone(), None));
    }

    /// A group that was a consumer group is stored without a leader, so that a failover cannot skip this rebalance.
    pub(super) fn find_leader(&mut self, step: &mut Step) {
        if self.leader.is_none() && !self.members.is_empty() {
            self.leader = self.members.ids().next().cloned();
            self.assign_again(CauseKind::ProtocolChanged, step);
        }
    }
}
