use super::*;
use crate::config::groups::BOUNDED;
use crate::config::key::Class;
use crate::config::registry::{BROKER_TABLES, RACK_AWARE_SELECTOR, broker_keys, group_keys, topic_keys};

/// Values at the edges of every type.
const EDGES: [&str; 14] = [
    "",
    "x",
    "false",
    "-9223372036854775808",
    "-2",
    "-1",
    "0",
    "1",
    "7",
    "32767",
    "32768",
    "2147483647",
    "2147483648",
    "9223372036854775807",
];

#[test]
fn no_key_is_in_two_tables() {
    let rows: usize = BROKER_TABLES.concat().iter().map(|(_, keys)| keys.len()).sum();
    assert_eq!(rows, broker_keys().len());
}

#[test]
fn every_default_is_valid_and_spelt_as_it_would_be_kept() {
    for key in broker_keys().values().chain(topic_keys().values()).chain(group_keys().values()) {
        assert_eq!(key.default.and_then(|text| key.normalise(text)).as_deref(), key.default, "{}", key.name);
        assert_eq!(matches!(key.class, Class::InForce | Class::Security), !key.help.is_empty(), "help of {}", key.name);
        assert!(key.fallbacks.iter().all(|(name, _)| broker_keys().contains_key(name)), "{}", key.name);
    }
}

#[test]
fn every_broker_key_that_is_set_is_in_force_or_named_once_or_stops_the_start() {
    for key in broker_keys().values() {
        for value in EDGES {
            let loaded = match load(None, [], &[format!("{}={value}", key.name)], HOST_NAME) {
                Ok(loaded) => loaded,
                Err(error) => {
                    assert_mentions(&error.to_string(), &[key.name]);
                    continue;
                }
            };
            assert!(TopicConfig::resolve(&loaded.config, &Overrides::new()).segment_bytes >= 1 << 20);
            if key.class != Class::InForce {
                notice_about(&loaded, key.name);
            }
        }
    }
}

#[test]
fn a_key_is_in_force_only_if_it_changes_a_typed_value() {
    let tested_apart = [
        "process.roles",
        "controller.quorum.voters",
        "controller.quorum.bootstrap.servers",
        "listeners",
        "advertised.listeners",
        "controller.listener.names",
        "inter.broker.listener.name",
        "security.inter.broker.protocol",
        "authorizer.class.name",
        "config.providers",
        "listener.security.protocol.map",
    ];
    let plain = BrokerConfig::default();
    let typed = |config: BrokerConfig| {
        let rates = [LEADER_RATE, FOLLOWER_RATE, FOLDER_MOVE_RATE].map(|name| config.throttle_rate(name));
        (
            rates,
            TopicConfig::resolve(&config, &Overrides::new()),
            BrokerConfig { values: plain.values.clone(), ..config },
        )
    };
    let unchanged = typed(plain.clone());
    let is_bound = |name| BOUNDED.iter().any(|time| [time.min, time.max].contains(&name));
    for key in broker_keys().values().filter(|key| !tested_apart.contains(&key.name) && !is_bound(key.name)) {
        let values = EDGES.into_iter().chain(["10000", "50000", RACK_AWARE_SELECTOR]);
        let values = values.chain(["zstd", "LogAppendTime", "compact", "classic", "range", "disabled", "host:1"]);
        let values = values.chain(["json", "warn"]);
        let mut configs = values.filter_map(|value| BrokerConfig::from_pairs(&[(key.name, value)]).ok());
        assert_eq!(configs.any(|config| typed(config) != unchanged), key.class == Class::InForce, "{}", key.name);
    }
}

#[test]
fn every_topic_value_that_passes_the_check_resolves_and_is_described() {
    let broker = BrokerConfig::default();
    for (name, value) in topic_keys().keys().flat_map(|name| EDGES.map(|value| (*name, value))) {
        let own = overrides(&[(name, value)]);
        assert!(TopicConfig::resolve(&broker, &own).segment_bytes >= 1 << 20);
        let is_own = describe_topic(&broker, &own).iter().any(|entry| entry.source == Source::Topic);
        assert!(is_own || check_topic_overrides(&BrokerConfig::default(), &own).is_err(), "{name}={value}");
    }
}

#[test]
fn every_key_that_may_be_set_at_run_time_has_the_effect_that_it_has_at_the_start() {
    let plain = BrokerConfig::default();
    let typed = |config: BrokerConfig| {
        (TopicConfig::resolve(&config, &Overrides::new()), BrokerConfig { values: plain.values.clone(), ..config })
    };
    let mut compared = 0;
    for (key, value) in broker_keys().values().flat_map(|key| EDGES.map(|value| (key, value))) {
        let Ok(own) = edit_broker(&Overrides::new(), &[(key.name.into(), Edit::Set(value.into()))]) else { continue };
        let started = BrokerConfig::from_pairs(&[(key.name, value)]);
        assert_eq!(
            check_broker_layers(&plain, &own, &Overrides::new()).is_ok(),
            started.is_ok(),
            "{}={value}",
            key.name
        );
        let changed = typed(plain.with_dynamic(&own, &Overrides::new()));
        if let Ok(started) = started {
            assert_eq!(changed, typed(started), "{}={value}", key.name);
            compared += 1;
        }
    }
    assert!(compared > 200);
}
