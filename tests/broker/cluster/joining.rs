use std::collections::BTreeSet;

use kacrab_protocol::generated::MetadataRequestData;
use rdkafka::consumer::Consumer;

use super::load::Load;
use crate::rig::{Broker, COMBINED, Cluster, Discovery, poll_records, wait_until};

fn leaders(cluster: &Cluster, topic: &str) -> BTreeSet<i32> {
    cluster.settled(topic).iter().map(|partition| partition.leader_id).collect()
}

fn carry_load(cluster: &Cluster, topic: &'static str, replicas: i32) {
    let mut load = Load::on_new_topic(cluster, topic, 12, replicas);
    load.run();
    load.check(cluster);
}

#[test]
fn voters_found_one_cluster_once_the_last_is_up_and_say_whom_they_wait_for() {
    let mut cluster = Cluster::prepare(&[COMBINED; 3], Discovery::Voters);
    cluster.node(1).launch();
    cluster.node(2).launch();
    let missing = format!("node 3 at {}", cluster.node(3).controller_port.address);
    cluster.node(1).wait_for_line(&["waiting for", &missing]);
    let mut early = cluster.node(1).connect();
    let asked = early.send(&MetadataRequestData::default());
    assert!(early.stays_silent());

    cluster.node(3).launch();
    let cluster_id = early.receive::<MetadataRequestData>(asked).cluster_id.unwrap();
    cluster.wait_for_brokers();
    assert_eq!(cluster.node(3).connect().metadata().cluster_id, Some(cluster_id));
    carry_load(&cluster, "first", 3);
    assert_eq!(leaders(&cluster, "first"), [1, 2, 3].into());
}

#[test]
fn bootstrap_servers_found_a_cluster_that_serves_groups() {
    let cluster = Cluster::running(&[COMBINED; 3], Discovery::BootstrapServers);
    carry_load(&cluster, "first", 3);
    let consumer = cluster.any_broker().consumer("members", &[]);
    consumer.subscribe(&["first"]).unwrap();
    assert_eq!(poll_records(&consumer, 1000).into_iter().collect::<BTreeSet<_>>().len(), 1000);
}

#[test]
fn dedicated_controllers_lead_no_partition_and_one_may_fail() {
    let roles = ["controller", "controller", "controller", "broker", "broker", "broker"];
    let mut cluster = Cluster::running(&roles, Discovery::Voters);
    carry_load(&cluster, "before", 3);
    cluster.node(1).kill();
    // A request that was already on its way to the dead controller has an unknown outcome.
    (4..=6).for_each(|id| cluster.node(id).wait_for_line(&["node 1 is down"]));
    carry_load(&cluster, "after", 3);
    assert_eq!(leaders(&cluster, "after"), [4, 5, 6].into());
}

#[test]
fn witness_on_a_dedicated_controller_lets_one_of_two_brokers_fail() {
    let mut cluster = Cluster::running(&["controller", "broker", "broker"], Discovery::Voters);
    let mut load = Load::on_new_topic(&cluster, "pair", 4, 2);
    load.run();
    cluster.node(2).kill();
    load.run();
    load.check(&cluster);
}

#[test]
fn broker_added_later_joins_and_leads_new_partitions() {
    let mut cluster = Cluster::of_three();
    carry_load(&cluster, "before", 3);
    cluster.add_broker();
    carry_load(&cluster, "after", 4);
    assert_eq!(leaders(&cluster, "after"), [1, 2, 3, 4].into());
}

#[test]
fn broker_joins_although_clients_have_taken_every_connection() {
    let mut cluster = Cluster::prepare(&[COMBINED], Discovery::Voters);
    cluster.node(1).set("max.connections", 2).start();
    let mut clients = [(); 2].map(|()| cluster.node(1).connect());
    clients.iter_mut().for_each(|client| drop(client.metadata()));
    let mut waiting = cluster.node(1).connect();
    let asked = waiting.send(&MetadataRequestData::default());
    assert!(waiting.stays_silent());

    let mut joiner = cluster.enrol(Broker::prepare(), 2, "broker");
    joiner.start();
    wait_until("both brokers", || clients[0].metadata().brokers.len() == 2);
    drop(clients);
    assert_eq!(waiting.receive::<MetadataRequestData>(asked).brokers.len(), 2);
}
