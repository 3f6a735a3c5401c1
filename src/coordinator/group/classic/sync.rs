//! SyncGroup: the leader's assignments reach the members.

use std::collections::BTreeMap;
use std::mem;

use bytes::Bytes;

use super::group::{ClassicGroup, State, Step, Timer};
use super::messages::{SyncRequest, SyncResult, Synced};
use crate::coordinator::group::ids::MemberId;
use crate::coordinator::group::limits::ASSIGNMENTS_MAX_BYTES;
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;
use crate::wire::insight::CauseKind;

impl ClassicGroup {
    pub fn sync(&mut self, request: SyncRequest, reply: Reply<SyncResult>, step: &mut Step) {
        let id = match self.check_sync(&request) {
            Ok(id) => id,
            Err(code) => return step.outcome.reply(reply, Err(code)),
        };
        self.unsynced.remove(&id);
        if self.unsynced.is_empty() {
            self.timers.cancel(&Timer::Syncs);
        }
        if self.state == State::Stable {
            return step.outcome.reply(reply, Ok(self.synced(&id)));
        }
        if let Some(superseded) = self.held_syncs.insert(id.clone(), reply) {
            step.outcome.reply(superseded, Err(ErrorCode::RebalanceInProgress));
        }
        if self.leader == Some(id) {
            self.assign(request.assignments, step);
        }
    }

    pub(super) fn end_wait_for_syncs(&mut self, step: &mut Step) {
        for id in mem::take(&mut self.unsynced) {
            self.expel(
                &id,
                CauseKind::MissedRejoin,
                "a member did not ask for its assignment within the rebalance timeout",
                step,
            );
        }
    }

    /// Answers each with its assignment, or all with the error. A member cannot heartbeat while it waits.
    pub(super) fn answer_held_syncs(&mut self, error: Option<ErrorCode>, step: &mut Step) {
        for (id, reply) in mem::take(&mut self.held_syncs) {
            step.outcome.reply(reply, error.map_or_else(|| Ok(self.synced(&id)), Err));
            self.extend_session(&id, step);
        }
    }

    fn check_sync(&self, request: &SyncRequest) -> Result<MemberId, ErrorCode> {
        let id = self.check_claim(&request.claim)?;
        let differs = |claimed: &Option<String>, own: &Option<String>| {
            claimed.as_ref().zip(own.as_ref()).is_some_and(|(claimed, own)| claimed != own)
        };
        if differs(&request.protocol_type, &self.protocol_type) || differs(&request.protocol, &self.protocol) {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        if self.state == State::PreparingRebalance { Err(ErrorCode::RebalanceInProgress) } else { Ok(id) }
    }

    fn assign(&mut self, mut assignments: BTreeMap<MemberId, Bytes>, step: &mut Step) {
        assignments.retain(|id, _| self.members.get(id).is_some());
        if !self.has_room_for_assignments(assignments.values().map(Bytes::len).sum(), step) {
            self.answer_held_syncs(Some(ErrorCode::UnknownServerError), step);
            self.note(CauseKind::LimitReached, None, step);
            return self.rebalance("its assignments are too large", step);
        }
        if self.has_gates() {
            step.gatekeeper.narrow_packed(&mut assignments, step.outcome);
        } else {
            step.gatekeeper.withhold_nothing(step.outcome);
        }
        self.members.assign(assignments);
        self.enter(State::Stable, step);
        self.store(step);
        self.answer_held_syncs(None, step);
    }

    fn has_room_for_assignments(&self, size_bytes: usize, step: &Step) -> bool {
        if size_bytes > ASSIGNMENTS_MAX_BYTES {
            tracing::warn!(
                "group {:?} cannot store its assignments: they exceed {ASSIGNMENTS_MAX_BYTES} bytes; split the group",
                self.id
            );
            return false;
        }
        let fits = step.room.fits_growth(size_bytes);
        if !fits {
            step.room.report_refusal(format_args!("the assignments of group {:?}", self.id));
        }
        fits
    }

    fn synced(&self, id: &MemberId) -> Synced {
        Synced {
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            assignment: self.members.get(id).map(|member| member.assignment.clone()).unwrap_or_default(),
        }
    }
}
