//! The refusals that one connection made before a batch reached its shard, within the shard's budget for them.

use std::rc::Rc;

use crate::api::mentions::may_exist;
use crate::api::routing::TopicKey;
use crate::partition::Refusals;
use crate::runtime::budget::{Budget, Claim};
use crate::runtime::clock::Moment;
use crate::wire::{ErrorCode, PartitionIndex, ProducerStamp};

const REFUSAL_BYTES: usize = 256;
/// A connection may remember this many, however many the others do.
const FREE_REFUSALS: usize = 16;

pub struct Refused {
    refusals: Refusals<(PartitionIndex, TopicKey)>,
    claim: Claim,
}

impl Refused {
    pub fn new(budget: &Rc<Budget>) -> Self {
        Self { refusals: Refusals::default(), claim: budget.charge(0) }
    }

    /// The error of an earlier batch that this one must not overtake.
    pub(super) fn ahead_of(
        &mut self,
        topic: &TopicKey,
        partition: PartitionIndex,
        stamp: ProducerStamp,
        now: Moment,
    ) -> Option<ErrorCode> {
        let code = self.refusals.ahead_of(|| (partition, topic.clone()), stamp, now);
        self.claim.resize(self.size_bytes());
        code
    }

    pub(super) fn note(
        &mut self,
        topic: &TopicKey,
        partition: PartitionIndex,
        stamp: ProducerStamp,
        code: ErrorCode,
        now: Moment,
    ) {
        if matches!(topic, TopicKey::Name(name) if !may_exist(name)) {
            return;
        }
        self.refusals.note((partition, topic.clone()), stamp, code, now);
        if self.size_bytes() > self.claim.reach_bytes() {
            self.refusals.overflow(code, now);
        }
        self.claim.resize(self.size_bytes());
    }

    fn size_bytes(&self) -> usize {
        self.refusals.count().saturating_sub(FREE_REFUSALS) * REFUSAL_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::ProducerId;

    #[test]
    fn connection_that_finds_no_room_forgets_its_refusals_and_still_lets_no_later_batch_through() {
        let (budget, topic, now) = (Budget::new(10 * REFUSAL_BYTES), TopicKey::Name("t".into()), Moment::default());
        let stamp = |first_sequence| ProducerStamp { id: ProducerId(1), epoch: 0, first_sequence };
        let (mut refused, code) = (Refused::new(&budget), ErrorCode::NotLeaderOrFollower);
        (0..26).for_each(|partition| refused.note(&topic, PartitionIndex(partition), stamp(5), code, now));
        assert_eq!((budget.spare_bytes(), refused.ahead_of(&topic, PartitionIndex(99), stamp(6), now)), (0, None));
        refused.note(&topic, PartitionIndex(26), stamp(5), code, now);
        assert_eq!(budget.spare_bytes(), 10 * REFUSAL_BYTES);
        assert_eq!(refused.ahead_of(&topic, PartitionIndex(0), stamp(6), now), Some(code));
    }
}
