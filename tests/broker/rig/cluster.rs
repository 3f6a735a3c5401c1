//! Several processes that share a quorum.

use futures_lite::future::block_on;
use kacrab_protocol::generated::metadata_response::MetadataResponsePartition;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};

use super::{Broker, Connection, wait_for, wait_until};

pub const COMBINED: &str = "broker,controller";

/// The key with which nodes find the quorum.
#[derive(Clone, Copy)]
pub enum Discovery {
    Voters,
    BootstrapServers,
}

/// Node ids count from 1.
pub struct Cluster {
    nodes: Vec<Broker>,
    roles: Vec<&'static str>,
    quorum: (&'static str, String),
}

impl Cluster {
    /// One node for each of `roles`, none of them started.
    pub fn prepare(roles: &[&'static str], discovery: Discovery) -> Self {
        let nodes: Vec<_> = roles.iter().map(|_| Broker::prepare()).collect();
        let voters = (1..).zip(&nodes).zip(roles).filter(|(_, roles)| roles.contains("controller"));
        let voters = voters.map(|((id, node), _)| match discovery {
            Discovery::Voters => format!("{id}@{}", node.controller_port.address),
            Discovery::BootstrapServers => format!("localhost:{}", node.controller_port.address.port()),
        });
        let key = match discovery {
            Discovery::Voters => "controller.quorum.voters",
            Discovery::BootstrapServers => "controller.quorum.bootstrap.servers",
        };
        let quorum = (key, voters.collect::<Vec<_>>().join(","));
        let mut cluster = Self { nodes: Vec::new(), roles: roles.to_vec(), quorum };
        cluster.nodes = (1..).zip(nodes).zip(roles).map(|((id, node), roles)| cluster.enrol(node, id, roles)).collect();
        cluster
    }

    pub fn running(roles: &[&'static str], discovery: Discovery) -> Self {
        let mut cluster = Self::prepare(roles, discovery);
        cluster.nodes.iter_mut().for_each(Broker::launch);
        cluster.wait_for_brokers();
        cluster
    }

    pub fn of_three() -> Self {
        Self::running(&[COMBINED; 3], Discovery::Voters)
    }

    /// Points a node at this cluster's quorum.
    pub fn enrol(&self, mut node: Broker, id: i32, roles: &str) -> Broker {
        let listeners = [
            ("broker", format!("PLAINTEXT://{}", node.port.address)),
            ("controller", format!("CONTROLLER://{}", node.controller_port.address)),
        ];
        let listeners: Vec<_> =
            listeners.into_iter().filter(|(role, _)| roles.contains(role)).map(|(_, at)| at).collect();
        node.set("node.id", id).set("process.roles", roles).set("listeners", listeners.join(","));
        node.set("controller.quorum.voters", "").set(self.quorum.0, &self.quorum.1);
        // Unequal, so that a partition's messages arrive on a shard that does not own it.
        node.set("penstock.shards", id % 3 + 1).set("offsets.topic.replication.factor", 3);
        node
    }

    pub fn add_broker(&mut self) {
        let mut node = self.enrol(Broker::prepare(), self.nodes.len() as i32 + 1, "broker");
        node.launch();
        self.nodes.push(node);
        self.roles.push("broker");
        self.wait_for_brokers();
    }

    pub fn node(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes[id as usize - 1]
    }

    fn running_brokers(&self) -> impl Iterator<Item = (i32, &Broker)> {
        let brokers = (1..).zip(&self.nodes).zip(&self.roles).filter(|(_, roles)| roles.contains("broker"));
        brokers.map(|(node, _)| node).filter(|(_, node)| node.is_started())
    }

    pub fn any_broker(&self) -> &Broker {
        self.running_brokers().next().unwrap().1
    }

    pub fn bootstrap_servers(&self) -> String {
        self.running_brokers().map(|(_, node)| node.port.address.to_string()).collect::<Vec<_>>().join(",")
    }

    /// Returns once each running broker lists just the running brokers.
    pub fn wait_for_brokers(&self) {
        let expected: Vec<_> = self.running_brokers().map(|(id, _)| id).collect();
        for (_, node) in self.running_brokers() {
            let mut connection = wait_for("a broker's listener", || Connection::open(node.port.address).ok());
            wait_until("the list of brokers", || {
                let mut listed: Vec<_> = connection.metadata().brokers.iter().map(|broker| broker.node_id).collect();
                listed.sort();
                listed == expected
            });
        }
    }

    pub fn create_topic(&self, name: &str, partitions: i32, replicas: i32) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(replicas));
        block_on(self.any_broker().admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.settled(name);
    }

    /// The topic's partitions, once every running broker shows each one led by a running broker, with just its running
    /// replicas in sync.
    pub fn settled(&self, topic: &str) -> Vec<MetadataResponsePartition> {
        let is_running = |id: &i32| self.nodes[*id as usize - 1].is_started();
        let is_settled = |partition: &MetadataResponsePartition| {
            partition.isr_nodes.contains(&partition.leader_id)
                && partition.replica_nodes.iter().all(|id| partition.isr_nodes.contains(id) == is_running(id))
        };
        let mut partitions = Vec::new();
        for (_, node) in self.running_brokers() {
            let mut connection = wait_for("a broker's listener", || Connection::open(node.port.address).ok());
            wait_until("leaders, and replicas in sync", || {
                let mut topics = connection.metadata().topics.into_iter();
                let found = topics.find(|found| found.name.as_ref().is_some_and(|name| name.as_str() == topic));
                partitions = found.map(|found| found.partitions).unwrap_or_default();
                !partitions.is_empty() && partitions.iter().all(is_settled)
            });
        }
        partitions.sort_by_key(|partition| partition.partition_index);
        partitions
    }
}
