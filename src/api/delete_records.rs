//! DeleteRecords: moves the start of logs forward.

use std::ops::RangeInclusive;
use std::time::Duration;

use kacrab_protocol::generated::{
    DeleteRecordsPartitionResult, DeleteRecordsRequestData, DeleteRecordsResponseData, DeleteRecordsTopicResult,
};

use super::Context;
use super::routing::{Scatter, route_by_name};
use crate::cluster::{Operation, is_internal_topic};
use crate::runtime::executor;
use crate::shard::Deletion;
use crate::wire::{ErrorCode, Offset};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

const HIGH_WATERMARK: i64 = -1;
/// Kafka with one replica answers at once, whatever the timeout. We need a flush.
const LEAST_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn handle(context: &Context, request: DeleteRecordsRequestData) -> DeleteRecordsResponseData {
    let (image, mut deletions, mut topics) = (context.image(), Scatter::new(), Vec::new());
    for topic in request.topics {
        let (name, mut partitions) = (topic.name.as_str(), Vec::with_capacity(topic.partitions.len()));
        let allowed = context.access.topic(Operation::Delete, name);
        for asked in topic.partitions {
            let routed =
                match allowed.and_then(|()| route_by_name(&context.broker, &image, name, asked.partition_index)) {
                    Ok(_) | Err(ErrorCode::NotLeaderOrFollower) if is_internal_topic(name) => {
                        Err(ErrorCode::InvalidTopicException)
                    }
                    routed => routed,
                };
            if let Ok((shard, replica)) = routed {
                let before = (asked.offset != HIGH_WATERMARK).then_some(Offset(asked.offset));
                deletions.push(shard, (topics.len(), partitions.len()), Deletion { replica, before }, 0);
            }
            partitions.push(DeleteRecordsPartitionResult {
                partition_index: asked.partition_index,
                low_watermark: Offset::to_wire(None),
                error_code: routed.err().unwrap_or(ErrorCode::RequestTimedOut).code(),
                ..Default::default()
            });
        }
        topics.push(DeleteRecordsTopicResult { name: topic.name, partitions, ..Default::default() });
    }

    let sending =
        deletions.send(&context.broker, |shard, deletions, reply, now| shard.delete_records(deletions, reply, now));
    let mut outcomes = sending.await;
    let collecting = outcomes.collect(|(topic, partition), outcome| {
        let response = &mut topics[topic].partitions[partition];
        response.error_code = outcome.err().unwrap_or(ErrorCode::None).code();
        response.low_watermark = Offset::to_wire(outcome.ok());
    });
    let timeout = Duration::from_millis(request.timeout_ms.try_into().unwrap_or(0));
    executor::timeout(timeout.max(LEAST_TIMEOUT), collecting).await;
    DeleteRecordsResponseData { topics, ..Default::default() }
}
