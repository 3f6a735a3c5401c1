//! OffsetForLeaderEpoch: where an epoch ends, so that a consumer can tell whether the log has changed under it.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kacrab_protocol::generated::{OffsetForLeaderEpochRequestData, OffsetForLeaderEpochResponseData};

use super::Context;
use super::routing::{Scatter, route_by_name};
use crate::cluster::Operation;
use crate::shard::EpochQuery;
use crate::wire::{ErrorCode, LeaderEpoch};

pub const VERSIONS: RangeInclusive<i16> = 2..=4;

pub async fn handle(context: &Context, request: OffsetForLeaderEpochRequestData) -> OffsetForLeaderEpochResponseData {
    let (image, mut queries, mut topics) = (context.image(), Scatter::new(), Vec::new());
    let is_a_broker = context.access.quietly().cluster(Operation::ClusterAction);
    for topic in request.topics {
        let allowed = is_a_broker.or_else(|_| context.access.topic(Operation::Describe, topic.topic.as_str()));
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for asked in topic.partitions {
            let routed =
                allowed.and_then(|()| route_by_name(&context.broker, &image, topic.topic.as_str(), asked.partition));
            if let Ok((shard, replica)) = routed {
                let leader_epoch = LeaderEpoch::from_wire(asked.current_leader_epoch);
                let query = EpochQuery { replica, leader_epoch, asked: LeaderEpoch::from_wire(asked.leader_epoch) };
                queries.push(shard, (topics.len(), partitions.len()), query, 0);
            }
            let error_code = routed.err().unwrap_or(ErrorCode::RequestTimedOut).code();
            partitions.push(EpochEndOffset { partition: asked.partition, error_code, ..Default::default() });
        }
        topics.push(OffsetForLeaderTopicResult { topic: topic.topic, partitions, ..Default::default() });
    }

    let sending = queries.send(&context.broker, |shard, queries, reply, now| shard.ends_of_epochs(queries, reply, now));
    let mut outcomes = sending.await;
    let collecting = outcomes.collect(|(topic, partition), outcome| {
        let response = &mut topics[topic].partitions[partition];
        response.error_code = outcome.err().unwrap_or(ErrorCode::None).code();
        if let Ok(Some((epoch, end))) = outcome {
            (response.leader_epoch, response.end_offset) = (epoch.0, end.0);
        }
    });
    collecting.await;
    OffsetForLeaderEpochResponseData { topics, ..Default::default() }
}
