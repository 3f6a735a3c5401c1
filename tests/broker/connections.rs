//! The limits on connections: for each address, on their rate, and on their idleness.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use kacrab_protocol::generated::MetadataRequestData;

use crate::configs::{ALL_BROKERS, alter};
use crate::rig::{Broker, COMBINED, Cluster, Connection, Discovery, wait_for, wait_until};

/// From 127.0.0.`host`. `None` if the broker closes it.
fn visit(broker: &Broker, host: u8) -> Option<Connection> {
    let mut connection = Connection::open_from(Ipv4Addr::new(127, 0, 0, host), broker.port.address);
    connection.send(&MetadataRequestData::default());
    connection.skips_a_response().then_some(connection)
}

fn fill(broker: &Broker, host: u8) -> Vec<Connection> {
    std::iter::from_fn(|| visit(broker, host)).take(10).collect()
}

#[test]
fn address_at_its_limit_is_turned_away_until_one_of_its_connections_closes() {
    // With a quorum, a connection is first given the chance to be another node's.
    for has_quorum in [true, false] {
        let mut broker = Broker::prepare();
        if !has_quorum {
            broker.set("controller.quorum.voters", "");
        }
        broker
            .set("max.connections.per.ip", 2)
            .set("max.connections.per.ip.overrides", "localhost:99,127.0.0.3:4")
            .start();
        let mut crowds = [1, 2, 3, 4].map(|host| fill(&broker, host));
        assert_eq!(crowds.each_ref().map(Vec::len), [10, 2, 4, 2]);
        broker.wait_for_line(&["127.0.0.2", "max.connections.per.ip"]);
        assert_eq!(crowds[1][0].metadata().brokers.len(), 1);
        crowds[1].pop();
        wait_for("a place", || visit(&broker, 2));
    }
}

#[test]
fn limits_for_addresses_change_at_run_time_and_close_nothing() {
    let broker = Broker::running();
    let mut admin = visit(&broker, 2).unwrap();
    let lockout = alter(&mut admin, ALL_BROKERS, &[("max.connections.per.ip", Some("0"))]).unwrap_err();
    assert!(lockout.contains("no client could connect"), "{lockout}");
    alter(&mut admin, ALL_BROKERS, &[("max.connections.per.ip.overrides", Some("127.0.0.2:0"))]).unwrap();
    wait_until("the address to be barred", || visit(&broker, 2).is_none());
    assert!(visit(&broker, 3).is_some());
    alter(&mut admin, ALL_BROKERS, &[("max.connections.per.ip.overrides", None)]).unwrap();
    wait_for("the address to be let in", || visit(&broker, 2));
}

#[test]
fn broker_joins_although_its_address_may_have_no_clients() {
    let mut cluster = Cluster::prepare(&[COMBINED], Discovery::Voters);
    cluster.node(1).set("max.connections.per.ip.overrides", "127.0.0.1:0").launch();
    cluster.node(1).wait_for_line(&["ready for clients"]);
    assert!(visit(cluster.node(1), 1).is_none());
    let mut joiner = cluster.enrol(Broker::prepare(), 2, "broker");
    joiner.start();
    let mut client = visit(cluster.node(1), 2).unwrap();
    wait_until("both brokers", || client.metadata().brokers.len() == 2);
}

#[test]
fn connections_past_the_rate_are_served_later() {
    let mut broker = Broker::prepare();
    broker.set("max.connection.creation.rate", 20).start();
    let start = Instant::now();
    assert!((0..40).all(|_| visit(&broker, 1).is_some()));
    // A slow machine can only make this true.
    assert!(start.elapsed() >= Duration::from_millis(950));
}

#[test]
fn idle_connection_is_closed_whether_or_not_it_ever_spoke() {
    let mut broker = Broker::running();
    broker.stop();
    broker.set("connections.max.idle.ms", 500).launch();
    let mut used = wait_for("a response", || broker.try_connect().and_then(|_| visit(&broker, 1)));
    assert!(broker.connect().gets_closed() && used.gets_closed());
}
