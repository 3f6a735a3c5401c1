//! Handing partitions back to their preferred leaders.

use kacrab_protocol::generated::elect_leaders_request::{ElectLeadersRequestData, TopicPartitions};
use serde::Serialize;

use crate::client::{Client, PerPartition, Result, TopicPartition, about, by_topic, check};
use crate::wire::{ErrorCode, NodeId};

const PREFERRED_ELECTION: i8 = 0;

#[derive(Clone, Debug, Serialize)]
pub struct Election {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub leader: Option<NodeId>,
    pub preferred: NodeId,
}

/// The partitions that are not led by their first replica. With no topic named, of all.
pub async fn plan(client: &Client, topics: &[String]) -> Result<Vec<Election>> {
    let metadata = client.metadata((!topics.is_empty()).then_some(topics)).await?.complete()?;
    let all = metadata.partitions().filter_map(|(partition, it)| {
        Some(Election { partition, leader: it.leader, preferred: *it.replicas.first()? })
    });
    Ok(all.filter(|it| it.leader != Some(it.preferred)).collect())
}

/// Hands each partition to its first replica.
pub async fn elect(client: &Client, partitions: &[TopicPartition]) -> Result<PerPartition<()>> {
    let topic = |topic, partitions| TopicPartitions { topic, partitions, ..Default::default() };
    let request = ElectLeadersRequestData {
        election_type: PREFERRED_ELECTION,
        topic_partitions: Some(by_topic(partitions, |key| key.partition.0, topic)),
        timeout_ms: client.broker_timeout_ms(),
        ..Default::default()
    };
    let response = client.on_controller(&request, |it| Some(it.error_code)).await?;
    check(response.error_code, None).map_err(about("cannot elect leaders"))?;
    let outcomes = response.replica_election_results.iter().flat_map(|topic| {
        topic.partition_result.iter().map(|it| {
            let is_needless = it.error_code == ErrorCode::ElectionNotNeeded.code();
            let outcome = if is_needless { Ok(()) } else { check(it.error_code, it.error_message.as_ref()) };
            (TopicPartition::new(topic.topic.as_str(), it.partition_id), outcome)
        })
    });
    Ok(outcomes.collect())
}
