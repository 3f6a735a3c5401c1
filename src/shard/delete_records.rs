//! One shard's part of a DeleteRecords request: answered once the new start of each log has committed.

use std::collections::BTreeMap;

use slab::Slab;

use super::Shard;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::storage::Command;
use crate::wire::{ErrorCode, Offset, ReplicaId};

#[derive(Clone, Copy, Debug)]
pub struct Deletion {
    pub replica: ReplicaId,
    /// `None` is the high watermark.
    pub before: Option<Offset>,
}

/// Each log's start, in the order of the deletions.
type Outcomes = Vec<Result<Offset, ErrorCode>>;

struct Request {
    outcomes: Outcomes,
    waiting: usize,
    reply: Reply<Outcomes>,
}

struct Waiter {
    start: Offset,
    request: usize,
    outcome: usize,
}

/// A leader that cannot commit soon resigns, which ends the wait.
#[derive(Default)]
pub(super) struct Deletions {
    requests: Slab<Request>,
    waiters: BTreeMap<ReplicaId, Vec<Waiter>>,
}

impl Deletions {
    fn count_down(&mut self, request: usize) {
        self.requests[request].waiting -= 1;
        if self.requests[request].waiting == 0 {
            let Request { outcomes, reply, .. } = self.requests.remove(request);
            reply.send(outcomes);
        }
    }
}

impl Shard {
    /// A deposed leader's high watermark may be too low, so each is confirmed first.
    pub fn delete_records(&mut self, deletions: Vec<Deletion>, reply: Reply<Outcomes>, now: Now) {
        let replicas: Vec<_> = deletions.iter().map(|deletion| deletion.replica).collect();
        self.when_confirmed(replicas, now, |shard, now| shard.begin_deletions(deletions, reply, now));
    }

    fn begin_deletions(&mut self, deletions: Vec<Deletion>, reply: Reply<Outcomes>, now: Now) {
        let request = self.deletions.requests.insert(Request { outcomes: Vec::new(), waiting: 1, reply });
        for (outcome, deletion) in deletions.into_iter().enumerate() {
            let proposed = self.propose_start(deletion, now);
            self.deletions.requests[request].outcomes.push(proposed);
            if let Some(start) = proposed.ok().filter(|start| *start > self.stores.log(deletion.replica).start_offset())
            {
                self.deletions.requests[request].waiting += 1;
                self.deletions.waiters.entry(deletion.replica).or_default().push(Waiter { start, request, outcome });
            }
        }
        self.deletions.count_down(request);
    }

    fn propose_start(&mut self, Deletion { replica, before }: Deletion, now: Now) -> Result<Offset, ErrorCode> {
        self.replicas.leader(replica, None)?;
        let topic = self.replicas.get(replica).and_then(|hosted| hosted.topic.as_ref());
        if topic.is_some_and(|topic| topic.config.cleanup.compacts && !topic.config.cleanup.deletes) {
            return Err(ErrorCode::PolicyViolation);
        }
        let log = self.stores.log(replica);
        let start = before.unwrap_or(log.high_watermark());
        if !(Offset(0)..=log.high_watermark()).contains(&start) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        if start <= log.start_offset() {
            return Ok(log.start_offset());
        }
        let command = Command::MoveStart(start);
        let is_proposed = !self.is_sealed
            && self.run(replica, now, |partition, _| partition.group.propose_command(command)) == Some(true);
        is_proposed.then_some(start).ok_or(ErrorCode::NotLeaderOrFollower)
    }

    /// Call it when a replica has applied a command, has lost its leadership, or is being removed. Deleting twice does no
    /// harm, so an unknown outcome sends the client to the next leader.
    pub(super) fn review_deletions(&mut self, replica: ReplicaId) {
        let Some(mut waiters) = self.deletions.waiters.remove(&replica) else { return };
        let start = self.replicas.leader(replica, None).map(|_| self.stores.log(replica).start_offset());
        for waiter in waiters.extract_if(.., |waiter| !start.is_ok_and(|start| start < waiter.start)) {
            self.deletions.requests[waiter.request].outcomes[waiter.outcome] = start;
            self.deletions.count_down(waiter.request);
        }
        if !waiters.is_empty() {
            self.deletions.waiters.insert(replica, waiters);
        }
    }
}
