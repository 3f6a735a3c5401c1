//! OffsetDelete: a group's offsets for topics that it no longer reads are removed.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    OffsetDeleteRequestData, OffsetDeleteRequestPartition, OffsetDeleteRequestTopic, OffsetDeleteResponseData,
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};

use super::Context;
use crate::cluster::{Image, Operation};
use crate::coordinator::group::{GroupId, TopicName};
use crate::wire::{ErrorCode, PartitionIndex};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(context: &Context, request: OffsetDeleteRequestData) -> OffsetDeleteResponseData {
    if let Err(code) = context.access.group(Operation::Delete, request.group_id.as_str()) {
        return OffsetDeleteResponseData { error_code: code.code(), ..Default::default() };
    }
    let (image, mut known) = (context.image(), Vec::new());
    let mut topics: Vec<_> =
        request.topics.iter().map(|topic| check_topic(context, &image, topic, &mut known)).collect();
    let group_id = GroupId::from(&request.group_id);
    let codes = context
        .ask_group(request.group_id.as_str(), move |groups, _, reply| groups.delete_offsets(&group_id, known, reply))
        .await;
    match codes.flatten() {
        Ok(codes) => {
            let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            let passed_on = partitions.filter(|partition| partition.error_code == ErrorCode::None.code());
            for (partition, code) in passed_on.zip(codes) {
                partition.error_code = code.code();
            }
            OffsetDeleteResponseData { topics, ..Default::default() }
        }
        Err(code) => OffsetDeleteResponseData { error_code: code.code(), ..Default::default() },
    }
}

/// Refuses the partitions that do not exist, and adds the others to `known`.
fn check_topic(
    context: &Context,
    image: &Image,
    asked: &OffsetDeleteRequestTopic,
    known: &mut Vec<(TopicName, PartitionIndex)>,
) -> OffsetDeleteResponseTopic {
    let (topic, name) = (image.topic(asked.name.as_str()), TopicName::from(&asked.name));
    let allowed = context.access.topic(Operation::Read, name.as_str());
    let check = |partition: &OffsetDeleteRequestPartition| {
        let index = PartitionIndex(partition.partition_index);
        let code = if let Err(code) = allowed {
            code
        } else if topic.is_some_and(|topic| topic.assignment(index).is_some()) {
            known.push((name.clone(), index));
            ErrorCode::None
        } else {
            ErrorCode::UnknownTopicOrPartition
        };
        OffsetDeleteResponsePartition { partition_index: index.0, error_code: code.code(), ..Default::default() }
    };
    let partitions = asked.partitions.iter().map(check).collect();
    OffsetDeleteResponseTopic { name: asked.name.clone(), partitions, ..Default::default() }
}
