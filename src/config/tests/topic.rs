use std::time::Duration;

use super::*;
use crate::wire::{BatchRules, Codec, ErrorCode, NodeId, PartitionIndex, TimestampType};

#[test]
fn topic_without_keys_has_kafkas_defaults() {
    let config = TopicConfig::resolve(&BrokerConfig::default(), &Overrides::new());
    assert_eq!(config.min_insync_replicas, 1);
    assert_eq!((config.batch_rules, config.segment_bytes), (BatchRules::default(), 1 << 30));
}

#[test]
fn topics_own_keys_beat_the_brokers() {
    let flags =
        ["message.max.bytes=7", "compression.type=gzip", "log.segment.bytes=2000000", "log.cleanup.policy=compact"];
    let broker = with_flags(&flags).config;
    let inherited = BatchRules { max_bytes: 7, codec: Some(Codec::Gzip), keys_required: true, ..BatchRules::default() };
    let resolve = |own: &Overrides| {
        let config = TopicConfig::resolve(&broker, own);
        (config.batch_rules, config.segment_bytes)
    };
    assert_eq!(resolve(&Overrides::new()), (inherited.clone(), 2_000_000));
    assert_eq!(resolve(&overrides(&[("max.message.bytes", "damaged")])), (inherited, 2_000_000));

    let own = overrides(&[
        ("max.message.bytes", " 8 "),
        ("compression.type", "uncompressed"),
        ("compression.gzip.level", "9"),
        ("compression.zstd.level", "-5"),
        ("message.timestamp.type", "LogAppendTime"),
        ("message.timestamp.before.max.ms", "1"),
        ("message.timestamp.after.max.ms", "2"),
        ("cleanup.policy", ""),
        ("segment.bytes", "3000000"),
    ]);
    let batch_rules = BatchRules {
        max_bytes: 8,
        codec: Some(Codec::None),
        gzip_level: 9,
        zstd_level: -5,
        timestamp_type: TimestampType::LogAppendTime,
        timestamp_before_max_ms: 1,
        timestamp_after_max_ms: 2,
        keys_required: false,
    };
    assert_eq!(check_topic_overrides(&BrokerConfig::default(), &own), Ok(()));
    assert_eq!(resolve(&own), (batch_rules, 3_000_000));
}

#[test]
fn bad_topic_key_is_refused_with_what_it_may_hold() {
    for (key, value, cure) in [
        ("retention.millis", "1", "did you mean retention.ms?"),
        ("log.retention.hours", "1", "did you mean retention.ms?"),
        ("retention.ms", "soon", "at least -1"),
        ("retention.ms", "-2", "at least -1"),
        ("segment.bytes", "1048575", "from 1048576 to 2147483647"),
        ("segment.bytes", "2147483648", "from 1048576 to 2147483647"),
        ("cleanup.policy", "compact,shred", "compact, delete"),
        ("cleanup.policy", "compact,", "compact, delete"),
        ("compression.type", "GZIP", "gzip"),
        ("compression.gzip.level", "0", "1 to 9, or -1"),
        ("min.cleanable.dirty.ratio", "NaN", "from 0 to 1"),
        ("leader.replication.throttled.replicas", "0:1,*", "partition:broker"),
        ("remote.storage.enable", "true", "remote storage"),
        ("local.retention.ms", "1000", "remote storage; set it to \"-2\""),
        ("unclean.leader.election.enable", "TRUE", "majority"),
    ] {
        let refusal = check_topic_overrides(&BrokerConfig::default(), &overrides(&[(key, value)])).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::InvalidConfig);
        assert_mentions(&refusal.message, &[key, cure]);
    }
    let lags = overrides(&[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")]);
    assert_mentions(
        &check_topic_overrides(&BrokerConfig::default(), &lags).unwrap_err().message,
        &["above max.compaction.lag.ms=1"],
    );
}

#[test]
fn refusal_stays_small_whatever_the_client_sent() {
    let long = "é\n".repeat(100_000);
    for pair in [(long.as_str(), "1"), ("retention.ms", long.as_str())] {
        assert!(check_topic_overrides(&BrokerConfig::default(), &overrides(&[pair])).unwrap_err().message.len() < 1000);
    }
}

/// Tools that copy a topic send back what they were told.
#[test]
fn every_described_value_can_be_set() {
    let described = describe_topic(&BrokerConfig::default(), &Overrides::new());
    let all: Overrides = described.into_iter().map(|entry| (entry.name, entry.value.unwrap())).collect();
    assert_eq!(all.len(), 35);
    assert_eq!(check_topic_overrides(&BrokerConfig::default(), &all), Ok(()));
}

#[test]
fn keys_not_in_force_are_listed() {
    let own = overrides(&[("retention.ms", "1"), ("segment.bytes", "2000000"), ("flush.ms", "1")]);
    assert_eq!(topic_keys_not_in_force(&own), ["flush.ms"]);
}

#[test]
fn throttle_covers_the_listed_replicas_or_all() {
    let own = [("leader.replication.throttled.replicas", "0:1, 2:3"), ("follower.replication.throttled.replicas", "*")];
    let config = TopicConfig::resolve(&BrokerConfig::default(), &overrides(&own));
    let asked = [(0, 1), (2, 3), (0, 3)].map(|(partition, node)| (PartitionIndex(partition), NodeId(node)));
    assert_eq!(asked.map(|(partition, node)| config.is_leader_throttled(partition, node)), [true, true, false]);
    assert_eq!(asked.map(|(partition, node)| config.is_follower_throttled(partition, node)), [true; 3]);
    let plain = TopicConfig::resolve(&BrokerConfig::default(), &Overrides::new());
    assert!(!plain.is_follower_throttled(PartitionIndex(0), NodeId(1)));
}

#[test]
fn topic_is_checked_with_what_it_inherits() {
    let broker = with_flags(&["log.cleaner.max.compaction.lag.ms=5", "log.local.retention.ms=7"]).config;
    let check = |name, value| check_topic_overrides(&broker, &overrides(&[(name, value)]));
    assert_mentions(&check("min.compaction.lag.ms", "6").unwrap_err().message, &["above max.compaction.lag.ms=5"]);
    assert_eq!(["7", "-2", "8"].map(|value| check("local.retention.ms", value).is_ok()), [true, true, false]);
}

#[test]
fn cleanup_keys_reach_their_fields_and_a_negative_limit_is_none() {
    let broker = with_flags(&["log.retention.minutes=2", "log.roll.hours=1", "log.roll.jitter.hours=2"]).config;
    let resolve = |own: &[_]| TopicConfig::resolve(&broker, &overrides(own)).cleanup;
    let (inherited, hour) = (resolve(&[]), Duration::from_secs(3600));
    assert_eq!((inherited.deletes, inherited.compacts, inherited.max_compaction_lag), (true, false, None));
    assert_eq!((inherited.retention, inherited.retention_bytes), (Some(Duration::from_secs(120)), None));
    assert_eq!((inherited.segment_age, inherited.segment_jitter), (hour, hour));
    let own = resolve(&[("cleanup.policy", "compact"), ("retention.ms", "-1"), ("retention.bytes", "0")]);
    assert_eq!((own.deletes, own.compacts, own.retention, own.retention_bytes), (false, true, None, Some(0)));
}
