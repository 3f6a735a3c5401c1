//! The batches on one connection that were refused with an error that makes their producer send them again.
//!
//! Requests overlap, so later batches are already on their way. A partition that does not know the producer takes
//! any sequence, and would store them first. So they are refused too, until the first one returns.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Hangup;
use super::routing::TopicKey;
use crate::runtime::clock::Moment;
use crate::wire::{ErrorCode, PartitionIndex, ProducerId, ProducerStamp};

const MAX_REFUSALS: usize = 16_384;

/// Clients have sent the batch elsewhere or given it up by then.
const LIFETIME: Duration = Duration::from_secs(300);

struct Refused {
    stamp: ProducerStamp,
    code: ErrorCode,
    expiry: Moment,
}

#[derive(Default)]
pub(super) struct Refusals(BTreeMap<(ProducerId, PartitionIndex, TopicKey), Refused>);

impl Refusals {
    /// The error of an earlier batch that this one must not overtake.
    pub fn ahead_of(
        &mut self,
        topic: &TopicKey,
        partition: PartitionIndex,
        stamp: ProducerStamp,
        now: Moment,
    ) -> Option<ErrorCode> {
        if self.0.is_empty() {
            return None;
        }
        let key = (stamp.id, partition, topic.clone());
        let refused = self.0.get(&key)?;
        if refused.precedes(stamp) && now < refused.expiry {
            return Some(refused.code);
        }
        self.0.remove(&key);
        None
    }

    pub fn note(
        &mut self,
        topic: &TopicKey,
        partition: PartitionIndex,
        stamp: ProducerStamp,
        code: ErrorCode,
        now: Moment,
    ) -> Result<(), Hangup> {
        if !code.is_retriable() || self.ahead_of(topic, partition, stamp, now).is_some() {
            return Ok(());
        }
        if self.0.len() >= MAX_REFUSALS {
            self.0.retain(|_, refused| now < refused.expiry);
        }
        if self.0.len() >= MAX_REFUSALS {
            return Err(Hangup::TooManyRefusals);
        }
        self.0.insert((stamp.id, partition, topic.clone()), Refused { stamp, code, expiry: now + LIFETIME });
        Ok(())
    }
}

impl Refused {
    /// Sequences wrap, so "later" means within half their range.
    fn precedes(&self, other: ProducerStamp) -> bool {
        let distance = other.first_sequence.wrapping_sub(self.stamp.first_sequence) & i32::MAX;
        other.epoch == self.stamp.epoch && (1..i32::MAX / 2).contains(&distance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: PartitionIndex = PartitionIndex(0);
    const CODE: ErrorCode = ErrorCode::NotLeaderOrFollower;

    fn stamp(epoch: i16, first_sequence: i32) -> ProducerStamp {
        ProducerStamp { id: ProducerId(1), epoch, first_sequence }
    }

    fn refused_at_five() -> (Refusals, TopicKey, Moment) {
        let (mut refusals, topic, now) = (Refusals::default(), TopicKey::Name("t".into()), Moment::default());
        refusals.note(&topic, PARTITION, stamp(0, 5), CODE, now).unwrap();
        (refusals, topic, now)
    }

    #[test]
    fn later_batches_wait_until_the_first_refused_one_returns() {
        let (mut refusals, topic, now) = refused_at_five();
        refusals.note(&topic, PARTITION, stamp(0, 6), CODE, now).unwrap();
        let answers = [6, 7, 5, 6].map(|sequence| refusals.ahead_of(&topic, PARTITION, stamp(0, sequence), now));
        assert_eq!(answers, [Some(CODE), Some(CODE), None, None]);
    }

    #[test]
    fn new_epoch_or_time_ends_the_wait() {
        let (mut refusals, topic, now) = refused_at_five();
        assert_eq!(refusals.ahead_of(&topic, PARTITION, stamp(1, 6), now), None);
        let (mut refusals, topic, now) = refused_at_five();
        assert_eq!(refusals.ahead_of(&topic, PARTITION, stamp(0, 6), now + LIFETIME), None);
    }
}
