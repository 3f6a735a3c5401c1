//! Which nodes there are, and what each is configured to be.

use std::sync::Arc;

use fastrand::Rng;
use penstock::config::BrokerConfig;

use crate::chance::Chance;

pub const BOTH: &str = "broker,controller";
pub const BROKER: &str = "broker";
pub const CONTROLLER: &str = "controller";

/// Each node's `process.roles`. The ids count from 1.
const CLUSTERS: &[&[&str]] = &[
    &[BOTH; 3],
    &[BOTH; 3],
    &[BOTH; 3],
    &[BOTH; 5],
    &[BOTH, BOTH, BOTH, BROKER, BROKER],
    &[BROKER, CONTROLLER, BROKER],
    &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER, BROKER],
    &[BROKER, BROKER, BOTH, CONTROLLER, CONTROLLER],
];

pub fn one_node(random: &mut Rng) -> Vec<Arc<BrokerConfig>> {
    let pairs = [
        ("node.id", "1"),
        snapshots(random),
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "10"),
        ("log.cleaner.backoff.ms", "10"),
        ("offsets.topic.num.partitions", "2"),
        ("offsets.topic.replication.factor", "1"),
        ("transaction.state.log.num.partitions", "2"),
    ];
    vec![BrokerConfig::from_pairs(&pairs).unwrap().into()]
}

pub fn cluster(random: &mut Rng) -> Vec<Arc<BrokerConfig>> {
    cluster_of(random.pick(CLUSTERS), &[], random)
}

/// `fixed` replaces what is otherwise chosen.
pub fn cluster_of(roles: &[&str], fixed: &[(&str, &str)], random: &mut Rng) -> Vec<Arc<BrokerConfig>> {
    let nodes = || (1..).zip(roles.iter().copied());
    let voters = nodes().filter(|(_, roles)| *roles != BROKER).map(|(id, _)| format!("{id}@node-{id}:9093"));
    let broker_count = nodes().filter(|(_, roles)| *roles != CONTROLLER).count();
    let (voters, offsets_factor) = (voters.collect::<Vec<_>>().join(","), broker_count.min(3).to_string());
    let shared = [
        ("controller.quorum.voters", voters.as_str()),
        ("controller.listener.names", "CONTROLLER"),
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "300"),
        ("offsets.topic.num.partitions", "2"),
        ("offsets.topic.replication.factor", &offsets_factor),
        ("transaction.state.log.num.partitions", "2"),
        ("transaction.state.log.replication.factor", &offsets_factor),
        ("log.cleaner.backoff.ms", "200"),
        ("leader.imbalance.check.interval.seconds", random.pick(&["2", "300"])),
        snapshots(random),
        ("replica.lag.time.max.ms", random.pick(&["1000", "3000", "30000"])),
    ];
    nodes().map(|(id, roles)| configure(id, roles, &[&shared, fixed].concat())).collect()
}

fn snapshots(random: &mut Rng) -> (&'static str, &'static str) {
    ("metadata.log.max.record.bytes.between.snapshots", random.pick(&["100", "100", "1500", "1000000"]))
}

fn configure(id: i32, roles: &str, shared: &[(&str, &str)]) -> Arc<BrokerConfig> {
    let listener = |role| match role {
        BROKER => format!("PLAINTEXT://node-{id}:9092"),
        _ => format!("CONTROLLER://node-{id}:9093"),
    };
    let listeners = roles.split(',').map(listener).collect::<Vec<_>>().join(",");
    let own = [("node.id", &*id.to_string()), ("process.roles", roles), ("listeners", &listeners)];
    BrokerConfig::from_pairs(&[&own, shared].concat()).unwrap().into()
}
