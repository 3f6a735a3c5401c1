//! What a commit of offsets asks of its partition: enough replicas in sync and, in a transaction, that this is open.

use super::Shard;
use super::coordinators::GROUPS;
use super::produce::Write;
use crate::coordinator::Outcome;
use crate::coordinator::group::{CommitRequest, GroupId, GroupRecord, Groups, PartitionCodes};
use crate::partition::{Partition, Pass};
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, ProducerId, ReplicaId};

pub struct Staging {
    pub group_id: GroupId,
    pub producer_id: ProducerId,
    pub epoch: i16,
    /// From the check with the transaction's coordinator.
    pub pass: Pass,
    pub commit: CommitRequest,
}

impl Shard {
    /// If the replica coordinates no groups here, the reply is dropped.
    pub fn commit_offsets(
        &mut self,
        replica: ReplicaId,
        group_id: GroupId,
        commit: CommitRequest,
        reply: Reply<PartitionCodes>,
        now: Now,
    ) {
        self.write_offsets(replica, reply, now, move |groups, _, reply, now| {
            groups.commit_offsets(&group_id, commit, now, reply)
        });
    }

    /// If the replica coordinates no groups here, the reply is dropped.
    pub fn stage_offsets(&mut self, replica: ReplicaId, staging: Staging, reply: Reply<PartitionCodes>, now: Now) {
        let Staging { group_id, producer_id, epoch, pass, commit } = staging;
        // The pass is looked at no earlier, since the transaction's marker may come while this waits.
        self.write_offsets(replica, reply, now, move |groups, partition, reply, now| {
            match partition.admit(producer_id, epoch, pass) {
                Ok(()) => groups.stage_offsets(&group_id, (producer_id, epoch), commit, now, reply),
                Err(refusal) => Outcome::answer(reply, Err(refusal.code)),
            }
        });
    }

    /// Commits queue with the producers. Ahead of them, they could keep storage congested and shut them out for good.
    fn write_offsets(
        &mut self,
        replica: ReplicaId,
        reply: Reply<PartitionCodes>,
        now: Now,
        handler: impl FnOnce(&mut Groups, &Partition, Reply<PartitionCodes>, Now) -> Outcome<GroupRecord> + 'static,
    ) {
        let commit = move |shard: &mut Shard, now| {
            if shard.lacks_replicas(replica) || shard.stores.of(replica).is_starved() {
                return reply.send(Err(ErrorCode::CoordinatorNotAvailable));
            }
            let handler = move |groups: &mut Groups, partition: &Partition, now| handler(groups, partition, reply, now);
            shard.with_coordinator(GROUPS, replica, |groups, backing| groups.run_with_partition(handler, backing, now));
        };
        self.write(Write::Offsets(Box::new(commit)), now);
    }
}
