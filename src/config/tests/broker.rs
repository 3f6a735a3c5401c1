use std::path::Path;
use std::time::Duration;

use super::*;
use crate::wire::NodeId;

#[test]
fn no_arguments_give_one_node_on_localhost() {
    let Loaded { config, notices } = load(None, [], &[], HOST_NAME).unwrap();
    let address = Endpoint { host: "localhost".into(), port: 9092 };
    let listener =
        Listener { name: "PLAINTEXT".into(), bind: address.clone(), advertised: address, is_controller: false };
    assert_eq!((config.node_id, config.log_dirs[0].to_str()), (NodeId(1), Some("./penstock-data")));
    assert_eq!(config.listeners, [listener]);
    assert_eq!(config.http_listener.unwrap().to_string(), "127.0.0.1:9644");
    assert_eq!((config.shards, config.memory_bytes, config.pin_cores), (None, None, true));
    assert_eq!((config.socket_send_buffer_bytes, config.socket_receive_buffer_bytes), (None, None));
    assert_eq!(config.connections_max_idle, Some(Duration::from_secs(600)));
    assert_eq!(config.groups.offsets_replication_factor, 1);
    assert_eq!(notices, []);
}

/// The keys of the `config/server.properties` that Kafka ships.
#[test]
fn kafkas_stock_configuration_starts() {
    let file = "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.bootstrap.servers=localhost:9093
        listeners=PLAINTEXT://:9092,CONTROLLER://:9093\ninter.broker.listener.name=PLAINTEXT
        advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093\ncontroller.listener.names=CONTROLLER
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
        num.network.threads=3\nnum.io.threads=8\nsocket.send.buffer.bytes=102400\nsocket.receive.buffer.bytes=102400
        socket.request.max.bytes=104857600\nlog.dirs=/tmp/kraft-combined-logs\nnum.partitions=1
        num.recovery.threads.per.data.dir=2\noffsets.topic.replication.factor=1
        share.coordinator.state.topic.replication.factor=1\nshare.coordinator.state.topic.min.isr=1
        transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1
        log.retention.hours=168\nlog.segment.bytes=1073741824\nlog.retention.check.interval.ms=300000";
    let loaded = load_all(file, &[], &[]).unwrap();
    assert_eq!(loaded.config.socket_send_buffer_bytes, Some(102_400));
    assert!(matches!(notice_about(&loaded, "num.io.threads"), Notice::Info(_)));
    assert_warns(&loaded, &["share.coordinator.state.topic.min.isr", "not in force", "share groups"]);
    assert!(loaded.notices.iter().all(|notice| !text(notice).contains("unknown")));
}

#[test]
fn penstocks_own_keys_are_checked() {
    for (size, bytes) in [("67108864", 64 << 20), ("512MiB", 512 << 20), ("2G", 2 << 30), ("1.5 gb", 3 << 29)] {
        assert_eq!(BrokerConfig::from_pairs(&[("penstock.memory", size)]).unwrap().memory_bytes, Some(bytes));
    }
    for flag in ["penstock.memory=63MiB", "penstock.memory=lots", "penstock.memory=-1", "penstock.memory=99EiB"] {
        assert_stops("", &[flag], &["penstock.memory", "at least 64MiB"]);
    }
    for flag in ["penstock.shards=0", "penstock.shards=1025"] {
        assert_stops("", &[flag], &["from 1 to 1024"]);
    }
    assert_stops("", &["penstock.pin.cores=yes"], &["true or false"]);
    assert_stops("", &["penstock.http.listener=9644"], &["host:port"]);
    assert_eq!(with_flags(&["penstock.http.listener="]).config.http_listener, None);
}

#[test]
fn broker_id_is_another_name_for_node_id() {
    for flags in [&["broker.id=5"][..], &["broker.id=5", "node.id=05"], &["broker.id=-1", "node.id=5"]] {
        assert_eq!(with_flags(flags).config.node_id, NodeId(5));
    }
    assert_stops("node.id=1", &["broker.id=2"], &["broker.id=\"2\"", "node.id=\"1\" (from line 1"]);
}

#[test]
fn there_is_one_data_folder_and_log_dirs_comes_first() {
    assert_eq!(with_flags(&["log.dir=/a"]).config.log_dirs, [Path::new("/a")]);
    let both = with_flags(&["log.dirs=/b", "log.dir=/a"]);
    assert_eq!(both.config.log_dirs, [Path::new("/b")]);
    assert_warns(&both, &["log.dir=\"/a\"", "not used"]);
    assert_stops("", &["log.dirs="], &["log.dirs", "name a folder"]);
}

#[test]
fn values_that_cannot_work_together_stop_the_start() {
    assert_stops(
        "",
        &["group.max.session.timeout.ms=5"],
        &["group.min.session.timeout.ms=\"6000\" (not set)", "\"5\""],
    );
    assert_stops("", &["log.cleaner.min.compaction.lag.ms=2", "log.cleaner.max.compaction.lag.ms=1"], &["above"]);
    // The internal topics could never be created.
    for flag in ["offsets.topic.segment.bytes=1000", "transaction.state.log.segment.bytes=1000"] {
        assert_stops("", &[flag], &["from 1048576"]);
    }
    assert_stops("", &["log.retention.minutes=0"], &["log.retention.minutes", "-1"]);
}

#[test]
fn promise_that_cannot_be_kept_stops_the_start() {
    for (key, value) in [
        ("authorizer.class.name", "com.example.Authorizer"),
        ("create.topic.policy.class.name", "com.example.Policy"),
        ("metric.reporters", "org.apache.kafka.common.metrics.JmxReporter,com.example.Reporter"),
        ("listener.name.plaintext.principal.builder.class", "com.example.Builder"),
        ("replica.selector.class", "com.example.Selector"),
        ("group.consumer.assignors", "uniform,com.example.Assignor"),
        ("config.providers", "file"),
        ("security.inter.broker.protocol", "SSL"),
        ("remote.log.storage.system.enable", "TRUE"),
        ("zookeeper.connect", "localhost:2181"),
    ] {
        assert_stops(ONE_NODE, &[&format!("{key}={value}")], &[key, "--override"]);
    }
}

#[test]
fn key_that_promises_nothing_here_is_only_named() {
    for flag in [
        "metric.reporters=org.apache.kafka.common.metrics.JmxReporter",
        "remote.log.storage.system.enable=false",
        "listener.name.absent.principal.builder.class=com.example.Builder",
        "listener.name.plaintext.max.connections=5",
        "listener.name.absent.plain.sasl.jaas.config=secret",
        "ssl.keystore.password=secret",
        "super.users=User:admin",
    ] {
        let loaded = with_flags(&[flag]);
        assert!(!text(notice_about(&loaded, flag.split_once('=').unwrap().0)).contains("unknown"));
        assert!(!format!("{loaded:?}").contains("secret"));
    }
}

#[test]
fn unknown_key_gets_a_suggestion_and_its_value_is_not_shown() {
    let flags = ["num.partition=3", "retention.ms=1", "ssl.key.pasword=secret", "zzz=1"];
    let variables = [("KAFKA_CFG_NODE_ID", "1"), ("KAFKA_CLUSTER_ID", "a")];
    let loaded = load_all("", &variables, &flags).unwrap();
    assert_warns(&loaded, &["\"num.partition\"", "did you mean \"num.partitions\"?"]);
    assert_warns(&loaded, &["\"retention.ms\"", "\"log.retention.ms\"?"]);
    assert_warns(&loaded, &["KAFKA_CFG_NODE_ID", "KAFKA_NODE_ID?"]);
    assert_warns(&loaded, &["KAFKA_CLUSTER_ID", "the variable CLUSTER_ID?"]);
    assert_warns(&loaded, &["\"zzz\"", "spelling"]);
    assert!(!format!("{loaded:?}").contains("secret"));
}

#[test]
fn key_that_only_topics_have_is_sent_there() {
    let loaded = load_all("penstock.ordered.growth.settle.ms=1", &[], &[]).unwrap();
    assert_warns(&loaded, &["\"penstock.ordered.growth.settle.ms\"", "ignored", "on each topic"]);
}

#[test]
fn unclean_election_is_named_as_not_honoured() {
    let loaded = with_flags(&["unclean.leader.election.enable=true"]);
    assert_warns(&loaded, &["unclean.leader.election.enable", "not honoured", "majority"]);
    assert!(matches!(with_flags(&["unclean.leader.election.enable=false"]).notices[..], [Notice::Info(_)]));
}

#[test]
fn replication_keys_reach_their_fields() {
    let selects_by_rack = |class: &str| {
        with_flags(&[&format!("replica.selector.class=org.apache.kafka.common.replica.{class}")])
            .config
            .rack_aware_fetch
    };
    assert_eq!(["RackAwareReplicaSelector", "LeaderSelector"].map(selects_by_rack), [true, false]);
    assert_eq!(BrokerConfig::default().leader_rebalance_interval, Some(Duration::from_secs(300)));
    assert_eq!(with_flags(&["auto.leader.rebalance.enable=false"]).config.leader_rebalance_interval, None);
}

#[test]
fn data_folders_keep_their_order_and_may_not_overlap() {
    assert_eq!(with_flags(&["log.dirs=/b, /a,/ab,/b"]).config.log_dirs, ["/b", "/a", "/ab"].map(Path::new));
    for overlapping in ["/a,/a/", "/a/b,/a", "/a,/c,/a/./b", "data,./data"] {
        assert_stops("", &[&format!("log.dirs={overlapping}")], &["log.dirs", "name separate folders"]);
    }
}

#[test]
fn scrub_takes_a_size_or_zero() {
    let rate = |flags| with_flags(flags).config.scrub_bytes_per_second;
    assert_eq!(rate(&[]), 8 << 20);
    assert_eq!(rate(&["penstock.scrub.bytes.per.second=64k"]), 64 << 10);
    assert_eq!(rate(&["penstock.scrub.bytes.per.second=0"]), 0);
}

#[test]
fn limits_for_hosts_are_read_as_kafka_writes_them_and_must_let_somebody_in() {
    let flags = ["max.connections.per.ip=0", "max.connections.per.ip.overrides=app-1:100, 192.0.2.1 : 0,::1:7,[::2]:8"];
    let expected = [("192.0.2.1", 0), ("::1", 7), ("::2", 8), ("app-1", 100)].map(|(host, count)| (host.into(), count));
    assert_eq!(with_flags(&flags).config.connections.max_per_host, expected.into());
    assert_stops("", &flags[..1], &["max.connections.per.ip", "no client"]);
    for bad in ["app", "app:", ":1", "app:-1", "a b:1", "a:1,,b:1"] {
        assert_stops("", &[&format!("max.connections.per.ip.overrides={bad}")], &["overrides", "host:count"]);
    }
}
