use super::*;
use crate::wire::ErrorCode;

fn one(name: &str, edit: fn(String) -> Edit, value: &str) -> [(String, Edit); 1] {
    [(name.to_owned(), edit(value.to_owned()))]
}

#[test]
fn list_is_edited_from_its_own_value_or_else_its_default() {
    const NAME: &str = "cleanup.policy";
    let appended =
        edit_topic(&BrokerConfig::default(), &Overrides::new(), &one(NAME, Edit::Append, "compact, delete")).unwrap();
    assert_eq!(appended[NAME], "delete,compact");
    assert_eq!(
        edit_topic(&BrokerConfig::default(), &appended, &one(NAME, Edit::Subtract, "delete")).unwrap()[NAME],
        "compact"
    );
    assert_eq!(
        edit_topic(&BrokerConfig::default(), &appended, &one(NAME, |_| Edit::Delete, "")).unwrap(),
        Overrides::new()
    );
}

#[test]
fn blank_list_has_no_items() {
    const NAME: &str = "cleanup.policy";
    for (current, appended) in [(" ", "compact"), ("compact", " ")] {
        let edits = one(NAME, Edit::Append, appended);
        let edited = edit_topic(&BrokerConfig::default(), &overrides(&[(NAME, current)]), &edits);
        assert_eq!(edited.unwrap()[NAME], "compact");
    }
}

#[test]
fn topic_edit_is_checked_with_the_keys_that_stay() {
    let current = overrides(&[("max.compaction.lag.ms", "1")]);
    for (edits, cause) in [
        (one("min.compaction.lag.ms", Edit::Set, "2"), "above"),
        (one("retention.ms", Edit::Append, "2"), "not a list"),
        (one("cleanup.policy", Edit::Append, "shred"), "not a valid value"),
        (one("leader.replication.throttled.replicas", Edit::Set, &"0:1,".repeat(10_000)), "longer"),
    ] {
        let refusal = edit_topic(&BrokerConfig::default(), &current, &edits).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::InvalidConfig);
        assert_mentions(&refusal.message, &[&edits[0].0, cause]);
    }
}

#[test]
fn broker_takes_the_keys_that_can_change_and_refuses_the_others_by_name() {
    let set = |name, value| edit_broker(&Overrides::new(), &one(name, Edit::Set, value));
    for name in [LEADER_RATE, "log.retention.ms", "max.connections", "log.cleaner.backoff.ms", "num.io.threads"] {
        assert_eq!(set(name, " +5").unwrap(), overrides(&[(name, "5")]));
    }
    assert!(set("cordoned.log.dirs", "").is_ok());
    for (name, value, cause) in [
        ("listeners", "PLAINTEXT://:1", "restart"),
        ("log.retention.hours", "5", "restart"),
        ("retention.ms", "5", "did you mean log.retention.ms?"),
        ("penstock.ordered.growth", "true", "on each topic"),
        (LEADER_RATE, "-1", "at least 0"),
        ("max.connections", "0", "1 or more"),
        ("cordoned.log.dirs", "/a", "cordoning"),
        ("unclean.leader.election.enable", "true", "majority"),
        ("metric.reporters", "com.example.Reporter", "plug-in"),
        ("listener.name.plaintext.plain.sasl.jaas.config", "hunter2", "restart"),
        ("ssl.key.password", "hunter2", "listener.name."),
    ] {
        let refusal = set(name, value).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::InvalidRequest);
        assert_mentions(&refusal.message, &[name, cause]);
        assert!(!refusal.message.contains("hunter2"));
    }
}

#[test]
fn dynamic_keys_are_described_with_every_source() {
    let own = overrides(&[("message.max.bytes", "2"), (LEADER_RATE, "9")]);
    let shared = overrides(&[("message.max.bytes", "3")]);
    let config = with_flags(&["message.max.bytes=4"]).config.with_dynamic(&own, &shared);
    let find = |entries: Vec<Described>, name| entries.into_iter().find(|entry| entry.name == name).unwrap();
    for entry in [
        find(describe_broker(&config), "message.max.bytes"),
        find(describe_topic(&config, &Overrides::new()), "max.message.bytes"),
    ] {
        assert_eq!((entry.value.as_deref(), entry.source), (Some("2"), Source::DynamicBroker));
        assert!(entry.synonyms.iter().map(|synonym| synonym.source).eq(Source::OF_BROKERS));
    }
    assert_eq!(find(describe_broker(&config), LEADER_RATE).value.as_deref(), Some("9"));
    let [only] = &describe_shared(&shared)[..] else { panic!("other keys were described") };
    assert_eq!((only.value.as_deref(), only.source), (Some("3"), Source::DynamicDefault));
}
