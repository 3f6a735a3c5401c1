//! What a shard does for transactions in its partitions: guards for writes, markers, and a view of the producers.

use super::Shard;
use super::hosted::Hosted;
use super::produce::{Asker, Stored, Waiter, replicas_needed};
use crate::partition::{ActiveProducer, AppendRules, Appended, Guard};
use crate::runtime::clock::Now;
use crate::wire::{ErrorCode, MarkerWrite, ProducerId, Refusal, ReplicaId};

impl Shard {
    /// The first step of a transactional write. With a guard, ask the coordinator next.
    pub fn guard(&self, replica: ReplicaId, producer: ProducerId, epoch: i16) -> Result<Option<Guard>, Refusal> {
        let hosted = self.replicas.get(replica).ok_or_else(|| Refusal::new(ErrorCode::NotLeaderOrFollower, ""))?;
        hosted.partition.guard(producer, epoch)
    }

    /// `done` gets an outcome for each marker, in a later turn, once all have committed or failed. A marker that its
    /// log has already is not written again.
    ///
    /// Markers do not wait behind the batches that congestion holds back. They are small and readers wait for them, and
    /// a batch that one overtakes was not acknowledged before its transaction ended.
    pub fn write_markers(
        &mut self,
        writes: Vec<(ReplicaId, MarkerWrite)>,
        now: Now,
        done: impl FnOnce(&mut Shard, Vec<Result<(), ErrorCode>>, Now) + 'static,
    ) {
        let (request, mut written) = (self.produces.next_request(), Vec::new());
        let append = |(outcome, &(replica, write)): (usize, &(ReplicaId, MarkerWrite))| {
            let (stored, is_new) = self.append_marker(replica, write, (request, outcome), now)?;
            written.extend(is_new.then_some((replica, write.marker)));
            Ok(stored)
        };
        let outcomes = writes.iter().enumerate().map(append).collect();
        let code = |outcome: Result<Stored, Refusal>| outcome.map(drop).map_err(|refusal| refusal.code);
        let asker = Asker::Shard(Box::new(move |shard, outcomes, now| {
            done(shard, outcomes.into_iter().map(code).collect(), now)
        }));
        self.produces.await_commit(outcomes, asker);
        for (replica, marker) in written {
            self.handle_marker(replica, marker.producer_id, marker.commits);
        }
    }

    /// Also gives whether the marker is new.
    fn append_marker(
        &mut self,
        replica: ReplicaId,
        write: MarkerWrite,
        place: (usize, usize),
        now: Now,
    ) -> Result<(Stored, bool), Refusal> {
        let producer_expiration = self.producer_expiration();
        let Some(Hosted { topic: Some(topic), partition, waiters, .. }) =
            self.replicas.for_append(replica).filter(|_| !self.is_sealed)
        else {
            return Err(Refusal::new(ErrorCode::NotLeaderOrFollower, ""));
        };
        let rules = AppendRules { segment_bytes: topic.config.segment_bytes, producer_expiration, after_refusal: None };
        let replica_count = replicas_needed(topic, partition, self.stores.of(replica))?;
        let new = partition.append_marker(self.stores.of_mut(replica), write, rules, now)?;
        let log = self.stores.log(replica);
        let end = log.end_offset();
        waiters.push_back(Waiter::new(end, replica_count, place));
        let appended = new.unwrap_or(Appended { base_offset: end, next_offset: end, log_append_time_ms: None });
        Ok((Stored { appended, log_start_offset: log.start_offset() }, new.is_some()))
    }

    /// Followers answer too. `room` is how many producers may still be listed.
    pub fn active_producers(
        &self,
        replica: ReplicaId,
        room: &mut usize,
        now: Now,
    ) -> Result<Vec<ActiveProducer>, Refusal> {
        let hosted = self.replicas.get(replica).ok_or_else(|| Refusal::new(ErrorCode::NotLeaderOrFollower, ""))?;
        let active = hosted.partition.active_producers(self.producer_expiration(), now);
        let listed: Vec<_> = active.take(*room + 1).collect();
        let is_whole = listed.len() <= *room;
        *room = room.saturating_sub(listed.len());
        let message = "the partitions have too many producers for one response; ask for fewer partitions at a time";
        if is_whole { Ok(listed) } else { Err(Refusal::new(ErrorCode::PolicyViolation, message)) }
    }
}
