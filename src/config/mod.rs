//! Kafka's configuration: where keys come from, what each may hold, and the typed values that the broker runs on.
//!
//! It may use `wire`. Every key that is set is in force, is named in a notice, or stops the start: none is passed over
//! in silence. Nothing here logs, and a secret's value reaches no message and no description.

mod broker;
mod checks;
mod cleanup;
mod connections;
mod describe;
mod dynamic;
mod error;
mod groups;
mod key;
mod listeners;
mod logging;
mod memory;
mod providers;
mod quorum;
mod quotas;
mod registry;
mod relations;
mod review;
mod security;
mod sources;
#[cfg(test)]
mod tests;
mod topic;
mod transactions;
mod values;

use std::ffi::OsString;
use std::path::Path;

pub use broker::{BrokerConfig, MAX_SHARDS};
pub use checks::{
    broker_keys_not_in_force, check_broker_layers, check_topic_overrides, group_keys_not_in_force,
    topic_keys_not_in_force,
};
pub use cleanup::{CleanerConfig, CleanupConfig, SnapshotConfig};
pub use connections::ConnectionConfig;
pub use describe::{Described, Source, Synonym, describe_broker, describe_group, describe_shared, describe_topic};
pub use dynamic::{
    Edit, FOLDER_MOVE_RATE, FOLLOWER_RATE, LEADER_RATE, VALUE_MAX_BYTES, edit_broker, edit_group, edit_topic,
};
pub use error::{ConfigError, shown_url};
pub use groups::{Assignor, ConsumerGroupConfig, ConsumerTiming, GroupConfig, MigrationPolicy};
pub use key::Kind;
pub use listeners::{Endpoint, Listener};
pub use logging::LogConfig;
pub use memory::DEFAULT_SHARD_MEMORY_BYTES;
pub use quorum::Voter;
pub use quotas::QuotaConfig;
pub use registry::is_of_a_store;
pub use review::Notice;
pub use security::{
    AuthorizerConfig, ChannelConfig, Check, ClientAuth, ClientConfig, Login, MappingRule, Mechanism, NameCase, Offer,
    SaslConfig, Secret, SecurityConfig, Store, StoreSource, Stores, TlsConfig, TokenCheck, TokenSource,
};
pub use topic::{Overrides, TopicConfig};
pub use transactions::TransactionConfig;
pub use values::Values;

use sources::Settings;

/// A configuration that the broker can start on, and what its operator should be told about it.
#[derive(Debug)]
pub struct Loaded {
    pub config: BrokerConfig,
    pub notices: Vec<Notice>,
}

/// Reads the file, then the environment, then the `key=value` overrides; the last to set a key wins.
///
/// `host_name` is advertised for a listener that has no host of its own.
pub fn load(
    file: Option<&Path>,
    environment: impl IntoIterator<Item = (OsString, OsString)>,
    overrides: &[String],
    host_name: &str,
) -> Result<Loaded, ConfigError> {
    let mut settings = Settings::default();
    if let Some(path) = file {
        settings.read_file(path)?;
    }
    settings.read_environment(environment)?;
    settings.read_overrides(overrides)?;
    settle(settings, host_name)
}

fn settle(mut settings: Settings, host_name: &str) -> Result<Loaded, ConfigError> {
    providers::fill_in(&mut settings)?;
    let mut notices = review::take_stray_lines(&mut settings);
    let values = Values::check(settings.keys, settings.jaas_file)?;
    let config = BrokerConfig::build(values, settings.cluster_id, host_name)?;
    review::refuse_unkept_promises(&config)?;
    notices.extend(review::notices(&config, &settings.other_variables));
    notices.extend(quorum::too_many_replicas(&config));
    Ok(Loaded { config, notices })
}

impl BrokerConfig {
    /// As if each pair were an override, on a host named `localhost`.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, ConfigError> {
        let overrides: Vec<String> = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
        load(None, [], &overrides, "localhost").map(|loaded| loaded.config)
    }
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self::from_pairs(&[]).expect("the registry's defaults are a valid configuration")
    }
}
