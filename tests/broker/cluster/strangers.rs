use penstock::cluster::FormatLevels;
use penstock::peer::{Greeting, Hello, Incarnation, Lane};
use penstock::wire::{DirectoryId, NodeId};
use rustix::process::Signal;

use super::load::Load;
use crate::rig::{Broker, COMBINED, Cluster, Connection, Discovery, Port, wait_until};

fn hello(node: i32, lane: Lane) -> Vec<u8> {
    let greeting = Greeting {
        node: NodeId(node),
        directory: DirectoryId(1),
        incarnation: Incarnation(1),
        is_controller: false,
        cluster_id: None,
        founding_id: None,
        levels: FormatLevels::OURS,
    };
    Hello { greeting, lane, shard: 7, meant: None }.frame()
}

fn check_unharmed(cluster: &Cluster) {
    cluster.wait_for_brokers();
    let mut load = Load::on_new_topic(cluster, "unharmed", 3, 3);
    load.run();
    load.check(cluster);
}

#[test]
fn node_of_another_cluster_is_turned_away_and_both_sides_say_so() {
    let mut cluster = Cluster::of_three();
    let other = Cluster::running(&[COMBINED], Discovery::Voters);
    let mut stranger = other.enrol(Broker::prepare(), 9, "broker");
    stranger.launch();
    stranger.wait_for_line(&["ready for clients"]);
    stranger.stop();
    drop(other);

    let mut stranger = cluster.enrol(stranger, 9, "broker");
    stranger.launch();
    cluster.node(1).wait_for_line(&["turned away node 9 at 127.0.0.1", "cluster"]);
    stranger.wait_for_line(&["no link to node 1 at 127.0.0.1", "cluster"]);
    check_unharmed(&cluster);
    assert_eq!(cluster.node(1).log().matches("turned away").count(), 1, "each attempt has a line");
}

#[test]
fn second_node_with_a_live_id_is_turned_away() {
    let mut cluster = Cluster::of_three();
    cluster.add_broker();
    let mut double = cluster.enrol(Broker::prepare(), 4, "broker");
    double.launch();
    cluster.node(1).wait_for_line(&["turned away node 4 at 127.0.0.1"]);
    check_unharmed(&cluster);
    let brokers = cluster.node(1).connect().metadata().brokers;
    let listed_port = brokers.iter().find(|broker| broker.node_id == 4).unwrap().port;
    assert_eq!(listed_port, i32::from(cluster.node(4).port.address.port()));
}

#[test]
fn paused_node_keeps_its_id_while_linked_and_links_again_once_its_double_is_gone() {
    let mut cluster = Cluster::of_three();
    let mut double = cluster.enrol(Broker::prepare(), 3, COMBINED);
    cluster.node(3).signal(Signal::STOP);
    cluster.node(1).wait_for_line(&["node 3 is down"]);
    double.launch();
    cluster.node(1).wait_for_line(&["node 3 has another data folder"]);
    let log = cluster.node(1).log();
    let before = log.split("node 3 has another data folder").next().unwrap();
    assert!(before.contains("lost the link to node 3"), "the double got in beside an open link");

    cluster.node(3).signal(Signal::CONT);
    cluster.node(3).wait_for_line(&["no link to node 1", "another process is alive as node 3"]);
    let earlier_bytes = cluster.node(3).log().len();
    double.kill();
    wait_until("the real node to link again", || cluster.node(3).log()[earlier_bytes..].contains("node 1 is up"));
}

#[test]
fn advertised_port_that_is_closed_is_reported() {
    let (mut cluster, closed) = (Cluster::of_three(), Port::reserve());
    let mut astray = cluster.enrol(Broker::prepare(), 4, "broker");
    astray.set("advertised.listeners", format!("PLAINTEXT://{}", closed.address)).launch();
    cluster.node(1).wait_for_line(&["WARN", "node 4 is up", &closed.address.to_string(), "advertised.listeners"]);
}

#[test]
fn nonsense_in_or_after_the_handshake_closes_only_that_connection() {
    let mut cluster = Cluster::of_three();
    let node = cluster.node(1);
    let no_header = [&[0, 0, 0, 106, 0, 1, 0, 0, 0, 100][..], &[0xff; 100]].concat();
    for (id, lane, nonsense) in [(8, Lane::Data, &no_header[..]), (9, Lane::Control, b"GET / HTTP/1.1\r\n\r\n")] {
        let mut connection = Connection::open(node.controller_port.address).unwrap();
        connection.send_bytes(&[&hello(id, lane), nonsense].concat());
        connection.read_until_closed();
        node.wait_for_line(&[&format!("turned away node {id} at 127.0.0.1"), "a frame"]);
    }
    let mut connection = node.connect();
    connection.send_bytes(b"\0\0\0\x05PS???");
    assert!(connection.gets_closed());
    node.wait_for_line(&["turned away a peer at 127.0.0.1"]);
    check_unharmed(&cluster);
}

#[test]
fn listener_that_is_only_for_clients_takes_no_peer() {
    let (mut cluster, outer) = (Cluster::prepare(&[COMBINED], Discovery::Voters), Port::reserve());
    let node = cluster.node(1);
    let (inner, controller) = (node.port.address, node.controller_port.address);
    node.set("listeners", format!("PLAINTEXT://{inner},CONTROLLER://{controller},OUTER://{}", outer.address));
    node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTER:PLAINTEXT").start();
    for (address, is_for_peers) in [(outer.address, false), (inner, true)] {
        let mut connection = Connection::open(address).unwrap();
        connection.send_bytes(&hello(9, Lane::Data));
        assert_eq!(connection.gets_closed(), !is_for_peers);
    }
}
