//! The keys of a topic, a group or the broker as DescribeConfigs reports them.

use std::collections::BTreeSet;

use super::broker::BrokerConfig;
use super::key::{Class, Key, Kind};
use super::registry;
use super::topic::{Overrides, own_value};
use super::values::Values;

/// Where a value comes from, numbered as DescribeConfigs sends it (`source as i8`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    /// Set at run time for all brokers.
    DynamicDefault = 3,
    StaticBroker = 4,
    Default = 5,
    Group = 8,
}

impl Source {
    /// The strongest first.
    pub(super) const OF_BROKERS: [Self; 4] =
        [Self::DynamicBroker, Self::DynamicDefault, Self::StaticBroker, Self::Default];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: String,
    /// `None` for a key without a value, and for a secret.
    pub value: Option<String>,
    pub source: Source,
    pub read_only: bool,
    pub sensitive: bool,
    pub kind: Kind,
    pub help: String,
    /// Every value that could apply, the one that does first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    pub value: Option<String>,
    pub source: Source,
}

/// Every topic key, in the order of their names.
pub fn describe_topic(broker: &BrokerConfig, overrides: &Overrides) -> Vec<Described> {
    describe_own(registry::topic_keys(), Source::Topic, &broker.values, overrides)
}

/// Every group key, in the order of their names.
pub fn describe_group(broker: &BrokerConfig, overrides: &Overrides) -> Vec<Described> {
    describe_own(registry::group_keys(), Source::Group, &broker.values, overrides)
}

fn describe_own(keys: &registry::Index, own_source: Source, values: &Values, overrides: &Overrides) -> Vec<Described> {
    let describe_key = |key: &Key| {
        let synonym = |value: &str, source| Synonym { name: key.name.into(), value: Some(value.into()), source };
        let own = own_value(overrides, key);
        let names: Vec<&str> = key.fallbacks.iter().map(|(name, _)| *name).collect();
        let mut all = Vec::from_iter(own.as_deref().map(|value| synonym(value, own_source)));
        match names.first() {
            Some(first) => all.extend(synonyms(values, first, &names)),
            // Kafka lists such a default for a group, and not for a topic.
            None if own_source == Source::Group => all.extend(key.default.map(|value| synonym(value, Source::Default))),
            None => {}
        }
        describe(key.name, key, own.or_else(|| values.inherited(key)), all)
    };
    keys.values().filter(|key| !key.hidden || overrides.contains_key(key.name)).map(describe_key).collect()
}

/// Every broker key, and any other that was set, in the order of their names.
pub fn describe_broker(broker: &BrokerConfig) -> Vec<Described> {
    let values = &broker.values;
    let mut names: BTreeSet<&str> = values.settings().map(|(name, _)| name).chain(values.dynamic_names()).collect();
    names.extend(registry::broker_keys().values().filter(|key| !key.hidden).map(|key| key.name));
    let describe_key = |name: &str| {
        let key =
            registry::find_broker_key(name).unwrap_or(Key { class: Class::NoMeaning, ..Key::new("", Kind::Unknown) });
        let family = registry::broker_synonyms(name);
        describe(name, &key, values.get(name).map(str::to_owned), synonyms(values, name, &family))
    };
    names.into_iter().map(describe_key).collect()
}

/// The keys that were set at run time for all brokers.
pub fn describe_shared(shared: &Overrides) -> Vec<Described> {
    let describe_key = |(name, value): (&String, &String)| {
        let synonym = Synonym { name: name.clone(), value: Some(value.clone()), source: Source::DynamicDefault };
        Some(describe(name, registry::broker_keys().get(name.as_str())?, Some(value.clone()), vec![synonym]))
    };
    shared.iter().filter_map(describe_key).collect()
}

fn describe(name: &str, key: &Key, value: Option<String>, mut synonyms: Vec<Synonym>) -> Described {
    let show = |value: Option<String>| key.shown(&value?);
    synonyms.iter_mut().for_each(|synonym| synonym.value = show(synonym.value.take()));
    Described {
        name: name.to_owned(),
        value: show(value),
        source: synonyms.first().map_or(Source::Default, |first| first.source),
        read_only: key.is_read_only(),
        sensitive: key.is_secret(),
        kind: key.kind,
        help: help(key),
        synonyms,
    }
}

/// Kafka starts the list at the first value under `name` itself. So a topic's `retention.ms` that comes from
/// `log.retention.hours` has no synonyms and counts as a default, and tools that copy topics leave it behind.
fn synonyms(values: &Values, name: &str, family: &[&str]) -> Vec<Synonym> {
    let synonym = |source, name: &str| {
        Some(Synonym { name: name.to_owned(), value: Some(values.at(source, name)?.to_owned()), source })
    };
    let from = |source| family.iter().filter_map(move |name| synonym(source, name));
    Source::OF_BROKERS.into_iter().flat_map(from).skip_while(|synonym| synonym.name != name).collect()
}

fn help(key: &Key) -> String {
    match key.class {
        Class::InForce | Class::Security => key.help.to_owned(),
        Class::NotBuilt(feature) => format!("Checked and stored. Penstock has no {feature} yet."),
        Class::NoMeaning => "Has no meaning in Penstock.".into(),
        Class::NotHonoured(reason) => format!("True is not honoured: {reason}."),
        Class::Refused(promise) => format!("Only the default is accepted: Penstock does not support {promise}."),
    }
}
