//! The metadata at one point in its log, with the leaders that had been announced by then.

mod access;
mod apply;
mod snapshot;
mod splits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use smallvec::SmallVec;

pub use apply::Change;

use super::{Acls, Assignment, Broker, Credential, DirectoryState, Founding, Quotas, Split, Topic};
use crate::config::{BrokerConfig, ConsumerTiming, FOLLOWER_RATE, LEADER_RATE, Overrides};
use crate::wire::{DirectoryId, LeaderEpoch, NodeId, PartitionIndex, ReplicaId, ScramHash, TopicId};

static NO_OVERRIDES: Overrides = Overrides::new();

/// Cloning takes constant time.
#[derive(Clone)]
pub struct Image {
    config: Arc<BrokerConfig>,
    founding: Option<Arc<Founding>>,
    format_level: Option<u16>,
    brokers: OrdMap<NodeId, Arc<Broker>>,
    /// The dynamic keys of each node and, under `None`, those that all share.
    broker_overrides: OrdMap<Option<NodeId>, Arc<Overrides>>,
    /// Only groups that have keys of their own.
    group_overrides: OrdMap<Arc<str>, Arc<Overrides>>,
    acls: Arc<Acls>,
    credentials: OrdMap<(String, ScramHash), Arc<Credential>>,
    quotas: Arc<Quotas>,
    /// The metadata log's topic is not among these.
    topic_ids: OrdMap<Arc<str>, TopicId>,
    topics: OrdMap<TopicId, TopicEntry>,
    splits: OrdMap<TopicId, Arc<Vec<Split>>>,
    /// One map for all topics: a map for each would cost a topic of one partition a whole tree node.
    leaders: OrdMap<(TopicId, PartitionIndex), Leadership>,
    /// The survivor that has announced itself with the highest epoch, for each partition that was forced.
    forced: OrdMap<(TopicId, PartitionIndex), (ReplicaId, LeaderEpoch)>,
    live: Arc<BTreeSet<NodeId>>,
    /// By [`DirectoryId::folder`].
    directories: Arc<BTreeMap<DirectoryId, DirectoryState>>,
    partition_count: usize,
}

#[derive(Clone)]
struct TopicEntry {
    topic: Arc<Topic>,
    led_partitions: i32,
}

/// What a partition's leader has announced. It is never in the metadata log.
#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Leadership {
    /// `None` once it has stepped down.
    pub leader: Option<NodeId>,
    pub replica: ReplicaId,
    pub epoch: LeaderEpoch,
    pub isr: SmallVec<[NodeId; 3]>,
    /// The epoch of the assignment whose target the group's members match.
    pub settled_epoch: Option<u32>,
    /// An operator has made this replica the only member in this epoch, and the assignment does not say so yet.
    pub survivor: Option<(ReplicaId, LeaderEpoch)>,
}

impl Image {
    pub fn new(config: Arc<BrokerConfig>) -> Self {
        Self {
            config,
            founding: None,
            format_level: None,
            brokers: OrdMap::new(),
            broker_overrides: OrdMap::new(),
            group_overrides: OrdMap::new(),
            acls: Arc::default(),
            credentials: OrdMap::new(),
            quotas: Arc::default(),
            topic_ids: OrdMap::new(),
            topics: OrdMap::new(),
            splits: OrdMap::new(),
            leaders: OrdMap::new(),
            forced: OrdMap::new(),
            live: Arc::default(),
            directories: Arc::default(),
            partition_count: 0,
        }
    }

    /// The highest epoch wins, and within an epoch the latest word. An unknown partition is ignored.
    pub fn announce(&mut self, topic: TopicId, partition: PartitionIndex, leadership: Leadership) {
        let Some(assignment) = self.assignment(topic, partition) else { return };
        let claims = [self.forced.get(&(topic, partition)).copied(), leadership.survivor].into_iter().flatten();
        match claims.filter(|(id, epoch)| assignment.awaits_rebuild_from(*id, *epoch)).max_by_key(|(_, epoch)| *epoch) {
            Some(claim) => self.forced.insert((topic, partition), claim),
            None => self.forced.remove(&(topic, partition)),
        };
        // The epoch of a survivor that the controller then passes over would hide the one that it chose.
        let is_unchosen = leadership.survivor.is_some() && topic != TopicId::METADATA;
        if is_unchosen || self.leadership(topic, partition).is_some_and(|known| known.epoch > leadership.epoch) {
            return;
        }
        let is_led = leadership.leader.is_some();
        let was_led = self.leaders.insert((topic, partition), leadership).is_some_and(|old| old.leader.is_some());
        if is_led != was_led {
            self.topics[&topic].led_partitions += if is_led { 1 } else { -1 };
        }
    }

    /// The partitions that an operator has forced onto one survivor, for the controller to record.
    pub fn forced(&self) -> impl Iterator<Item = ((TopicId, PartitionIndex), (ReplicaId, LeaderEpoch))> {
        self.forced.iter().map(|(partition, claim)| (*partition, *claim))
    }

    /// Takes back a node's claims to lead. One that has restarted leads nothing until it says so again.
    pub fn unseat(&mut self, node: NodeId) {
        for ((topic, partition), leadership) in self.leaders.clone().iter().filter(|(_, led)| led.leader == Some(node))
        {
            self.announce(*topic, *partition, Leadership { leader: None, ..leadership.clone() });
        }
    }

    /// The nodes that are up and serving, as this node sees them. It is never in the metadata log.
    pub fn set_live(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        self.live = Arc::new(nodes.into_iter().collect());
    }

    pub fn is_live(&self, node: NodeId) -> bool {
        self.live.contains(&node)
    }

    /// The data folders that the nodes which are up have online. They are never in the metadata log either.
    pub fn set_directories(&mut self, online: impl IntoIterator<Item = DirectoryState>) {
        self.directories = Arc::new(online.into_iter().map(|state| (state.id.folder(), state)).collect());
    }

    /// `None` unless it is online.
    pub fn directory(&self, id: DirectoryId) -> Option<DirectoryState> {
        self.directories.get(&id.folder()).copied()
    }

    /// This node's configuration, with the dynamic keys that apply to it.
    pub fn config(&self) -> &BrokerConfig {
        &self.config
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.founding.as_ref().map(|founding| founding.cluster_id.as_str())
    }

    /// `None` until every founder has registered.
    pub fn format_level(&self) -> Option<u16> {
        self.format_level
    }

    /// A registered node, whatever its roles.
    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    /// Every registered node, whatever its roles, in order of id.
    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().map(Arc::as_ref)
    }

    /// The live nodes that have the broker role, in order of id.
    pub fn live_brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers().filter(|broker| broker.is_broker && self.is_live(broker.id))
    }

    /// The dynamic keys of one node or, without one, those that all share.
    pub fn broker_overrides(&self, node: Option<NodeId>) -> &Overrides {
        self.broker_overrides.get(&node).map_or(&NO_OVERRIDES, Arc::as_ref)
    }

    pub fn group_overrides(&self, group: &str) -> &Overrides {
        self.group_overrides.get(group).map_or(&NO_OVERRIDES, Arc::as_ref)
    }

    /// The groups that have keys of their own, in order of id.
    pub fn configured_groups(&self) -> impl ExactSizeIterator<Item = &str> {
        self.group_overrides.keys().map(Arc::as_ref)
    }

    /// A group's own keys, laid over this node's.
    pub fn group_config(&self, group: &str) -> ConsumerTiming {
        match self.group_overrides.get(group) {
            Some(overrides) => ConsumerTiming::resolve(&self.config, overrides),
            None => self.config.groups.consumer.timing,
        }
    }

    /// A node's leader and follower rates, in bytes a second. Of another node, only the dynamic keys are known.
    pub fn throttle_rates(&self, node: NodeId) -> (Option<u64>, Option<u64>) {
        let rate = |name| match node == self.config.node_id {
            true => self.config.throttle_rate(name),
            false => [Some(node), None].into_iter().find_map(|of| self.broker_overrides(of).get(name))?.parse().ok(),
        };
        (rate(LEADER_RATE), rate(FOLLOWER_RATE))
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.any_topic(*self.topic_ids.get(name)?)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.any_topic(id).filter(|_| id != TopicId::METADATA)
    }

    /// Also the metadata log's own topic, which clients never see.
    pub fn any_topic(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id).map(|entry| &entry.topic)
    }

    /// With the metadata log's own topic, in order of id.
    pub fn all_topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values().map(|entry| &entry.topic)
    }

    pub fn assignment(&self, topic: TopicId, partition: PartitionIndex) -> Option<&Assignment> {
        self.any_topic(topic)?.assignment(partition)
    }

    /// The nodes that vote in the metadata log.
    pub fn voters(&self) -> impl Iterator<Item = NodeId> {
        self.assignment(TopicId::METADATA, PartitionIndex(0)).into_iter().flat_map(Assignment::shown)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics_from("")
    }

    /// In order of name, from the first whose name is not before `name`.
    pub fn topics_from(&self, name: &str) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        self.topic_ids.range(Arc::<str>::from(name)..).filter_map(|(_, id)| self.topic_by_id(*id))
    }

    /// Also those that have been created again under the same name.
    pub fn topics_removed_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = (&'a str, TopicId)> {
        before.topic_ids.diff(&self.topic_ids).filter_map(|change| match change {
            DiffItem::Remove(name, id) | DiffItem::Update { old: (name, id), .. } => Some((&**name, *id)),
            DiffItem::Add(..) => None,
        })
    }

    /// True only if no topic has been created, grown or removed between the two. It takes constant time.
    pub fn has_topics_of(&self, other: &Self) -> bool {
        self.topic_ids.ptr_eq(&other.topic_ids) && self.partition_count == other.partition_count
    }

    /// True only if no ACL has changed between the two.
    pub fn has_acls_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.acls, &other.acls)
    }

    pub fn leadership(&self, topic: TopicId, partition: PartitionIndex) -> Option<&Leadership> {
        self.leaders.get(&(topic, partition))
    }

    /// The announced leader, unless it has stepped down or its node is down.
    pub fn live_leader(&self, topic: TopicId, partition: PartitionIndex) -> Option<(NodeId, LeaderEpoch)> {
        let leadership = self.leadership(topic, partition)?;
        Some((leadership.leader.filter(|&node| self.is_live(node))?, leadership.epoch))
    }

    /// Whether the last announcement of each of the topic's partitions names a leader.
    pub fn is_fully_led(&self, topic: &Topic) -> bool {
        self.topics.get(&topic.id).is_some_and(|entry| entry.led_partitions == entry.topic.partition_count())
    }

    /// Of all topics together, without the metadata log's.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }
}

#[cfg(test)]
mod tests;
