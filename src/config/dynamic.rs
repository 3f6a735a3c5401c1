//! Changing a topic's or a broker's keys while the cluster runs.

use rkyv::{Archive, Deserialize, Serialize};

use super::broker::BrokerConfig;
use super::error::Quoted;
use super::key::{Class, Key, Kind, items};
use super::registry;
use super::topic::{Overrides, check_topic_overrides};
use crate::wire::{ErrorCode, Refusal};

pub const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
/// Kafka's reassignment tool sets it beside the other two.
const FOLDER_MOVE_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

/// A longer value could not be described in the versions that give a string's length two bytes.
pub const VALUE_MAX_BYTES: usize = i16::MAX as usize;

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Edit {
    Set(String),
    Delete,
    /// Adds items to a list.
    Append(String),
    Subtract(String),
}

/// A topic's own keys after the edits.
pub fn edit_topic(current: &Overrides, edits: &[(String, Edit)]) -> Result<Overrides, Refusal> {
    let edited = apply(current, edits, registry::topic_keys())?;
    check_topic_overrides(&edited)?;
    Ok(edited)
}

/// The dynamic keys of a broker, or of all brokers, after the edits. Each value is in its one spelling.
pub fn edit_broker(current: &Overrides, edits: &[(String, Edit)]) -> Result<Overrides, Refusal> {
    let edited = apply(current, edits, registry::broker_keys())?;
    let checked = edited.into_iter().map(|(name, text)| check_broker_key(&name, &text).map(|value| (name, value)));
    checked.collect::<Result<_, _>>().map_err(|message| Refusal::new(ErrorCode::InvalidRequest, message))
}

/// Those of a broker's dynamic keys that are stored and described, but do not do all that they do in Kafka.
pub fn broker_keys_not_in_force(overrides: &Overrides) -> Vec<&str> {
    let in_force = |name: &&str| registry::broker_keys().get(name).is_some_and(|key| key.class == Class::InForce);
    overrides.keys().map(String::as_str).filter(|name| !in_force(name)).collect()
}

impl BrokerConfig {
    /// [`LEADER_RATE`] or [`FOLLOWER_RATE`], in bytes a second.
    pub fn throttle_rate(&self, name: &str) -> Option<u64> {
        self.values.optional(name)
    }
}

fn check_broker_key(name: &str, text: &str) -> Result<String, String> {
    let is_rate = [LEADER_RATE, FOLLOWER_RATE, FOLDER_MOVE_RATE].contains(&name);
    match registry::find_broker_key(name) {
        Some(key) if key.dynamic && (is_rate || registry::is_inherited_by_topics(name)) => {
            key.normalise(text).ok_or_else(|| {
                format!("broker config {name}={}: not a valid value; set it to {}", Quoted(text), key.expected())
            })
        }
        Some(_) => Err(format!(
            "broker config {} cannot change while Penstock runs; set it in the node's configuration and restart",
            Quoted(name)
        )),
        None => {
            let suggestion = registry::suggest_broker_key(name).map(|key| format!("did you mean {key}?"));
            let cure = suggestion.as_deref().unwrap_or("check its spelling");
            Err(format!("unknown broker config {}; {cure}", Quoted(name)))
        }
    }
}

fn apply(current: &Overrides, edits: &[(String, Edit)], keys: &registry::Index) -> Result<Overrides, Refusal> {
    let mut edited = current.clone();
    for (name, edit) in edits {
        let refuse =
            |problem: &str| Refusal::new(ErrorCode::InvalidConfig, format!("config {} {problem}", Quoted(name)));
        let list = || {
            let key = keys.get(name.as_str()).filter(|key| key.kind == Kind::List);
            let key =
                key.ok_or_else(|| refuse("is not a list, so it has no items to add or remove; set it instead"))?;
            Ok(items(edited.get(name).map_or_else(|| default_list(key), String::as_str)))
        };
        let value = match edit {
            Edit::Delete => {
                edited.remove(name);
                continue;
            }
            Edit::Set(text) => text.clone(),
            Edit::Append(text) => join_new(list()?.chain(items(text)), ""),
            Edit::Subtract(text) => join_new(list()?, text),
        };
        if value.len() > VALUE_MAX_BYTES {
            return Err(refuse(&format!("would be longer than {VALUE_MAX_BYTES} bytes; shorten it")));
        }
        edited.insert(name.clone(), value);
    }
    Ok(edited)
}

/// As in Kafka, a list that is not set starts from its default, and not from what it would inherit.
fn default_list(key: &Key) -> &'static str {
    let inherited = || key.fallbacks.iter().find_map(|(name, _)| registry::broker_keys()[name].default);
    key.default.or_else(inherited).unwrap_or_default()
}

/// Each item once, without those of the list `left_out`.
fn join_new<'a>(all: impl Iterator<Item = &'a str>, left_out: &'a str) -> String {
    let mut seen: std::collections::BTreeSet<_> = items(left_out).collect();
    all.filter(|item| seen.insert(item)).collect::<Vec<_>>().join(",")
}
