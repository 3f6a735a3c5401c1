//! ListOffsets: a log's ends, and offsets by time. Penstock's own tools also learn of traffic and lag by it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    ListOffsetsPartitionResponse, ListOffsetsRequestData, ListOffsetsResponseData, ListOffsetsTopicResponse,
};

use super::Context;
use super::fetch::READ_COMMITTED;
use super::partition_insight::Inspections;
use super::routing::{Scatter, route_by_name};
use crate::cluster::Operation;
use crate::shard::{OffsetQuery, Sought};
use crate::wire::insight::PartitionQuestion;
use crate::wire::{ErrorCode, LeaderEpoch, Offset, extension};

pub const VERSIONS: RangeInclusive<i16> = 1..=11;
const FIRST_VERSION_WITH_EPOCHS: i16 = 4;

pub async fn handle(context: &Context, request: ListOffsetsRequestData) -> ListOffsetsResponseData {
    let mut mentions = BTreeMap::<_, usize>::new();
    for topic in &request.topics {
        topic
            .partitions
            .iter()
            .for_each(|asked| *mentions.entry((topic.name.as_bytes(), asked.partition_index)).or_default() += 1);
    }
    let read_committed = request.isolation_level == READ_COMMITTED;
    let (image, mut queries, mut topics) = (context.image(), Scatter::new(), Vec::new());
    let mut inspections = Inspections::new();
    for topic in &request.topics {
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        let allowed = context.access.topic(Operation::Describe, topic.name.as_str());
        for asked in &topic.partitions {
            let routed = if let Err(code) = allowed {
                Err(code)
            } else if mentions[&(topic.name.as_bytes(), asked.partition_index)] > 1 {
                Err(ErrorCode::InvalidRequest)
            } else {
                sought(asked.timestamp, context.version).and_then(|sought| {
                    Ok((sought, route_by_name(&context.broker, &image, topic.name.as_str(), asked.partition_index)?))
                })
            };
            if let Ok((sought, (shard, replica))) = routed {
                let leader_epoch = LeaderEpoch::from_wire(asked.current_leader_epoch);
                let question = extension::read::<PartitionQuestion>(&asked._unknown_tagged_fields);
                let unread = question.and_then(|it| it.unread_from).map(|from| Sought::Unread(Offset(from)));
                let (place, sought) = ((topics.len(), partitions.len()), unread.unwrap_or(sought));
                if let Some(question) = question {
                    inspections.push(context, topic.name.as_str(), (shard, replica), place, question);
                }
                let query = OffsetQuery { replica, leader_epoch, sought, read_committed };
                queries.push(shard, place, query, 0);
            }
            let error_code = routed.err().unwrap_or(ErrorCode::RequestTimedOut).code();
            partitions.push(ListOffsetsPartitionResponse {
                partition_index: asked.partition_index,
                error_code,
                ..Default::default()
            });
        }
        topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions, ..Default::default() });
    }

    let mut outcomes =
        queries.send(&context.broker, |shard, queries, reply, now| shard.list_offsets(queries, reply, now)).await;
    let collecting = outcomes.collect(|(topic, partition), outcome| {
        let response = &mut topics[topic].partitions[partition];
        response.error_code = outcome.err().unwrap_or(ErrorCode::None).code();
        if let Ok(Some(listed)) = outcome {
            (response.offset, response.timestamp) = (listed.offset.0, listed.timestamp_ms.unwrap_or(-1));
            response.leader_epoch =
                LeaderEpoch::to_wire(listed.leader_epoch.filter(|_| context.version >= FIRST_VERSION_WITH_EPOCHS));
        }
    });
    collecting.await;
    inspections.attach_to(context, &mut topics).await;
    ListOffsetsResponseData { topics, ..Default::default() }
}

/// Negative timestamps are codes, each known from some version on.
fn sought(timestamp: i64, version: i16) -> Result<Sought, ErrorCode> {
    match (timestamp, version) {
        (0.., _) => Ok(Sought::Time(timestamp)),
        (-1, _) => Ok(Sought::Latest),
        (-2, _) | (-4, 8..) => Ok(Sought::Earliest),
        (-3, 7..) => Ok(Sought::MaxTimestamp),
        (-5, 9..) | (-6, 11..) => Ok(Sought::Tiered),
        _ => Err(ErrorCode::UnsupportedVersion),
    }
}
