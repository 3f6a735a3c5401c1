use std::fs;

use kacrab_protocol::generated::describe_quorum_request::{PartitionData, TopicData};
use kacrab_protocol::generated::{DescribeQuorumRequestData, ProduceRequestData};

use super::load::Load;
use crate::rig::requests::{batch, produce, produced, values};
use crate::rig::{Cluster, wait_until};

#[test]
fn killing_each_node_under_load_loses_and_repeats_nothing() {
    let mut cluster = Cluster::of_three();
    let mut load = Load::on_new_topic(&cluster, "load", 6, 3);
    for victim in 1..=3 {
        load.run();
        cluster.node(victim).kill();
        load.run();
        cluster.node(victim).launch();
        cluster.settled("load");
    }
    load.check(&cluster);
}

#[test]
fn rolling_restart_shows_a_producer_no_error_gap_or_duplicate() {
    let mut cluster = Cluster::of_three();
    let mut load = Load::on_new_topic(&cluster, "load", 6, 3);
    for id in 1..=3 {
        load.run();
        cluster.node(id).stop();
        load.run();
        cluster.node(id).launch();
        load.run();
        cluster.settled("load");
    }
    load.check(&cluster);
}

#[test]
fn wiped_node_refills_and_counts_towards_the_majority_again() {
    let mut cluster = Cluster::of_three();
    let mut load = Load::on_new_topic(&cluster, "load", 6, 3);
    load.run();
    load.check(&cluster);
    cluster.node(1).kill();
    fs::remove_dir_all(cluster.node(1).data_folder()).unwrap();
    load.run();
    cluster.node(1).launch();
    load.check(&cluster);
    let partitions = vec![PartitionData::default()];
    let topic = TopicData { topic_name: "__cluster_metadata".to_owned().into(), partitions, ..Default::default() };
    let request = DescribeQuorumRequestData { topics: vec![topic], ..Default::default() };
    wait_until("the wiped voter to catch up", || {
        let quorum = cluster.node(3).connect().call(&request).topics.remove(0).partitions.remove(0);
        quorum.current_voters.iter().all(|voter| voter.last_caught_up_timestamp > 0)
    });

    // Neither a write nor a new topic has a majority now without the wiped node.
    cluster.node(2).kill();
    load.run();
    load.check(&cluster);
    cluster.create_topic("after", 2, 1);
}

#[test]
fn write_without_a_majority_gets_a_retriable_error_until_one_is_back() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("lonely", 1, 3);
    let leader = cluster.settled("lonely")[0].leader_id;
    let mut connection = cluster.node(leader).connect();
    assert_eq!(connection.produce("lonely", 0, batch(&["agreed"])), Ok(0));
    let followers = [leader % 3 + 1, (leader + 1) % 3 + 1];
    followers.into_iter().for_each(|id| cluster.node(id).kill());

    for acks in [-1, 1] {
        let request = ProduceRequestData { acks, timeout_ms: 1000, ..produce("lonely", 0, batch(&["in doubt"])) };
        let refusal = produced(&connection.call(&request)).unwrap_err();
        assert!(refusal.is_retriable(), "{refusal:?}");
    }

    cluster.node(followers[0]).launch();
    wait_until("a write to succeed", || {
        let leader = cluster.settled("lonely")[0].leader_id;
        connection = cluster.node(leader).connect();
        connection.produce("lonely", 0, batch(&["agreed again"])).is_ok()
    });
    let stored = values(&connection.fetch("lonely", 0, 0));
    assert_eq!((&stored[0][..], &stored[stored.len() - 1][..]), ("agreed", "agreed again"));
}
