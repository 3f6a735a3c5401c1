//! Barriers, lifted gates and histories that [`fill`] wrote in an earlier version must still be in force.

use std::path::Path;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::json;

use super::gates::await_assignment;
use super::{ORDERED, awaited, brisk};
use crate::cli::{Cli, column};
use crate::rig::{Broker, Fixtures};

const FIXTURES: Fixtures = Fixtures("groups");
/// Each has a group of its name.
const PROTOCOLS: [&str; 2] = ["classic", "consumer"];

fn member(broker: &Broker, protocol: &str) -> BaseConsumer {
    let mut config = broker.client_config(&[("group.id", protocol), ("group.protocol", protocol)], &[]);
    if protocol == "classic" {
        config.set("heartbeat.interval.ms", "100");
    }
    let consumer: BaseConsumer = config.set("client.id", "app").set("enable.auto.commit", "false").create().unwrap();
    consumer.subscribe(&["orders"]).unwrap();
    consumer
}

fn fill() -> Broker {
    let mut broker = Broker::prepare();
    brisk(&mut broker).set("penstock.memory", "128M").start();
    let cli = Cli::at(broker.port.address);
    cli.ok(&format!("topic create orders --partitions 2 --config retention.ms=-1 {ORDERED}"));
    (0..2).for_each(|partition| _ = cli.feed(&format!("produce orders -p {partition}"), "one\ntwo\n"));
    cli.ok("topic alter orders --partitions 4 --yes");
    for protocol in PROTOCOLS {
        let consumer = member(&broker, protocol);
        await_assignment(&consumer, &[0, 1]);
        awaited(&cli, &format!("group history {protocol}"), |it| it["rebalances"][0]["moved_count"] == 2);
        awaited(&cli, &format!("group gates {protocol}"), |it| column(&it["gates"], "barrier") == json!([2, 2]));
        cli.ok(&format!("group lift {protocol} --topic orders --partition 3 --yes"));
        await_assignment(&consumer, &[0, 1, 3]);
        drop(consumer);
        awaited(&cli, &format!("group describe {protocol}"), |it| it["members"] == json!([]));
    }
    broker.stop();
    // Another number of shards begins new journals, which are small.
    broker.set("penstock.shards", 1).start();
    broker.kill();
    broker
}

fn check(folder: &Path) {
    let mut broker = Broker::prepare_with_copy_of(folder);
    brisk(&mut broker).set("offsets.retention.minutes", i32::MAX).start();
    let cli = Cli::at(broker.port.address);
    for protocol in PROTOCOLS {
        let history = awaited(&cli, &format!("group history {protocol}"), |_| true);
        let (first, cause) = (&history["rebalances"][0], &history["rebalances"][0]["causes"][0]);
        assert_eq!(json!([first["protocol"], cause["kind"], cause["client_id"]]), json!([protocol, "joined", "app"]));
        let moves = json!([{ "topic": "orders", "partitions": [0, 1], "from": null, "to": cause["member_id"] }]);
        assert_eq!(first["moves"], moves, "{folder:?}");

        let consumer = member(&broker, protocol);
        await_assignment(&consumer, &[0, 1, 3]);
        let gates = &cli.json(&format!("group gates {protocol}"))["gates"];
        assert_eq!((column(gates, "partition"), column(gates, "barrier")), (json!([2]), json!([2])), "{folder:?}");
    }
}

#[test]
fn groups_of_this_version_open_whole() {
    let broker = fill();
    check(&broker.data_folder());
    FIXTURES.keep_if_asked(&broker);
}

#[test]
fn groups_of_earlier_versions_open_whole() {
    FIXTURES.folders().iter().for_each(|folder| check(folder));
}
