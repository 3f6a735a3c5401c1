//! Nodes that were away while logs lost their beginnings: a partition's to DeleteRecords, the metadata log's to snapshots.

use futures_lite::future::block_on;
use penstock::wire::{ProducerId, ProducerStamp};
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rustix::process::Signal;

use crate::retention::{EARLIEST, delete_before, list_offset};
use crate::rig::requests::{batch, stamped_batch, values};
use crate::rig::{Broker, COMBINED, Cluster, Discovery, wait_for, wait_until};

fn snapshotting(roles: &[&'static str]) -> Cluster {
    let mut cluster = Cluster::prepare(roles, Discovery::Voters);
    for id in 1..=roles.len() as i32 {
        cluster.node(id).set("metadata.log.max.record.bytes.between.snapshots", 10_000).launch();
    }
    cluster.wait_for_brokers();
    cluster
}

fn delete_topic(node: &Broker, name: &str) {
    block_on(node.admin().delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
}

/// Returns once this voter has deleted all that its metadata log holds now.
fn outdate_the_metadata(voter: &Broker) {
    let bulk = Vec::from_iter((0..3000).map(|partition| format!("{partition}:1"))).join(",");
    let churn = || {
        let topic = NewTopic::new("churn", 1, TopicReplication::Fixed(1));
        let topic = topic.set("leader.replication.throttled.replicas", &bulk);
        block_on(voter.admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        delete_topic(voter, "churn");
    };
    // Each creation fills a segment.
    let folder = voter.data_folder().join("__cluster_metadata-0");
    let newest = || folder.exists().then(|| voter.segments("__cluster_metadata", 0).pop()).flatten();
    let before = newest();
    churn();
    let marker = wait_for("a new segment", || newest().filter(|newest| Some(newest) != before.as_ref()));
    (0..5).for_each(|_| churn());
    wait_until("the old segments' removal", || voter.segments("__cluster_metadata", 0)[0] > marker);
}

#[test]
fn replica_behind_the_start_gets_a_full_copy_and_knows_the_producers_of_deleted_records() {
    let mut cluster = Cluster::running(&["broker", "broker", "controller"], Discovery::Voters);
    cluster.create_topic("orders", 1, 2);
    let leader = cluster.settled("orders")[0].leader_id;
    let (follower, mut connection) = (3 - leader, cluster.node(leader).connect());
    connection.produce("orders", 0, batch(&["old"])).unwrap();
    cluster.node(follower).stop();

    let stamped = stamped_batch(ProducerStamp { id: ProducerId(7), epoch: 0, first_sequence: 0 }, &["deleted"]);
    assert_eq!(connection.produce("orders", 0, stamped.clone()), Ok(1));
    assert_eq!(connection.produce("orders", 0, batch(&["cut", "kept"])), Ok(2));
    assert_eq!(delete_before(&mut connection, "orders", 3), Ok(3));
    cluster.node(follower).launch();
    cluster.wait_for_brokers();
    cluster.settled("orders");
    cluster.node(leader).kill();

    let mut connection = cluster.node(follower).connect();
    assert_eq!(wait_for("the new leader", || connection.produce("orders", 0, stamped.clone()).ok()), 1);
    assert_eq!(list_offset(&mut connection, "orders", EARLIEST), 3);
    assert_eq!(values(&connection.fetch("orders", 0, 3)), ["cut", "kept"]);
    cluster.node(follower).stop();
    assert!(
        matches!(&cluster.node(follower).segments("orders", 0)[..], [only] if only.ends_with(format!("{:020}.log", 2)))
    );
}

#[test]
fn nodes_that_were_away_or_are_new_start_from_the_snapshot_and_remove_deleted_topics() {
    let mut cluster = snapshotting(&[COMBINED, "broker", "broker"]);
    for topic in ["kept", "deleted"] {
        cluster.create_topic(topic, 1, 3);
        let leader = cluster.settled(topic)[0].leader_id;
        cluster.node(leader).connect().produce(topic, 0, batch(&["value"])).unwrap();
    }
    for id in [2, 3] {
        let mut connection = cluster.node(id).connect();
        wait_until("the commit", || connection.fetch("deleted", 0, 0).high_watermark == 1);
    }
    // A stop writes the segments. The third node then runs again, and sleeps through the rest.
    [3, 2].into_iter().for_each(|id| cluster.node(id).stop());
    cluster.node(3).launch();
    cluster.wait_for_brokers();
    let folders = [2, 3].map(|id| cluster.node(id).data_folder().join("deleted-0"));
    assert!(folders.iter().all(|folder| folder.exists()));
    cluster.node(3).signal(Signal::STOP);
    wait_until("the silence", || cluster.node(1).connect().metadata().brokers.len() == 1);
    delete_topic(cluster.node(1), "deleted");
    outdate_the_metadata(cluster.node(1));
    cluster.node(1).kill();
    cluster.node(1).launch();

    cluster.node(2).launch();
    cluster.node(3).signal(Signal::CONT);
    cluster.add_broker();
    wait_until("the folders' removal", || !folders.iter().any(|folder| folder.exists()));
    cluster.settled("kept");
    assert_eq!(cluster.node(4).read_all("kept").len(), 1);
    assert!((1..=4).all(|id| cluster.node(id).connect().partition_count("deleted").is_none()));
}

#[test]
fn voter_that_was_sent_the_snapshot_can_be_the_only_survivor() {
    let mut cluster = snapshotting(&[COMBINED; 3]);
    cluster.create_topic("orders", 1, 3);
    cluster.node(3).stop();
    cluster.wait_for_brokers();
    cluster.settled("orders");
    outdate_the_metadata(cluster.node(1));
    cluster.node(3).launch();
    cluster.wait_for_brokers();
    cluster.settled("orders");
    // A change that commits without the first voter shows that the third has the whole log.
    cluster.node(1).stop();
    cluster.wait_for_brokers();
    cluster.create_topic("later", 1, 2);
    [2, 3].into_iter().for_each(|id| cluster.node(id).kill());

    let mut recover = cluster.node(3).command(&["cluster", "recover"]);
    assert!(recover.args(["--lost-nodes", "1,2", "--yes"]).output().unwrap().status.success());
    cluster.node(3).launch();
    cluster.wait_for_brokers();
    let mut connection = cluster.node(3).connect();
    assert_eq!(["orders", "later", "churn"].map(|topic| connection.partition_count(topic)), [Some(1), Some(1), None]);
    assert_eq!(wait_for("a leader", || connection.produce("orders", 0, batch(&["after"])).ok()), 0);
}
