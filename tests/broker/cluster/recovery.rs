//! The operator's command for a majority that is gone for good.

use std::fs;

use crate::rig::requests::{batch, values};
use crate::rig::{Cluster, Discovery, wait_for};

/// Whether it succeeded, and what it printed.
fn recover(cluster: &mut Cluster, node: i32, flags: &[&str]) -> (bool, String) {
    let output = cluster.node(node).command(&["cluster", "recover"]).args(flags).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn write(cluster: &mut Cluster, node: i32, value: &str) -> i64 {
    wait_for("a leader", || cluster.node(node).connect().produce("orders", 0, batch(&[value])).ok())
}

#[test]
fn survivor_carries_on_alone_and_the_others_are_filled_from_it() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("orders", 1, 3);
    let before = cluster.settled("orders").remove(0);
    let survivor = before.leader_id;
    let (wiped, diverged) = (survivor % 3 + 1, (survivor + 1) % 3 + 1);
    assert_eq!(write(&mut cluster, survivor, "kept"), 0);
    let lost_nodes = format!("{wiped},{diverged}");
    let (succeeded, said) = recover(&mut cluster, survivor, &["--lost-nodes", &lost_nodes, "--yes"]);
    assert!(!succeeded && said.contains("locked"), "{said}");

    cluster.node(survivor).kill();
    let offer = |cluster: &mut Cluster, node| cluster.node(node).connect().produce("orders", 0, batch(&["lost"])).ok();
    assert_eq!(wait_for("a new leader", || offer(&mut cluster, wiped).or_else(|| offer(&mut cluster, diverged))), 1);
    [wiped, diverged].into_iter().for_each(|node| cluster.node(node).kill());
    fs::remove_dir_all(cluster.node(wiped).data_folder()).unwrap();

    let (succeeded, preview) = recover(&mut cluster, survivor, &["--lost-nodes", &lost_nodes]);
    let row = preview.lines().find(|line| line.starts_with("orders-0")).unwrap_or_default();
    assert!(succeeded && row.split_whitespace().nth(1) == Some("1"), "{preview}");
    assert!(
        ["__cluster_metadata-0", "LOST", "Nothing was changed"].iter().all(|words| preview.contains(words)),
        "{preview}"
    );
    assert!(recover(&mut cluster, survivor, &["--lost-nodes", &lost_nodes, "--yes"]).0);

    cluster.node(survivor).start();
    assert_eq!(write(&mut cluster, survivor, "after"), 1);
    [wiped, diverged].into_iter().for_each(|node| cluster.node(node).launch());
    cluster.wait_for_brokers();
    assert!(cluster.settled("orders")[0].leader_epoch > before.leader_epoch + 1);

    cluster.create_topic("later", 1, 3);

    // Only the two that were filled again are left, so they must hold the survivor's history and a majority.

    cluster.node(survivor).kill();
    let read = |cluster: &mut Cluster, node| {
        let fetched =
            Some(cluster.node(node).connect().fetch("orders", 0, 0)).filter(|fetched| fetched.error_code == 0)?;
        Some(values(&fetched)).filter(|read| read.len() == 2)
    };
    for node in [wiped, diverged] {
        assert_eq!(wait_for("both records", || read(&mut cluster, node)), ["kept", "after"]);
    }
}

#[test]
fn partition_with_no_replica_left_stays_offline_until_the_operator_empties_it() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("orders", 1, 1);
    let node = cluster.settled("orders")[0].leader_id;
    assert_eq!(write(&mut cluster, node, "first"), 0);
    cluster.node(node).kill();
    let (folder, aside) = (cluster.node(node).data_folder(), cluster.node(node).data_folder().with_extension("aside"));
    let start_on_an_empty_disk = |cluster: &mut Cluster| {
        fs::rename(&folder, &aside).unwrap();
        cluster.node(node).launch();
        let mut connection = wait_for("the listener", || cluster.node(node).try_connect());
        assert!(connection.produce("orders", 0, batch(&["refused"])).unwrap_err().is_retriable());
        cluster.node(node).stop();
    };

    start_on_an_empty_disk(&mut cluster);
    fs::remove_dir_all(&folder).unwrap();
    fs::rename(&aside, &folder).unwrap();
    cluster.node(node).launch();
    cluster.wait_for_brokers();
    assert_eq!(write(&mut cluster, node, "second"), 1);
    cluster.node(node).kill();

    start_on_an_empty_disk(&mut cluster);
    assert!(!recover(&mut cluster, node, &["--partition", "orders-1", "--yes"]).0);
    assert!(recover(&mut cluster, node, &["--partition", "orders-0", "--yes"]).0);
    cluster.node(node).launch();
    cluster.wait_for_brokers();
    assert_eq!(write(&mut cluster, node, "anew"), 0);
}

#[test]
fn partition_forced_on_two_nodes_keeps_one_history() {
    let mut cluster = Cluster::running(&["broker", "broker", "controller"], Discovery::Voters);
    cluster.create_topic("orders", 1, 2);
    let leader = cluster.settled("orders")[0].leader_id;
    assert_eq!(write(&mut cluster, leader, "kept"), 0);
    for node in [1, 2] {
        cluster.node(node).kill();
    }
    for node in [1, 2] {
        assert!(recover(&mut cluster, node, &["--partition", "orders-0", "--yes"]).0);
    }
    [1, 2].into_iter().for_each(|node| cluster.node(node).launch());
    cluster.wait_for_brokers();
    let leader = cluster.settled("orders")[0].leader_id;
    assert_eq!(write(&mut cluster, leader, "after"), 1);
    assert_eq!(values(&cluster.node(leader).connect().fetch("orders", 0, 0)), ["kept", "after"]);
}
