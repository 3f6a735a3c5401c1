use std::time::{SystemTime, UNIX_EPOCH};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use super::{awaited, one_node, three_nodes};
use crate::rig::{PATIENCE, poll_records};

const MINUTE_MS: i64 = 60_000;

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

#[test]
fn paused_consumer_is_as_far_behind_as_its_oldest_unread_record_is_old() {
    let (cluster, cli) = three_nodes(&[]);
    cli.ok(&format!("topic create orders --replicas 3 --config retention.ms={}", 60 * MINUTE_MS));
    // One batch, with a record for each of the last ten minutes.
    let (writer, start_ms) = (cluster.any_broker().writer(&[("compression.type", "zstd")]), now_ms() - 10 * MINUTE_MS);
    (0..10).for_each(|it| writer.send(BaseRecord::to("orders").payload("v").timestamp(start_ms + it * MINUTE_MS)));
    writer.flush();
    let consumer = cluster.any_broker().consumer("billing", &[]);
    consumer.subscribe(&["orders"]).unwrap();
    let read = |count| {
        poll_records(&consumer, count);
        consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    };
    read(3);

    let (before_ms, group, after_ms) = (now_ms(), cli.json("group describe billing"), now_ms());
    let (partition, paused_at_ms) = (&group["partitions"][0], start_ms + 3 * MINUTE_MS);
    assert!((before_ms..=after_ms).contains(&(paused_at_ms + partition["lag_ms"].as_i64().unwrap())), "{group}");
    let deleted_at_ms = start_ms + (9 + 60) * MINUTE_MS;
    assert!((before_ms..=after_ms).contains(&(deleted_at_ms - partition["deleted_in_ms"].as_i64().unwrap())));
    assert_eq!((&partition["lag"], &group["lag_ms"]), (&json!(7), &partition["lag_ms"]));
    assert!(cli.ok("group describe billing").contains(" 7m "));

    read(7);
    let partition = cli.json("group describe billing")["partitions"][0].take();
    let timing = ["lag_ms", "trend", "deleted_in_ms"].map(|key| partition[key].clone());
    assert_eq!(timing, [json!(0), json!("caught_up"), json!(null)]);
}

#[test]
fn group_loses_while_it_commits_less_than_is_written_and_gains_when_it_commits_more() {
    let (_broker, cli) = one_node();
    cli.ok("topic create orders");
    cli.feed("produce orders", "record\n".repeat(1000));
    for (shift, trend) in [(0, "losing"), (999, "gaining")] {
        cli.ok(&format!("group reset {trend} --topic orders --to start --yes"));
        cli.ok(&format!("group reset {trend} --shift-by {shift} --yes"));
        assert_eq!(cli.json(&format!("group describe {trend}"))["partitions"][0]["trend"], trend);
    }
}

#[test]
fn marker_of_a_transaction_is_no_lag_in_time() {
    let (broker, cli) = one_node();
    cli.ok("topic create orders");
    let producer: BaseProducer = broker.client_config(&[("transactional.id", "app")], &[]).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::<str, _>::to("orders").payload("v")).unwrap();
    producer.commit_transaction(PATIENCE).unwrap();
    cli.ok("group reset billing --topic orders --to 1 --yes");
    let group = awaited(&cli, "group describe billing", |group| group["lag"] == 1);
    assert_eq!((&group["lag_ms"], &group["partitions"][0]["trend"]), (&json!(0), &json!("caught_up")));
}
