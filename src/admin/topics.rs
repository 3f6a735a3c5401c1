//! Listing and describing topics.

use serde::Serialize;

use super::Gaps;
use super::configs::{self, Config};
use super::insight::traffic::{self, TopicTraffic};
use super::sizes::Sizes;
use crate::client::{Client, Isolation, Partition, Result, Topic, TopicPartition, unanswered};
use crate::wire::Offset;

#[derive(Clone, Debug, Serialize)]
pub struct TopicSummary {
    pub name: String,
    pub is_internal: bool,
    pub partitions: usize,
    /// Of the partition that has the fewest replicas, since one that is moving has more.
    pub replication_factor: usize,
    pub leaderless: usize,
    pub under_replicated: usize,
    /// Of one replica of each partition. `None` if sizes were not asked for, or not all are known.
    pub size_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TopicList {
    pub topics: Vec<TopicSummary>,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, Serialize)]
pub struct TopicDescription {
    pub name: String,
    pub id: Option<String>,
    pub is_internal: bool,
    pub replication_factor: usize,
    pub size_bytes: Option<u64>,
    pub partitions: Vec<PartitionDescription>,
    /// `None` on Kafka.
    pub traffic: Option<TopicTraffic>,
    pub configs: Option<Vec<Config>>,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionDescription {
    #[serde(flatten)]
    pub placement: Partition,
    pub start_offset: Option<Offset>,
    pub end_offset: Option<Offset>,
    /// Of its largest replica.
    pub size_bytes: Option<u64>,
}

/// Those that the user may describe, the internal ones among them. Sizes take a request to each broker.
pub async fn list(client: &Client, with_sizes: bool) -> Result<TopicList> {
    let (metadata, mut gaps) = (client.metadata(None).await?, Gaps::default());
    let sizes =
        if with_sizes { Sizes::gather(&client.briefly(), &metadata, None, &mut gaps).await } else { Sizes::default() };
    for (name, error) in &metadata.refused {
        gaps.note::<()>(&format!("topic {name:?}"), Err(error.clone()));
    }
    Ok(TopicList { topics: metadata.topics.iter().map(|topic| summary(topic, &sizes)).collect(), gaps })
}

pub fn summary(topic: &Topic, sizes: &Sizes) -> TopicSummary {
    TopicSummary {
        name: topic.name.clone(),
        is_internal: topic.is_internal,
        partitions: topic.partitions.len(),
        replication_factor: topic.partitions.iter().map(|it| it.replicas.len()).min().unwrap_or(0),
        leaderless: topic.partitions.iter().filter(|it| it.leader.is_none()).count(),
        under_replicated: topic.partitions.iter().filter(|it| it.is_under_replicated()).count(),
        size_bytes: topic.keys().map(|key| sizes.of_partition(&key)).sum(),
    }
}

pub async fn describe(client: &Client, name: &str) -> Result<TopicDescription> {
    let metadata = client.metadata(Some(&[name.to_owned()])).await?.complete()?;
    let topic = metadata.topics.first().ok_or_else(unanswered)?;
    let (client, keys, mut gaps) = (client.briefly(), Vec::from_iter(topic.keys()), Gaps::default());
    let (bounds, sizes, configs) = tokio::join!(
        client.bounds(&keys, Isolation::Uncommitted),
        Sizes::gather(&client, &metadata, Some(&keys), &mut gaps),
        configs::of_topic(&client, name),
    );
    let traffic = traffic::of_topic(&client, topic, &mut gaps).await;
    let describe = |(placement, (key, bounds)): (&Partition, (TopicPartition, _))| {
        let bounds: Option<crate::client::Bounds> = gaps.note("the offsets of a partition", bounds);
        PartitionDescription {
            placement: placement.clone(),
            start_offset: bounds.map(|it| it.start),
            end_offset: bounds.map(|it| it.end),
            size_bytes: sizes.of_partition(&key),
        }
    };
    let TopicSummary { name, is_internal, replication_factor, size_bytes, .. } = summary(topic, &sizes);
    let partitions = topic.partitions.iter().zip(bounds).map(describe).collect();
    let configs = gaps.note("configs", configs);
    Ok(TopicDescription {
        name,
        id: topic.id.clone(),
        is_internal,
        replication_factor,
        size_bytes,
        partitions,
        traffic,
        configs,
        gaps,
    })
}
