//! A member's session: heartbeats and commits extend it, leaving and silence end it.

use super::group::{ClassicGroup, State, Step, Timer};
use super::messages::{Claim, Leaver};
use crate::coordinator::group::ids::MemberId;
use crate::wire::ErrorCode;
use crate::wire::insight::CauseKind;

impl ClassicGroup {
    pub fn heartbeat(&mut self, claim: &Claim, step: &mut Step) -> Result<(), ErrorCode> {
        let id = self.check_claim(claim)?;
        self.extend_session(&id, step);
        if self.state == State::PreparingRebalance { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    /// An Empty group takes commits from outside. Any other takes them from members that hold an assignment.
    pub fn admit_commit(&mut self, claim: &Claim, step: &mut Step) -> Result<(), ErrorCode> {
        if claim.generation.is_none() && self.state == State::Empty {
            return Ok(());
        }
        let id = self.check_claim(claim)?;
        if self.state == State::CompletingRebalance {
            return Err(ErrorCode::RebalanceInProgress);
        }
        self.extend_session(&id, step);
        Ok(())
    }

    /// A producer is no member, so it extends no session. An old one cannot say whose offsets it commits.
    pub fn admit_staging(&self, claim: &Claim) -> Result<(), ErrorCode> {
        if *claim == Claim::default() || (claim.generation.is_none() && self.state == State::Empty) {
            return Ok(());
        }
        self.check_claim(claim).map(drop)
    }

    /// All leave before the group reacts, so that no generation is formed with some of them.
    pub fn leave(&mut self, leavers: &[Leaver], step: &mut Step) -> Vec<ErrorCode> {
        let members_before = self.members.len();
        let remove = |leaver: &Leaver| match self.identify_leaver(leaver) {
            Ok(id) => {
                self.note(CauseKind::Left, Some((&id, leaver.reason.as_deref())), step);
                self.remove(&id, ErrorCode::UnknownMemberId, step);
                ErrorCode::None
            }
            Err(code) => code,
        };
        let codes = leavers.iter().map(remove).collect();
        if self.members.len() < members_before {
            self.rebalance("a member left", step);
        } else {
            self.end_round_if_all_joined(step);
        }
        codes
    }

    pub(super) fn check_claim(&self, claim: &Claim) -> Result<MemberId, ErrorCode> {
        let id = self.members.identify(claim.member_id.as_ref(), claim.instance_id.as_ref())?;
        if claim.generation == Some(self.generation) { Ok(id) } else { Err(ErrorCode::IllegalGeneration) }
    }

    pub(super) fn extend_session(&mut self, id: &MemberId, step: &Step) {
        if let Some(member) = self.members.get(id) {
            self.timers.set(Timer::Session(id.clone()), step.now.moment + member.profile.session_timeout);
        }
    }

    pub(super) fn end_session(&mut self, id: &MemberId, step: &mut Step) {
        // A member that waits for the coordinator cannot heartbeat. The answer starts its session again.
        let is_waiting = self.held_joins.contains_key(id) || self.held_syncs.contains_key(id);
        if !is_waiting || self.members.get(id).is_some_and(|member| member.is_new) {
            self.expel(id, CauseKind::SessionTimedOut, "a member's session timed out", step);
        }
    }

    /// Removes a member or a pending member, and lets the rest go on without it.
    pub(super) fn expel(&mut self, id: &MemberId, cause: CauseKind, reason: &str, step: &mut Step) {
        self.note(cause, Some((id, None)), step);
        if self.remove(id, ErrorCode::UnknownMemberId, step).is_some() {
            tracing::info!("group {:?} drops {id:?}: {reason}", self.id);
            self.rebalance(reason, step);
        } else {
            self.end_round_if_all_joined(step);
        }
    }

    fn identify_leaver(&self, leaver: &Leaver) -> Result<MemberId, ErrorCode> {
        match (&leaver.member_id, &leaver.instance_id) {
            (None, Some(instance_id)) => self.members.holder_of(instance_id).cloned().ok_or(ErrorCode::UnknownMemberId),
            (Some(id), _) if self.pending.contains(id) => Ok(id.clone()),
            (id, instance_id) => self.members.identify(id.as_ref(), instance_id.as_ref()),
        }
    }
}
