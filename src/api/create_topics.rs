//! CreateTopics. The answer waits until the new topics take writes.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig, CreatableTopicConfigs, CreatableTopicResult,
    CreateTopicsRequestData, CreateTopicsResponseData,
};

use super::{Context, access, mentions, topic_changes};
use crate::cluster::Operation;
use crate::config::{Described, Overrides, VALUE_MAX_BYTES, describe_topic, topic_keys_not_in_force};
use crate::controller::{CreateTopics, CreatedTopic, Layout, NewTopic, REQUEST_MAX_TOPICS};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 2..=7;

const FIRST_WITH_CONFIGS: i16 = 5;

pub async fn handle(context: &Context, mut request: CreateTopicsRequestData) -> CreateTopicsResponseData {
    let length = mentions::check_length(&mut request.topics, REQUEST_MAX_TOPICS);
    let asked = mentions::distinct(&request.topics, |topic| topic.name.as_str());
    let screened = asked.iter().map(|&(topic, is_repeated)| {
        length.clone()?;
        context.access.cluster_or_topic(Operation::Create, topic.name.as_str()).map_err(access::denied)?;
        if is_repeated { Err(topic_changes::repeated()) } else { new_topic(topic) }
    });
    let is_dry_run = request.validate_only;
    let results = topic_changes::decide(context, screened, |topics| CreateTopics { topics, is_dry_run }).await;

    let mut topics = Vec::with_capacity(asked.len());
    for ((topic, _), result) in asked.iter().zip(&results) {
        let (error_code, error_message) = topic_changes::error_fields(result);
        let mut answer =
            CreatableTopicResult { name: topic.name.clone(), error_code, error_message, ..Default::default() };
        answer.configs = Some(Vec::new());
        if let (Ok(created), Ok(overrides)) = (result, overrides(&topic.configs)) {
            describe(context, created, &overrides, &mut answer);
            if !is_dry_run {
                log_creation(topic.name.as_str(), created, &overrides);
            }
        }
        topics.push(answer);
    }
    let ids: Vec<_> = results.iter().flatten().map(|created| created.id).collect();
    topic_changes::wait_until_led(context, &ids, Some(request.timeout_ms)).await;
    CreateTopicsResponseData { topics, ..Default::default() }
}

fn new_topic(topic: &CreatableTopic) -> Result<NewTopic, Refusal> {
    Ok(NewTopic { name: topic.name.to_string(), overrides: overrides(&topic.configs)?, layout: layout(topic)? })
}

fn layout(topic: &CreatableTopic) -> Result<Layout, Refusal> {
    let partitions = Some(topic.num_partitions).filter(|&count| count != -1);
    let replication_factor = Some(topic.replication_factor).filter(|&factor| factor != -1);
    if topic.assignments.is_empty() {
        return Ok(Layout::Spread { partitions, replication_factor });
    }
    if partitions.is_some() || replication_factor.is_some() {
        let message = "a replica assignment already gives the partitions and the replication factor; set both to -1";
        return Err(Refusal::new(ErrorCode::InvalidRequest, message));
    }
    let assigned = |assignment: &CreatableReplicaAssignment| {
        (PartitionIndex(assignment.partition_index), assignment.broker_ids.iter().copied().map(NodeId).collect())
    };
    Ok(Layout::Assigned(topic.assignments.iter().map(assigned).collect()))
}

fn overrides(configs: &[CreatableTopicConfig]) -> Result<Overrides, Refusal> {
    let pair = |CreatableTopicConfig { name, value, .. }: &CreatableTopicConfig| {
        let cause = match value {
            Some(value) if value.len() <= VALUE_MAX_BYTES => return Ok((name.to_string(), value.to_string())),
            Some(_) => format!("is longer than {VALUE_MAX_BYTES} bytes; shorten it"),
            None => "is null; give it a value, or leave it out".into(),
        };
        Err(Refusal::new(ErrorCode::InvalidConfig, format!("topic config {:?} {cause}", name.as_str())))
    };
    configs.iter().map(pair).collect()
}

fn describe(context: &Context, created: &CreatedTopic, overrides: &Overrides, answer: &mut CreatableTopicResult) {
    let config = |described: Described| CreatableTopicConfigs {
        name: described.name.into(),
        value: described.value.map(Into::into),
        read_only: described.read_only,
        config_source: described.source as i8,
        is_sensitive: described.sensitive,
        ..Default::default()
    };
    answer.topic_id = created.id.to_wire();
    if let Err(code) = context.access.quietly().topic(Operation::DescribeConfigs, answer.name.as_str()) {
        answer.topic_config_error_code = if context.version >= FIRST_WITH_CONFIGS { code.code() } else { 0 };
        return;
    }
    answer.num_partitions = created.partitions;
    answer.replication_factor = created.replication_factor;
    if context.version >= FIRST_WITH_CONFIGS {
        answer.configs = Some(describe_topic(context.image().config(), overrides).into_iter().map(config).collect());
    }
}

fn log_creation(name: &str, created: &CreatedTopic, overrides: &Overrides) {
    tracing::info!("created topic {name:?} with {} partition(s)", created.partitions);
    let idle_keys = topic_keys_not_in_force(overrides);
    if !idle_keys.is_empty() {
        tracing::warn!("topic {name:?} sets {idle_keys:?}: stored and described, but not in force");
    }
}
