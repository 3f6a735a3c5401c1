//! Members that speak the classic protocol inside a consumer group.
//!
//! Each has rounds of its own, with no leader: a heartbeat tells it to join, the join moves it towards its target,
//! and the sync hands over the assignment. Its generation is its member epoch.

use super::embedded::{self, Named, PROTOCOL_TYPE};
use super::fencing::claimed_epoch;
use super::group::{ConsumerGroup, Step, Timer};
use super::record::{ClassicTerms, ConsumerRecord, Partitions, Progress, Stage, TopicPartition};
use crate::coordinator::group::classic::{
    Claim, JoinRefusal, JoinRequest, JoinResult, Joined, Leaver, Profile, SyncRequest, SyncResult, Synced,
};
use crate::coordinator::group::ids::{Generation, MemberId};
use crate::coordinator::group::limits::MEMBERS_MAX_BYTES;
use crate::wire::ErrorCode;
use crate::wire::insight::CauseKind;

impl ConsumerGroup {
    pub fn classic_join(&mut self, request: &JoinRequest, step: &mut Step) -> JoinResult {
        let Profile { instance_id, client_id, protocols, .. } = &request.profile;
        self.check_classic_protocols(request, step)?;
        let (profile, owned) =
            embedded::read_member(&request.profile, step.image).ok_or(ErrorCode::InconsistentGroupProtocol)?;
        let prefix = instance_id.as_ref().map_or(client_id.as_str(), |instance_id| instance_id.as_str());
        let id = request.member_id.clone().unwrap_or_else(|| MemberId::generate(prefix, step.random));
        let seat = match (&request.member_id, instance_id) {
            (None, None) if request.can_take_member_id_first => return Err(JoinRefusal::MemberIdRequired(id)),
            (None, Some(instance_id)) => self.members.holder_of(instance_id).cloned(),
            (Some(_), Some(_)) => Some(self.members.identify(Some(&id), instance_id.as_ref())?),
            (_, None) => self.members.profile(&id).map(|_| id.clone()),
        };
        let is_resubscribed = self
            .enrol((&id, request.reason.as_deref()), profile, seat.as_ref(), step)
            .map_err(|refusal| refusal.code)?;
        self.keep_up(step);
        let owned = self.may_own(&id, owned, step);
        self.reconcile(&id, Some(&owned), is_resubscribed, step);
        self.extend_session(&id, step);
        self.start_rebalance_timer(&id, step);
        Ok(Joined {
            generation: Generation(self.members.progress(&id).epoch.unwrap_or_default().0),
            member_id: id,
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol: protocols.first().map(|protocol| protocol.name.clone()),
            leader: None,
            skip_assignment: false,
            members: Vec::new(),
        })
    }

    pub fn classic_sync(&mut self, request: &SyncRequest, step: &mut Step) -> SyncResult {
        let (id, terms) = self.check_classic_claim(&request.claim)?;
        let protocol = terms.protocols.first().map(|protocol| protocol.name.clone());
        if request.protocol_type.as_ref().is_some_and(|claimed| claimed != PROTOCOL_TYPE)
            || (request.protocol.is_some() && request.protocol != protocol)
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let progress = self.members.progress(&id);
        // One that revokes stays in its old epoch, and must learn what it keeps.
        if progress.epoch != Some(self.target.epoch) && progress.stage != Stage::Revoking {
            return Err(self.call_to_join(&id, step));
        }
        self.withhold_unknown(&id, step);
        let assignment = embedded::write_assignment(&self.members.progress(&id).assigned, &terms, step.image);
        self.timers.cancel(&Timer::Rebalance(id.clone()));
        self.extend_session(&id, step);
        Ok(Synced { protocol_type: Some(PROTOCOL_TYPE.into()), protocol, assignment })
    }

    pub fn classic_heartbeat(&mut self, claim: &Claim, step: &mut Step) -> Result<(), ErrorCode> {
        let (id, _) = self.check_classic_claim(claim)?;
        self.extend_session(&id, step);
        self.keep_up(step);
        let progress = self.members.progress(&id);
        if progress.epoch != Some(self.target.epoch) || progress.stage == Stage::Revoking || self.is_done_waiting(&id) {
            return Err(self.call_to_join(&id, step));
        }
        Ok(())
    }

    /// An administrator removes members of either protocol this way.
    pub fn classic_leave(&mut self, leavers: &[Leaver], step: &mut Step) -> Vec<ErrorCode> {
        let remove = |Leaver { member_id, instance_id, reason }: &Leaver| {
            let named = member_id.as_ref().or_else(|| self.members.holder_of(instance_id.as_ref()?));
            let found = self.members.identify(named, instance_id.as_ref());
            found
                .map(|id| self.remove(&id, (CauseKind::Left, reason.as_deref()), step))
                .err()
                .unwrap_or(ErrorCode::None)
        };
        leavers.iter().map(remove).collect()
    }

    pub(super) fn is_classic(&self, id: &MemberId) -> bool {
        self.members.profile(id).is_some_and(|profile| profile.classic.is_some())
    }

    /// A name that this coordinator does not know may be that of any partition which it does not know.
    fn may_own(&self, id: &MemberId, Named { mut known, has_unknown }: Named, step: &Step) -> Partitions {
        if has_unknown {
            known.extend(self.members.progress(id).held().filter(|held| !embedded::is_known(held, step.image)));
        }
        known
    }

    /// A member cannot be told of a topic whose name is unknown here. Revoking it makes the member ask again.
    fn withhold_unknown(&mut self, id: &MemberId, step: &mut Step) {
        let is_unknown = |(topic, _): &TopicPartition| step.image.topic_by_id(*topic).is_none();
        if self.members.progress(id).assigned.keys().any(is_unknown) {
            let mut progress = Progress { stage: Stage::Revoking, ..self.members.progress(id).clone() };
            progress.revoking.extend(progress.assigned.extract_if(.., |partition, _| is_unknown(partition)));
            self.write(ConsumerRecord::Progress(id.clone(), Some(progress)), step);
        }
    }

    /// The classic members keep a protocol in common, so that the group can go back to them.
    fn check_classic_protocols(&self, request: &JoinRequest, step: &Step) -> Result<(), ErrorCode> {
        let (policy, protocols) = (&step.config.consumer.migration, &request.profile.protocols);
        if !(policy.may_upgrade || policy.may_downgrade)
            || request.protocol_type != PROTOCOL_TYPE
            || !protocols.iter().any(|protocol| self.members.all_classic_offer(protocol))
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let size_bytes: usize = protocols.iter().map(|protocol| protocol.metadata.len()).sum();
        if size_bytes > MEMBERS_MAX_BYTES { Err(ErrorCode::GroupMaxSizeReached) } else { Ok(()) }
    }

    fn check_classic_claim(&self, claim: &Claim) -> Result<(MemberId, ClassicTerms), ErrorCode> {
        let id = self.members.identify(claim.member_id.as_ref(), claim.instance_id.as_ref())?;
        let terms = self.members.profile(&id).and_then(|it| it.classic.clone()).ok_or(ErrorCode::UnknownMemberId)?;
        let is_current = claimed_epoch(claim) == self.members.progress(&id).epoch;
        if is_current { Ok((id, terms)) } else { Err(ErrorCode::IllegalGeneration) }
    }

    fn call_to_join(&mut self, id: &MemberId, step: &Step) -> ErrorCode {
        if !self.timers.contains(&Timer::Rebalance(id.clone())) {
            self.start_rebalance_timer(id, step);
        }
        ErrorCode::RebalanceInProgress
    }
}
