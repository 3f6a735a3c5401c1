use super::*;
use crate::wire::NodeId;

const VOTERS: &str = "controller.quorum.voters=1@a:9093,2@b:9093,3@[::1]:9093";
const BROKER_ONLY: [&str; 4] = [VOTERS, "node.id=4", "process.roles=broker", "listeners=PLAINTEXT://:9092"];
const CONTROLLER_ONLY: [&str; 3] = [VOTERS, "process.roles=controller", "listeners=CONTROLLER://:9093"];

fn config(flags: &[&str]) -> BrokerConfig {
    let loaded = load_all(ONE_NODE, &[], flags).unwrap();
    assert_eq!(loaded.notices, []);
    loaded.config
}

#[test]
fn node_may_have_either_role_or_both() {
    let roles = |flags| {
        let config = config(flags);
        (config.is_broker, config.is_controller, config.inter_broker_listener)
    };
    assert_eq!(roles(&[VOTERS]), (true, true, Some("PLAINTEXT".into())));
    assert_eq!(roles(&BROKER_ONLY), (true, false, Some("PLAINTEXT".into())));
    assert_eq!(roles(&CONTROLLER_ONLY), (false, true, None));
}

#[test]
fn voters_come_before_bootstrap_servers() {
    let servers = "controller.quorum.bootstrap.servers=x:1,y:2";
    let last = |flags: &[&str]| config(flags).quorum.pop().map(|voter| (voter.id, voter.endpoint.to_string()));
    assert_eq!(last(&[VOTERS, servers]), Some((Some(NodeId(3)), "[::1]:9093".into())));
    assert_eq!(last(&["controller.quorum.voters=", servers]), Some((None, "y:2".into())));
    assert_eq!(BrokerConfig::default().quorum, []);
}

#[test]
fn malformed_quorum_stops_the_start() {
    for (voters, cure) in [
        ("a:1", "id@host:port"),
        ("-1@a:1", "id@host:port"),
        ("1@:1", "id@host:port"),
        ("1@a:1,1@b:1", "its own"),
        ("1@a:1,2@a:1", "its own"),
        ("2@a:1", "node 1 is a controller and is not listed"),
    ] {
        assert_stops(ONE_NODE, &[&format!("controller.quorum.voters={voters}")], &[voters, cure]);
    }
    assert_stops(ONE_NODE, &["controller.quorum.voters=", "controller.quorum.bootstrap.servers=a"], &["host:port"]);
    assert_stops("", &["controller.quorum.voters=1@a:1"], &["controller.listener.names"]);
}

#[test]
fn roles_must_agree_with_the_quorum_and_the_listeners() {
    assert_stops("", &["process.roles="], &["no role"]);
    assert_stops("", &["process.roles=broker"], &["needs others", "controller.quorum.voters"]);
    let both = "listeners=PLAINTEXT://:1,CONTROLLER://:2";
    for (base, flag, cause) in [
        (&BROKER_ONLY[..], "node.id=2", "is no controller"),
        (&BROKER_ONLY, both, "only a broker"),
        (&BROKER_ONLY, "listener.security.protocol.map=PLAINTEXT:PLAINTEXT", "no security protocol"),
        (&BROKER_ONLY, "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_SSL", "Kerberos"),
        (&CONTROLLER_ONLY, both, "only a controller"),
    ] {
        assert_stops(ONE_NODE, &[base, &[flag]].concat(), &[cause]);
    }
}

#[test]
fn broker_with_a_quorum_must_know_its_inter_broker_listener() {
    let flags = ["listeners=A://:1,CONTROLLER://:2", "listener.security.protocol.map=A:PLAINTEXT,CONTROLLER:PLAINTEXT"];
    assert_stops(ONE_NODE, &flags, &["inter.broker.listener.name", "one of A"]);
    let named = config(&[flags[0], flags[1], "inter.broker.listener.name=a"]);
    assert_eq!(named.inter_broker_listener.as_deref(), Some("A"));
}

#[test]
fn only_a_node_that_may_be_alone_is_warned_of_kafkas_replication_factor() {
    let file = ONE_NODE.replace("offsets.topic", "#");
    let loaded = load_all(&file, &[], &[]).unwrap();
    assert_eq!(loaded.config.groups.offsets_replication_factor, 3);
    assert_warns(&loaded, &["offsets.topic.replication.factor", "set it to 1"]);
    assert_eq!(load_all(&file, &[], &[VOTERS]).unwrap().notices, []);
}
