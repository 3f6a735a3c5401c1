use std::os::unix::ffi::OsStringExt;

use proptest::prelude::*;

use super::*;
use crate::wire::NodeId;

#[test]
fn flags_beat_variables_and_variables_beat_the_file() {
    let file = "num.partitions=2\nnode.id=2\nbroker.rack=first\nbroker.rack=file";
    let variables = [("KAFKA_NUM_PARTITIONS", "3"), ("KAFKA_NODE_ID", "3")];
    let config = load_all(file, &variables, &["num.partitions=5", "num.partitions=4"]).unwrap().config;
    assert_eq!((config.num_partitions, config.node_id, config.rack.as_deref()), (4, NodeId(3), Some("file")));
}

#[test]
fn untidy_file_gives_what_a_clean_one_gives() {
    let clean = "node.id=7\nlisteners=IN://a:1,CTL://a:2\ncontroller.listener.names=CTL\nlog.dirs=/données\n\
        listener.security.protocol.map=IN:PLAINTEXT,CTL:PLAINTEXT\ndelete.topic.enable=false\n";
    let untidy = "\u{feff}node.id = 7 \t\r\n\r\n  # note\r\n! note\r\nlisteners: in://a:1 , \\\r\n   Ctl://a:2  \r\n\
        controller.listener.names ctl\r\nlog.dirs=/donn\\u00e9es \r\n\
        listener.security.protocol.map=in : plaintext, ctl:PlainText\r\ndelete.topic.enable=FALSE\\";
    let utf16: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = load_all(clean, &[], &[]).unwrap().config;
    assert_eq!((expected.node_id, expected.delete_topics), (NodeId(7), false));
    for file in [untidy.as_bytes(), &utf16] {
        let Loaded { config, notices } = load_all(file, &[], &[]).unwrap();
        assert_eq!(BrokerConfig { values: expected.values.clone(), ..config }, expected);
        assert_eq!(notices, []);
    }
}

#[test]
fn every_mix_of_line_ends_byte_order_mark_blank_lines_and_trailing_spaces_gives_the_same() {
    let clean = format!("{ONE_NODE}log.dirs=/a,/b\npenstock.memory=1G\nauto.create.topics.enable=false");
    let expected = load_all(&clean, &[], &[]).unwrap();
    assert_eq!((expected.config.memory_bytes, expected.config.auto_create_topics), (Some(1 << 30), false));
    for end in ["\n", "\r\n", "\r"] {
        for (mark, spaces) in ["", "\u{feff}"].into_iter().flat_map(|mark| ["", " ", " \t "].map(|it| (mark, it))) {
            for (first, blank_lines) in ["", "# A note.\n", "\n"].into_iter().flat_map(|it| [(it, 0), (it, 2)]) {
                let between = format!("{spaces}{end}").repeat(1 + blank_lines);
                let file = format!("{mark}{first}{clean}").replace('\n', &between) + spaces;
                let Loaded { config, notices } = load_all(&file, &[], &[]).unwrap();
                let config = BrokerConfig { values: expected.config.values.clone(), ..config };
                assert_eq!((&config, &notices), (&expected.config, &expected.notices), "{file:?}");
            }
        }
    }
}

#[test]
fn bytes_that_are_not_utf8_pass_in_a_comment_and_stop_the_start_in_a_value() {
    assert_eq!(load_all(b"# caf\xe9\nnum.partitions=2", &[], &[]).unwrap().config.num_partitions, 2);
    assert_mentions(&load_all(b"log.dirs=/caf\xe9", &[], &[]).unwrap_err().to_string(), &["log.dirs", "UTF-8"]);
    let raw = || OsString::from_vec(b"/caf\xe9".to_vec());
    assert!(load(None, [(raw(), raw())], &[], HOST_NAME).is_ok());
    let error = load(None, [("KAFKA_LOG_DIRS".into(), raw())], &[], HOST_NAME).unwrap_err();
    assert_mentions(&error.to_string(), &["KAFKA_LOG_DIRS", "UTF-8"]);
}

#[test]
fn error_says_where_the_value_came_from() {
    let cure = "set it to a whole number from 1 to 2147483647";
    assert_stops("\n# note\nnum.partitions=0", &[], &["num.partitions=\"0\"", "line 3 of", "server.properties", cure]);
    assert_stops("", &["num.partitions=a\nb"], &[r#"num.partitions="a\nb" (from --override)"#, cure]);
    let error = load_all("", &[("KAFKA_NUM_PARTITIONS", "")], &[]).unwrap_err();
    assert_mentions(&error.to_string(), &["the variable KAFKA_NUM_PARTITIONS", cure]);
}

#[test]
fn file_that_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("missing"), folder.path().to_owned()] {
        let error = load(Some(&path), [], &[], HOST_NAME).unwrap_err();
        assert_mentions(&error.to_string(), &["cannot read", path.to_str().unwrap()]);
    }
    assert_stops(&"#".repeat(2 << 20), &[], &["server.properties", "larger than"]);
    assert_stops("\nlog.dirs=C:\\users", &[], &["server.properties", "= 2", "backslash"]);
}

#[test]
fn override_is_split_at_its_first_equals_sign() {
    assert_eq!(with_flags(&["broker.rack=a=b"]).config.rack.as_deref(), Some("a=b"));
    assert_stops("", &["num.partitions"], &["--override \"num.partitions\"", "key=value"]);
    assert_stops("", &["=1"], &["key=value"]);
}

#[test]
fn container_starts_from_its_variables_alone() {
    let variables = [
        ("CLUSTER_ID", "cGVuc3RvY2stdGVzdC0wMQ"),
        ("KAFKA_NODE_ID", "4"),
        ("KAFKA_PROCESS_ROLES", "broker,controller"),
        ("KAFKA_LISTENERS", "PLAINTEXT://:9092,CONTROLLER://:9093,HOST://:9411"),
        ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://kafka:9092,HOST://localhost:19411"),
        ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
        ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT"),
        ("KAFKA_CONTROLLER_QUORUM_VOTERS", "4@kafka:9093"),
        ("KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR", "1"),
        ("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1"),
        ("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1"),
        ("KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS", "0"),
        ("KAFKA_HEAP_OPTS", "-Xmx1G"),
        ("PATH", "/bin"),
    ];
    let loaded = load_all("", &variables, &[]).unwrap();
    assert_eq!(loaded.config.cluster_id.as_deref(), Some("cGVuc3RvY2stdGVzdC0wMQ"));
    assert_eq!(loaded.config.listeners[2].advertised.to_string(), "localhost:19411");
    assert!(loaded.config.groups.initial_rebalance_delay.is_zero());
    assert_eq!(loaded.config.transactions.log_min_isr, 1);
    assert!(matches!(notice_about(&loaded, "KAFKA_HEAP_OPTS"), Notice::Info(_)));
    assert_eq!(loaded.notices.len(), 1);
}

#[test]
fn variables_for_java_and_from_kubernetes_are_named_in_one_line() {
    let variables = [
        ("KAFKA_OPTS", "-Dpassword=hunter2"),
        ("KAFKA_LOG4J_ROOT_LOGLEVEL", "WARN"),
        ("KAFKA_JMX_PORT", "9101"),
        ("KAFKA_PORT", "tcp://192.0.2.1:9092"),
        ("KAFKA_PORT_9092_TCP_ADDR", "192.0.2.1"),
        ("KAFKA_SERVICE_HOST", "192.0.2.1"),
        ("KAFKA_UI_SERVICE_PORT_HTTP", "80"),
    ];
    let loaded = load_all("", &variables, &[]).unwrap();
    let [Notice::Info(line)] = &loaded.notices[..] else { panic!("{:?}", loaded.notices) };
    assert_mentions(line, &variables.map(|(name, _)| name));
    assert!(!line.contains("hunter2"));
}

#[test]
fn runs_of_underscores_stand_for_dot_underscore_and_dash() {
    let loaded = load_all("", &[("KAFKA_LISTENER_NAME_A__B___C_SSL_KEY_PASSWORD", "x")], &[]).unwrap();
    assert_warns(&loaded, &["listener.name.a_b-c.ssl.key.password", "not in force"]);
}

#[test]
fn blank_variables_for_listeners_and_cluster_id_count_as_unset() {
    let variables = [("KAFKA_LISTENERS", ""), ("KAFKA_ADVERTISED_LISTENERS", " "), ("CLUSTER_ID", "")];
    assert_eq!(load_all("", &variables, &[]).unwrap().config, BrokerConfig::default());
    assert_mentions(&load_all("", &[("CLUSTER_ID", "a b")], &[]).unwrap_err().to_string(), &["CLUSTER_ID=\"a b\""]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_file_loads_or_gives_one_line(pieces in prop::collection::vec(r"listeners|node\.id|\\u?|[=:#,\r\n ]|(?s:.)", 0..30)) {
        match load_all(pieces.concat(), &[], &[]) {
            Ok(loaded) => prop_assert!(loaded.notices.iter().all(|notice| !text(notice).contains(['\r', '\n']))),
            Err(error) => prop_assert!(!error.to_string().contains(['\r', '\n'])),
        }
    }
}
