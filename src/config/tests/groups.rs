use std::time::Duration;

use super::*;
use crate::wire::{ErrorCode, Refusal};

const SESSION: &str = "consumer.session.timeout.ms";
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";

fn set(broker: &BrokerConfig, pairs: &[(&str, &str)]) -> Result<Overrides, Refusal> {
    let edits: Vec<_> = overrides(pairs).into_iter().map(|(name, value)| (name, Edit::Set(value))).collect();
    edit_group(broker, &Overrides::new(), &edits)
}

#[test]
fn groups_own_keys_beat_the_brokers() {
    let broker = BrokerConfig::default();
    let own = set(&broker, &[(SESSION, " 050000 ")]).unwrap();
    let expected = ConsumerTiming { session_timeout: Duration::from_secs(50), ..broker.groups.consumer.timing };
    assert_eq!(ConsumerTiming::resolve(&broker, &own), expected);
}

#[test]
fn bad_group_key_is_refused_with_what_it_may_hold() {
    let broker = with_flags(&["group.consumer.max.heartbeat.interval.ms=50000"]).config;
    for (name, value, cure) in [
        (SESSION, "44999", "from 45000 to 60000"),
        (SESSION, "soon", "from 45000 to 60000"),
        (HEARTBEAT, "45000", "not below consumer.session.timeout.ms=45000"),
        ("share.isolation.level", "read_committed", "share groups"),
        ("streams.num.standby.replicas", "1", "set it to \"0\""),
    ] {
        let refusal = set(&broker, &[(name, value)]).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::InvalidConfig);
        assert_mentions(&refusal.message, &[name, value, cure]);
    }
    let refusal = set(&broker, &[("group.consumer.session.timeout.ms", "50000")]).unwrap_err();
    assert_mentions(&refusal.message, &["did you mean consumer.session.timeout.ms?"]);
}

#[test]
fn coordinator_with_other_bounds_keeps_to_them_and_keeps_heartbeats_within_the_session() {
    let broker = with_flags(&["group.consumer.min.session.timeout.ms=1000"]).config;
    let seconds = |own: &[_]| {
        let timing = ConsumerTiming::resolve(&broker, &overrides(own));
        (timing.session_timeout.as_secs(), timing.heartbeat_interval.as_secs())
    };
    assert_eq!(seconds(&[(SESSION, "90000"), (HEARTBEAT, "100")]), (60, 5));
    assert_eq!(seconds(&[(SESSION, "2000"), (HEARTBEAT, "100")]), (45, 5));
}

#[test]
fn every_group_key_is_described_with_its_sources_and_can_be_sent_back() {
    let broker = with_flags(&["group.consumer.session.timeout.ms=46000"]).config;
    let described = describe_group(&broker, &overrides(&[(SESSION, "50000")]));
    let session = described.iter().find(|entry| entry.name == SESSION).unwrap();
    let synonyms = session.synonyms.iter().map(|synonym| (synonym.value.as_deref().unwrap(), synonym.source));
    assert!(synonyms.eq([("50000", Source::Group), ("46000", Source::StaticBroker), ("45000", Source::Default)]));
    let all: Vec<_> = described.iter().map(|entry| (entry.name.as_str(), entry.value.as_deref().unwrap())).collect();
    assert_eq!(set(&broker, &all).unwrap().len(), 17);
}

#[test]
fn consumer_protocol_keys_that_cannot_work_together_stop_the_start() {
    for (flag, cause) in [
        ("group.consumer.session.timeout.ms=6000", "group.consumer.min.session.timeout.ms"),
        ("group.consumer.max.heartbeat.interval.ms=4000", "group.consumer.heartbeat.interval.ms"),
        ("group.consumer.assignors=", "name uniform"),
        ("group.coordinator.rebalance.protocols=consumer", "add classic"),
    ] {
        assert_stops("", &[flag], &[flag.split_once('=').unwrap().0, cause]);
    }
}

#[test]
fn consumer_protocol_keys_reach_their_fields() {
    let loaded = with_flags(&[
        "group.consumer.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor, uniform",
        "group.consumer.migration.policy=UPGRADE",
        "group.coordinator.rebalance.protocols=classic,streams",
    ]);
    let consumer = &loaded.config.groups.consumer;
    assert_eq!(consumer.assignors, [Assignor::Range, Assignor::Uniform]);
    assert_eq!(consumer.migration, MigrationPolicy { may_upgrade: true, may_downgrade: false });
    assert!(!consumer.is_enabled);
    assert_warns(&loaded, &["group.coordinator.rebalance.protocols", "does not serve: streams"]);
}
