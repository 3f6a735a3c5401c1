//! Creating topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::limits::{self, REQUEST_MAX_OVERRIDE_BYTES, REQUEST_MAX_PARTITIONS, REQUEST_MAX_TOPICS};
use super::placement::{Placement, bad_assignment};
use super::state::collision_key;
use super::{Controller, Decision};
use crate::cluster::{METADATA_TOPIC, MetadataRecord, OFFSETS_TOPIC, Replica, TopicCreation, check_topic_name};
use crate::config::{Overrides, check_topic_overrides};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal, TopicId};

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub layout: Layout,
    pub overrides: Overrides,
}

#[derive(Clone, Debug)]
pub enum Layout {
    /// The controller chooses the brokers. `None` takes the broker's default.
    Spread { partitions: Option<i32>, replication_factor: Option<i16> },
    /// The brokers of each partition, its preferred leader first.
    Assigned(Vec<(PartitionIndex, Vec<NodeId>)>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreatedTopic {
    pub id: TopicId,
    pub partitions: i32,
    pub replication_factor: i16,
}

/// The names that earlier topics of the same request took, each under its collision key.
type Claimed = BTreeMap<String, Arc<str>>;

impl Controller {
    /// One result for each topic, in order. They succeed or fail on their own, unless the request is too large.
    pub fn create_topics(&mut self, topics: Vec<NewTopic>) -> Decision<Vec<Result<CreatedTopic, Refusal>>> {
        if let Err(refusal) = self.check_creation_size(&topics) {
            return Decision { records: Vec::new(), reply: vec![Err(refusal); topics.len()] };
        }
        let (mut placement, mut claimed, mut records) = (Placement::new(self), Claimed::new(), Vec::new());
        let create = |topic: NewTopic| {
            self.check_name_is_free(&topic.name, &claimed)?;
            check_topic_overrides(&topic.overrides)?;
            let partitions = self.place(&topic, &mut placement)?;
            let NewTopic { name, overrides, .. } = topic;
            let (id, replication_factor) = (self.new_topic_id(), partitions[0].len() as i16);
            let created = CreatedTopic { id, partitions: partitions.len() as i32, replication_factor };
            claimed.insert(collision_key(&name), name.as_str().into());
            records.push(MetadataRecord::TopicCreated(TopicCreation { id, name, overrides, partitions }));
            Ok(created)
        };
        let reply = topics.into_iter().map(create).collect();
        Decision { records: placement.finish(records), reply }
    }

    /// The topic that a client's first use of this name creates.
    pub fn default_topic(&self, name: String) -> NewTopic {
        if name != OFFSETS_TOPIC {
            let layout = Layout::Spread { partitions: None, replication_factor: None };
            return NewTopic { name, layout, overrides: Overrides::new() };
        }
        let groups = &self.config.groups;
        // Insisting on more replicas than there are brokers would leave the cluster without consumer groups.
        let brokers = i16::try_from(self.image.brokers().count()).unwrap_or(i16::MAX);
        let replication_factor = Some(groups.offsets_replication_factor.min(brokers));
        let overrides = Overrides::from([
            ("cleanup.policy".into(), "compact".into()),
            ("compression.type".into(), "producer".into()),
            ("segment.bytes".into(), groups.offsets_segment_bytes.to_string()),
        ]);
        NewTopic {
            name,
            layout: Layout::Spread { partitions: Some(groups.offsets_partitions), replication_factor },
            overrides,
        }
    }

    fn check_creation_size(&self, topics: &[NewTopic]) -> Result<(), Refusal> {
        let partitions = topics.iter().map(|topic| self.partitions_asked(&topic.layout)).sum();
        let overrides = topics.iter().flat_map(|topic| &topic.overrides);
        let override_bytes = overrides.map(|(key, value)| key.len() + value.len()).sum();
        limits::check_request("topics", topics.len(), REQUEST_MAX_TOPICS)?;
        limits::check_request("new partitions", partitions, REQUEST_MAX_PARTITIONS)?;
        limits::check_request("bytes of topic configs", override_bytes, REQUEST_MAX_OVERRIDE_BYTES)
    }

    fn partitions_asked(&self, layout: &Layout) -> usize {
        match layout {
            Layout::Spread { partitions, .. } => partitions.unwrap_or(self.config.num_partitions).max(0) as usize,
            Layout::Assigned(assignment) => assignment.len(),
        }
    }

    fn check_name_is_free(&self, name: &str, claimed: &Claimed) -> Result<(), Refusal> {
        check_topic_name(name)?;
        if name == METADATA_TOPIC {
            let message = format!("topic {name:?} is the cluster's own log and cannot be created; choose another name");
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
        let key = collision_key(name);
        // A look-alike of the offsets topic must not be able to keep that topic from being created.
        let reserved = (key == OFFSETS_TOPIC && name != OFFSETS_TOPIC).then_some(OFFSETS_TOPIC);
        match self.names.get(&key).or(claimed.get(&key)).map(Arc::as_ref).or(reserved) {
            None => Ok(()),
            // Scripts and frameworks look for these very words.
            Some(taken) if taken == name => {
                Err(Refusal::new(ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists.")))
            }
            Some(taken) => {
                let message = format!(
                    "topic {name:?} collides with {taken:?}: '.' and '_' count as the same; choose another name"
                );
                Err(Refusal::new(ErrorCode::InvalidTopicException, message))
            }
        }
    }

    /// At least one partition, each with at least one replica.
    fn place(&self, topic: &NewTopic, placement: &mut Placement) -> Result<Vec<Vec<Replica>>, Refusal> {
        let count = self.partitions_asked(&topic.layout);
        if let Layout::Spread { replication_factor: Some(factor @ ..=0), .. } = topic.layout {
            let message = format!("replication factor {factor} is invalid; use 1 or more, or -1 for the default");
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
        if count == 0 {
            let message = "the number of partitions is invalid; use 1 or more, or -1 for the default";
            return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
        }
        // A full cluster must still be able to serve its first consumer group.
        if topic.name != OFFSETS_TOPIC {
            limits::check_cluster(placement.partition_count(), count)?;
        }
        match &topic.layout {
            Layout::Spread { replication_factor, .. } => {
                placement.spread(count, replication_factor.unwrap_or(self.config.default_replication_factor) as usize)
            }
            Layout::Assigned(assignment) => {
                let lists = in_partition_order(assignment)?;
                placement.assign(&lists, lists[0].len())
            }
        }
    }
}

fn in_partition_order(assignment: &[(PartitionIndex, Vec<NodeId>)]) -> Result<Vec<&[NodeId]>, Refusal> {
    let lists: BTreeMap<_, _> = assignment.iter().map(|(partition, nodes)| (partition.0, nodes.as_slice())).collect();
    if !lists.keys().copied().eq(0..assignment.len() as i32) {
        return Err(bad_assignment("its partitions repeat or skip a number; number them from 0, once each"));
    }
    Ok(lists.into_values().collect())
}
