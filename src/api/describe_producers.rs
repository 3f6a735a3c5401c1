//! DescribeProducers: each producer's epoch and last sequence in a partition, and where its open transaction began.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use kacrab_protocol::generated::{DescribeProducersRequestData, DescribeProducersResponseData};

use super::Context;
use super::mentions::{READ_MAX_MENTIONS, REFUSED_MAX_MENTIONS, check_count};
use super::routing::{Scatter, route_by_name};
use crate::cluster::{Operation, check_topic_name};
use crate::partition::ActiveProducer;
use crate::wire::{ErrorCode, Offset, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

/// From each shard. It is twice what one partition can hold.
const MAX_LISTED_PRODUCERS: usize = 200_000;

pub async fn handle(context: &Context, request: DescribeProducersRequestData) -> DescribeProducersResponseData {
    let mentions = request.topics.iter().map(|topic| topic.partition_indexes.len().max(1)).sum();
    let allowed = check_count(mentions, READ_MAX_MENTIONS);
    let mut room = if allowed.is_ok() { mentions } else { REFUSED_MAX_MENTIONS };
    let (image, mut queries, mut topics) = (context.image(), Scatter::new(), Vec::new());
    for topic in request.topics.into_iter().take(room) {
        let (name, mut partitions) = (topic.name.as_str(), Vec::new());
        let is_valid = check_topic_name(name).is_ok();
        let allowed = allowed
            .clone()
            .and_then(|()| context.access.topic(Operation::Read, name).map_err(|code| Refusal::new(code, "")));
        for partition_index in topic.partition_indexes.into_iter().take(room) {
            let mut response = PartitionResponse { partition_index, error_message: None, ..Default::default() };
            let routed = route_by_name(&context.broker, &image, name, partition_index)
                .map_err(|code| Refusal::new(if is_valid { code } else { ErrorCode::InvalidTopicException }, ""));
            match allowed.clone().and(routed) {
                Ok((shard, replica)) => {
                    response.error_code = ErrorCode::RequestTimedOut.code();
                    queries.push(shard, (topics.len(), partitions.len()), replica, 0);
                }
                Err(refusal) => refuse(&mut response, refusal),
            }
            partitions.push(response);
        }
        room -= partitions.len();
        topics.push(TopicResponse { name: topic.name, partitions, ..Default::default() });
    }

    let sending = queries.send(&context.broker, |shard, replicas, reply, now| {
        let mut room = MAX_LISTED_PRODUCERS;
        reply.send(replicas.into_iter().map(|replica| shard.active_producers(replica, &mut room, now)).collect())
    });
    let mut outcomes = sending.await;
    let collecting = outcomes.collect(|(topic, partition), outcome| {
        let response = &mut topics[topic].partitions[partition];
        match outcome {
            Ok(producers) => {
                response.error_code = ErrorCode::None.code();
                response.active_producers = producers.into_iter().map(describe).collect();
            }
            Err(refusal) => refuse(response, refusal),
        }
    });
    collecting.await;
    DescribeProducersResponseData { topics, ..Default::default() }
}

fn refuse(response: &mut PartitionResponse, refusal: Refusal) {
    response.error_code = refusal.code.code();
    response.error_message = (!refusal.message.is_empty()).then(|| refusal.message.into());
}

fn describe(producer: ActiveProducer) -> ProducerState {
    ProducerState {
        producer_id: producer.id.0,
        producer_epoch: producer.epoch.into(),
        last_sequence: producer.last_sequence.unwrap_or(-1),
        last_timestamp: producer.last_timestamp_ms,
        coordinator_epoch: producer.coordinator_epoch,
        current_txn_start_offset: Offset::to_wire(producer.open_since),
        ..Default::default()
    }
}
