//! CreatePartitions. The answer waits until the new partitions take writes.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    CreatePartitionsAssignment, CreatePartitionsRequestData, CreatePartitionsResponseData, CreatePartitionsTopic,
    CreatePartitionsTopicResult,
};

use super::{Context, access, mentions, topic_changes};
use crate::cluster::{OFFSETS_TOPIC, Operation};
use crate::controller::{GrowTopics, NewPartitions, REQUEST_MAX_TOPICS};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=3;

pub async fn handle(context: &Context, mut request: CreatePartitionsRequestData) -> CreatePartitionsResponseData {
    let length = mentions::check_length(&mut request.topics, REQUEST_MAX_TOPICS);
    let asked = mentions::distinct(&request.topics, |topic| topic.name.as_str());
    let screened = asked.iter().map(|&(topic, is_repeated)| {
        length.clone()?;
        context.access.topic(Operation::Alter, topic.name.as_str()).map_err(access::denied)?;
        if is_repeated { Err(topic_changes::repeated()) } else { Ok(new_partitions(topic)) }
    });
    let mut screened: Vec<_> = screened.collect();
    for growth in &mut screened {
        if let Ok(asked) = growth
            && let Err(refusal) = check_subscribers(context, &asked.name).await
        {
            *growth = Err(refusal);
        }
    }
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

/// A topic that keeps order grows only if every coordinator can hold the new partitions back from its groups.
async fn check_subscribers(context: &Context, name: &str) -> Result<(), Refusal> {
    let (image, local) = (context.image(), &context.broker.shard);
    let keeps_order = image.topic(name).is_some_and(|topic| topic.config.keeps_order);
    let Some(offsets) = image.topic(OFFSETS_TOPIC).filter(|_| keeps_order) else { return Ok(()) };
    let mut answers = Vec::new();
    for partition in (0..offsets.partition_count()).map(PartitionIndex) {
        let name = name.to_owned();
        let asking = local.ask(local.id, move |shard, reply, now| shard.ask_to_grow(name, partition, reply, now));
        answers.push((partition, asking.await));
    }
    for (partition, answer) in answers {
        let (code, problem) = match answer.await {
            Ok(ErrorCode::None) => continue,
            Ok(ErrorCode::PolicyViolation) => {
                let node = NodeId::to_wire(context.image().live_leader(offsets.id, partition).map(|(node, _)| node));
                let problem = format!(
                    "a group subscribes to it with Kafka Streams or an assignor of its own; \
                     stop that group, which the log of node {node} names"
                );
                (ErrorCode::PolicyViolation, problem)
            }
            _ => {
                let problem =
                    format!("partition {partition} of {OFFSETS_TOPIC} does not answer; bring its replicas back");
                (ErrorCode::RequestTimedOut, problem)
            }
        };
        return Err(Refusal::new(code, format!("topic {name:?} cannot grow and keep its order: {problem}")));
    }
    Ok(())
}

fn new_partitions(topic: &CreatePartitionsTopic) -> NewPartitions {
    let nodes = |assignment: &CreatePartitionsAssignment| assignment.broker_ids.iter().copied().map(NodeId).collect();
    let assignment = topic.assignments.as_ref().map(|assignments| assignments.iter().map(nodes).collect());
    NewPartitions { name: topic.name.to_string(), count: topic.count, assignment }
}
