//! What each broker has on its disks.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use kacrab_protocol::generated::{DescribableLogDirTopic, DescribeLogDirsRequestData, DescribeLogDirsResult};
use serde::Serialize;

use super::Gaps;
use crate::client::{Client, Metadata, Node, Result, TopicPartition, by_topic, check, is_denied};
use crate::wire::NodeId;

#[derive(Clone, Debug, Serialize)]
pub struct Folder {
    pub path: String,
    /// Why it is offline.
    pub error: Option<String>,
    pub total_bytes: Option<u64>,
    pub usable_bytes: Option<u64>,
    /// The size of each replica.
    #[serde(skip)]
    pub replicas: BTreeMap<TopicPartition, u64>,
}

/// Of the brokers that answered.
#[derive(Debug, Default)]
pub struct Sizes(pub BTreeMap<NodeId, Vec<Folder>>);

impl Sizes {
    /// `only` limits the replicas that are listed.
    pub async fn gather(
        client: &Client,
        metadata: &Metadata,
        only: Option<&[TopicPartition]>,
        gaps: &mut Gaps,
    ) -> Self {
        let answers = join_all(metadata.brokers.iter().map(|broker| folders(client, broker.id, only))).await;
        let note = |(id, answer): (NodeId, Result<_>)| {
            let what =
                if answer.as_ref().is_err_and(is_denied) { "sizes".into() } else { format!("sizes on broker {id}") };
            Some((id, gaps.note(&what, answer)?))
        };
        Self(metadata.brokers.iter().map(|broker| broker.id).zip(answers).filter_map(note).collect())
    }

    /// Of its largest replica.
    pub fn of_partition(&self, key: &TopicPartition) -> Option<u64> {
        self.0.values().flatten().filter_map(|folder| folder.replicas.get(key)).copied().max()
    }
}

/// It names the partitions of topics that the user may not describe too.
pub async fn folders(client: &Client, broker: NodeId, only: Option<&[TopicPartition]>) -> Result<Vec<Folder>> {
    let topic = |topic, partitions| DescribableLogDirTopic { topic, partitions, ..Default::default() };
    let topics = only.map(|keys| by_topic(keys, |key| key.partition.0, topic));
    let request = DescribeLogDirsRequestData { topics, ..Default::default() };
    let response = client.send(Node::Broker(broker), &request).await?;
    check(response.error_code, None)?;
    // Before version 3, no folder at all is how a broker says that an ACL is lacking.
    if response.results.is_empty() {
        check(crate::wire::ErrorCode::ClusterAuthorizationFailed.code(), None)?;
    }
    Ok(response.results.iter().map(folder).collect())
}

fn folder(result: &DescribeLogDirsResult) -> Folder {
    let replicas = result.topics.iter().flat_map(|topic| {
        topic.partitions.iter().filter(|it| !it.is_future_key).map(|it| {
            (TopicPartition::new(topic.name.as_str(), it.partition_index), it.partition_size.try_into().unwrap_or(0))
        })
    });
    Folder {
        path: result.log_dir.to_string(),
        error: check(result.error_code, None).err().map(|error| error.message),
        total_bytes: result.total_bytes.try_into().ok(),
        usable_bytes: result.usable_bytes.try_into().ok(),
        replicas: replicas.collect(),
    }
}
