//! The live brokers, and where each partition is.

use std::collections::BTreeMap;
use std::fmt;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{MetadataRequestData, MetadataRequestTopic, MetadataResponseTopic};
use serde::Serialize;

use super::error::unanswered;
use super::{Client, Error, Node, Result, about, check, text};
use crate::wire::{ErrorCode, NodeId, PartitionIndex};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct TopicPartition {
    pub topic: String,
    pub partition: PartitionIndex,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Broker {
    pub id: NodeId,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Metadata {
    pub cluster_id: Option<String>,
    /// The broker that takes requests for the controller. Under KRaft that is any, not the active controller.
    pub controller: Option<NodeId>,
    /// Those that are up, by id.
    pub brokers: Vec<Broker>,
    /// By name.
    pub topics: Vec<Topic>,
    /// The topics that were asked for by name, and cannot be had.
    pub refused: BTreeMap<String, Error>,
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub id: Option<String>,
    pub is_internal: bool,
    /// By index.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Partition {
    pub partition: PartitionIndex,
    pub leader: Option<NodeId>,
    /// The preferred leader comes first.
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    pub offline: Vec<NodeId>,
}

impl TopicPartition {
    pub fn new(topic: &str, partition: i32) -> Self {
        Self { topic: topic.into(), partition: PartitionIndex(partition) }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.partition)
    }
}

/// Nests a request's entries as Kafka's requests do: `entry` makes a partition's, and `topic` wraps those of one topic.
pub fn by_topic<'a, P, T>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
    mut entry: impl FnMut(&'a TopicPartition) -> P,
    topic: impl Fn(KafkaString, Vec<P>) -> T,
) -> Vec<T> {
    let mut topics = BTreeMap::<&str, Vec<P>>::new();
    for partition in partitions {
        topics.entry(&partition.topic).or_default().push(entry(partition));
    }
    topics.into_iter().map(|(name, entries)| topic(text(name), entries)).collect()
}

impl Metadata {
    pub fn partitions(&self) -> impl Iterator<Item = (TopicPartition, &Partition)> {
        self.topics.iter().flat_map(|topic| topic.keys().zip(&topic.partitions))
    }

    /// Fails if any topic that was asked for cannot be had.
    pub fn complete(mut self) -> Result<Self> {
        self.refused.pop_first().map_or(Ok(self), |(name, error)| Err(about(format!("topic {name:?}"))(error)))
    }
}

impl Partition {
    pub fn is_under_replicated(&self) -> bool {
        self.isr.len() < self.replicas.len()
    }
}

impl Topic {
    pub fn keys(&self) -> impl Iterator<Item = TopicPartition> {
        self.partitions.iter().map(|it| TopicPartition::new(&self.name, it.partition.0))
    }

    /// These partitions, each once, or all if none is named.
    pub fn select(&self, wanted: &[PartitionIndex]) -> Result<Vec<TopicPartition>> {
        let (name, count) = (&self.name, self.partitions.len());
        if let Some(lacking) = wanted.iter().find(|index| !usize::try_from(index.0).is_ok_and(|it| it < count)) {
            let message = format!("topic {name:?} has no partition {lacking}; it has {count}, numbered from 0");
            return Err(Error::new(ErrorCode::UnknownTopicOrPartition, message));
        }
        Ok(self.keys().filter(|key| wanted.is_empty() || wanted.contains(&key.partition)).collect())
    }

    fn read(name: String, topic: MetadataResponseTopic) -> Self {
        let nodes = |ids: Vec<i32>| ids.into_iter().map(NodeId).collect();
        let partitions = topic.partitions.into_iter().map(|it| Partition {
            partition: PartitionIndex(it.partition_index),
            leader: NodeId::from_wire(it.leader_id),
            replicas: nodes(it.replica_nodes),
            isr: nodes(it.isr_nodes),
            offline: nodes(it.offline_replicas),
        });
        let mut partitions: Vec<_> = partitions.collect();
        partitions.sort_by_key(|it| it.partition);
        let id = (!topic.topic_id.is_nil()).then(|| topic.topic_id.to_string());
        Self { name, id, is_internal: topic.is_internal, partitions }
    }
}

impl Client {
    /// Of these topics, or of all that the user may describe. It creates none.
    pub async fn metadata(&self, topics: Option<&[String]>) -> Result<Metadata> {
        let asked = |name: &String| MetadataRequestTopic { name: Some(text(name)), ..Default::default() };
        let request = MetadataRequestData {
            topics: topics.map(|names| names.iter().map(asked).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let response = self.ask(Node::Any, &request).await?;
        let brokers = response.brokers.iter().map(|it| Broker {
            rack: it.rack.as_ref().map(KafkaString::to_string),
            ..Broker::at(it.node_id, &it.host, it.port)
        });
        let mut metadata = Metadata {
            cluster_id: response.cluster_id.as_ref().map(KafkaString::to_string),
            controller: NodeId::from_wire(response.controller_id),
            brokers: brokers.collect(),
            topics: Vec::new(),
            refused: BTreeMap::new(),
        };
        for topic in response.topics {
            let name = topic.name.as_ref().map(KafkaString::to_string).unwrap_or_default();
            match check(topic.error_code, None) {
                Ok(()) => metadata.topics.push(Topic::read(name, topic)),
                Err(error) => drop(metadata.refused.insert(name, error)),
            }
        }
        metadata.brokers.sort_by_key(|broker| broker.id);
        metadata.topics.sort_by(|left, right| left.name.cmp(&right.name));
        self.remember(&metadata, topics.is_none());
        Ok(metadata)
    }

    pub async fn topic(&self, name: &str) -> Result<Topic> {
        self.metadata(Some(&[name.to_owned()])).await?.complete()?.topics.pop().ok_or_else(unanswered)
    }

    fn remember(&self, metadata: &Metadata, is_whole: bool) {
        metadata.brokers.iter().for_each(|broker| self.shared.transport.learn(broker));
        let mut leaders = self.shared.leaders.borrow_mut();
        if is_whole {
            leaders.clear();
        }
        metadata.refused.keys().for_each(|name| drop(leaders.remove(name)));
        for topic in &metadata.topics {
            leaders.insert(topic.name.clone(), topic.partitions.iter().map(|it| it.leader).collect());
        }
    }

    /// As of the last metadata.
    pub(super) fn leader(&self, key: &TopicPartition) -> Result<NodeId> {
        let leaders = self.shared.leaders.borrow();
        let known = leaders.get(&key.topic).and_then(|it| it.get(usize::try_from(key.partition.0).ok()?).copied());
        let code = if known.is_some() { ErrorCode::LeaderNotAvailable } else { ErrorCode::UnknownTopicOrPartition };
        known.flatten().map_or_else(|| check(code.code(), None).and(Err(unanswered())), Ok)
    }
}

impl Broker {
    pub fn at(id: i32, host: &KafkaString, port: i32) -> Self {
        Self { id: NodeId(id), host: host.to_string(), port: port.try_into().unwrap_or(0), rack: None }
    }
}
