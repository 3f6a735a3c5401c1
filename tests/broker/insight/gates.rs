use std::time::Duration;

use kacrab_protocol::generated::{JoinGroupRequestData, JoinGroupRequestProtocol};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use super::{ORDERED, awaited, one_node, three_nodes};
use crate::cli::{Cli, column};
use crate::rig::{Broker, PATIENCE, wait_until};

/// It commits nothing.
fn member(broker: &Broker) -> BaseConsumer {
    let consumer = broker.consumer("billing", &[("topic.metadata.refresh.interval.ms", "200")]);
    consumer.subscribe(&["orders"]).unwrap();
    consumer
}

pub fn await_assignment(consumer: &BaseConsumer, partitions: &[i32]) {
    wait_until("an assignment", || {
        consumer.poll(Duration::from_millis(20));
        consumer.assignment().unwrap().elements().iter().map(|it| it.partition()).eq(partitions.iter().copied())
    });
}

fn await_barriers(cli: &Cli, barriers: Value) {
    awaited(cli, "group gates", |it| column(&it["gates"], "barrier") == barriers);
}

#[test]
fn gate_is_listed_and_opens_by_a_lift_or_when_the_log_starts_beyond_it() {
    let (mut broker, cli) = one_node();
    cli.ok(&format!("topic create orders --partitions 2 {ORDERED}"));
    (0..2).for_each(|partition| _ = cli.feed(&format!("produce orders -p {partition}"), "one\ntwo\n"));
    cli.ok("topic alter orders --partitions 4 --yes");
    let consumer = member(&broker);
    await_assignment(&consumer, &[0, 1]);
    await_barriers(&cli, json!([2, 2]));
    assert!(cli.ok("group describe billing").contains("a commit of the barrier"));

    cli.refuses("group lift billing --topic orders", "", "--yes");
    cli.refuses("group lift billing --topic orders --partition 1 --yes", "", "no shut gate on partition 1");
    assert_eq!(cli.json("group lift billing --topic orders --partition 3 --yes")["partitions"], json!([3]));
    broker.kill();
    broker.start();
    await_assignment(&consumer, &[0, 1, 3]);
    cli.ok("topic trim orders --partition 0 --before end --yes");
    await_assignment(&consumer, &[0, 1, 2, 3]);
    assert_eq!(cli.ok("group gates billing"), "No gate is shut.\n");
}

#[test]
fn barrier_waits_for_an_open_transaction_and_lies_before_what_is_aborted() {
    let (broker, cli) = one_node();
    cli.ok(&format!("topic create orders {ORDERED}"));
    let producer: BaseProducer = broker.client_config(&[("transactional.id", "app")], &[]).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let write = |count| {
        producer.begin_transaction().unwrap();
        (0..count).for_each(|_| producer.send(BaseRecord::<str, _>::to("orders").partition(0).payload("v")).unwrap());
        producer.flush(PATIENCE).unwrap();
    };
    write(3);
    producer.commit_transaction(PATIENCE).unwrap();
    write(50);
    cli.ok("topic alter orders --partitions 2 --yes");
    let consumer = member(&broker);
    await_assignment(&consumer, &[0]);

    // A topic that grew later has settled, and this one has not.
    cli.ok(&format!("topic create later {ORDERED}"));
    cli.ok("topic alter later --partitions 2 --yes");
    awaited(&cli, "topic alter later --partitions 4 --dry-run", |_| true);
    assert_eq!(column(&cli.json("group gates")["gates"], "waits_for"), json!(["settling"]));
    cli.refuses("topic alter orders --partitions 4 --yes", "", "has not settled");

    producer.abort_transaction(PATIENCE).unwrap();
    await_barriers(&cli, json!([3]));
}

#[test]
fn growth_that_cannot_keep_order_is_refused_on_every_node() {
    let (mut cluster, cli) = three_nodes(&[]);
    cli.ok(&format!("topic create orders other --partitions 3 {ORDERED}"));
    cli.ok(&format!("topic create table --config cleanup.policy=compact {ORDERED}"));
    cli.refuses("topic alter orders --partitions 4 --dry-run", "", "ask for 6");
    cli.refuses("topic alter table --partitions 2 --yes", "", "compacted");

    cli.ok("group reset streams-app --topic orders --to start --yes");
    let coordinator = cli.json("group describe streams-app")["coordinator"].as_i64().unwrap() as i32;
    let subscription = b"\0\0\0\0\0\x01\0\x06orders\xff\xff\xff\xff";
    let protocol = JoinGroupRequestProtocol::default().with_name("stream".to_owned().into());
    let join = JoinGroupRequestData {
        group_id: "streams-app".to_owned().into(),
        session_timeout_ms: 300_000,
        rebalance_timeout_ms: 300_000,
        protocol_type: "consumer".to_owned().into(),
        protocols: vec![protocol.with_metadata(subscription[..].into())],
        ..Default::default()
    };
    assert_eq!(cluster.node(coordinator).connect().call(&join).error_code, 0);
    for id in 1..=3 {
        let cause = format!("the log of node {coordinator} names");
        Cli::at(cluster.node(id).port.address).refuses("topic alter orders --partitions 6 --yes", "", &cause);
    }
    cluster.node(coordinator).wait_for_line(&["\"streams-app\" assigns with \"stream\""]);
    cli.ok("topic alter other --partitions 6 --yes");
}
