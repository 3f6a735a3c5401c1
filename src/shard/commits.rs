//! What a commit of offsets asks of its partition: enough replicas in sync and, in a transaction, that this is open.

use super::Shard;
use super::coordinators::GROUPS;
use crate::coordinator::Outcome;
use crate::coordinator::group::{CommitRequest, GroupId, Groups, PartitionCodes};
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
        if self.lacks_replicas(replica) {
            return reply.send(Err(ErrorCode::CoordinatorNotAvailable));
        }
        self.coordinate(
            replica,
            Box::new(move |groups, now| groups.commit_offsets(&group_id, commit, now, reply)),
            now,
        );
    }

    /// If the replica coordinates no groups here, the reply is dropped.
    pub fn stage_offsets(&mut self, replica: ReplicaId, staging: Staging, reply: Reply<PartitionCodes>, now: Now) {
        if self.lacks_replicas(replica) {
            return reply.send(Err(ErrorCode::CoordinatorNotAvailable));
        }
        let Staging { group_id, producer_id, epoch, pass, commit } = staging;
        // The pass is looked at no earlier, since the transaction's marker may come while this waits for a load.
        let stage =
            move |groups: &mut Groups, partition: &Partition, now| match partition.admit(producer_id, epoch, pass) {
                Ok(()) => groups.stage_offsets(&group_id, (producer_id, epoch), commit, now, reply),
                Err(refusal) => Outcome::answer(reply, Err(refusal.code)),
            };
        self.with_coordinator(GROUPS, replica, |groups, backing| groups.run_with_partition(stage, backing, now));
    }
}
