//! Whether keys that a client sets on a topic, a group or a broker can be accepted.
//!
//! A key for a feature that Penstock lacks is accepted only at a value that asks for nothing.

use super::broker::BrokerConfig;
use super::error::Quoted;
use super::groups::{BOUNDED, Bounded, HEARTBEAT_INTERVAL, SESSION_TIMEOUT};
use super::key::{Class, Key, Kind};
use super::registry::{self, Index};
use super::relations::check_together;
use super::topic::{Overrides, own_value};
use super::values::Values;
use crate::wire::{ErrorCode, Refusal};

/// Refuses an unknown key, a value out of its range, or a feature that cannot be had, with INVALID_CONFIG.
pub fn check_topic_overrides(broker: &BrokerConfig, overrides: &Overrides) -> Result<(), Refusal> {
    let check = || {
        check_own_keys(registry::topic_keys(), "topic", &broker.values, overrides)?;
        check_compaction_lags(&broker.values, overrides)
    };
    check().map_err(|message| Refusal::new(ErrorCode::InvalidConfig, message))
}

/// Gives each value in its one spelling.
pub(super) fn check_group_overrides(broker: &BrokerConfig, overrides: &Overrides) -> Result<Overrides, Refusal> {
    let check = || {
        // First, so that even a value which is no number is answered with the range that applies.
        BOUNDED.iter().try_for_each(|time| check_bounds(time, &broker.values, overrides))?;
        let checked = check_own_keys(registry::group_keys(), "group", &broker.values, overrides)?;
        check_heartbeat_fits_session(&broker.values, &checked).map(|()| checked)
    };
    check().map_err(|message: String| Refusal::new(ErrorCode::InvalidConfig, message))
}

/// Gives each value in its one spelling. As in Kafka, the refusal is INVALID_REQUEST.
pub(super) fn check_broker_overrides(overrides: &Overrides) -> Result<Overrides, Refusal> {
    let checked = overrides.iter().map(|(name, text)| Ok((name.clone(), check_broker_key(name, text)?)));
    checked.collect::<Result<_, String>>().map_err(|message| Refusal::new(ErrorCode::InvalidRequest, message))
}

/// Whether a node that was started like this one could run with these dynamic keys.
pub fn check_broker_layers(broker: &BrokerConfig, own: &Overrides, shared: &Overrides) -> Result<(), Refusal> {
    check_together(&broker.values.with_dynamic(own, shared))
        .map_err(|error| Refusal::new(ErrorCode::InvalidRequest, format!("broker config {error}")))
}

/// Those of a topic's keys that are stored and described, but do not do all that they do in Kafka.
pub fn topic_keys_not_in_force(overrides: &Overrides) -> Vec<&str> {
    not_in_force(registry::topic_keys(), overrides)
}

pub fn broker_keys_not_in_force(overrides: &Overrides) -> Vec<&str> {
    let mut names = not_in_force(registry::broker_keys(), overrides);
    names.retain(|name| !registry::is_of_a_store(name));
    names
}

pub fn group_keys_not_in_force(overrides: &Overrides) -> Vec<&str> {
    not_in_force(registry::group_keys(), overrides)
}

fn not_in_force<'a>(keys: &Index, overrides: &'a Overrides) -> Vec<&'a str> {
    let in_force = |name: &&str| keys.get(name).is_some_and(|key| key.class == Class::InForce);
    overrides.keys().map(String::as_str).filter(|name| !in_force(name)).collect()
}

fn check_own_keys(
    keys: &'static Index,
    owner: &str,
    values: &Values,
    overrides: &Overrides,
) -> Result<Overrides, String> {
    let check = |(name, text): (&String, &String)| {
        let key = keys.get(name.as_str()).ok_or_else(|| unknown(owner, name, registry::suggest_own_key(keys, name)))?;
        // Tools that copy a topic send back the values that it inherits.
        let value = check_value(owner, key, text, values.inherited(key).as_deref())?;
        Ok((name.clone(), value))
    };
    overrides.iter().map(check).collect()
}

fn check_broker_key(name: &str, text: &str) -> Result<String, String> {
    let key = registry::find_broker_key(name).ok_or_else(|| match registry::place_of_own_key(name) {
        Some(cure) => format!("{} is no broker config; {cure}", Quoted(name)),
        None => unknown("broker", name, registry::suggest_broker_key(name)),
    })?;
    // The value is left out, since it may be a secret.
    if key.is_read_only() {
        let cure = match key.class {
            Class::Security if registry::is_of_a_store(name) => "put listener.name.<listener>. before it",
            _ => "set it in the node's configuration and restart",
        };
        return Err(format!("broker config {} cannot change while Penstock runs; {cure}", Quoted(name)));
    }
    match check_value("broker", &key, text, None)? {
        value if name == "max.connections" && value == "0" => {
            Err(format!("broker config {name}=0: no client could connect to undo it; set it to 1 or more"))
        }
        value => Ok(value),
    }
}

fn unknown(owner: &str, name: &str, suggestion: Option<&str>) -> String {
    let cure = suggestion.map_or("check its spelling, or remove it".into(), |key| format!("did you mean {key}?"));
    format!("unknown {owner} config {}; {cure}", Quoted(name))
}

fn check_value(owner: &str, key: &Key, text: &str, inherited: Option<&str>) -> Result<String, String> {
    let shown = if key.kind == Kind::Password { String::new() } else { format!("={}", Quoted(text)) };
    let refusal = |problem| format!("{owner} config {}{shown}: {problem}", key.name);
    let value =
        key.normalise(text).ok_or_else(|| refusal(format!("not a valid value; set it to {}", key.expected())))?;
    let default = registry::default_of(key).unwrap_or_default();
    let lack = match key.class {
        _ if value == default || Some(value.as_str()) == inherited => return Ok(value),
        Class::InForce | Class::NoMeaning | Class::Security => return Ok(value),
        Class::NotBuilt(feature) => format!("Penstock has no {feature} yet"),
        Class::NotHonoured(reason) => reason.to_owned(),
        Class::Refused(promise) => format!("Penstock does not support {promise}"),
    };
    Err(refusal(format!("{lack}; set it to {default:?}, or remove it")))
}

/// The number that a key holds, whether its own or inherited.
fn effective(key: &Key, values: &Values, overrides: &Overrides) -> Option<i64> {
    own_value(overrides, key).or_else(|| values.inherited(key))?.parse().ok()
}

fn check_compaction_lags(values: &Values, overrides: &Overrides) -> Result<(), String> {
    let names @ [min_name, max_name] = ["min.compaction.lag.ms", "max.compaction.lag.ms"];
    match names.map(|name| effective(&registry::topic_keys()[name], values, overrides)) {
        [Some(min), Some(max)] if min > max => {
            Err(format!("topic config {min_name}={min}: above {max_name}={max}; lower the one or raise the other"))
        }
        _ => Ok(()),
    }
}

fn check_bounds(time: &Bounded, values: &Values, overrides: &Overrides) -> Result<(), String> {
    let Some(text) = overrides.get(time.own) else { return Ok(()) };
    let [min, max] = [time.min, time.max].map(|name| values.typed::<i64>(name));
    if text.trim().parse().is_ok_and(|number: i64| (min..=max).contains(&number)) {
        return Ok(());
    }
    Err(format!(
        "group config {}={}: not a valid value; set it to a whole number from {min} to {max}, the brokers' {} and {}",
        time.own,
        Quoted(text),
        time.min,
        time.max
    ))
}

fn check_heartbeat_fits_session(values: &Values, overrides: &Overrides) -> Result<(), String> {
    let names @ [heartbeat_name, session_name] = [HEARTBEAT_INTERVAL.own, SESSION_TIMEOUT.own];
    match names.map(|name| effective(&registry::group_keys()[name], values, overrides)) {
        [Some(heartbeat), Some(session)] if heartbeat >= session => Err(format!(
            "group config {heartbeat_name}={heartbeat}: not below {session_name}={session}; lower the one or raise the other"
        )),
        _ => Ok(()),
    }
}
