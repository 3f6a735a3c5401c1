//! One shard's part of a Produce request: appended in the order of arrival, and answered once all of it has committed.

use std::collections::VecDeque;

use slab::Slab;

use super::Shard;
use crate::partition::{AppendRules, Appended};
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, Offset, Refusal, ReplicaId, ValidBatch};

pub struct Append {
    pub replica: ReplicaId,
    pub batch: ValidBatch,
    /// See [`AppendRules::after_refusal`].
    pub after_refusal: Option<ErrorCode>,
}

#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub appended: Appended,
    pub log_start_offset: Offset,
}

/// One for each append, in their order.
type Outcomes = Vec<Result<Stored, Refusal>>;

/// A batch that waits for its partition's high watermark.
pub(super) struct Waiter {
    next_offset: Offset,
    request: usize,
    outcome: usize,
}

struct Uncommitted {
    outcomes: Outcomes,
    waiting: usize,
    reply: Reply<Outcomes>,
}

/// Both parts are bounded by the request budgets of the shards that read the requests.
#[derive(Default)]
pub(super) struct Produces {
    /// Held back, with all that follow them, while storage is congested.
    delayed: VecDeque<(Vec<Append>, Reply<Outcomes>)>,
    uncommitted: Slab<Uncommitted>,
}

impl Produces {
    pub fn handle_committed(&mut self, waiters: &mut VecDeque<Waiter>, high_watermark: Offset) {
        while let Some(waiter) = waiters.pop_front_if(|waiter| waiter.next_offset <= high_watermark) {
            self.settle(&waiter);
        }
    }

    pub fn handle_removed(&mut self, waiters: VecDeque<Waiter>) {
        for waiter in waiters {
            let refusal = Refusal::new(ErrorCode::UnknownTopicOrPartition, "the topic was deleted");
            self.uncommitted[waiter.request].outcomes[waiter.outcome] = Err(refusal);
            self.settle(&waiter);
        }
    }

    fn settle(&mut self, waiter: &Waiter) {
        let request = &mut self.uncommitted[waiter.request];
        request.waiting -= 1;
        if request.waiting == 0 {
            let Uncommitted { outcomes, reply, .. } = self.uncommitted.remove(waiter.request);
            reply.send(outcomes);
        }
    }
}

impl Shard {
    pub fn produce(&mut self, appends: Vec<Append>, reply: Reply<Outcomes>, now: Now) {
        self.produces.delayed.push_back((appends, reply));
        self.admit_produces(now);
    }

    pub(super) fn admit_produces(&mut self, now: Now) {
        while let Some((appends, reply)) =
            self.produces.delayed.pop_front_if(|_| self.closing || !self.store.is_congested())
        {
            let (request, mut waiting) = (self.produces.uncommitted.vacant_key(), 0);
            let mut outcomes = Vec::with_capacity(appends.len());
            for append in &appends {
                let outcome = self.append(append, (request, outcomes.len()), now);
                waiting += usize::from(matches!(outcome, Ok((_, true))));
                outcomes.push(outcome.map(|(stored, _)| stored));
            }
            if waiting == 0 {
                reply.send(outcomes);
            } else {
                self.produces.uncommitted.insert(Uncommitted { outcomes, waiting, reply });
            }
        }
    }

    /// Also says whether the batch has yet to commit. A duplicate of one that has needs no wait.
    fn append(
        &mut self,
        append: &Append,
        (request, outcome): (usize, usize),
        now: Now,
    ) -> Result<(Stored, bool), Refusal> {
        let not_here = || Refusal::new(ErrorCode::NotLeaderOrFollower, "this broker does not serve the partition now");
        if self.closing {
            return Err(not_here());
        }
        let hosted = self.replicas.stir(append.replica).ok_or_else(not_here)?;
        let rules = AppendRules {
            segment_bytes: hosted.topic.as_ref().ok_or_else(not_here)?.config.segment_bytes,
            producer_expiration: self.config.producer_expiration,
            after_refusal: append.after_refusal,
        };
        let appended = hosted.partition.append(&mut self.store, &append.batch, rules, now)?;
        let log = self.store.log(append.replica);
        let must_wait = appended.next_offset > log.high_watermark();
        if must_wait {
            hosted.waiters.push_back(Waiter { next_offset: appended.next_offset, request, outcome });
        }
        Ok((Stored { appended, log_start_offset: log.start_offset() }, must_wait))
    }
}
