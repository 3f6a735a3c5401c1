use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{
    DeleteTopicsRequestData, FindCoordinatorRequestData, HeartbeatRequestData, JoinGroupRequestData,
    JoinGroupRequestProtocol, OffsetCommitRequestData, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    OffsetFetchRequestData, SyncGroupRequestData,
};
use penstock::wire::{BatchHeader, ErrorCode, read_records};

use crate::rig::{Broker, COMBINED, Cluster, Connection, Discovery, PATIENCE, wait_for, wait_until};

fn text(text: &str) -> KafkaString {
    text.to_owned().into()
}

pub fn find_coordinator(broker: &Broker, group: &str) -> Option<i32> {
    let found = broker.try_connect()?.call(&FindCoordinatorRequestData { key: text(group), ..Default::default() });
    (found.error_code == 0).then_some(found.node_id)
}

/// Commits offset 5 to the topic's first partitions, from outside the group.
pub fn commit_request(group: &str, topic: &str, partitions: i32) -> OffsetCommitRequestData {
    let partition =
        |partition_index| OffsetCommitRequestPartition { partition_index, committed_offset: 5, ..Default::default() };
    let partitions = (0..partitions).map(partition).collect();
    let topics = vec![OffsetCommitRequestTopic { name: text(topic), partitions, ..Default::default() }];
    OffsetCommitRequestData { group_id: text(group), topics, ..Default::default() }
}

fn commit(connection: &mut Connection, group: &str, topic: &str, partitions: i32) {
    let request = commit_request(group, topic, partitions);
    wait_until("a commit", || connection.call(&request).topics[0].partitions.iter().all(|one| one.error_code == 0));
}

/// The topics for which the group has offsets.
fn committed(connection: &mut Connection, group: &str) -> Vec<String> {
    let request = OffsetFetchRequestData { group_id: text(group), topics: None, ..Default::default() };
    let fetched = wait_for("the offsets", || Some(connection.call(&request)).filter(|it| it.error_code == 0));
    fetched.topics.iter().map(|topic| topic.name.to_string()).collect()
}

fn delete_topic(broker: &Broker, topic: &str) {
    let timeout_ms = PATIENCE.as_millis() as i32;
    let request = DeleteTopicsRequestData { topic_names: vec![text(topic)], timeout_ms, ..Default::default() };
    let done = [ErrorCode::None, ErrorCode::UnknownTopicOrPartition];
    wait_until("the deletion", || done.contains(&broker.connect().call(&request).responses[0].error_code.into()));
}

/// The number of tombstones in each batch that has any.
fn tombstones(connection: &mut Connection) -> Vec<usize> {
    let (mut counts, mut next) = (Vec::new(), 0);
    loop {
        let mut batches = connection.fetch("__consumer_offsets", 0, next).records.unwrap_or_default();
        if batches.is_empty() {
            return counts;
        }
        while let Some(header) = BatchHeader::parse(&batches).filter(|header| header.size_bytes <= batches.len()) {
            let records = read_records(batches.split_to(header.size_bytes)).unwrap();
            counts.extend(Some(records.iter().filter(|record| record.value.is_none()).count()).filter(|it| *it > 0));
            next = header.next_offset().0;
        }
    }
}

/// With one partition of the offsets topic.
fn cluster(replicas: i32) -> Cluster {
    let mut cluster = Cluster::prepare(&[COMBINED; 3], Discovery::Voters);
    for id in 1..=3 {
        let node = cluster.node(id).set("offsets.topic.num.partitions", 1).set("group.initial.rebalance.delay.ms", 0);
        node.set("offsets.topic.replication.factor", replicas).set("min.insync.replicas", 2).launch();
    }
    cluster.wait_for_brokers();
    cluster
}

fn coordinator(cluster: &Cluster) -> i32 {
    wait_for("a coordinator", || find_coordinator(cluster.any_broker(), "g"))
}

#[test]
fn deleting_a_topic_deletes_its_many_offsets_in_steps_and_no_others() {
    let mut broker = Broker::prepare();
    broker.set("offsets.topic.num.partitions", 1).start();
    broker.create_topic("doomed", 4, &[]);
    broker.create_topic("kept", 1, &[]);
    wait_for("a coordinator", || find_coordinator(&broker, "g"));
    let mut connection = broker.connect();
    (0..1250).for_each(|number| commit(&mut connection, &format!("g{number}"), "doomed", 4));
    commit(&mut connection, "g99", "kept", 1);

    delete_topic(&broker, "doomed");
    assert_eq!(committed(&mut connection, "g99"), ["kept"]);
    assert_eq!(tombstones(&mut connection), [2048, 2048, 904]);
    broker.kill();
    broker.start();
    assert_eq!(committed(&mut broker.connect(), "g99"), ["kept"]);
}

#[test]
fn offsets_go_with_topics_that_were_deleted_or_replaced_while_their_coordinator_was_away() {
    let mut cluster = cluster(1);
    let away = coordinator(&cluster);
    for topic in ["deleted", "kept", "replaced"] {
        cluster.create_topic(topic, 1, 3);
        commit(&mut cluster.node(away).connect(), "g", topic, 1);
    }
    cluster.node(away).kill();
    cluster.wait_for_brokers();
    ["deleted", "replaced"].into_iter().for_each(|topic| delete_topic(cluster.any_broker(), topic));
    cluster.create_topic("replaced", 1, 2);
    cluster.node(away).launch();
    cluster.wait_for_brokers();

    let mut connection = cluster.node(away).connect();
    assert_eq!(committed(&mut connection, "g"), ["kept"]);
    assert_eq!(tombstones(&mut connection), [2]);
}

#[test]
fn stable_group_and_its_offsets_outlive_the_coordinators_node_without_a_rebalance() {
    let mut cluster = cluster(3);
    cluster.create_topic("jobs", 1, 3);
    coordinator(&cluster);
    let first = cluster.settled("__consumer_offsets")[0].leader_id;
    let mut connection = cluster.node(first).connect();
    commit(&mut connection, "g", "jobs", 1);
    let joined = connection.call(&JoinGroupRequestData {
        group_id: text("g"),
        session_timeout_ms: 300_000,
        rebalance_timeout_ms: 300_000,
        protocol_type: text("consumer"),
        protocols: vec![JoinGroupRequestProtocol { name: text("range"), ..Default::default() }],
        ..Default::default()
    });
    let (group_id, member_id, generation_id) = (text("g"), joined.member_id, joined.generation_id);
    let heartbeat = HeartbeatRequestData { group_id, member_id, generation_id, ..Default::default() };
    let HeartbeatRequestData { group_id, member_id, .. } = heartbeat.clone();
    let sync = SyncGroupRequestData { group_id, member_id, generation_id, ..Default::default() };
    assert_eq!(connection.call(&sync).error_code, 0);

    cluster.node(first).kill();
    let second = cluster.settled("__consumer_offsets")[0].leader_id;
    let mut connection = cluster.node(second).connect();
    assert_eq!(committed(&mut connection, "g"), ["jobs"]);
    assert_eq!(connection.call(&heartbeat).error_code, 0);
}

#[test]
fn commit_that_only_one_disk_would_hold_is_refused_until_the_other_replica_is_back() {
    let mut cluster = cluster(2);
    cluster.create_topic("jobs", 1, 3);
    coordinator(&cluster);
    let follower = cluster.settled("__consumer_offsets")[0].replica_nodes[1];
    cluster.node(follower).kill();
    let leader = cluster.settled("__consumer_offsets")[0].leader_id;
    let mut connection = cluster.node(leader).connect();
    let refused = connection.call(&commit_request("g", "jobs", 1)).topics[0].partitions[0].error_code;
    assert_eq!(ErrorCode::from(refused), ErrorCode::CoordinatorNotAvailable);
    assert!(committed(&mut connection, "g").is_empty());
    cluster.node(follower).launch();
    commit(&mut connection, "g", "jobs", 1);
}
