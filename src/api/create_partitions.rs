//! CreatePartitions. The answer waits until the new partitions take writes.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    CreatePartitionsAssignment, CreatePartitionsRequestData, CreatePartitionsResponseData, CreatePartitionsTopic,
    CreatePartitionsTopicResult,
};

use super::{Context, access, mentions, topic_changes};
use crate::cluster::Operation;
use crate::controller::{GrowTopics, NewPartitions, REQUEST_MAX_TOPICS};
use crate::wire::NodeId;

pub const VERSIONS: RangeInclusive<i16> = 0..=3;

pub async fn handle(context: &Context, mut request: CreatePartitionsRequestData) -> CreatePartitionsResponseData {
    let length = mentions::check_length(&mut request.topics, REQUEST_MAX_TOPICS);
    let asked = mentions::distinct(&request.topics, |topic| topic.name.as_str());
    let screened = asked.iter().map(|&(topic, is_repeated)| {
        length.clone()?;
        context.access.topic(Operation::Alter, topic.name.as_str()).map_err(access::denied)?;
        if is_repeated { Err(topic_changes::repeated()) } else { Ok(new_partitions(topic)) }
    });
    let is_dry_run = request.validate_only;
    let decided = topic_changes::decide(context, screened, |growths| GrowTopics { growths, is_dry_run }).await;

    let (mut results, mut grown) = (Vec::with_capacity(asked.len()), Vec::new());
    for ((topic, _), result) in asked.iter().zip(decided) {
        let (name, (error_code, error_message)) = (topic.name.clone(), topic_changes::error_fields(&result));
        results.push(CreatePartitionsTopicResult { name, error_code, error_message, ..Default::default() });
        if let (Ok(id), false) = (result, is_dry_run) {
            tracing::info!("grew topic {:?} to {} partitions", topic.name.as_str(), topic.count);
            grown.push(id);
        }
    }
    topic_changes::wait_until_led(context, &grown, Some(request.timeout_ms)).await;
    CreatePartitionsResponseData { results, ..Default::default() }
}

fn new_partitions(topic: &CreatePartitionsTopic) -> NewPartitions {
    let nodes = |assignment: &CreatePartitionsAssignment| assignment.broker_ids.iter().copied().map(NodeId).collect();
    let assignment = topic.assignments.as_ref().map(|assignments| assignments.iter().map(nodes).collect());
    NewPartitions { name: topic.name.to_string(), count: topic.count, assignment }
}
