//! The bound on the producers that a shard's replicas remember together.
//!
//! To forget a producer that may still retry would store its batch twice. So only those that have long been silent give
//! way, and otherwise a new one is refused.

use std::time::Duration;

use super::Shard;
use crate::runtime::clock::{Moment, Now};
use crate::wire::{ErrorCode, Refusal};

/// What one producer costs on one replica.
const PRODUCER_BYTES: usize = 256;
/// Several times the clients' default `delivery.timeout.ms`.
const SILENCE: Duration = Duration::from_secs(15 * 60);
const RECOUNT_PAUSE: Duration = Duration::from_secs(1);
/// Followers and markers add producers too, so the count is taken again this many times on the way to the limit.
const RECOUNTS: usize = 16;

#[derive(Default)]
pub(super) struct ProducerRoom {
    /// How many may be added before the next count.
    pub spare: usize,
    /// Set while the last count found no room.
    next_count: Option<Moment>,
}

impl Shard {
    /// Call it when none is spare.
    pub(super) fn make_room_for_producers(&mut self, now: Now) {
        let last_refusal = self.produces.producer_room.next_count;
        if last_refusal.is_some_and(|next| now.moment < next) {
            return;
        }
        let limit = self.config.producers_share_bytes() / PRODUCER_BYTES;
        let mut count = self.count_producers(None, now);
        if count >= limit {
            count = self.count_producers(Some(SILENCE.min(self.producer_expiration())), now);
        }
        let spare = limit.saturating_sub(count).min(limit / RECOUNTS);
        if spare == 0 && last_refusal.is_none() {
            tracing::warn!(
                "refusing new producers: the replicas of shard {} remember {count}, and it has room for {limit}; \
                 reuse producers, or raise \"penstock.memory\"",
                self.id
            );
        }
        let next_count = (spare == 0).then_some(now.moment + RECOUNT_PAUSE);
        self.produces.producer_room = ProducerRoom { spare, next_count };
    }

    /// First forgets those that have been silent for `expiration`.
    fn count_producers(&mut self, expiration: Option<Duration>, now: Now) -> usize {
        let mut count = 0;
        for replica in self.replicas.ids() {
            let Some(hosted) = self.replicas.get_mut(replica) else { continue };
            expiration.into_iter().for_each(|expiration| hosted.partition.expire_producers(expiration, now));
            count += hosted.partition.producer_count();
        }
        count
    }
}

/// Kafka has no such limit. Every client sends a batch again after this code.
pub(super) fn no_room() -> Refusal {
    Refusal::new(ErrorCode::NotEnoughReplicas, "the broker remembers as many producers as it can; send it again later")
}
