//! One shard's part of a Produce request: appended in the order of arrival, and answered once all of it has committed.

use std::collections::VecDeque;
use std::time::Duration;

use slab::Slab;

use super::Shard;
use super::hosted::Hosted;
use super::producer_room::{self, ProducerRoom};
use crate::cluster::Topic;
use crate::partition::{AppendRules, Appended, Partition, Pass, Refusals};
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::storage::{Room, Store};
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
    /// It counts only for a transactional batch.
    pub pass: Pass,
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

impl Waiter {
    pub fn new(next_offset: Offset, replica_count: usize, (request, outcome): (usize, usize)) -> Self {
        Self { next_offset, replica_count, request, outcome }
    }
}

type Sequel = Box<dyn FnOnce(&mut Shard, Outcomes, Now)>;

pub(super) enum Asker {
    Client(Reply<Outcomes>),
    Shard(Sequel),
}

/// What clients write, and must wait with while storage is congested.
pub(super) enum Write {
    Produce(Produce, Reply<Outcomes>),
    Offsets(OffsetsWrite),
}

type OffsetsWrite = Box<dyn FnOnce(&mut Shard, Now)>;

struct Uncommitted {
    outcomes: Outcomes,
    waiting: usize,
    asker: Asker,
}

/// The requests are bounded by the budgets of the shards that read them.
#[derive(Default)]
pub(super) struct Produces {
    /// Held back, with all that follow them, while storage is congested.
    delayed: VecDeque<Write>,
    uncommitted: Slab<Uncommitted>,
    refusals: Refusals<(ConnectionId, ReplicaId)>,
    pub producer_room: ProducerRoom,
    /// Emptied on every turn.
    answers: Vec<(Sequel, Outcomes)>,
}

impl Produces {
    /// The number for the waiters of the request that [`Self::await_commit`] is given next.
    pub fn next_request(&self) -> usize {
        self.uncommitted.vacant_key()
    }

    /// Each outcome that is not a refusal must have a waiter.
    pub fn await_commit(&mut self, outcomes: Outcomes, asker: Asker) {
        match outcomes.iter().flatten().count() {
            0 => self.answer(asker, outcomes),
            waiting => drop(self.uncommitted.insert(Uncommitted { outcomes, waiting, asker })),
        }
    }

    fn answer(&mut self, asker: Asker, outcomes: Outcomes) {
        match asker {
            Asker::Client(reply) => reply.send(outcomes),
            Asker::Shard(sequel) => self.answers.push((sequel, outcomes)),
        }
    }

    pub fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }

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

    pub fn handle_removed(&mut self, waiters: VecDeque<Waiter>, refusal: &Refusal) {
        for waiter in waiters {
            self.settle(&waiter, Some(refusal.clone()));
        }
    }

    fn settle(&mut self, waiter: &Waiter, refusal: Option<Refusal>) {
        let request = &mut self.uncommitted[waiter.request];
        if let Some(refusal) = refusal {
            request.outcomes[waiter.outcome] = Err(refusal);
        }
        request.waiting -= 1;
        if request.waiting == 0 {
            let Uncommitted { outcomes, asker, .. } = self.uncommitted.remove(waiter.request);
            self.answer(asker, outcomes);
        }
    }
}

impl Shard {
    pub fn produce(&mut self, produce: Produce, reply: Reply<Outcomes>, now: Now) {
        self.write(Write::Produce(produce, reply), now);
    }

    pub(super) fn write(&mut self, write: Write, now: Now) {
        self.produces.delayed.push_back(write);
        self.admit_writes(now);
    }

    pub(super) fn admit_writes(&mut self, now: Now) {
        // A store without room refuses its writes, and must not hold up the others'.
        let holds_up = |store: &Store| store.room() == Room::Enough && store.is_congested();
        while let Some(write) =
            self.produces.delayed.pop_front_if(|_| self.is_sealed || !self.stores.online().any(holds_up))
        {
            match write {
                Write::Produce(produce, reply) => {
                    self.prefetch_producers(&produce.appends);
                    let request = self.produces.next_request();
                    let append = |(outcome, append)| self.append(&produce, append, (request, outcome), now);
                    let outcomes = produce.appends.iter().enumerate().map(append).collect();
                    self.produces.await_commit(outcomes, Asker::Client(reply));
                }
                Write::Offsets(commit) => commit(self, now),
            }
        }
    }

    /// Each is seldom in the processor's cache. Looked up back to back, their waits for memory overlap.
    fn prefetch_producers(&self, appends: &[Append]) {
        for append in appends.iter().skip(1) {
            if let Some((hosted, stamp)) = self.replicas.get(append.replica).zip(append.batch.header().producer) {
                hosted.partition.prefetch_producer(stamp.id);
            }
        }
    }

    pub(super) fn answer_markers(&mut self, now: Now) {
        for (sequel, outcomes) in std::mem::take(&mut self.produces.answers) {
            sequel(self, outcomes, now);
        }
    }

    pub(super) fn producer_expiration(&self) -> Duration {
        self.image.as_ref().map_or(self.config.producer_expiration, |image| image.config().producer_expiration)
    }

    /// A batch that is taken gets a waiter, a duplicate too: its original may be held by too few replicas.
    fn append(
        &mut self,
        produce: &Produce,
        append: &Append,
        place: (usize, usize),
        now: Now,
    ) -> Result<Stored, Refusal> {
        let (producer_expiration, space) = (self.producer_expiration(), self.check_room(append.replica));
        let (stream, stamp) = ((produce.connection, append.replica), append.batch.header().producer);
        if self.produces.producer_room.spare == 0 && stamp.is_some() {
            self.make_room_for_producers(now);
        }
        let Produces { refusals, producer_room: room, .. } = &mut self.produces;
        let refuse = |refusals: &mut Refusals<_>, refusal: Refusal| {
            stamp.into_iter().for_each(|stamp| refusals.note(stream, stamp, refusal.code, now.moment));
            refusal
        };
        let hosted = self.replicas.for_append(append.replica).filter(|_| !self.is_sealed);
        let Some(Hosted { topic: Some(topic), partition, waiters, .. }) = hosted else {
            return Err(refuse(refusals, Refusal::new(ErrorCode::NotLeaderOrFollower, "")));
        };
        if room.spare == 0
            && partition.writing_epoch().is_some()
            && stamp.is_some_and(|it| !partition.has_producer(it.id))
        {
            return Err(refuse(refusals, producer_room::no_room()));
        }
        let known_producers = partition.producer_count();
        self.stores.of(append.replica).prefetch(append.replica, append.batch.header().size_bytes);
        let rules = AppendRules {
            segment_bytes: topic.config.segment_bytes,
            producer_expiration,
            after_refusal: stamp
                .and_then(|stamp| refusals.ahead_of(|| stream, stamp, now.moment))
                .or(append.after_refusal),
        };
        let replica_count =
            if produce.acks_all { replicas_needed(topic, partition, self.stores.of(append.replica)) } else { Ok(1) };
        let appended = space.and(replica_count).and_then(|replica_count| {
            Ok((
                partition.append_from_client(
                    self.stores.of_mut(append.replica),
                    &append.batch,
                    append.pass,
                    rules,
                    now,
                )?,
                replica_count,
            ))
        });
        match appended {
            Ok((appended, replica_count)) => {
                room.spare = room.spare.saturating_sub(usize::from(partition.producer_count() > known_producers));
                self.traffic.note(append.replica, &append.batch, now.moment);
                waiters.push_back(Waiter::new(appended.next_offset, replica_count, place));
                Ok(Stored { appended, log_start_offset: self.stores.log(append.replica).start_offset() })
            }
            Err(refusal) if partition.knows_producer_of(&append.batch, rules, now) => Err(refusal),
            Err(refusal) => Err(refuse(refusals, refusal)),
        }
    }
}

/// How many replicas must hold a batch under `min.insync.replicas`. It is refused if fewer are in sync.
pub(super) fn replicas_needed(topic: &Topic, partition: &Partition, store: &Store) -> Result<usize, Refusal> {
    let wanted @ 2.. = topic.config.min_insync_replicas else { return Ok(1) };
    let assignment = topic.assignment(store.log(partition.replica()).name().partition);
    let count = assignment.map_or(wanted, |assignment| wanted.min(assignment.replication_factor()));
    if count > 1 && partition.writing_epoch().is_some() && partition.group.in_sync_count() < count {
        return Err(too_few_in_sync(ErrorCode::NotEnoughReplicas, count));
    }
    Ok(count)
}

fn too_few_in_sync(code: ErrorCode, wanted: usize) -> Refusal {
    Refusal::new(code, format!("fewer than {wanted} replicas are in sync, which \"min.insync.replicas\" asks for"))
}
