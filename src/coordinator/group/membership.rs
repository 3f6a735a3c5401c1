//! The requests of the classic protocol: checked, then handed to their group, which may be of either kind.

use super::classic::{Claim, JoinRequest, JoinResult, Leaver, SyncRequest, SyncResult};
use super::consumer::ConsumerGroup;
use super::groups::Groups;
use super::ids::{GroupId, MemberId};
use super::limits::{MAX_PROTOCOLS, TEXT_MAX_BYTES};
use super::record::GroupRecord;
use crate::coordinator::Outcome;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;

impl Groups {
    /// The reply may be held until the round of joins ends.
    pub fn join(
        &mut self,
        group_id: &GroupId,
        request: JoinRequest,
        now: Now,
        reply: Reply<JoinResult>,
    ) -> Outcome<GroupRecord> {
        if let Err(code) = self.check_join(group_id, &request) {
            return Outcome::answer(reply, Err(code.into()));
        }
        let mut outcome = Outcome::default();
        if self.consumer.get(group_id).is_some_and(ConsumerGroup::is_empty) {
            self.make_classic(group_id, ConsumerGroup::vacated(now), now, &mut outcome);
        }
        match self.change_consumer(group_id, now, &mut outcome, |group, step| group.classic_join(&request, step)) {
            Some(result) => outcome.reply(reply, result),
            None => self.change_classic(group_id, now, &mut outcome, |group, step| group.join(request, reply, step)),
        }
        outcome
    }

    /// The reply may be held until the leader has sent the assignments.
    pub fn sync(
        &mut self,
        group_id: &GroupId,
        request: SyncRequest,
        now: Now,
        reply: Reply<SyncResult>,
    ) -> Outcome<GroupRecord> {
        if let Err(code) = check_named(group_id) {
            return Outcome::answer(reply, Err(code));
        }
        let mut outcome = Outcome::default();
        match self.change_consumer(group_id, now, &mut outcome, |group, step| group.classic_sync(&request, step)) {
            Some(result) => outcome.reply(reply, result),
            None => self.change_classic(group_id, now, &mut outcome, |group, step| group.sync(request, reply, step)),
        }
        outcome
    }

    pub fn heartbeat(
        &mut self,
        group_id: &GroupId,
        claim: &Claim,
        now: Now,
        reply: Reply<Result<(), ErrorCode>>,
    ) -> Outcome<GroupRecord> {
        let mut outcome = Outcome::default();
        let result = check_named(group_id).and_then(|()| {
            self.change_consumer(group_id, now, &mut outcome, |group, step| group.classic_heartbeat(claim, step))
                .unwrap_or_else(|| {
                    self.change_classic(group_id, now, &mut outcome, |it, step| it.heartbeat(claim, step))
                })
        });
        outcome.reply(reply, result);
        outcome
    }

    /// Answers with one code for each leaver, in order.
    pub fn leave(
        &mut self,
        group_id: &GroupId,
        leavers: &[Leaver],
        now: Now,
        reply: Reply<Result<Vec<ErrorCode>, ErrorCode>>,
    ) -> Outcome<GroupRecord> {
        let mut outcome = Outcome::default();
        let result = check_named(group_id).map(|()| {
            self.change_consumer(group_id, now, &mut outcome, |group, step| group.classic_leave(leavers, step))
                .unwrap_or_else(|| self.change_classic(group_id, now, &mut outcome, |it, step| it.leave(leavers, step)))
        });
        outcome.reply(reply, result);
        outcome
    }

    fn check_join(&self, group_id: &GroupId, request: &JoinRequest) -> Result<(), ErrorCode> {
        check_named(group_id)?;
        let profile = &request.profile;
        if !(self.config.min_session_timeout..=self.config.max_session_timeout).contains(&profile.session_timeout) {
            return Err(ErrorCode::InvalidSessionTimeout);
        }
        let member_id = request.member_id.as_ref().map(MemberId::as_str);
        let mut texts = profile.texts().chain([request.protocol_type.as_str()]).chain(member_id);
        if profile.protocols.len() > MAX_PROTOCOLS || texts.any(|text| text.len() > TEXT_MAX_BYTES) {
            return Err(ErrorCode::InvalidRequest);
        }
        if request.member_id.is_some() && !self.classic.contains_key(group_id) && !self.consumer.contains_key(group_id)
        {
            return Err(ErrorCode::UnknownMemberId);
        }
        self.check_room_for(group_id)
    }
}

/// The empty group id can commit and fetch offsets, for the sake of old clients, but can have no members.
pub(super) fn check_named(group_id: &GroupId) -> Result<(), ErrorCode> {
    if group_id.as_str().is_empty() { Err(ErrorCode::InvalidGroupId) } else { Ok(()) }
}
