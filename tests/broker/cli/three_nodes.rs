//! Failures and moves.

use serde_json::json;

use super::{Cli, column, lines};
use crate::rig::{COMBINED, Cluster, Discovery, wait_until};

#[test]
fn records_keep_their_order_while_a_leader_dies_and_status_answers_without_a_quorum() {
    let mut cluster = Cluster::of_three();
    let cli = Cli::at(cluster.bootstrap_servers());
    cluster.create_topic("t", 3, 3);
    let (mut producer, consumer) =
        (cli.start("produce t -K :"), cli.start("consume t --from-beginning --print key,value"));
    let keyed = |numbers: std::ops::Range<usize>| numbers.map(|it| format!("{}:{it}\n", it % 10)).collect::<String>();
    producer.write(&keyed(0..1000));
    let mut read = consumer.read(1000);
    producer.write(&keyed(1000..20_000));
    cluster.node(1).kill();
    producer.write(&keyed(20_000..21_000));
    assert!(producer.succeeds());
    read.extend(consumer.read(20_000));
    for key in 0..10 {
        let of_key = read.iter().filter_map(|line| line.strip_prefix(&format!("{key}\t"))?.parse::<usize>().ok());
        assert!(of_key.eq((key..21_000).step_by(10)), "key {key}");
    }
    assert_eq!(cli.ok("consume t --until end").lines().count(), 21_000);

    wait_until("the loss to show", || {
        cli.json("cluster status")["problems"] == json!(["broker 1 is down", "3 partitions are under-replicated"])
    });
    cli.refuses("cluster status --check", "", "broker 1 is down");
    cli.refuses("cluster rebalance --yes", "", "broker 1 is down");
    cluster.node(2).kill();
    wait_until("the lost quorum to show", || cli.ok("cluster status").contains("no controller answers"));
}

#[test]
fn drained_broker_is_empty_and_a_rebalance_fills_it_again() {
    let mut cluster = Cluster::prepare(&[COMBINED; 3], Discovery::Voters);
    for (id, rack) in (1..).zip(["a", "a", "b"]) {
        cluster.node(id).set("broker.rack", rack).launch();
    }
    cluster.wait_for_brokers();
    let cli = Cli::at(cluster.bootstrap_servers());
    let counts = |key| column(&cli.json("cluster status")["brokers"], key);
    cluster.create_topic("t", 6, 2);
    cli.feed("produce t --partition 0", lines(0..100));

    cli.refuses("cluster drain 1", "", "add --yes");
    assert_eq!(cli.json("cluster drain 1 --dry-run")["is_done"], false);
    assert_eq!(counts("replicas"), json!([3, 3, 6]));
    assert!(cli.ok("cluster drain 1 --yes").ends_with("Broker 1 holds no replica.\n"));
    assert_eq!(counts("replicas"), json!([0, 6, 6]));

    assert_eq!(cli.json("cluster rebalance --yes")["is_done"], true);
    assert_eq!(counts("replicas"), json!([3, 3, 6]), "rack b keeps a replica of each");
    wait_until("even leaders", || counts("leaders") == json!([2, 2, 2]));
    assert_eq!(cli.ok("consume t --until end"), lines(0..100));
}

#[test]
fn drain_fails_while_a_partition_without_a_leader_stays() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("single", 3, 1);
    cluster.create_topic("double", 3, 2);
    cluster.node(3).kill();
    cluster.settled("double");
    let cli = Cli::at(cluster.bootstrap_servers());
    wait_until("the loss to show", || cli.json("cluster status")["leaderless"].as_array().unwrap().len() == 1);
    let ends = column(&cli.json("topic describe single")["partitions"], "end_offset");
    assert_eq!(ends.as_array().unwrap().iter().filter(|end| end.is_null()).count(), 1);
    cli.refuses("cluster drain 3 --yes", "", "stays on broker 3: it has no leader");
    assert_eq!(cli.json("cluster status")["brokers"][2]["replicas"], 1);
    cli.refuses("cluster elect", "", "single-");
    cli.ok("topic delete single --yes");
    assert_eq!(cli.ok("cluster drain 3"), "Broker 3 holds no replica.\n");
}

#[test]
fn dedicated_controller_that_is_down_fails_the_check() {
    let mut cluster = Cluster::running(&[COMBINED, COMBINED, "controller"], Discovery::Voters);
    let cli = Cli::at(cluster.bootstrap_servers());
    wait_until("good health", || cli.json("cluster status")["is_healthy"] == true);
    cluster.node(3).kill();
    wait_until("the loss to show", || cli.json("cluster status")["problems"] == json!(["controller 3 is down"]));
    cli.refuses("cluster status --check", "", "controller 3 is down");
}
