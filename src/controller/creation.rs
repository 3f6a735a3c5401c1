//! Creating topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use super::limits::{self, REQUEST_MAX_OVERRIDE_BYTES, REQUEST_MAX_PARTITIONS, REQUEST_MAX_TOPICS};
use super::placement::{Placement, bad_assignment};
use super::state::collision_key;
use super::{Controller, Decision, Verdicts};
use crate::cluster::{
    COORDINATOR_TOPICS, Image, METADATA_TOPIC, MetadataRecord, OFFSETS_TOPIC, ReplicaSet, TRANSACTIONS_TOPIC,
    TopicCreation, check_topic_name, key_prefix_of,
};
use crate::config::{BrokerConfig, Overrides, check_topic_overrides};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal, TopicId};

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct CreateTopics {
    pub topics: Vec<NewTopic>,
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    pub layout: Layout,
    pub overrides: Overrides,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub enum Layout {
    /// The controller chooses the brokers. `None` takes its default.
    Spread { partitions: Option<i32>, replication_factor: Option<i16> },
    /// For a coordinator's topic, which waits until enough brokers are live.
    Internal { partitions: i32, replication_factor: i16 },
    /// The brokers of each partition, its preferred leader first.
    Assigned(Vec<(PartitionIndex, Vec<NodeId>)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct CreatedTopic {
    pub id: TopicId,
    pub partitions: i32,
    pub replication_factor: i16,
}

/// The names that earlier topics of the same request took, each under its collision key.
type Claimed = BTreeMap<String, Arc<str>>;

impl NewTopic {
    /// The topic that a client's first use of this name creates. `config` is that of the broker which was asked.
    pub fn on_first_use(config: &BrokerConfig, name: String) -> Self {
        let (groups, transactions) = (&config.groups, &config.transactions);
        match name.as_str() {
            OFFSETS_TOPIC => {
                let (partitions, replication_factor) = (groups.offsets_partitions, groups.offsets_replication_factor);
                let overrides = coordinator_overrides("producer", groups.offsets_segment_bytes);
                Self { name, layout: Layout::Internal { partitions, replication_factor }, overrides }
            }
            TRANSACTIONS_TOPIC => {
                let (partitions, replication_factor) =
                    (transactions.log_partitions, transactions.log_replication_factor);
                let mut overrides = coordinator_overrides("uncompressed", transactions.log_segment_bytes);
                overrides.insert("min.insync.replicas".into(), transactions.log_min_isr.to_string());
                Self { name, layout: Layout::Internal { partitions, replication_factor }, overrides }
            }
            _ => {
                let partitions = config.is_set("num.partitions").then_some(config.num_partitions);
                let replication_factor =
                    config.is_set("default.replication.factor").then_some(config.default_replication_factor);
                Self { name, layout: Layout::Spread { partitions, replication_factor }, overrides: Overrides::new() }
            }
        }
    }
}

fn coordinator_overrides(compression: &str, segment_bytes: u64) -> Overrides {
    Overrides::from([
        ("cleanup.policy".into(), "compact".into()),
        ("compression.type".into(), compression.into()),
        ("segment.bytes".into(), segment_bytes.to_string()),
    ])
}

impl Controller {
    pub(super) fn create_topics(&mut self, command: CreateTopics, view: &Image) -> Decision<Verdicts<CreatedTopic>> {
        let CreateTopics { topics, is_dry_run } = command;
        if let Err(refusal) = self.check_creation_size(&topics) {
            return Decision::without_records(vec![Err(refusal); topics.len()]);
        }
        let (mut placement, mut claimed, mut records) = (Placement::new(self, view), Claimed::new(), Vec::new());
        let create = |topic: NewTopic| {
            self.check_name_is_free(&topic.name, &claimed)?;
            check_topic_overrides(self.image.config(), &topic.overrides)?;
            let partitions = self.place(&topic, &mut placement)?;
            let NewTopic { name, overrides, .. } = topic;
            let (id, replication_factor) = (self.new_topic_id(), partitions[0].replicas.len() as i16);
            let created = CreatedTopic { id, partitions: partitions.len() as i32, replication_factor };
            claimed.insert(collision_key(&name), name.as_str().into());
            records.push(MetadataRecord::TopicCreated(TopicCreation { id, name, overrides, partitions }));
            Ok(created)
        };
        let reply = topics.into_iter().map(create).collect();
        Decision { records: placement.finish(records), reply }.unless_dry_run(is_dry_run)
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
            Layout::Internal { partitions, .. } => (*partitions).max(0) as usize,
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
        // A look-alike of a coordinator's topic must not be able to keep that topic from being created.
        let reserved = COORDINATOR_TOPICS.into_iter().find(|reserved| key == *reserved && name != *reserved);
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
    fn place(&self, topic: &NewTopic, placement: &mut Placement) -> Result<Vec<ReplicaSet>, Refusal> {
        let count = self.partitions_asked(&topic.layout);
        if let Layout::Spread { replication_factor: Some(factor @ ..=0), .. } = topic.layout {
            let message = format!("replication factor {factor} is invalid; use 1 or more, or -1 for the default");
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
        if count == 0 {
            let message = "the number of partitions is invalid; use 1 or more, or -1 for the default";
            return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
        }
        limits::check_folder_names(&topic.name, count)?;
        // A full cluster must still be able to serve its first consumer group and its first transaction.
        if !COORDINATOR_TOPICS.contains(&topic.name.as_str()) {
            limits::check_cluster(placement.partition_count(), count)?;
        }
        match &topic.layout {
            Layout::Spread { replication_factor, .. } => {
                placement.spread(count, replication_factor.unwrap_or(self.config.default_replication_factor) as usize)
            }
            // Insisting on more replicas would leave a node on its own without consumer groups.
            Layout::Internal { .. } if self.is_one_node() => placement.spread(count, 1),
            Layout::Internal { replication_factor, .. } => {
                check_enough_are_live(&topic.name, *replication_factor as usize, placement.live_broker_count())?;
                placement.spread(count, *replication_factor as usize)
            }
            Layout::Assigned(assignment) => {
                let lists = in_partition_order(assignment)?;
                placement.assign(&lists, lists[0].len())
            }
        }
    }

    /// Whether the only voter is also the only broker.
    fn is_one_node(&self) -> bool {
        let brokers = self.image.brokers().filter(|broker| broker.is_broker).map(|broker| broker.id);
        self.image.voters().count() == 1 && self.image.voters().eq(brokers)
    }
}

fn check_enough_are_live(name: &str, replication_factor: usize, live: usize) -> Result<(), Refusal> {
    if live >= replication_factor {
        return Ok(());
    }
    let message = format!(
        "topic {name:?} needs {replication_factor} live broker(s) and there are {live}; \
         start more, or lower \"{}.replication.factor\"",
        key_prefix_of(name)
    );
    Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message))
}

fn in_partition_order(assignment: &[(PartitionIndex, Vec<NodeId>)]) -> Result<Vec<&[NodeId]>, Refusal> {
    let lists: BTreeMap<_, _> = assignment.iter().map(|(partition, nodes)| (partition.0, nodes.as_slice())).collect();
    if !lists.keys().copied().eq(0..assignment.len() as i32) {
        return Err(bad_assignment("its partitions repeat or skip a number; number them from 0, once each"));
    }
    Ok(lists.into_values().collect())
}
