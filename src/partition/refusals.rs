//! The batches that were refused with an error that makes their producer send them again.
//!
//! Requests overlap, so later batches are already on their way. A partition that does not know the producer takes
//! any sequence, and would store them first. So they are refused too, until the first one returns.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use crate::runtime::clock::Moment;
use crate::wire::{ErrorCode, ProducerId, ProducerStamp, is_retried};

const MAX_REFUSALS: usize = 65_536;

/// Clients have sent the batch elsewhere or given it up by then.
const LIFETIME: Duration = Duration::from_secs(300);

struct Refused {
    stamp: ProducerStamp,
    code: ErrorCode,
    expiry: Moment,
}

/// `Stream` names one partition on one connection.
pub struct Refusals<Stream> {
    refused: BTreeMap<(ProducerId, Stream), Refused>,
    /// That of the newest refusal.
    last_expiry: Moment,
    /// The table overflowed. Until this time, every batch but a producer's first counts as following a refusal.
    overflow: Option<(ErrorCode, Moment)>,
}

impl<Stream> Default for Refusals<Stream> {
    fn default() -> Self {
        Self { refused: BTreeMap::new(), last_expiry: Moment::default(), overflow: None }
    }
}

impl<Stream: Ord> Refusals<Stream> {
    /// The error of an earlier batch that this one must not overtake.
    pub fn ahead_of(
        &mut self,
        stream: impl FnOnce() -> Stream,
        stamp: ProducerStamp,
        now: Moment,
    ) -> Option<ErrorCode> {
        self.overflow.take_if(|(_, expiry)| *expiry <= now);
        if !self.refused.is_empty() && self.last_expiry <= now {
            self.refused.clear();
        }
        if !self.refused.is_empty()
            && let Entry::Occupied(refused) = self.refused.entry((stamp.id, stream()))
        {
            if refused.get().precedes(stamp, now) {
                return Some(refused.get().code);
            }
            refused.remove();
        }
        self.overflow.filter(|_| stamp.first_sequence > 0).map(|(code, _)| code)
    }

    pub fn note(&mut self, stream: Stream, stamp: ProducerStamp, code: ErrorCode, now: Moment) {
        let (key, expiry) = ((stamp.id, stream), now + LIFETIME);
        if !is_retried(code) || self.refused.get(&key).is_some_and(|earlier| earlier.precedes(stamp, now)) {
            return;
        }
        if self.refused.len() >= MAX_REFUSALS {
            self.refused.retain(|_, refused| now < refused.expiry);
            if self.refused.len() >= MAX_REFUSALS / 2 {
                self.overflow(code, now);
            }
        }
        self.refused.insert(key, Refused { stamp, code, expiry });
        self.last_expiry = self.last_expiry.max(expiry);
    }

    pub fn count(&self) -> usize {
        self.refused.len()
    }

    /// Frees the table, at the price of refusing more than it would have.
    pub fn overflow(&mut self, code: ErrorCode, now: Moment) {
        (self.refused, self.overflow) = (BTreeMap::new(), Some((code, now + LIFETIME)));
    }
}

impl Refused {
    /// Sequences wrap, so "later" means within half their range.
    fn precedes(&self, other: ProducerStamp, now: Moment) -> bool {
        let distance = other.first_sequence.wrapping_sub(self.stamp.first_sequence) & i32::MAX;
        now < self.expiry && other.epoch == self.stamp.epoch && (1..i32::MAX / 2).contains(&distance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: ErrorCode = ErrorCode::NotLeaderOrFollower;

    fn stamp(epoch: i16, first_sequence: i32) -> ProducerStamp {
        ProducerStamp { id: ProducerId(1), epoch, first_sequence }
    }

    fn refused_at_five() -> (Refusals<usize>, Moment) {
        let (mut refusals, now) = (Refusals::default(), Moment::default());
        refusals.note(0, stamp(0, 5), CODE, now);
        (refusals, now)
    }

    #[test]
    fn later_batches_wait_until_the_first_refused_one_returns() {
        let (mut refusals, now) = refused_at_five();
        refusals.note(0, stamp(0, 6), CODE, now);
        let answers = [6, 7, 5, 6].map(|sequence| refusals.ahead_of(|| 0, stamp(0, sequence), now));
        assert_eq!(answers, [Some(CODE), Some(CODE), None, None]);
    }

    #[test]
    fn every_error_after_which_a_batch_is_sent_again_holds_later_ones_back() {
        let holds_back = |code: i16| {
            let (mut refusals, now) = (Refusals::default(), Moment::default());
            refusals.note(0, stamp(0, 0), code.into(), now);
            refusals.ahead_of(|| 0, stamp(0, 1), now).is_some()
        };
        // The codes of the subclasses of Java's RetriableException that a Produce can meet.
        for code in [2, 3, 5, 6, 7, 13, 14, 15, 16, 19, 20, 51, 56, 74, 75, 89, 100, 103] {
            assert!(holds_back(code), "{:?}", ErrorCode::from(code));
        }
        assert!(!holds_back(ErrorCode::MessageTooLarge.code()));
    }

    #[test]
    fn new_epoch_or_time_ends_the_wait() {
        let (mut refusals, now) = refused_at_five();
        assert_eq!(refusals.ahead_of(|| 0, stamp(1, 6), now), None);
        let (mut refusals, now) = refused_at_five();
        assert_eq!(refusals.ahead_of(|| 0, stamp(0, 6), now + LIFETIME), None);
    }

    #[test]
    fn overflow_lets_no_later_batch_through() {
        let (mut refusals, now) = refused_at_five();
        (1..=MAX_REFUSALS).for_each(|stream| refusals.note(stream, stamp(0, 5), CODE, now));
        assert!(refusals.refused.len() < MAX_REFUSALS);
        assert_eq!([6, 0].map(|sequence| refusals.ahead_of(|| 0, stamp(0, sequence), now)), [Some(CODE), None]);
    }
}
