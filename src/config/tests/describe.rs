//! The expected lines are what Kafka 4.3.1 answers to the same settings.

use super::*;

fn line(entries: &[Described], name: &str) -> String {
    let entry = entries.iter().find(|entry| entry.name == name).unwrap();
    let show = |value: &Option<String>| value.clone().unwrap_or("null".into());
    let synonyms = entry.synonyms.iter().map(|it| format!("{}={} {:?}", it.name, show(&it.value), it.source));
    format!("{} {:?} {:?} [{}]", show(&entry.value), entry.kind, entry.source, Vec::from_iter(synonyms).join(", "))
}

#[test]
fn topic_key_lists_its_own_value_then_the_brokers_then_the_default() {
    let broker = with_flags(&["message.max.bytes=40000"]).config;
    let entries = describe_topic(&broker, &overrides(&[("max.message.bytes", "+77")]));
    assert_eq!(
        line(&entries, "max.message.bytes"),
        "77 Int Topic [max.message.bytes=77 Topic, message.max.bytes=40000 StaticBroker, message.max.bytes=1048588 Default]"
    );
    assert_eq!(line(&entries, "cleanup.policy"), "delete List Default [log.cleanup.policy=delete Default]");
    assert!(entries.iter().all(|entry| !entry.read_only && !entry.sensitive && !entry.help.is_empty()));
}

#[test]
fn values_are_described_in_kafkas_spelling() {
    let own = [("cleanup.policy", " compact , delete"), ("min.cleanable.dirty.ratio", "1"), ("preallocate", "TRUE")];
    let entries = describe_topic(&BrokerConfig::default(), &overrides(&own));
    let values = entries.into_iter().filter(|entry| entry.source == Source::Topic).filter_map(|entry| entry.value);
    assert_eq!(Vec::from_iter(values), ["compact,delete", "1.0", "true"]);
}

#[test]
fn topic_inherits_from_the_finest_unit_that_is_set() {
    let describe = |flags: &[&str], name| line(&describe_topic(&with_flags(flags).config, &Overrides::new()), name);
    assert_eq!(describe(&["log.retention.hours=24"], "retention.ms"), "86400000 Long Default []");
    assert_eq!(
        describe(&["log.retention.hours=24", "log.retention.minutes=2"], "retention.ms"),
        "120000 Long Default []"
    );
    assert_eq!(describe(&["log.retention.hours=-1"], "retention.ms"), "-1 Long Default []");
    assert_eq!(
        describe(&["log.roll.ms=100000"], "segment.ms"),
        "100000 Long StaticBroker [log.roll.ms=100000 StaticBroker, log.roll.hours=168 Default]"
    );
}

#[test]
fn broker_describes_what_was_set_and_every_default() {
    let entries = describe_broker(&with_flags(&["node.id=3", "listener.name.plaintext.max.connections=500"]).config);
    assert_eq!(line(&entries, "broker.id"), "3 Int StaticBroker [broker.id=3 StaticBroker, broker.id=-1 Default]");
    assert_eq!(line(&entries, "log.retention.hours"), "168 Int Default [log.retention.hours=168 Default]");
    assert_eq!(line(&entries, "log.retention.ms"), "null Long Default []");
    assert_eq!(
        line(&entries, "listener.name.plaintext.max.connections"),
        "500 Int StaticBroker [listener.name.plaintext.max.connections=500 StaticBroker, max.connections=2147483647 Default]"
    );
    let read_only = |name| entries.iter().find(|entry| entry.name == name).map(|entry| entry.read_only);
    assert_eq!(["node.id", "message.max.bytes", "zookeeper.connect"].map(read_only), [Some(true), Some(false), None]);
}

#[test]
fn secrets_and_unknown_keys_are_described_without_their_values() {
    let names = ["ssl.key.password", "listener.name.plaintext.plain.sasl.jaas.config", "no.such.key"];
    let entries = describe_broker(&BrokerConfig::from_pairs(&names.map(|name| (name, "hunter2"))).unwrap());
    assert!(!format!("{entries:?}").contains("hunter2"));
    assert_eq!(line(&entries, "no.such.key"), "null Unknown StaticBroker [no.such.key=null StaticBroker]");
    assert_eq!(entries.iter().filter(|entry| entry.sensitive && names.contains(&&*entry.name)).count(), 3);
}

#[test]
fn login_and_query_of_an_address_and_a_line_that_is_no_key_are_never_repeated() {
    const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
    let file =
        format!("{URL}=https://me:hunter2@issuer/keys?key=hunter2\nssl.key.password=\nhunter2.x\nAhunter2/B==\n");
    let loaded = load_all(file, &[], &[]).unwrap();
    let entries = describe_broker(&loaded.config);
    assert!(!format!("{entries:?} {loaded:?}").contains("hunter2"));
    assert!(line(&entries, URL).starts_with("https://...@issuer/keys?... "));
    ["line 3 of", "line 4 of"].iter().for_each(|line| assert_warns(&loaded, &[line, "is no key"]));
}
