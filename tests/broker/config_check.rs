use std::fs;

use serde_json::Value;

use crate::rig::Broker;

/// Its exit code must agree with its errors.
fn check(broker: &Broker, flags: &[&str]) -> Value {
    let mut command = broker.command(&["config", "check", "--json"]);
    let output = command.args(flags).env("KAFKA_NUM_IO_THREADS", "8").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.success(), report["errors"].as_array().unwrap().is_empty(), "{report}");
    report
}

#[test]
fn sound_settings_pass_with_their_ignored_keys_named_and_nothing_made() {
    let mut broker = Broker::prepare();
    let report = check(broker.set("num.partitons", 3), &[]);
    assert!(report["errors"][0].is_null(), "{report}");
    assert!(report["warnings"][0].as_str().unwrap().contains("did you mean \"num.partitions\""), "{report}");
    assert!(report["notes"][0].as_str().unwrap().contains("num.io.threads"), "{report}");
    assert!(!broker.data_folder().exists());

    broker.start();
    assert_eq!(check(&broker, &[]), report);
}

#[test]
fn error_is_the_line_with_which_the_broker_refuses_to_start() {
    let with_keys = |keys: &[(&str, &str)]| {
        let mut broker = Broker::prepare();
        keys.iter().for_each(|(key, value)| _ = broker.set(key, value));
        broker
    };
    let holding_kafkas_data = Broker::prepare();
    fs::create_dir(holding_kafkas_data.data_folder()).unwrap();
    fs::write(holding_kafkas_data.data_folder().join("meta.properties"), "node.id=1").unwrap();
    let mut renumbered = Broker::running();
    renumbered.stop();
    renumbered.set("node.id", 2).set("controller.quorum.voters", "");
    let tls = [
        ("listener.security.protocol.map", "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT"),
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.location", "server.properties"),
    ];
    let of_the_host = [
        holding_kafkas_data,
        renumbered,
        with_keys(&tls),
        with_keys(&[("penstock.memory", "64M"), ("penstock.shards", "3")]),
    ];
    of_the_host.iter().for_each(|broker| assert!(check(broker, &["--keys-only"])["errors"][0].is_null()));
    for mut broker in of_the_host.into_iter().chain([with_keys(&[("num.partitions", "many")])]) {
        let error = check(&broker, &[])["errors"][0].as_str().unwrap().to_owned();
        assert_eq!(broker.refusal(), format!("penstock: {error}\n"));
    }
}

#[test]
fn data_folder_that_cannot_be_made_is_an_error_only_if_it_is_the_last() {
    let mut broker = Broker::prepare();
    let report = check(broker.set("log.dirs", "server.properties/data"), &[]);
    assert!(report["errors"][0].as_str().unwrap().contains("cannot use the data folder"), "{report}");
    let report = check(broker.set("log.dirs", "server.properties/data,other"), &[]);
    assert!(report["errors"][0].is_null() && report["warnings"][0].as_str().unwrap().contains("would be offline"));
}
