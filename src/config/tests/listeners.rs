use super::*;

const MAP: &str = "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT,C:SASL_SSL";

fn addresses(file: &str, flags: &[&str]) -> Vec<String> {
    let listeners = load_all(file, &[], flags).unwrap().config.listeners;
    listeners.iter().map(|listener| format!("{} {} {}", listener.name, listener.bind, listener.advertised)).collect()
}

#[test]
fn listener_without_a_host_advertises_the_host_name() {
    assert_eq!(addresses(ONE_NODE, &[]), ["PLAINTEXT :9092 this-host:9092", "CONTROLLER :9093 this-host:9093"]);
    assert_eq!(addresses(MAP, &["listeners=A://[::]:1"]), ["A [::]:1 this-host:1"]);
    let listeners = load_all(ONE_NODE, &[], &[]).unwrap().config.listeners;
    assert_eq!([listeners[0].is_controller, listeners[1].is_controller], [false, true]);
}

#[test]
fn each_listener_advertises_its_own_address() {
    let flags = ["listeners=A://0.0.0.0:1,B://0.0.0.0:2", "advertised.listeners=b://outside:443,a://inside:443"];
    assert_eq!(addresses(MAP, &flags), ["A 0.0.0.0:1 inside:443", "B 0.0.0.0:2 outside:443"]);
}

#[test]
fn listeners_are_derived_from_the_advertised_ones_only_when_unset() {
    assert_eq!(addresses(MAP, &["advertised.listeners=A://a:1,B://b:2"]), ["A :1 a:1", "B :2 b:2"]);
    assert_eq!(addresses(MAP, &["advertised.listeners=A://a:1", "listeners=A://b:2"]), ["A b:2 a:1"]);
}

#[test]
fn port_is_shared_only_between_address_families_or_when_it_is_zero() {
    assert_eq!(addresses(MAP, &["listeners=A://127.0.0.1:1,B://[::1]:1"])[1], "B [::1]:1 [::1]:1");
    assert_eq!(addresses(MAP, &["listeners=A://a:0,B://a:0"]), ["A a:0 a:0", "B a:0 a:0"]);
    for flag in ["listeners=A://127.0.0.1:1,B://127.0.0.2:1", "listeners=A://:1,B://[::1]:1"] {
        assert_stops(MAP, &[flag], &["A and B both use port 1"]);
    }
}

#[test]
fn address_of_every_interface_is_never_handed_out() {
    assert_stops(MAP, &["listeners=A://0.0.0.0:1"], &["0.0.0.0", "advertised.listeners"]);
    assert_stops(MAP, &["listeners=A://:1", "advertised.listeners=A://0.0.0.0:1"], &["advertised.listeners="]);
    let flags = ["listeners=PLAINTEXT://a:1,CONTROLLER://0.0.0.0:2"];
    assert_eq!(addresses(ONE_NODE, &flags)[1], "CONTROLLER 0.0.0.0:2 this-host:2");
}

#[test]
fn malformed_listener_is_named() {
    for item in
        ["a:1", "A://a", "A://a:65536", "A://a:-1", "://a:1", "A://[::1:1", "A://a:b:1", "A://a b:1", "A://[::1]"]
    {
        assert_stops(MAP, &[&format!("listeners={item}")], &[item, "NAME://host:port"]);
    }
}

#[test]
fn listener_names_must_agree_across_keys() {
    assert_stops(MAP, &["listeners=A://:1,a://:2"], &["two listeners are named A"]);
    assert_stops(MAP, &["listeners=A://:1", "advertised.listeners=B://b:1"], &["B is not in \"listeners\""]);
    assert_stops(MAP, &["listeners=A://:1", "controller.listener.names=B"], &["controller.listener.names", "\"B\""]);
    assert_stops(MAP, &["listeners=A://:1", "controller.listener.names=A"], &["no listener serves clients"]);
    assert_stops(MAP, &["listeners="], &["no listener serves clients"]);
    assert_stops(ONE_NODE, &["inter.broker.listener.name=CONTROLLER"], &["one of PLAINTEXT"]);
}

#[test]
fn every_listener_needs_a_known_protocol_and_what_that_takes() {
    assert_stops(MAP, &["listeners=A://:1,C://:2"], &["listener C speaks TLS"]);
    assert_stops("", &["listeners=ssl://:1"], &["listener SSL speaks TLS"]);
    assert_stops("", &["listeners=PLAINTEXT://:1,SSL://:2", "controller.listener.names=SSL"], &["listener SSL"]);
    assert_stops("", &["listeners=OTHER://:1"], &["add OTHER:PLAINTEXT"]);
    assert_stops(ONE_NODE, &["listener.security.protocol.map=PLAINTEXT:PLAINTEXT"], &["add CONTROLLER:PLAINTEXT"]);
    assert_stops("", &["listener.security.protocol.map=PLAINTEXT:TLS"], &["PLAINTEXT:TLS", "SASL_PLAINTEXT"]);
    assert_stops("", &["listener.security.protocol.map=PLAINTEXT:SSL,plaintext:PLAINTEXT"], &["contradicts"]);
}
