//! What a consumer group tells its history.

use super::group::{ConsumerGroup, Step};
use crate::coordinator::group::history::{Rebalancing, Round, Shares, Who};
use crate::coordinator::group::ids::MemberId;
use crate::wire::insight::CauseKind;

impl ConsumerGroup {
    /// Call it before the member is removed, and before the target changes.
    pub(super) fn note(&mut self, kind: CauseKind, member: Option<(&MemberId, Option<&str>)>, step: &Step) {
        let who = member.and_then(|(id, reason)| {
            let profile = self.members.profile(id)?;
            let (client_id, client_host) = (&profile.client_id, &profile.client_host);
            Some(Who { id, instance_id: profile.instance_id.as_ref(), client_id, client_host, reason })
        });
        let mut round = self.round.take().unwrap_or_else(|| Round::new(self.shares(), step.now));
        round.note(kind, who);
        self.round = Some(round);
    }

    /// A rebalance that no member has caused.
    pub fn assign_again(&mut self, cause: CauseKind, step: &mut Step) {
        self.note(cause, None, step);
        self.raise_epoch(step);
    }

    pub fn has_current_target(&self) -> bool {
        self.target.epoch == self.current.epoch
    }
}

impl Rebalancing for ConsumerGroup {
    const PROTOCOL: &str = "consumer";

    fn round(&mut self) -> &mut Option<Box<Round>> {
        &mut self.round
    }

    fn is_in_log(&self) -> bool {
        self.is_stored()
    }

    fn settled(&self) -> Option<(i32, usize)> {
        let (epoch, count) = (self.current.epoch, self.members.len());
        (self.has_current_target() && self.members.count_settled_in(epoch) == count).then_some((epoch.0, count))
    }

    fn shares(&self) -> Shares {
        if self.members.target_count() > Shares::MAX_PARTITIONS {
            return Shares::Unknown;
        }
        let owned = self.members.iter().flat_map(|(id, _)| self.members.target(id).iter().map(|it| (*it, id.clone())));
        Shares::Listed(owned.collect())
    }
}
