use rustix::process::Signal;

use crate::http::{get, metric, metric_with};
use crate::rig::requests::{batch, fetch};
use crate::rig::{Broker, COMBINED, Cluster, Discovery, numbered, wait_for, wait_until};

#[test]
fn requests_are_timed_by_api_and_their_errors_counted_by_name() {
    let broker = Broker::running();
    broker.create_topic("timed", 1, &[]);
    let mut connection = broker.connect();
    connection.produce("timed", 0, batch(&["one"])).unwrap();
    connection.produce("timed", 5, batch(&["two"])).unwrap_err();
    connection.call(&fetch("timed", &[(0, 77)]));

    let timed = |api| metric_with(&broker, "penstock_request_duration_seconds_count", &format!("api=\"{api}\""));
    assert_eq!([timed("Produce"), timed("Fetch"), timed("CreateTopics")], [2.0, 1.0, 1.0]);
    assert!(metric_with(&broker, "penstock_request_duration_seconds_sum", "Produce") > 0.0);
    for labels in [r#"api="Produce",error="UnknownTopicOrPartition""#, r#"api="Fetch",error="OffsetOutOfRange""#] {
        assert_eq!(metric_with(&broker, "penstock_partition_errors_total", labels), 1.0, "{labels}");
    }
    assert_eq!(metric(&broker, "penstock_partition_errors_total"), 2);
    assert!(metric(&broker, "penstock_journal_flush_seconds_count") > 0);
    for shard in [r#"shard="0""#, r#"shard="1""#] {
        wait_until("a shard's load", || metric_with(&broker, "penstock_reactor_busy_seconds_total", shard) > 0.0);
    }
    let [free, size] = ["penstock_folder_free_bytes", "penstock_folder_size_bytes"].map(|name| metric(&broker, name));
    assert!(0 < free && free <= size);
    assert!((10..1000).contains(&metric(&broker, "process_open_fds")));
}

#[test]
fn metrics_and_readiness_follow_a_cluster_that_loses_one_node_and_then_its_majority() {
    let mut cluster = Cluster::prepare(&[COMBINED; 3], Discovery::Voters);
    for id in 1..=3 {
        cluster.node(id).set("min.insync.replicas", 3).launch();
    }
    cluster.wait_for_brokers();
    cluster.create_topic("watched", 6, 3);
    let await_sums = |cluster: &mut Cluster, node_count: i32, expected: [u64; 6]| {
        let names = [
            "live_brokers",
            "active_controller",
            "led_partitions",
            "under_replicated_partitions",
            "under_min_isr_partitions",
            "offline_partitions",
        ];
        let mut sum =
            |name| (1..=node_count).map(|id| metric(cluster.node(id), &format!("penstock_{name}"))).sum::<u64>();
        wait_until(&format!("{names:?} to add up to {expected:?}"), || names.map(&mut sum) == expected);
    };
    await_sums(&mut cluster, 3, [9, 1, 6, 0, 0, 0]);
    (1..=3).for_each(|id| wait_until("readiness", || get(cluster.node(id), "/ready").0 == 200));

    cluster.node(3).kill();
    await_sums(&mut cluster, 2, [4, 1, 6, 6, 6, 0]);
    cluster.node(2).kill();
    await_sums(&mut cluster, 1, [1, 0, 0, 0, 0, 6]);
    let (status, cause) = get(cluster.node(1), "/ready");
    assert!(status == 503 && cause.contains("no active controller"), "{status} {cause}");
    assert_eq!(get(cluster.node(1), "/health").0, 200);
}

#[test]
fn follower_that_stands_still_shows_as_lag_until_it_has_caught_up() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("lagging", 1, 3);
    // A follower that is stopped for long counts as down instead, so a busy machine may need several tries.
    let leader = wait_for("lag", || {
        let leader = cluster.settled("lagging")[0].leader_id;
        cluster.node(leader % 3 + 1).signal(Signal::STOP);
        let is_seen = (0..10).any(|number| {
            let _ = cluster.node(leader).connect().produce("lagging", 0, batch(&[numbered(number, 10)]));
            metric_with(cluster.node(leader), "penstock_follower_lag_seconds", "") > 0.0
        });
        cluster.node(leader % 3 + 1).signal(Signal::CONT);
        is_seen.then_some(leader)
    });
    wait_until("no lag", || metric_with(cluster.node(leader), "penstock_follower_lag_seconds", "") == 0.0);
}
