//! Keeps the tables of `docs/configuration.md` equal to the registry.

use super::*;
use crate::config::key::{Class, Key};
use crate::config::registry::{broker_keys, topic_keys};

/// The manual is generated from this heading to its end.
const FIRST_HEADING: &str = "## Penstock's own keys\n";
const REWRITE: &str = "PENSTOCK_REWRITE_DOCS";

fn table<'a>(keys: impl Iterator<Item = &'a Key>, default: impl Fn(&Key) -> Option<String>) -> String {
    let mut table = String::from("| Key | Default | Values | Meaning |\n|---|---|---|---|\n");
    for key in keys.filter(|key| key.class == Class::InForce) {
        let default = default(key).filter(|text| !text.is_empty()).map_or("unset".into(), |text| format!("`{text}`"));
        table += &format!("| `{}` | {default} | {} | {} |\n", key.name, key.expected(), key.help);
    }
    table
}

fn tables() -> String {
    let values = BrokerConfig::default().values;
    let broker = |ours: bool| {
        let keys = broker_keys().values().filter(|key| key.name.starts_with("penstock.") == ours);
        table(keys, |key| key.default.map(str::to_owned))
    };
    let (ours, kafkas, topic) =
        (broker(true), broker(false), table(topic_keys().values(), |key| values.inherited(key)));
    format!("{FIRST_HEADING}\n{ours}\n## Kafka's broker keys in force\n\n{kafkas}\n## Topic keys in force\n\n{topic}")
}

#[test]
fn manual_lists_the_keys_in_force() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let expected = manual.split_once(FIRST_HEADING).unwrap().0.to_owned() + &tables();
    if std::env::var_os(REWRITE).is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == expected;
    assert!(is_current, "docs/configuration.md is stale; run `{REWRITE}=1 cargo test --lib manual`");
}
