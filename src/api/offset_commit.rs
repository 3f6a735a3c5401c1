//! OffsetCommit: a group stores how far it has read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    OffsetCommitRequestData, OffsetCommitRequestPartition, OffsetCommitRequestTopic, OffsetCommitResponseData,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};

use super::routing::{TopicKey, route};
use super::{Context, group_insight};
use crate::cluster::{Operation, Topic};
use crate::coordinator::group::{Claim, Commit, CommitKind, CommitRequest, GroupId, PartitionCodes, TopicName};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex, TopicId, extension};

pub const VERSIONS: RangeInclusive<i16> = 2..=10;

const FIRST_VERSION_WITH_MEMBER_EPOCHS: i16 = 9;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

pub async fn handle(context: &Context, request: OffsetCommitRequestData) -> OffsetCommitResponseData {
    let (image, mut commits) = (context.image(), Vec::new());
    let allowed = context.access.group(Operation::Read, request.group_id.as_str());
    let check = |asked: &OffsetCommitRequestTopic| {
        let key = TopicKey::new(context.version >= FIRST_VERSION_WITH_TOPIC_IDS, &asked.name, asked.topic_id);
        check_topic(allowed.and_then(|()| key.find_for(&image, &context.access, Operation::Read)), asked, &mut commits)
    };
    let mut topics: Vec<_> = request.topics.iter().map(check).collect();
    if !commits.is_empty() {
        let codes = commit(context, &request, commits).await;
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        let passed_on = partitions.filter(|partition| partition.error_code == ErrorCode::None.code());
        for (place, partition) in passed_on.enumerate() {
            partition.error_code = codes.as_ref().map_or_else(|code| *code, |codes| codes[place]).code();
        }
    }
    let mut response = OffsetCommitResponseData { topics, ..Default::default() };
    if let Some(lift) = extension::read(&request._unknown_tagged_fields) {
        let lifted = group_insight::lift(context, request.group_id.as_str(), lift).await;
        response._unknown_tagged_fields = extension::attach(&lifted);
    }
    response
}

/// Refuses the partitions that do not exist, and adds the others to `commits`.
fn check_topic(
    topic: Result<&Arc<Topic>, ErrorCode>,
    asked: &OffsetCommitRequestTopic,
    commits: &mut Vec<Commit>,
) -> OffsetCommitResponseTopic {
    let topic = topic.map(|topic| (topic, TopicName::from(&*topic.name)));
    let check = |partition: &OffsetCommitRequestPartition| {
        let code = match &topic {
            Ok((topic, name)) if topic.assignment(PartitionIndex(partition.partition_index)).is_some() => {
                commits.push(read(name.clone(), topic.id, partition));
                ErrorCode::None
            }
            Ok(_) => ErrorCode::UnknownTopicOrPartition,
            Err(code) => *code,
        };
        let partition_index = partition.partition_index;
        OffsetCommitResponsePartition { partition_index, error_code: code.code(), ..Default::default() }
    };
    let partitions = asked.partitions.iter().map(check).collect();
    OffsetCommitResponseTopic { name: asked.name.clone(), topic_id: asked.topic_id, partitions, ..Default::default() }
}

fn read(topic: TopicName, topic_id: TopicId, partition: &OffsetCommitRequestPartition) -> Commit {
    Commit {
        topic,
        topic_id,
        partition: PartitionIndex(partition.partition_index),
        offset: Offset(partition.committed_offset),
        leader_epoch: LeaderEpoch::from_wire(partition.committed_leader_epoch),
        metadata: partition.committed_metadata.as_ref().map_or("", KafkaString::as_str).into(),
    }
}

async fn commit(context: &Context, request: &OffsetCommitRequestData, commits: Vec<Commit>) -> PartitionCodes {
    let group_id = GroupId::from(&request.group_id);
    let instance_id = request.group_instance_id.as_ref();
    let commit = CommitRequest {
        kind: if context.version >= FIRST_VERSION_WITH_MEMBER_EPOCHS {
            CommitKind::Plain
        } else {
            CommitKind::BeforeEpochs
        },
        claim: Claim::from_wire(&request.member_id, instance_id, request.generation_id_or_member_epoch),
        retention_ms: Some(request.retention_time_ms).filter(|retention_ms| *retention_ms != -1),
        commits,
    };
    let (topic, partition) = context.offsets_partition(group_id.as_str())?;
    let (owner, replica) = route(&context.broker, &topic, partition).map_err(|_| ErrorCode::NotCoordinator)?;
    let asking = context
        .broker
        .shard
        .ask(owner, move |shard, reply, now| shard.commit_offsets(replica, group_id, commit, reply, now));
    asking.await.await.map_err(|_| ErrorCode::NotCoordinator)?
}
