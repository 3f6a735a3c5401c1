//! What a user is shown of keys, lag and rebalances.

use penstock::cluster::{Operation, ResourceKind};
use rdkafka::consumer::Consumer;
use serde_json::{Value, json};

use super::certificates::Certificates;
use super::command_line::login;
use super::{authorizing, password};
use crate::cli::Cli;
use crate::http::get;
use crate::insight::stores;
use crate::rig::{poll_records, wait_for};

#[test]
fn keys_need_read_and_a_group_shows_only_the_topics_that_its_asker_may_describe() {
    let (files, broker) = (Certificates::new(), authorizing());
    let [admin, alice] = ["admin", "alice"].map(|user| {
        let text = format!("security.protocol=SASL_PLAINTEXT\n{}", login("PLAIN", user, &password(user)));
        Cli::at(broker.port.address).with_config(&files.write(user, text))
    });
    admin.ok("topic create sales --config penstock.ordered.growth=true");
    admin.feed("produce sales -K :", stores());
    admin.ok("topic alter sales --partitions 2 --yes");
    let secret = password("admin");
    let login = [("sasl.mechanism", "PLAIN"), ("sasl.username", "admin"), ("sasl.password", &secret)];
    let consumer = broker.consumer("billing", &[&login[..], &[("security.protocol", "SASL_PLAINTEXT")]].concat());
    consumer.subscribe(&["sales"]).unwrap();
    poll_records(&consumer, 1);

    alice.refuses("group history billing", "", "not authorized");
    broker.grant("alice", Operation::Describe, ResourceKind::Group, "billing");
    let shown =
        |cli: &Cli| ["history", "gates"].map(|it| cli.ok(&format!("group {it} billing --json")).contains("sales"));
    assert_eq!((shown(&admin), shown(&alice)), ([true; 2], [false; 2]));

    broker.grant("alice", Operation::Describe, ResourceKind::Topic, "sales");
    let traffic = || -> Value { alice.json("topic describe sales")["traffic"]["partitions"][0].take() };
    assert_eq!((&traffic()["share"], &traffic()["hot_keys"], shown(&alice)), (&json!(1.0), &json!([]), [true; 2]));
    let lift = "group lift billing --topic sales --yes";
    alice.refuses(lift, "", "an ACL on the group");
    broker.grant("alice", Operation::Read, ResourceKind::Group, "billing");
    alice.refuses(lift, "", "an ACL on the topic");

    broker.grant("alice", Operation::Read, ResourceKind::Topic, "sales");
    assert_eq!(traffic()["hot_keys"][0]["key"], "store-1");
    alice.ok(lift);

    admin.ok("topic create public");
    admin.feed("produce public", "one\n");
    admin.ok("acl create --principal penstock-metrics --operation describe --group * --topic public");
    admin.ok("group reset audit --topic public,sales --to start --yes");
    let page = wait_for("a survey", || Some(get(&broker, "/metrics").1).filter(|it| it.contains("group=\"audit\"")));
    assert!(page.contains("topic=\"public\",partition") && !page.contains("sales"), "{page}");
}
