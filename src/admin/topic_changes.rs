//! Creating, growing, trimming and deleting topics. Their configs are in `configs`.

use std::collections::BTreeMap;

use kacrab_protocol::generated::{
    CreatableTopic, CreatableTopicConfig, CreatePartitionsRequestData, CreatePartitionsTopic, CreateTopicsRequestData,
    DeleteRecordsPartition, DeleteRecordsRequestData, DeleteRecordsResponseData, DeleteRecordsTopic,
    DeleteTopicsRequestData, DescribeLogDirsRequestData,
};
use serde::{Deserialize, Serialize};

use super::{Position, resolve};
use crate::client::{
    Client, Error, Isolation, Node, PerPartition, Result, TopicPartition, about, all_of, by_topic, check, is_denied,
    text, unanswered,
};
use crate::wire::{ErrorCode, Offset, PartitionIndex};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NewTopic {
    pub name: String,
    /// `None` takes the cluster's default, here and below.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    pub configs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CreatedTopic {
    pub name: String,
    /// `None` if it took the default, which the user may not read; likewise below.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
}

/// The records of one partition that are to go.
#[derive(Clone, Debug, Serialize)]
pub struct Trim {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub start_offset: Offset,
    pub new_start_offset: Offset,
    pub end_offset: Offset,
}

/// Under KRaft before Kafka 3.3, a request that is only to be validated may be carried out (KAFKA-13324, KAFKA-13861).
/// That release is told by its version of DescribeLogDirs.
async fn can_validate(client: &Client) -> Result<bool> {
    Ok(client.retry().run(async || client.version::<DescribeLogDirsRequestData>(Node::Any).await).await? >= 4)
}

/// Returns when it can be written to.
pub async fn create(client: &Client, topic: &NewTopic, validate_only: bool) -> Result<CreatedTopic> {
    if validate_only && !can_validate(client).await? {
        return Err(Error::new(
            ErrorCode::UnsupportedVersion,
            "Kafka before 3.3 may create a topic in a dry run, so none is tried",
        ));
    }
    let config = |(name, value): (&String, &String)| CreatableTopicConfig {
        name: text(name),
        value: Some(text(value)),
        ..Default::default()
    };
    let creatable = CreatableTopic {
        name: text(&topic.name),
        num_partitions: topic.partitions.unwrap_or(-1),
        replication_factor: topic.replication_factor.unwrap_or(-1),
        configs: topic.configs.iter().map(config).collect(),
        ..Default::default()
    };
    let timeout_ms = client.broker_timeout_ms();
    let request = CreateTopicsRequestData { topics: vec![creatable], timeout_ms, validate_only, ..Default::default() };
    let response = client.on_controller(&request, |it| Some(it.topics.first()?.error_code)).await?;
    let result = response.topics.first().ok_or_else(unanswered)?;
    check(result.error_code, result.error_message.as_ref())
        .map_err(about(format!("cannot create topic {:?}", topic.name)))?;
    if !validate_only {
        await_partitions(client, &topic.name, 1).await;
    }
    Ok(CreatedTopic {
        name: topic.name.clone(),
        partitions: Some(result.num_partitions).filter(|count| *count > 0).or(topic.partitions),
        replication_factor: Some(result.replication_factor).filter(|count| *count > 0).or(topic.replication_factor),
    })
}

/// To `count` partitions in all. An old Kafka is not asked to validate.
pub async fn grow(client: &Client, topic: &str, count: i32, validate_only: bool) -> Result<()> {
    if validate_only && !can_validate(client).await? {
        return Ok(());
    }
    let topics = vec![CreatePartitionsTopic { name: text(topic), count, assignments: None, ..Default::default() }];
    let timeout_ms = client.broker_timeout_ms();
    let request = CreatePartitionsRequestData { topics, timeout_ms, validate_only, ..Default::default() };
    let response = client.on_controller(&request, |it| Some(it.results.first()?.error_code)).await?;
    let result = response.results.first().ok_or_else(unanswered)?;
    check(result.error_code, result.error_message.as_ref())
        .map_err(about(format!("cannot add partitions to topic {topic:?}")))?;
    if !validate_only {
        await_partitions(client, topic, count as usize).await;
    }
    Ok(())
}

/// Kafka's controller answers before its brokers have heard. The change is made, so a failure here is none.
async fn await_partitions(client: &Client, name: &str, count: usize) {
    let (client, mut retry) = (client.briefly(), client.briefly().retry());
    loop {
        let is_done = match client.topic(name).await {
            Ok(topic) => topic.partitions.len() >= count && topic.partitions.iter().all(|it| it.leader.is_some()),
            Err(error) => is_denied(&error),
        };
        if is_done || !retry.pause().await {
            return;
        }
    }
}

pub async fn delete(client: &Client, topic: &str) -> Result<()> {
    let (topic_names, timeout_ms) = (vec![text(topic)], client.broker_timeout_ms());
    let request = DeleteTopicsRequestData { topic_names, timeout_ms, ..Default::default() };
    let response = client.on_controller(&request, |it| Some(it.responses.first()?.error_code)).await?;
    let result = response.responses.first().ok_or_else(unanswered)?;
    check(result.error_code, result.error_message.as_ref()).map_err(about(format!("cannot delete topic {topic:?}")))
}

/// Of these partitions, or of all if none is named. An offset beyond a partition's end is refused, since a slip of the
/// finger would otherwise empty it.
pub async fn plan_trim(
    client: &Client,
    topic: &str,
    partitions: &[PartitionIndex],
    before: Position,
) -> Result<Vec<Trim>> {
    let keys = client.topic(topic).await?.select(partitions)?;
    let bounds = all_of(client.bounds(&keys, Isolation::Uncommitted).await)?;
    if let Position::Offset(offset) = before
        && let Some((key, bounds)) = bounds.iter().find(|(_, bounds)| bounds.end < offset)
    {
        let message = format!("{key} ends at offset {}, before {offset}; to empty it, trim before \"end\"", bounds.end);
        return Err(Error::new(ErrorCode::OffsetOutOfRange, message));
    }
    let trims = resolve(client, &bounds, before).await?.into_iter().zip(bounds.values());
    let trim = |((partition, new_start_offset), bounds): (_, &crate::client::Bounds)| Trim {
        partition,
        start_offset: bounds.start,
        new_start_offset,
        end_offset: bounds.end,
    };
    Ok(trims.map(trim).collect())
}

/// The new start of each partition that had records to lose.
pub async fn trim(client: &Client, plan: &[Trim]) -> PerPartition<Offset> {
    let needed = plan.iter().filter(|it| it.new_start_offset > it.start_offset);
    let starts: BTreeMap<_, _> = needed.map(|it| (it.partition.clone(), it.new_start_offset)).collect();
    let build = |keys: &[TopicPartition]| DeleteRecordsRequestData {
        topics: by_topic(
            keys,
            |key| DeleteRecordsPartition {
                partition_index: key.partition.0,
                offset: starts[key].0,
                ..Default::default()
            },
            |name, partitions| DeleteRecordsTopic { name, partitions, ..Default::default() },
        ),
        timeout_ms: client.broker_timeout_ms(),
        ..Default::default()
    };
    let read = |response: DeleteRecordsResponseData| {
        let all = response.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
        all.map(|(topic, it)| {
            let outcome = match ErrorCode::from(it.error_code) {
                code @ ErrorCode::PolicyViolation => Err(Error::new(code, "its cleanup.policy lacks \"delete\"")),
                code => check(code.code(), None).map(|()| Offset(it.low_watermark)),
            };
            (TopicPartition::new(topic.name.as_str(), it.partition_index), outcome)
        })
        .collect()
    };
    client.on_leaders(starts.keys().cloned(), build, read).await
}
