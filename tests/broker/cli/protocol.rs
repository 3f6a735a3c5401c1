//! What the commands do alike on one node of Penstock and of Kafka. Kafka's brokers hear of a change after it has been
//! answered, so what follows from one is waited for.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use super::{Cli, column, lines};
use crate::rig::{Broker, PATIENCE, poll_records, wait_until};

pub const SETTINGS: [(&str, &str); 4] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
    ("offsets.topic.num.partitions", "2"),
    ("transaction.state.log.num.partitions", "2"),
];

#[test]
fn commands_work_on_penstock() {
    let mut broker = Broker::prepare();
    for (key, value) in SETTINGS {
        broker.set(key, value);
    }
    broker.set("transaction.state.log.replication.factor", 1).set("transaction.state.log.min.isr", 1).start();
    check_all(&Cli::at(broker.port.address));
}

pub fn check_all(cli: &Cli) {
    topics_are_created_altered_and_deleted(cli);
    records_come_back_in_every_codec(cli);
    keys_go_where_other_clients_put_them(cli);
    offsets_and_times_bound_a_read_and_a_trim(cli);
    aborted_records_are_hidden_on_request(cli);
    group_resumes_and_is_reset(cli);
    members_of_both_protocols_are_shown(cli);
    acls_are_created_found_and_deleted(cli);
    users_are_created_and_deleted(cli);
    one_broker_is_healthy_and_cannot_be_drained(cli);
}

fn librdkafka(cli: &Cli) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", &cli.servers).clone()
}

fn records(cli: &Cli, line: &str) -> Value {
    cli.ok(&format!("consume {line} --json")).lines().map(|line| line.parse::<Value>().unwrap()).collect()
}

fn topics_are_created_altered_and_deleted(cli: &Cli) {
    cli.ok("topic create orders --partitions 9 --dry-run");
    let created = cli.ok("topic create orders --partitions 3 --config retention.ms=3600000");
    assert_eq!(created, "Created topic orders with 3 partitions of 1 replica.\n");
    cli.refuses("topic create orders", "", "already exists");
    cli.ok("topic create orders --if-not-exists");
    cli.refuses("topic create wide --replication-factor 2", "", "cannot create topic \"wide\"");
    assert_eq!(cli.ok("topic list"), "TOPIC   PARTITIONS  REPLICAS  STATE\norders  3           1         ok\n");

    let retention = || {
        let configs = cli.json("topic describe orders")["configs"].clone();
        configs.as_array().unwrap().iter().find(|it| it["name"] == "retention.ms").unwrap().clone()
    };
    cli.refuses("topic alter orders --config retention.ms=1000", "", "add --yes");
    cli.refuses("topic alter orders --config retention.ms=soon --yes", "", "retention.ms");
    cli.ok("topic alter orders --config retention.ms=1000 --partitions 7 --dry-run");
    assert_eq!(retention()["value"], "3600000");
    cli.ok("topic alter orders --config retention.ms=7200000");
    wait_until("the new retention", || retention()["value"] == "7200000");
    cli.ok("topic alter orders --unset retention.ms --partitions 4 --yes");
    wait_until("the default retention", || retention()["source"] == "default");
    assert_eq!(column(&cli.json("topic describe orders")["partitions"], "leader"), json!([1, 1, 1, 1]));

    cli.refuses("topic delete orders", "", "add --yes");
    cli.refuses("topic delete orders absent --yes", "", "\"absent\": it does not exist");
    assert_eq!(cli.json("topic delete orders --dry-run")["topics"][0]["partitions"], 4);
    assert_eq!(column(&cli.json("topic list"), "name"), json!(["orders"]));
    cli.ok("topic delete orders absent --if-exists --yes");
    wait_until("the topic to go", || cli.json("topic list") == json!([]));
    cli.refuses("produce orders", "a\n", "does not exist");
    cli.refuses("consume orders", "", "does not exist");
}

fn records_come_back_in_every_codec(cli: &Cli) {
    cli.ok("topic create codecs");
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        cli.feed(&format!("produce codecs -z {codec} -K \\t -H codec={codec} -H empty= -Z"), b"k\t\xff\x00\r\ngone\t");
    }
    let read = records(cli, "codecs --until end");
    assert_eq!(column(&read, "value"), Value::from_iter((0..5).flat_map(|_| [json!("/wA="), json!(null)])));
    assert_eq!((&read[0]["value_encoding"], &read[1]["key"]), (&json!("base64"), &json!("gone")));
    assert_eq!(column(&read[9]["headers"], "value"), json!(["zstd", ""]));

    // The producer must find the size of batch that the topic takes.
    cli.ok("topic create narrow --config max.message.bytes=4000");
    cli.feed("produce narrow", lines(0..3000));
    assert!(cli.ok("consume narrow --from-beginning --max-messages 3000") == lines(0..3000));
    cli.refuses("produce narrow", &"x".repeat(5000), "cannot write to narrow-0");
}

fn keys_go_where_other_clients_put_them(cli: &Cli) {
    cli.ok("topic create keyed --partitions 7");
    let keys: Vec<_> = (0..200).map(|number| "é".repeat(number % 5) + &"k".repeat(number / 5)).collect();
    let producer: BaseProducer = librdkafka(cli).set("partitioner", "murmur2_random").create().unwrap();
    keys.iter().for_each(|key| producer.send(BaseRecord::to("keyed").key(key).payload("theirs")).unwrap());
    producer.flush(PATIENCE).unwrap();
    cli.feed("produce keyed --key-separator :", keys.iter().map(|key| format!("{key}:ours\n")).collect::<String>());
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for record in records(cli, "keyed --until end").as_array().unwrap() {
        places.entry(record["key"].to_string()).or_default().push(record["partition"].clone());
    }
    assert_eq!(places.len(), keys.len());
    assert!(places.values().all(|it| it.len() == 2 && it[0] == it[1]), "{places:?}");
    assert_eq!(cli.ok("consume keyed --key ék --until end --print key,value"), "ék\ttheirs\nék\tours\n");
}

fn offsets_and_times_bound_a_read_and_a_trim(cli: &Cli) {
    cli.ok("topic create timed --config retention.ms=-1");
    let producer: BaseProducer = librdkafka(cli).create().unwrap();
    let (now_ms, march_ms) = (jiff::Timestamp::now().as_millisecond(), 1_583_020_800_000);
    for (value, time_ms) in [("0", march_ms - 1), ("1", march_ms), ("2", now_ms - 3 * 3_600_000), ("3", now_ms)] {
        producer.send(BaseRecord::<(), _>::to("timed").payload(value).timestamp(time_ms)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    for (from, first) in [
        ("1", 1),
        ("-1", 3),
        ("-9", 0),
        ("2h~ago", 3),
        ("1~day~ago", 2),
        ("2020-03-01T01:00:00+01:00", 1),
        ("@0", 0),
        ("2021-01-01", 2),
        ("2999-01-01", 4),
    ] {
        assert_eq!(cli.ok(&format!("consume timed --offset {from} --until end")), lines(first..4), "{from}");
    }
    assert_eq!(cli.ok("consume timed -o 1 -u 2 --print offset,time"), "1\t2020-03-01T00:00:00.000Z\n");
    cli.refuses("consume timed --offset 2h", "", "not an offset or a time");
    cli.refuses("consume timed --partition 1", "", "has no partition 1");

    cli.refuses("topic trim timed --before 40 --yes", "", "ends at offset 4");
    cli.refuses("topic trim timed --before end", "", "add --yes");
    cli.ok("topic trim timed --before end --dry-run");
    assert_eq!(cli.json("topic trim timed --before 2h~ago --yes")["partitions"][0]["new_start_offset"], 3);
    let partition = &cli.json("topic describe timed")["partitions"][0];
    assert_eq!((&partition["start_offset"], &partition["end_offset"]), (&json!(3), &json!(4)));
    assert!(partition["size_bytes"].as_u64().unwrap() > 0);
}

fn aborted_records_are_hidden_on_request(cli: &Cli) {
    cli.ok("topic create ledger");
    let producer: BaseProducer = librdkafka(cli).set("transactional.id", "teller").create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for value in ["kept", "aborted", "kept too", "open"] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), _>::to("ledger").payload(value)).unwrap();
        producer.flush(PATIENCE).unwrap();
        match value {
            "aborted" => producer.abort_transaction(PATIENCE).unwrap(),
            "open" => {}
            _ => producer.commit_transaction(PATIENCE).unwrap(),
        }
    }
    assert_eq!(cli.ok("consume ledger --until end"), "kept\naborted\nkept too\nopen\n");
    assert_eq!(cli.ok("consume ledger --until end --read-committed"), "kept\nkept too\n");
}

fn group_resumes_and_is_reset(cli: &Cli) {
    cli.ok("topic create jobs");
    cli.feed("produce jobs", lines(0..10));
    assert_eq!(cli.ok("consume jobs --group night --from-beginning -n 3"), lines(0..3));
    assert_eq!(cli.ok("consume jobs --group night --from-beginning -n 2"), lines(3..5));
    let listed = &cli.json("group list")[0];
    assert_eq!((&listed["name"], &listed["lag"], &listed["topics"]), (&json!("night"), &json!(5), &json!(["jobs"])));

    cli.refuses("group reset night --to start", "", "add --yes");
    assert!(cli.ok("group reset night --to start --dry-run").contains("reads 5 again"));
    cli.refuses("group reset night --to 1772357400000 --yes", "", "no partition goes beyond offset 10");
    cli.refuses("group reset night --to -2h --yes", "", "\"2h ago\"");
    cli.refuses("consume jobs --group night --key k", "", "cannot be used with");
    cli.ok("group reset night --shift-by -1 --yes");
    assert_eq!(cli.json("group describe night")["partitions"][0]["committed_offset"], 4);
    cli.ok("group reset night --to 1 --yes");
    cli.ok("topic trim jobs --before 8 --yes");
    let behind = cli.run("consume jobs --group night --until end", "");
    assert_eq!(behind.stdout, lines(8..10).as_bytes());
    assert!(String::from_utf8_lossy(&behind.stderr).contains("7 offsets of jobs-0 had been deleted"), "{behind:?}");

    cli.refuses("group reset fresh --to end --yes", "", "name a topic");
    cli.ok("group reset fresh --to start --topic jobs --yes");
    assert_eq!(cli.json("group describe fresh")["lag"], 2);
    cli.ok("group delete night fresh --yes");
    cli.refuses("group describe night", "", "does not exist");
}

fn members_of_both_protocols_are_shown(cli: &Cli) {
    cli.ok("topic create shared --partitions 2");
    cli.feed("produce shared --partition 1", lines(0..4));
    for protocol in ["classic", "consumer"] {
        let mut config = librdkafka(cli);
        config.set("group.id", protocol).set("group.protocol", protocol).set("auto.offset.reset", "earliest");
        let consumer: BaseConsumer = config.set("client.id", "a\u{1b}[2J").create().unwrap();
        consumer.subscribe(&["shared"]).unwrap();
        poll_records(&consumer, 4);
        let group = cli.json(&format!("group describe {protocol}"));
        assert_eq!((&group["protocol"], &group["members"][0]["client_id"]), (&json!(protocol), &json!("a\u{1b}[2J")));
        assert_eq!(column(&group["partitions"], "end_offset"), json!([0, 4]));
        assert_eq!(group["partitions"][1]["member_id"], group["members"][0]["id"]);
        let text = cli.ok(&format!("group describe {protocol}"));
        assert!(text.contains("a\\u{1b}[2J") && !text.contains('\u{1b}'), "{text}");
        for line in
            ["group reset {} --to end --topic shared --yes", "group delete {} --yes", "consume shared --group {}"]
        {
            cli.refuses(&line.replace("{}", protocol), "", "it has members");
        }
    }
}

fn acls_are_created_found_and_deleted(cli: &Cli) {
    cli.ok("acl create --principal alice --consumer --topic pay --group pay --prefixed");
    cli.ok("acl create --principal User:bob --operation DescribeConfigs,idempotent-write --cluster --deny");
    wait_until("the ACLs", || cli.json("acl list").as_array().unwrap().len() == 4);
    let expected = json!([{
        "principal": "User:alice", "host": "*", "permission": "allow", "operation": "read",
        "resource_type": "topic", "pattern": "prefixed", "resource_name": "pay",
    }]);
    assert_eq!(cli.json("acl list --topic payments --pattern match"), expected);
    cli.refuses("acl delete --yes", "", "every ACL");
    cli.refuses("acl delete --principal carol --yes", "", "no ACL matches");
    cli.ok("acl delete --principal alice --yes");
    wait_until("alice's to go", || {
        column(&cli.json("acl list"), "operation") == json!(["describe_configs", "idempotent_write"])
    });
}

fn users_are_created_and_deleted(cli: &Cli) {
    cli.refuses("user create carol", "\n", "password is empty");
    cli.feed("user create carol --iterations 5000", "hunter2\n");
    wait_until("the user", || column(&cli.json("user list"), "iterations") == json!([5000, 5000]));
    cli.refuses("user create carol", "other\n", "exists");
    cli.ok("user delete carol --mechanism scram-sha-256 --yes");
    wait_until("one credential", || column(&cli.json("user list"), "mechanism") == json!(["SCRAM-SHA-512"]));
}

fn one_broker_is_healthy_and_cannot_be_drained(cli: &Cli) {
    let status = cli.json("cluster status --check");
    assert_eq!((&status["quorum"]["leader"], &status["moving"], &status["gaps"]), (&json!(1), &json!(0), &json!([])));
    assert_eq!(status["brokers"][0]["leaders"], status["partitions"]);
    assert_eq!(cli.json("cluster rebalance")["moves"], json!([]));
    assert_eq!(cli.json("cluster elect")["partitions"], json!([]));
    cli.refuses("cluster drain 1 --yes", "", "stays on broker 1");
    cli.refuses("cluster drain 2 --yes", "", "there is no broker 2");

    let report = cli.json("bench --duration 1s --rate 200 --producers 2 --partitions 2");
    assert!((1..=200).contains(&report["produce"]["records"].as_u64().unwrap()), "{report}");
    assert_eq!(report["consume"]["records"], report["produce"]["records"]);
    wait_until("the benchmark's topic to go", || !cli.ok("topic list").contains("penstock-bench"));
}
