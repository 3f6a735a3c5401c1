//! TxnOffsetCommit: a producer stores a group's offsets in its transaction.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    TxnOffsetCommitRequestData, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
    TxnOffsetCommitResponseData, TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};

use super::Context;
use super::routing::route;
use super::transaction_check::{self, Transaction};
use crate::cluster::{Image, Operation};
use crate::coordinator::group::{Claim, Commit, CommitKind, CommitRequest, GroupId, PartitionCodes, TopicName};
use crate::shard::Staging;
use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex, ProducerId};

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

const FIRST_VERSION_WITH_ABORTABLE: i16 = 4;
const FIRST_VERSION_THAT_ADDS: i16 = 5;

pub async fn handle(context: &Context, request: TxnOffsetCommitRequestData) -> TxnOffsetCommitResponseData {
    let (image, mut commits) = (context.image(), Vec::new());
    let allowed = context.access.transaction(Operation::Write, request.transactional_id.as_str());
    let allowed = allowed.and_then(|()| context.access.group(Operation::Read, request.group_id.as_str()));
    let check = |asked: &TxnOffsetCommitRequestTopic| {
        let allowed = allowed.and_then(|()| context.access.topic(Operation::Read, asked.name.as_str()));
        check_topic(&image, allowed, asked, &mut commits)
    };
    let mut topics: Vec<_> = request.topics.iter().map(check).collect();
    if !commits.is_empty() {
        let codes = stage(context, &request, commits).await.map_err(|code| known_at(context.version, code));
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        let passed_on = partitions.filter(|partition| partition.error_code == ErrorCode::None.code());
        for (place, partition) in passed_on.enumerate() {
            partition.error_code = codes.as_ref().map_or_else(|code| *code, |codes| codes[place]).code();
        }
    }
    TxnOffsetCommitResponseData { topics, ..Default::default() }
}

/// Refuses the partitions that do not exist, and adds the others to `commits`.
fn check_topic(
    image: &Image,
    allowed: Result<(), ErrorCode>,
    asked: &TxnOffsetCommitRequestTopic,
    commits: &mut Vec<Commit>,
) -> TxnOffsetCommitResponseTopic {
    let (topic, name) = (image.topic(asked.name.as_str()), TopicName::from(&asked.name));
    let check = |asked: &TxnOffsetCommitRequestPartition| {
        let partition = PartitionIndex(asked.partition_index);
        let topic = topic.filter(|topic| allowed.is_ok() && topic.assignment(partition).is_some());
        commits.extend(topic.map(|topic| Commit {
            topic: name.clone(),
            topic_id: topic.id,
            partition,
            offset: Offset(asked.committed_offset),
            leader_epoch: LeaderEpoch::from_wire(asked.committed_leader_epoch),
            metadata: asked.committed_metadata.as_ref().map_or("", KafkaString::as_str).into(),
        }));
        let code =
            if topic.is_some() { ErrorCode::None } else { allowed.err().unwrap_or(ErrorCode::UnknownTopicOrPartition) };
        TxnOffsetCommitResponsePartition { partition_index: partition.0, error_code: code.code(), ..Default::default() }
    };
    let partitions = asked.partitions.iter().map(check).collect();
    TxnOffsetCommitResponseTopic { name: asked.name.clone(), partitions, ..Default::default() }
}

async fn stage(context: &Context, request: &TxnOffsetCommitRequestData, commits: Vec<Commit>) -> PartitionCodes {
    if request.group_id.is_empty() {
        return Err(ErrorCode::InvalidGroupId);
    }
    let (broker, epoch) = (&context.broker, request.producer_epoch);
    let producer_id = ProducerId::from_wire(request.producer_id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
    let (topic, partition) = context.offsets_partition(request.group_id.as_str())?;
    let (owner, replica) = route(broker, &topic, partition)?;

    let adds = context.version >= FIRST_VERSION_THAT_ADDS;
    let transaction = Transaction { id: request.transactional_id.as_str(), producer_id, epoch, adds };
    let pass = transaction_check::check(broker, transaction, &[(&topic, partition)]).await.remove(0)?;

    let claim = Claim::from_wire(&request.member_id, request.group_instance_id.as_ref(), request.generation_id);
    let commit = CommitRequest { kind: CommitKind::Transactional, claim, retention_ms: None, commits };
    let staging = Staging { group_id: GroupId::from(&request.group_id), producer_id, epoch, pass, commit };
    let asking = broker.shard.ask(owner, move |shard, reply, now| shard.stage_offsets(replica, staging, reply, now));
    asking.await.await.map_err(|_| ErrorCode::NotCoordinator)?
}

/// A producer takes a code that it does not expect here as fatal.
fn known_at(version: i16, code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::NotLeaderOrFollower => ErrorCode::NotCoordinator,
        ErrorCode::StaleMemberEpoch => ErrorCode::IllegalGeneration,
        ErrorCode::TransactionAbortable if version < FIRST_VERSION_WITH_ABORTABLE => ErrorCode::InvalidTxnState,
        code => code,
    }
}
