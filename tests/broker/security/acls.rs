use penstock::cluster::Operation::{Read, Write};
use penstock::cluster::ResourceKind::{Group, Topic, TransactionalId};
use penstock::wire::ErrorCode;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::certificates::Certificates;
use super::clients::java_tool;
use super::{PLAIN_MODULE, authorizing, password};
use crate::rig::requests::batch;
use crate::rig::{PATIENCE, poll_records, wait_for};

const AS_ALICE: [(&str, &str); 4] = [
    ("security.protocol", "SASL_PLAINTEXT"),
    ("sasl.mechanism", "PLAIN"),
    ("sasl.username", "alice"),
    ("sasl.password", "alice-hunter2"),
];

#[test]
fn acls_of_kafkas_tool_hold_on_open_connections_and_from_the_first_request_after_a_restart() {
    let (mut broker, files) = (authorizing(), Certificates::new());
    let client = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={PLAIN_MODULE} username=admin password={:?};",
        password("admin")
    );
    let (address, client) = (broker.port.address.to_string(), files.write("client", client));
    let acls = |line: &str| {
        let words: Vec<_> =
            ["--bootstrap-server", &address, "--command-config", &client].into_iter().chain(line.split(' ')).collect();
        java_tool("org.apache.kafka.tools.AclCommand", &[], &words).unwrap()
    };
    broker.log_in("admin").make_topic("orders");
    let mut alice = broker.log_in("alice");
    assert_eq!(alice.produce("orders", 0, batch(&["a"])), Err(ErrorCode::TopicAuthorizationFailed));
    acls(
        "--add --allow-principal User:alice --allow-principal User:bob --producer --topic ord --resource-pattern-type prefixed",
    );
    assert_eq!(alice.produce("orders", 0, batch(&["a"])), Ok(0));
    assert_eq!(alice.fetch("orders", 0, 0).error_code, ErrorCode::TopicAuthorizationFailed.code());
    acls("--remove --force --allow-principal User:bob --operation Write --topic ord --resource-pattern-type prefixed");
    assert_eq!(acls("--list --topic orders --resource-pattern-type match").matches("principal=").count(), 5);

    broker.kill();
    broker.launch();
    let mut bob = wait_for("the listener", || broker.try_connect());
    bob.log_in("bob", &password("bob")).unwrap();
    assert_eq!(bob.produce("orders", 0, batch(&["b"])), Err(ErrorCode::TopicAuthorizationFailed));
    assert_eq!(broker.log_in("alice").produce("orders", 0, batch(&["c"])), Ok(1));
}

#[test]
fn least_rights_do_for_transactions_and_a_pattern_finds_only_what_its_user_may_see() {
    let broker = authorizing();
    let mut admin = broker.log_in("admin");
    for topic in ["app-hidden", "app-later", "app-open"] {
        admin.make_topic(topic);
    }
    ["app-hidden", "app-later"]
        .into_iter()
        .for_each(|topic| assert_eq!(admin.produce(topic, 0, batch(&[topic])), Ok(0)));
    for (operation, kind, prefix) in
        [(Write, Topic, "app-open"), (Read, Topic, "app-open"), (Read, Group, "g"), (Write, TransactionalId, "t")]
    {
        broker.grant("alice", operation, kind, prefix);
    }
    let transactional =
        |id| broker.client_config(&AS_ALICE, &[("transactional.id", id)]).create::<BaseProducer>().unwrap();
    assert!(transactional("other").init_transactions(PATIENCE).unwrap_err().to_string().contains("uthorization"));
    let producer = transactional("t1");
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::<str, str>::to("app-open").payload("app-open")).unwrap();
    producer.commit_transaction(PATIENCE).unwrap();

    let settings = [("group.protocol", "consumer"), ("topic.metadata.refresh.interval.ms", "500")];
    let mut config = broker.client_config(&AS_ALICE, &settings);
    let consumer: BaseConsumer = config.set("group.id", "g").set("auto.offset.reset", "earliest").create().unwrap();
    consumer.subscribe(&["^app-.*"]).unwrap();
    assert_eq!(poll_records(&consumer, 1)[0].value, "app-open");
    assert_eq!(consumer.assignment().unwrap().count(), 1);
    broker.grant("alice", Read, Topic, "app-later");
    assert_eq!(poll_records(&consumer, 1)[0].value, "app-later");
    assert_eq!(broker.count_in_log("refused Metadata"), 0);
    assert_eq!(broker.count_in_log("assigns 3 topics"), 0);
}
