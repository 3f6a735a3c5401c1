//! Changing the keys of a topic, a group or a broker while the cluster runs.

use rkyv::{Archive, Deserialize, Serialize};

use super::broker::BrokerConfig;
use super::checks::{check_broker_overrides, check_group_overrides, check_topic_overrides};
use super::error::Quoted;
use super::key::{Kind, items};
use super::registry;
use super::topic::Overrides;
use crate::wire::{ErrorCode, Refusal};

pub const FOLDER_MOVE_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
pub const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";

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
pub fn edit_topic(broker: &BrokerConfig, current: &Overrides, edits: &[(String, Edit)]) -> Result<Overrides, Refusal> {
    let edited = apply(current, edits, registry::topic_keys())?;
    check_topic_overrides(broker, &edited)?;
    Ok(edited)
}

/// A group's own keys after the edits. Each value is in its one spelling.
pub fn edit_group(broker: &BrokerConfig, current: &Overrides, edits: &[(String, Edit)]) -> Result<Overrides, Refusal> {
    check_group_overrides(broker, &apply(current, edits, registry::group_keys())?)
}

/// The dynamic keys of a broker, or of all brokers, after the edits. Each value is in its one spelling.
pub fn edit_broker(current: &Overrides, edits: &[(String, Edit)]) -> Result<Overrides, Refusal> {
    check_broker_overrides(&apply(current, edits, registry::broker_keys())?)
}

impl BrokerConfig {
    /// [`LEADER_RATE`], [`FOLLOWER_RATE`] or [`FOLDER_MOVE_RATE`], in bytes a second.
    pub fn throttle_rate(&self, name: &str) -> Option<u64> {
        self.values.optional(name)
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
            // As in Kafka, a list that is not set starts from its default, and not from what it would inherit.
            Ok(items(edited.get(name).map(String::as_str).or_else(|| registry::default_of(key)).unwrap_or_default()))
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

/// Each item once, without those of the list `left_out`.
fn join_new<'a>(all: impl Iterator<Item = &'a str>, left_out: &'a str) -> String {
    let mut seen: std::collections::BTreeSet<_> = items(left_out).collect();
    all.filter(|item| seen.insert(item)).collect::<Vec<_>>().join(",")
}
