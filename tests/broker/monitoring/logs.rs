use kacrab_protocol::generated::FindCoordinatorRequestData;
use serde_json::Value;

use crate::rig::{Broker, Cluster, Discovery};

#[test]
fn json_log_is_an_object_a_line_down_to_the_reason_for_a_refused_start() {
    let mut broker = Broker::prepare();
    broker.set("penstock.log.format", "JSON").set("odd.\"key\"", 1).start();
    broker.stop();
    broker.set("node.id", 2).set("controller.quorum.voters", "").refusal();
    let events: Vec<Value> = broker.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let has = |level: &str, text: &str| {
        events.iter().any(|it| it["level"] == level && it["message"].as_str().unwrap().contains(text))
    };
    assert!(has("INFO", "ready for clients") && has("WARN", "odd.") && has("ERROR", "belongs to node.id 1"));
    assert!(events.iter().all(|event| event["timestamp"].is_string()));
}

#[test]
fn level_leaves_out_what_is_less_severe() {
    let mut broker = Broker::prepare();
    broker.set("penstock.log.level", "WARN").set("odd.key", 1).start();
    broker.stop();
    assert!(broker.log().contains("odd.key") && !broker.log().contains("INFO"));

    broker.set("penstock.log.level", "debug").start();
    broker.connect().send_bytes(&[0, 0, 0, 9, 0]);
    broker.wait_for_line(&["DEBUG", "is gone"]);
}

#[test]
fn topic_that_cannot_be_created_on_first_use_is_not_logged_at_each_try() {
    let mut cluster = Cluster::running(&["controller", "broker"], Discovery::Voters);
    let mut connection = cluster.node(2).connect();
    let request = FindCoordinatorRequestData::default().with_key("group".to_owned().into());
    (0..10).for_each(|_| drop(connection.call(&request)));
    // A second line is due after a minute, which a very slow machine may take.
    assert!((1..=2).contains(&cluster.node(2).log().matches("cannot create topic \"__consumer_offsets\"").count()));
}
