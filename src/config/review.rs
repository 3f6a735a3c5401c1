//! Accounts for each key that is set but not in force: it stops the start, or is named in a notice.

use std::collections::BTreeMap;

use super::broker::BrokerConfig;
use super::error::{ConfigError, Quoted};
use super::key::Class;
use super::registry;
use super::sources::{Origin, Setting, Settings};

/// A line for the log. Users' text in it is already escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Info(String),
    Warning(String),
}

pub(super) fn refuse_unkept_promises(config: &BrokerConfig) -> Result<(), ConfigError> {
    for (name, setting) in config.values.settings() {
        let Some(key) = registry::find_broker_key(name) else { continue };
        if let Class::Refused(promise) = class_of(config, name, key.class)
            && !setting.text.is_empty()
            && Some(setting.text.as_str()) != key.default
        {
            return Err(config.values.error(name, format!("Penstock does not support {promise}; remove this key")));
        }
    }
    Ok(())
}

/// A password that has slipped onto a line of its own reads as a key. So a line that is like no key is never repeated.
pub(super) fn take_stray_lines(settings: &mut Settings) -> Vec<Notice> {
    let is_stray = |name: &String, setting: &mut Setting| {
        matches!(setting.origin, Origin::File { .. })
            && (setting.text.is_empty() || !name.contains('.'))
            && registry::find_broker_key(name).is_none()
            && registry::suggest_broker_key(name).is_none()
    };
    let warn = |(_, Setting { origin, .. })| {
        Notice::Warning(format!(
            "{origin} is no key, and is ignored; if it belongs to the line before, end that with \\"
        ))
    };
    settings.keys.extract_if(.., is_stray).map(warn).collect()
}

pub(super) fn notices(config: &BrokerConfig, other_variables: &[String]) -> Vec<Notice> {
    let mut notices = Vec::new();
    let (mut meaningless, mut unused_security) = (Vec::new(), Vec::new());
    let mut not_built: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, setting) in config.values.settings() {
        match registry::find_broker_key(name).map(|key| class_of(config, name, key.class)) {
            Some(Class::InForce) => {}
            Some(Class::NotBuilt(feature)) => not_built.entry(feature).or_default().push(name),
            Some(Class::NotHonoured(reason)) if setting.text == "true" => {
                notices.push(Notice::Warning(format!("{} is not honoured: {reason}", config.values.cite(name))));
            }
            Some(Class::NoMeaning | Class::NotHonoured(_) | Class::Refused(_)) => meaningless.push(name),
            Some(Class::Security) if config.security.used_keys.contains(name) => {}
            Some(Class::Security) => unused_security.push(name),
            None => notices.push(unknown(name, &setting.origin)),
        }
    }
    for (feature, names) in not_built {
        notices.extend(naming(
            &format!("stored but not in force, since there is no {feature} yet"),
            &names,
            Notice::Warning,
        ));
    }
    let unused = "not in force, since no TLS or SASL listener and no authorizer reads them under these names";
    notices.extend(naming(unused, &unused_security, Notice::Warning));
    notices.extend(config.security.warnings.iter().cloned().map(Notice::Warning));
    meaningless.extend(other_variables.iter().map(String::as_str));
    notices.extend(naming("these settings have no meaning in Penstock", &meaningless, Notice::Info));
    if config.values.explicit("log.dir").is_some() && config.values.explicit("log.dirs").is_some() {
        let [unused, used] = ["log.dir", "log.dirs"].map(|name| config.values.cite(name));
        notices.push(Notice::Warning(format!("{unused} is not used, since {used} comes before it")));
    }
    notices.extend(protocols_not_served(config));
    notices
}

fn protocols_not_served(config: &BrokerConfig) -> Option<Notice> {
    const NAME: &str = "group.coordinator.rebalance.protocols";
    let mut lacking = config.values.list(NAME);
    lacking.retain(|protocol| ["share", "streams"].contains(protocol));
    naming(
        &format!("{} names protocols that Penstock does not serve", config.values.cite(NAME)),
        &lacking,
        Notice::Warning,
    )
}

/// A key for a listener that this node does not have promises nothing.
fn class_of(config: &BrokerConfig, name: &str, class: Class) -> Class {
    let Some(rest) = name.strip_prefix(registry::LISTENER_PREFIX) else { return class };
    let rest = rest.to_ascii_uppercase();
    let mut names = config.listeners.iter().map(|listener| &listener.name).chain(config.security.channels.keys());
    let listener_exists = names.any(|name| rest.starts_with(&format!("{name}.")));
    if listener_exists || class == Class::Security { class } else { Class::NoMeaning }
}

fn naming(lead: &str, names: &[&str], level: fn(String) -> Notice) -> Option<Notice> {
    (!names.is_empty()).then(|| level(format!("{lead}: {}", names.join(", ").escape_debug())))
}

fn unknown(name: &str, origin: &Origin) -> Notice {
    if let Some(cure) = registry::place_of_own_key(name) {
        return Notice::Warning(format!("{} (from {origin}) is no broker's key, and is ignored; {cure}", Quoted(name)));
    }
    let suggestion = match (origin, registry::suggest_broker_key(name)) {
        _ if name.ends_with("cluster.id") => Some("the variable CLUSTER_ID".into()),
        (Origin::Variable(_), Some(key)) => Some(format!("KAFKA_{}", key.to_ascii_uppercase().replace('.', "_"))),
        (_, key) => key.map(|key| format!("{key:?}")),
    };
    let cure = suggestion.map_or("check its spelling, or remove it".into(), |other| format!("did you mean {other}?"));
    Notice::Warning(format!("unknown key {} (from {origin}) is ignored; {cure}", Quoted(name)))
}
