//! The metadata at one point in its log, with the leaders that had been announced by then.

use std::sync::Arc;

use imbl::OrdMap;
use smallvec::SmallVec;

use super::record::{MetadataRecord, TopicCreation, TopicGrowth, TopicRemoval};
use super::{Broker, Replica, Topic};
use crate::config::BrokerConfig;
use crate::wire::{LeaderEpoch, NodeId, PartitionIndex, TopicId};

/// Cloning takes constant time.
#[derive(Clone)]
pub struct Image {
    config: Arc<BrokerConfig>,
    cluster_id: Option<Arc<str>>,
    brokers: OrdMap<NodeId, Arc<Broker>>,
    topic_ids: OrdMap<Arc<str>, TopicId>,
    topics: OrdMap<TopicId, TopicEntry>,
    /// One map for all topics: a map for each would cost a topic of one partition a whole tree node.
    leaders: OrdMap<(TopicId, PartitionIndex), Leadership>,
    partition_count: usize,
}

#[derive(Clone)]
struct TopicEntry {
    topic: Arc<Topic>,
    led_partitions: i32,
}

/// What a partition's leader has announced. It is never in the metadata log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub leader: NodeId,
    pub epoch: LeaderEpoch,
    pub isr: SmallVec<[NodeId; 3]>,
}

/// What a record asks of the nodes that hold replicas.
#[derive(Clone, Debug)]
pub enum Change {
    None,
    /// The partitions from `from` to the topic's last are new.
    PartitionsAdded {
        topic: Arc<Topic>,
        from: PartitionIndex,
    },
    TopicRemoved {
        id: TopicId,
        name: Arc<str>,
        replicas: Vec<(PartitionIndex, Replica)>,
    },
}

impl Image {
    pub fn new(config: Arc<BrokerConfig>) -> Self {
        Self {
            config,
            cluster_id: None,
            brokers: OrdMap::new(),
            topic_ids: OrdMap::new(),
            topics: OrdMap::new(),
            leaders: OrdMap::new(),
            partition_count: 0,
        }
    }

    pub fn apply(&mut self, record: &MetadataRecord) -> Change {
        match record {
            MetadataRecord::TopicCreated(creation) => return self.create(creation),
            MetadataRecord::TopicGrown(growth) => return self.grow(growth),
            MetadataRecord::TopicRemoved(removal) => return self.remove(removal),
            MetadataRecord::Founded { cluster_id } => self.cluster_id = Some(cluster_id.as_str().into()),
            MetadataRecord::BrokerRegistered(broker) => drop(self.brokers.insert(broker.id, Arc::new(broker.clone()))),
            MetadataRecord::GrowthForgotten { .. }
            | MetadataRecord::ReplicaIdsTaken { .. }
            | MetadataRecord::ProducerIdsReserved { .. } => {}
        }
        Change::None
    }

    fn create(&mut self, creation: &TopicCreation) -> Change {
        if self.topics.contains_key(&creation.id) {
            return Change::None;
        }
        let topic = Arc::new(Topic::new(&self.config, creation));
        self.partition_count += creation.partitions.len();
        self.topic_ids.insert(topic.name.clone(), topic.id);
        self.topics.insert(topic.id, TopicEntry { topic: topic.clone(), led_partitions: 0 });
        Change::PartitionsAdded { topic, from: PartitionIndex(0) }
    }

    /// A log that is partly compacted may hold the growth of a topic whose creation is gone.
    fn grow(&mut self, growth: &TopicGrowth) -> Change {
        let entry = self.topics.get_mut(&growth.id).filter(|entry| entry.topic.partition_count() == growth.from.0);
        let Some(entry) = entry else { return Change::None };
        Arc::make_mut(&mut entry.topic).grow(&growth.partitions);
        self.partition_count += growth.partitions.len();
        Change::PartitionsAdded { topic: entry.topic.clone(), from: growth.from }
    }

    /// The replicas are reported even if compaction took the topic's creation: they may still be on this node's disk.
    fn remove(&mut self, removal: &TopicRemoval) -> Change {
        if let Some(TopicEntry { topic, .. }) = self.topics.remove(&removal.id) {
            self.topic_ids.remove(&topic.name);
            self.partition_count -= topic.partition_count() as usize;
            for (partition, _) in topic.partitions() {
                self.leaders.remove(&(topic.id, partition));
            }
        }
        Change::TopicRemoved { id: removal.id, name: removal.name.as_str().into(), replicas: removal.replicas.clone() }
    }

    /// The highest epoch wins, and within an epoch the latest word. An unknown partition is ignored.
    pub fn announce(&mut self, topic: TopicId, partition: PartitionIndex, leadership: Leadership) {
        let is_known = self.topic_by_id(topic).is_some_and(|topic| topic.replicas(partition).is_some());
        if !is_known || self.leadership(topic, partition).is_some_and(|known| known.epoch > leadership.epoch) {
            return;
        }
        if self.leaders.insert((topic, partition), leadership).is_none() {
            self.topics[&topic].led_partitions += 1;
        }
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    /// In order of id.
    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().map(Arc::as_ref)
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic_by_id(*self.topic_ids.get(name)?)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id).map(|entry| &entry.topic)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics_from("")
    }

    /// In order of name, from the first whose name is not before `name`.
    pub fn topics_from(&self, name: &str) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        self.topic_ids.range(Arc::<str>::from(name)..).filter_map(|(_, id)| self.topic_by_id(*id))
    }

    pub fn leadership(&self, topic: TopicId, partition: PartitionIndex) -> Option<&Leadership> {
        self.leaders.get(&(topic, partition))
    }

    /// Whether each of the topic's partitions has an announced leader.
    pub fn is_fully_led(&self, topic: &Topic) -> bool {
        self.topics.get(&topic.id).is_some_and(|entry| entry.led_partitions == entry.topic.partition_count())
    }

    /// Of all topics together.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }
}

#[cfg(test)]
mod tests;
