//! One shard's part of a Produce request: appended in the order of arrival, and answered once all of it has committed.

use std::collections::VecDeque;

use slab::Slab;

use super::Shard;
use super::hosted::Hosted;
use crate::partition::{AppendRules, Appended, Refusals};
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, Offset, Refusal, ReplicaId, ValidBatch};

/// One client connection, apart from all others of this run of the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub u64);

pub struct Produce {
    pub connection: ConnectionId,
    /// With acks=all, `min.insync.replicas` applies besides the majority.
    pub acks_all: bool,
    pub appends: Vec<Append>,
}

pub struct Append {
    pub replica: ReplicaId,
    pub batch: ValidBatch,
    /// A refusal that the connection's own shard made. See [`AppendRules::after_refusal`].
    pub after_refusal: Option<ErrorCode>,
}

#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub appended: Appended,
    pub log_start_offset: Offset,
}

/// One for each append, in their order.
type Outcomes = Vec<Result<Stored, Refusal>>;

/// A batch that waits to be committed, and held by this many replicas.
pub(super) struct Waiter {
    next_offset: Offset,
    replica_count: usize,
    request: usize,
    outcome: usize,
}

struct Uncommitted {
    outcomes: Outcomes,
    waiting: usize,
    reply: Reply<Outcomes>,
}

/// The requests are bounded by the budgets of the shards that read them.
#[derive(Default)]
pub(super) struct Produces {
    /// Held back, with all that follow them, while storage is congested.
    delayed: VecDeque<(Produce, Reply<Outcomes>)>,
    uncommitted: Slab<Uncommitted>,
    refusals: Refusals<(ConnectionId, ReplicaId)>,
}

impl Produces {
    /// Answers the batches of a partition whose fate is known, or can no longer be.
    pub fn review(&mut self, hosted: &mut Hosted, high_watermark: Offset) {
        let group = &hosted.partition.group;
        while let Some(waiter) = hosted.waiters.front() {
            let is_committed = waiter.next_offset <= high_watermark;
            // A deposed leader's high watermark is of another leader's batches.
            let refusal = if !group.is_leader() {
                Some(Refusal::new(
                    ErrorCode::RequestTimedOut,
                    "the leader changed before the batch was known to be committed",
                ))
            } else if is_committed
                && (waiter.replica_count <= 1 || group.held_by(waiter.replica_count) >= Some(waiter.next_offset))
            {
                None
            } else if is_committed && group.in_sync_count() < waiter.replica_count {
                Some(too_few_in_sync(ErrorCode::NotEnoughReplicasAfterAppend, waiter.replica_count))
            } else {
                return;
            };
            hosted.waiters.pop_front().into_iter().for_each(|waiter| self.settle(&waiter, refusal.clone()));
        }
    }

    pub fn handle_removed(&mut self, waiters: VecDeque<Waiter>) {
        for waiter in waiters {
            self.settle(&waiter, Some(Refusal::new(ErrorCode::UnknownTopicOrPartition, "the topic was deleted")));
        }
    }

    fn settle(&mut self, waiter: &Waiter, refusal: Option<Refusal>) {
        let request = &mut self.uncommitted[waiter.request];
        if let Some(refusal) = refusal {
            request.outcomes[waiter.outcome] = Err(refusal);
        }
        request.waiting -= 1;
        if request.waiting == 0 {
            let Uncommitted { outcomes, reply, .. } = self.uncommitted.remove(waiter.request);
            reply.send(outcomes);
        }
    }
}

impl Shard {
    pub fn produce(&mut self, produce: Produce, reply: Reply<Outcomes>, now: Now) {
        self.produces.delayed.push_back((produce, reply));
        self.admit_produces(now);
    }

    pub(super) fn admit_produces(&mut self, now: Now) {
        while let Some((produce, reply)) =
            self.produces.delayed.pop_front_if(|_| self.is_sealed || !self.store.is_congested())
        {
            let request = self.produces.uncommitted.vacant_key();
            let append = |(outcome, append)| self.append(&produce, append, (request, outcome), now);
            let outcomes: Outcomes = produce.appends.iter().enumerate().map(append).collect();
            match outcomes.iter().flatten().count() {
                0 => reply.send(outcomes),
                waiting => drop(self.produces.uncommitted.insert(Uncommitted { outcomes, waiting, reply })),
            }
        }
    }

    /// A batch that is taken gets a waiter, a duplicate too: its original may be held by too few replicas.
    fn append(
        &mut self,
        produce: &Produce,
        append: &Append,
        (request, outcome): (usize, usize),
        now: Now,
    ) -> Result<Stored, Refusal> {
        let (stream, stamp, refusals) =
            ((produce.connection, append.replica), append.batch.header().producer, &mut self.produces.refusals);
        let refuse = |refusals: &mut Refusals<_>, refusal: Refusal| {
            stamp.into_iter().for_each(|stamp| refusals.note(stream, stamp, refusal.code, now.moment));
            refusal
        };
        let hosted = self.replicas.for_append(append.replica).filter(|_| !self.is_sealed);
        let Some(Hosted { topic: Some(topic), partition, waiters, .. }) = hosted else {
            return Err(refuse(refusals, Refusal::new(ErrorCode::NotLeaderOrFollower, "")));
        };
        let rules = AppendRules {
            segment_bytes: topic.config.segment_bytes,
            producer_expiration: self.config.producer_expiration,
            after_refusal: stamp
                .and_then(|stamp| refusals.ahead_of(|| stream, stamp, now.moment))
                .or(append.after_refusal),
        };
        let replica_count = match topic.config.min_insync_replicas {
            wanted @ 2.. if produce.acks_all => {
                let assignment = topic.assignment(self.store.log(append.replica).name().partition);
                assignment.map_or(wanted, |assignment| wanted.min(assignment.replication_factor()))
            }
            _ => 1,
        };
        let appended = if replica_count > 1
            && partition.writing_epoch().is_some()
            && partition.group.in_sync_count() < replica_count
        {
            Err(too_few_in_sync(ErrorCode::NotEnoughReplicas, replica_count))
        } else {
            partition.append(&mut self.store, &append.batch, rules, now)
        };
        match appended {
            Ok(appended) => {
                waiters.push_back(Waiter { next_offset: appended.next_offset, replica_count, request, outcome });
                Ok(Stored { appended, log_start_offset: self.store.log(append.replica).start_offset() })
            }
            Err(refusal) if partition.knows_producer_of(&append.batch, rules, now) => Err(refusal),
            Err(refusal) => Err(refuse(refusals, refusal)),
        }
    }
}

fn too_few_in_sync(code: ErrorCode, wanted: usize) -> Refusal {
    Refusal::new(code, format!("fewer than {wanted} replicas are in sync, which \"min.insync.replicas\" asks for"))
}
