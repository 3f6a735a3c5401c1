//! AlterPartitionReassignments: starts or cancels moves. The answer does not wait for any data to move.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    AlterPartitionReassignmentsRequestData, AlterPartitionReassignmentsResponseData, ReassignablePartition,
    ReassignablePartitionResponse, ReassignableTopic, ReassignableTopicResponse,
};

use super::{Context, access, mentions, topic_changes};
use crate::cluster::{Operation, check_topic_name, unknown_topic};
use crate::controller::{Move, REQUEST_MAX_PARTITIONS, Reassign};
use crate::wire::{NodeId, PartitionIndex, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub async fn handle(
    context: &Context,
    request: AlterPartitionReassignmentsRequestData,
) -> AlterPartitionReassignmentsResponseData {
    let may_change_factor = request.allow_replication_factor_change;
    let mut response = AlterPartitionReassignmentsResponseData {
        allow_replication_factor_change: may_change_factor,
        ..Default::default()
    };
    let count = request.topics.iter().map(|topic| topic.partitions.len().max(1)).sum();
    let allowed = context
        .access
        .cluster(Operation::Alter)
        .map_err(access::denied)
        .and(mentions::check_count(count, REQUEST_MAX_PARTITIONS));
    (response.error_code, response.error_message) = topic_changes::error_fields(&allowed);
    if allowed.is_err() {
        return response;
    }
    let screened = request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|asked| screen(topic, asked)));
    let results = topic_changes::decide(context, screened, |moves| Reassign { moves, may_change_factor }).await;
    let accepted = results.iter().flatten().count();
    if accepted > 0 {
        tracing::info!("started or cancelled the reassignment of {accepted} partition(s)");
    }
    let mut results = results.iter();
    for topic in request.topics {
        let partitions = topic.partitions.iter().zip(&mut results).map(answer).collect();
        response.responses.push(ReassignableTopicResponse { name: topic.name, partitions, ..Default::default() });
    }
    response
}

fn screen(topic: &ReassignableTopic, asked: &ReassignablePartition) -> Result<Move, Refusal> {
    // Each move has a copy of the name, so its length must have a bound.
    let name = topic.name.as_str();
    check_topic_name(name).map_err(|_| unknown_topic(name))?;
    let target = asked.replicas.as_ref().map(|nodes| nodes.iter().copied().map(NodeId).collect());
    Ok(Move { topic: name.to_owned(), partition: PartitionIndex(asked.partition_index), target })
}

fn answer((asked, result): (&ReassignablePartition, &Result<(), Refusal>)) -> ReassignablePartitionResponse {
    let (partition_index, (error_code, error_message)) = (asked.partition_index, topic_changes::error_fields(result));
    ReassignablePartitionResponse { partition_index, error_code, error_message, ..Default::default() }
}
