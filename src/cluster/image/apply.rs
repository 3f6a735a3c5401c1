//! How each record changes the image.

use std::sync::Arc;

use super::{Image, TopicEntry};
use crate::cluster::{
    Founding, METADATA_TOPIC, MetadataRecord, Reassignment, Replica, ReplicaSet, Topic, TopicCreation, TopicGrowth,
    TopicRemoval,
};
use crate::config::{Overrides, TopicConfig};
use crate::wire::{NodeId, PartitionIndex, ReplicaId, TopicId};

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
    Reassigned {
        topic: TopicId,
        partition: PartitionIndex,
        removed: Vec<ReplicaId>,
    },
    ReplicasRemoved(Vec<ReplicaId>),
    TopicReconfigured(TopicId),
    /// The dynamic keys that apply to this node changed.
    AllReconfigured,
    /// A group's keys, the barriers of a growth, or the ACLs by which subscriptions find their topics.
    ForGroups,
}

impl Image {
    pub fn apply(&mut self, record: &MetadataRecord) -> Change {
        match record {
            MetadataRecord::Founded(founding) => return self.found(founding),
            MetadataRecord::TopicCreated(creation) => return self.create(creation),
            MetadataRecord::TopicGrown(growth) => return self.grow(growth),
            MetadataRecord::TopicSplit { topic, from, to } => return self.split(*topic, *from, *to),
            MetadataRecord::BarriersSet(barriers) => return self.set_barriers(barriers),
            MetadataRecord::TopicRemoved(removal) => return self.remove(removal),
            MetadataRecord::Reassigned(reassignment) => return self.reassign(reassignment),
            MetadataRecord::TopicReconfigured { topic, overrides } => return self.reconfigure_topic(*topic, overrides),
            MetadataRecord::BrokerReconfigured { node, overrides } => return self.reconfigure_broker(*node, overrides),
            MetadataRecord::GroupReconfigured { group, overrides } => return self.reconfigure_group(group, overrides),
            MetadataRecord::AclAdded(acl) => {
                Arc::make_mut(&mut self.acls).add(acl);
                return Change::ForGroups;
            }
            MetadataRecord::AclRemoved(acl) => {
                Arc::make_mut(&mut self.acls).remove(acl);
                return Change::ForGroups;
            }
            MetadataRecord::CredentialSet { user, hash, credential: Some(credential) } => {
                self.credentials.insert((user.clone(), *hash), Arc::new(credential.clone()));
            }
            MetadataRecord::CredentialSet { user, hash, credential: None } => {
                self.credentials.remove(&(user.clone(), *hash));
            }
            MetadataRecord::QuotaSet { entity, rates } => Arc::make_mut(&mut self.quotas).set(entity, *rates),
            MetadataRecord::FormatLevelRaised(level) => self.format_level = Some(*level),
            MetadataRecord::BrokerRegistered(broker) => drop(self.brokers.insert(broker.id, Arc::new(broker.clone()))),
            MetadataRecord::BrokerUnregistered(id) => drop(self.brokers.remove(id)),
            MetadataRecord::ReplicasRemoved { replicas, .. } => return Change::ReplicasRemoved(replicas.clone()),
            MetadataRecord::SnapshotBegan
            | MetadataRecord::SnapshotPart(_)
            | MetadataRecord::SnapshotEnded { .. }
            | MetadataRecord::ReplicaIdsTaken { .. }
            | MetadataRecord::ProducerIdsReserved { .. } => {}
        }
        Change::None
    }

    fn found(&mut self, founding: &Founding) -> Change {
        self.founding.get_or_insert_with(|| Arc::new(founding.clone()));
        let partitions = vec![ReplicaSet { replicas: founding.voters.clone(), witness: None }];
        let (name, overrides) = (METADATA_TOPIC.into(), Overrides::new());
        self.create(&TopicCreation { id: TopicId::METADATA, name, overrides, partitions })
    }

    fn create(&mut self, creation: &TopicCreation) -> Change {
        if self.topics.contains_key(&creation.id) {
            return Change::None;
        }
        let topic = Arc::new(Topic::new(&self.config, creation));
        if topic.id != TopicId::METADATA {
            self.partition_count += creation.partitions.len();
            self.topic_ids.insert(topic.name.clone(), topic.id);
        }
        self.topics.insert(topic.id, TopicEntry { topic: topic.clone(), led_partitions: 0 });
        Change::PartitionsAdded { topic, from: PartitionIndex(0) }
    }

    fn grow(&mut self, growth: &TopicGrowth) -> Change {
        let entry = self.topics.get_mut(&growth.id).filter(|entry| entry.topic.partition_count() == growth.from.0);
        let Some(entry) = entry else { return Change::None };
        Arc::make_mut(&mut entry.topic).grow(&growth.partitions);
        self.partition_count += growth.partitions.len();
        Change::PartitionsAdded { topic: entry.topic.clone(), from: growth.from }
    }

    fn remove(&mut self, removal: &TopicRemoval) -> Change {
        if let Some(TopicEntry { topic, .. }) = self.topics.remove(&removal.id) {
            self.topic_ids.remove(&topic.name);
            self.splits.remove(&topic.id);
            self.partition_count -= topic.partition_count() as usize;
            for partition in (0..topic.partition_count()).map(PartitionIndex) {
                self.leaders.remove(&(topic.id, partition));
                self.forced.remove(&(topic.id, partition));
            }
        }
        Change::TopicRemoved { id: removal.id, name: removal.name.as_str().into(), replicas: removal.replicas.clone() }
    }

    fn reassign(&mut self, reassignment: &Reassignment) -> Change {
        let Reassignment { topic, partition, ref revision, ref removed } = *reassignment;
        if let Some(entry) = self.topics.get_mut(&topic) {
            Arc::make_mut(&mut entry.topic).revise(partition, revision);
        }
        Change::Reassigned { topic, partition, removed: removed.clone() }
    }

    fn reconfigure_topic(&mut self, id: TopicId, overrides: &Overrides) -> Change {
        let Some(entry) = self.topics.get_mut(&id) else { return Change::None };
        Arc::make_mut(&mut entry.topic).reconfigure(&self.config, overrides);
        Change::TopicReconfigured(id)
    }

    fn reconfigure_group(&mut self, group: &str, overrides: &Overrides) -> Change {
        if overrides.is_empty() {
            self.group_overrides.remove(group);
        } else {
            self.group_overrides.insert(group.into(), Arc::new(overrides.clone()));
        }
        Change::ForGroups
    }

    fn reconfigure_broker(&mut self, node: Option<NodeId>, overrides: &Overrides) -> Change {
        self.broker_overrides.insert(node, Arc::new(overrides.clone()));
        let own = Some(self.config.node_id);
        if node.is_some() && node != own {
            return Change::None;
        }
        let inherited = |image: &Self| TopicConfig::resolve(&image.config, &Overrides::new());
        let before = inherited(self);
        self.config = Arc::new(self.config.with_dynamic(self.broker_overrides(own), self.broker_overrides(None)));
        // Most changes are to throttle rates, and those need no pass over the topics.
        if inherited(self) != before {
            for id in self.topics.keys().copied().collect::<Vec<_>>() {
                let topic = Arc::make_mut(&mut self.topics[&id].topic);
                topic.config = TopicConfig::resolve(&self.config, &topic.overrides);
            }
        }
        Change::AllReconfigured
    }
}
