use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use super::{one_node, stores, three_nodes};
use crate::cli::column;

fn heaviest(topic: &Value) -> &Value {
    let partitions = topic["traffic"]["partitions"].as_array().unwrap();
    let keys = partitions.iter().flat_map(|partition| partition["hot_keys"].as_array().unwrap());
    keys.max_by(|one, other| one["share"].as_f64().partial_cmp(&other["share"].as_f64()).unwrap()).unwrap()
}

#[test]
fn store_that_sends_nine_records_in_ten_is_named_in_every_codec() {
    let (_cluster, cli) = three_nodes(&[]);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        cli.ok(&format!("topic create {codec} --partitions 3"));
        cli.feed(&format!("produce {codec} -K : -z {codec}"), stores());
        let topic = cli.json(&format!("topic describe {codec}"));
        let key = heaviest(&topic);
        assert!(key["key"] == "store-1" && (0.88..0.92).contains(&key["share"].as_f64().unwrap()), "{topic}");
        let partition = &topic["traffic"]["partitions"][key["partition"].as_u64().unwrap() as usize];
        assert!((0.92..0.96).contains(&partition["share"].as_f64().unwrap()), "{topic}");
    }
    assert!(cli.ok("topic describe zstd").lines().any(|line| line.starts_with("store-1 ") && line.contains('%')));

    let preview = cli.ok("topic alter zstd --partitions 6 --dry-run");
    assert!(preview.contains("Growth will not help: the key store-1"), "{preview}");
    assert_eq!(cli.json("topic describe zstd")["partitions"].as_array().unwrap().len(), 3);
}

/// Grows a topic to 6 partitions for each partitioner, and checks the forecast that names it against the client.
fn assert_growth_is_foretold(partitions: i32, forecast_count: usize) {
    let (broker, cli) = one_node();
    for (topic, partitioner) in [("murmur2", "murmur2_random"), ("crc32", "consistent_random"), ("fnv1a", "fnv1a")] {
        cli.ok(&format!("topic create {topic} --partitions {partitions}"));
        let write = || {
            let writer = broker.writer(&[("partitioner", partitioner)]);
            // One partition's counters can hold them all.
            (1000..1016).for_each(|it| writer.send(BaseRecord::to(topic).key(&format!("order-{it}")[..]).payload("v")));
            writer.flush().into_iter().map(|it| (it.key.unwrap(), it.partition)).collect::<Vec<_>>()
        };
        write();
        let preview = cli.ok(&format!("topic alter {topic} --partitions 6 --dry-run"));
        assert_eq!(preview.matches("That is a guess").count(), forecast_count - 1, "{preview}");
        let growth = &cli.json(&format!("topic alter {topic} --partitions 6 --yes"))["growth"];
        let all: Vec<_> = growth["other_forecasts"].as_array().unwrap().iter().chain([&growth["forecast"]]).collect();
        let forecast = all.iter().find(|it| it["partitioner"] == json!(topic)).unwrap();
        assert_eq!((all.len(), &forecast["limiting_key"]), (forecast_count, &Value::Null));
        let [keys, places] = ["key", "new_partition"].map(|name| column(&forecast["moved_keys"], name));
        let (keys, places) = (serde_json::from_value::<Vec<_>>(keys), serde_json::from_value::<Vec<_>>(places));
        let mut foretold: Vec<(String, i32)> = keys.unwrap().into_iter().zip(places.unwrap()).collect();
        let mut moved: Vec<_> = write().into_iter().filter(|(_, partition)| *partition >= partitions).collect();
        foretold.sort();
        moved.sort();
        assert!(foretold == moved && !moved.is_empty(), "{foretold:?} and {moved:?}");
    }
}

#[test]
fn preview_names_the_partitions_that_the_keys_then_go_to() {
    assert_growth_is_foretold(3, 1);
}

#[test]
fn preview_of_one_partition_says_that_any_partitioner_fits_and_has_a_forecast_for_each() {
    assert_growth_is_foretold(1, 3);
}

#[test]
fn key_that_is_no_text_or_would_move_the_cursor_is_shown_safely() {
    let (_broker, cli) = one_node();
    cli.ok("topic create odd");
    cli.feed("produce odd -K :", b"\xfb\xff:1\n\x1b[2J:2\n");
    let shown = cli.ok("topic describe odd");
    assert!(shown.contains("base64:+/8=") && shown.contains("\\u{1b}[2J"), "{shown}");
}
