//! Moves one member towards its target. It first gives up what it loses, and then takes what nobody else holds.

use super::group::{ConsumerGroup, Step, Timer};
use super::record::{ConsumerRecord, Epoch, Holdings, Partitions, Progress, Stage};
use crate::coordinator::group::ids::MemberId;

impl ConsumerGroup {
    /// `owned` is what the member says that it reads, if it says. Returns whether its assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        id: &MemberId,
        owned: Option<&Partitions>,
        is_resubscribed: bool,
        step: &mut Step,
    ) -> bool {
        let before = self.members.progress(id);
        let is_still_revoking = may_own_any(owned, &before.revoking);
        if !is_resubscribed && (is_still_revoking || before.has_reached(self.target.epoch)) {
            return false;
        }
        let after = self.next_progress(before, &self.wanted_target(id, step), owned);
        if after == *before {
            return false;
        }
        let is_reassigned = !after.assigned.keys().eq(before.assigned.keys());
        if after.stage != Stage::Revoking {
            self.timers.cancel(&Timer::Rebalance(id.clone()));
        } else if !is_still_revoking {
            self.start_rebalance_timer(id, step);
        }
        self.write(ConsumerRecord::Progress(id.clone(), Some(after)), step);
        is_reassigned
    }

    /// Whether a member that waits for partitions could now have them all.
    pub(super) fn is_done_waiting(&self, id: &MemberId) -> bool {
        let own = self.members.progress(id);
        let mut missing = self.members.target(id).iter().filter(|partition| !own.assigned.contains_key(partition));
        own.stage == Stage::Waiting && !missing.any(|partition| self.members.is_held_by_another(partition, own))
    }

    /// The target may be older than the member's subscription. One with a pattern waits for the next target.
    fn wanted_target(&self, id: &MemberId, step: &Step) -> Partitions {
        let mut target = self.members.target(id).clone();
        if let Some(subscription) = self.members.profile(id).map(|profile| &profile.subscription)
            && subscription.pattern.is_none()
            && self.target.epoch != self.current.epoch
        {
            target.retain(|(topic, _)| {
                step.image.topic_by_id(*topic).is_none_or(|topic| subscription.names.contains(&(*topic.name).into()))
            });
        }
        target
    }

    fn next_progress(&self, before: &Progress, target: &Partitions, owned: Option<&Partitions>) -> Progress {
        let (mut assigned, mut revoking): (Holdings, Holdings) =
            before.assigned.iter().partition(|(partition, _)| target.contains(partition));
        if may_own_any(owned, &before.revoking) {
            revoking.extend(&before.revoking);
        }
        let epoch = before.epoch.unwrap_or_default();
        if may_own_any(owned, &revoking) {
            return Progress { epoch: Some(epoch), stage: Stage::Revoking, assigned, revoking, ..*before };
        }
        for partition in target.iter().filter(|partition| !self.members.is_held_by_another(partition, before)) {
            assigned.entry(*partition).or_insert(self.target.epoch);
        }
        Progress {
            epoch: Some(self.target.epoch),
            previous_epoch: if epoch == self.target.epoch { before.previous_epoch } else { epoch },
            stage: if assigned.len() == target.len() { Stage::Stable } else { Stage::Waiting },
            assigned,
            revoking: Holdings::new(),
        }
    }
}

impl Progress {
    /// What a static member leaves to its next process, which has had these partitions in every epoch that it knows.
    pub(super) fn paused(&self) -> Self {
        let assigned = self.assigned.keys().map(|partition| (*partition, Epoch::default())).collect();
        Self { previous_epoch: self.previous_epoch, assigned, ..Self::default() }
    }
}

fn may_own_any(owned: Option<&Partitions>, holdings: &Holdings) -> bool {
    !holdings.is_empty() && owned.is_none_or(|owned| owned.iter().any(|partition| holdings.contains_key(partition)))
}
