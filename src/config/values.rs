//! The broker keys that were set, each checked and in its one spelling, over their defaults.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::describe::Source;
use super::error::{ConfigError, Quoted};
use super::key::{Key, items};
use super::registry;
use super::sources::Setting;
use super::topic::Overrides;

/// With Kafka's default of 3, a node on its own could never create these topics.
const DEFAULTS_WITHOUT_A_QUORUM: [&str; 5] = [
    "offsets.topic.replication.factor",
    "share.coordinator.state.topic.min.isr",
    "share.coordinator.state.topic.replication.factor",
    "transaction.state.log.min.isr",
    "transaction.state.log.replication.factor",
];

/// Every broker key's value as text. Topics inherit from it, and DescribeConfigs reports it.
#[derive(Clone, PartialEq, Eq)]
pub struct Values {
    set: BTreeMap<String, Setting>,
    /// Set while the cluster runs, for this node.
    own_dynamic: Overrides,
    /// Set while the cluster runs, for all brokers.
    shared_dynamic: Overrides,
    /// The one that `KAFKA_OPTS` names.
    pub(super) jaas_file: Option<PathBuf>,
}

impl Values {
    pub(super) fn check(set: BTreeMap<String, Setting>, jaas_file: Option<PathBuf>) -> Result<Self, ConfigError> {
        let raw = Self { set, own_dynamic: Overrides::new(), shared_dynamic: Overrides::new(), jaas_file };
        let mut checked = raw.clone();
        for (name, setting) in &mut checked.set {
            let Some(key) = registry::find_broker_key(name) else { continue };
            if setting.text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
                return Err(raw.error(name, "not UTF-8 text; write it in UTF-8"));
            }
            let invalid = || raw.error(name, format!("not a valid value; set it to {}", key.expected()));
            setting.text = key.normalise(&setting.text).ok_or_else(invalid)?;
        }
        checked.link_node_ids()?;
        Ok(checked)
    }

    /// `broker.id` is the older name of `node.id`: either sets both.
    fn link_node_ids(&mut self) -> Result<(), ConfigError> {
        let old = self.set.get("broker.id").filter(|setting| setting.text != "-1").cloned();
        let Some(id) = self.set.get("node.id").cloned().or(old.clone()) else { return Ok(()) };
        if old.is_some_and(|old| old.text != id.text) {
            return Err(self.error("broker.id", format!("differs from {}; remove it", self.cite("node.id"))));
        }
        self.set.insert("node.id".into(), id.clone());
        self.set.insert("broker.id".into(), id);
        Ok(())
    }

    /// A value that this release would not accept counts as not set.
    pub(super) fn with_dynamic(&self, own: &Overrides, shared: &Overrides) -> Self {
        let valid =
            |(name, text): (&String, &String)| Some((name.clone(), registry::find_broker_key(name)?.normalise(text)?));
        let [own_dynamic, shared_dynamic] = [own, shared].map(|keys| keys.iter().filter_map(valid).collect());
        Self { set: self.set.clone(), own_dynamic, shared_dynamic, jaas_file: self.jaas_file.clone() }
    }

    pub(super) fn dynamic_names(&self) -> impl Iterator<Item = &str> {
        self.own_dynamic.keys().chain(self.shared_dynamic.keys()).map(String::as_str)
    }

    /// The value that one source gives a key.
    pub(super) fn at(&self, source: Source, name: &str) -> Option<&str> {
        match source {
            Source::Topic | Source::Group => None,
            Source::DynamicBroker => self.own_dynamic.get(name).map(String::as_str),
            Source::DynamicDefault => self.shared_dynamic.get(name).map(String::as_str),
            Source::StaticBroker => self.explicit(name),
            Source::Default => self.default_of(name),
        }
    }

    pub(super) fn settings(&self) -> impl Iterator<Item = (&str, &Setting)> {
        self.set.iter().map(|(name, setting)| (name.as_str(), setting))
    }

    pub(super) fn explicit(&self, name: &str) -> Option<&str> {
        self.set.get(name).map(|setting| setting.text.as_str())
    }

    fn default_of(&self, name: &str) -> Option<&'static str> {
        if DEFAULTS_WITHOUT_A_QUORUM.contains(&name) && !self.has_quorum() {
            return Some("1");
        }
        registry::broker_keys().get(name)?.default
    }

    pub(super) fn has_quorum(&self) -> bool {
        self.text("controller.quorum.voters").or(self.text("controller.quorum.bootstrap.servers")).is_some()
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        Source::OF_BROKERS.into_iter().find_map(|source| self.at(source, name))
    }

    /// The value, unless it is empty.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        debug_assert!(registry::broker_keys().contains_key(name), "{name} is not in the registry");
        self.get(name).filter(|text| !text.is_empty())
    }

    pub(super) fn list(&self, name: &str) -> Vec<&str> {
        items(self.text(name).unwrap_or_default()).collect()
    }

    /// `None` if the key has no value, or a negative one where `T` has no sign.
    pub(super) fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    /// For a key that has a default, and whose range `T` holds.
    pub(super) fn typed<T: FromStr>(&self, name: &str) -> T {
        self.optional(name).unwrap_or_else(|| panic!("the registry lets {name} hold what its field cannot"))
    }

    pub(super) fn duration(&self, name: &str) -> Duration {
        Duration::from_millis(self.typed(name))
    }

    /// What a key holds on a topic or group that does not set it.
    pub(super) fn inherited(&self, key: &Key) -> Option<String> {
        let Some((text, scale)) = key.fallbacks.iter().find_map(|&(name, scale)| Some((self.get(name)?, scale))) else {
            return key.default.map(str::to_owned);
        };
        Some(match text.parse::<i64>() {
            // Any negative time means "for ever", which a topic spells -1.
            Ok(..0) if key.name == "retention.ms" => "-1".into(),
            Ok(number) => number.saturating_mul(scale).to_string(),
            Err(_) => text.into(),
        })
    }

    /// Names a key with its value, if that is no secret, and where it was set.
    pub(super) fn cite(&self, name: &str) -> String {
        let shown = registry::find_broker_key(name).and_then(|key| key.shown(self.get(name)?));
        let value = shown.map(|text| format!("={}", Quoted(&text))).unwrap_or_default();
        let origin = match self.set.get(name) {
            _ if self.dynamic_names().any(|dynamic| dynamic == name) => "set at run time".into(),
            Some(setting) => format!("from {}", setting.origin),
            None => "not set".into(),
        };
        format!("{}{value} ({origin})", name.escape_debug())
    }

    pub(super) fn error(&self, name: &str, problem: impl Into<String>) -> ConfigError {
        ConfigError::new(self.cite(name), problem)
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.set.keys().map(|name| self.cite(name))).finish()
    }
}
