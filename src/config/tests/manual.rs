//! Keeps the tables of `docs/configuration.md` equal to the registry.

use std::collections::BTreeMap;

use super::*;
use crate::config::key::{Class, Key};
use crate::config::registry::{Index, broker_keys, group_keys, topic_keys};
use crate::manual::{check_section, table};

const PAGE: &str = "configuration.md";

fn code(text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).map_or("unset".into(), |text| format!("`{text}`"))
}

fn in_force(keys: &Index) -> impl Iterator<Item = &Key> {
    keys.values().filter(|key| key.class == Class::InForce)
}

fn broker_table(is_ours: bool) -> String {
    let row = |key: &Key| {
        let changes = if key.is_read_only() { "at a restart" } else { "at run time" };
        vec![code(Some(key.name)), code(key.default), key.expected(), changes.into(), key.help.into()]
    };
    let keys = in_force(broker_keys()).filter(|key| key.name.starts_with("penstock.") == is_ours);
    table(&["Key", "Default", "Values", "Changes", "Meaning"], keys.map(row))
}

fn security_table() -> String {
    let row = |key: &Key| vec![code(Some(key.name)), code(key.default), key.expected(), key.help.into()];
    let keys = broker_keys().values().filter(|key| key.class == Class::Security);
    table(&["Key", "Default", "Values", "Meaning"], keys.map(row))
}

fn own_table(keys: &Index) -> String {
    let values = BrokerConfig::default().values;
    let row = |key: &Key| {
        let fallback = key.fallbacks.first().map_or("none".into(), |(name, _)| code(Some(name)));
        vec![code(Some(key.name)), code(values.inherited(key).as_deref()), fallback, key.expected(), key.help.into()]
    };
    table(&["Key", "Default", "Broker key", "Values", "Meaning"], in_force(keys).map(row))
}

fn others_table(keys: &Index) -> String {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for key in keys.values() {
        let reason = match key.class {
            Class::InForce | Class::Security => continue,
            Class::NotBuilt(feature) => format!("Not built: {feature}"),
            Class::NoMeaning => "No meaning".into(),
            Class::NotHonoured(_) => "Not honoured".into(),
            Class::Refused(promise) => format!("Refused: {}", promise.trim_end_matches(" yet")),
        };
        by_reason.entry(reason).or_default().push(code(Some(key.name)));
    }
    table(&["Class", "Keys"], by_reason.into_iter().map(|(reason, names)| vec![reason, names.join(", ")]))
}

#[test]
fn manual_lists_every_key() {
    check_section(PAGE, "penstock keys", &broker_table(true));
    check_section(PAGE, "broker keys", &broker_table(false));
    check_section(PAGE, "security keys", &security_table());
    check_section(PAGE, "topic keys", &own_table(topic_keys()));
    check_section(PAGE, "group keys", &own_table(group_keys()));
    for (owner, keys) in [("broker", broker_keys()), ("topic", topic_keys()), ("group", group_keys())] {
        check_section(PAGE, &format!("other {owner} keys"), &others_table(keys));
    }
}
