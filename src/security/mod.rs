//! TLS, SASL, the meters of quotas, and the log of refusals. ACLs are decided by the metadata's image.
//!
//! It may use `cluster` and the folders below. Public-key arithmetic and password hashing never run on a shard,
//! secrets are compared in constant time, and none reaches a message.

mod audit;
mod channel;
mod dialer;
mod meters;
mod sasl;
mod tls;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

pub use audit::Audit;
pub use channel::{Channel, Unsecured};
pub use dialer::Dialer;
pub use meters::{Gauge, Meters};
pub use sasl::{Admission, Credentials, Exchange, LoginError, LoginFailure, Progress, credential_from_salted, salted};

use crate::config::{BrokerConfig, SecurityConfig};
use crate::runtime::workers::Workers;

/// What all shards share.
pub struct Security {
    channels: BTreeMap<String, Arc<Channel>>,
    pub audit: Audit,
    pub meters: Meters,
}

#[derive(Debug, thiserror::Error)]
pub enum SecurityError {
    #[error("listener {listener}: {problem}")]
    Listener { listener: String, problem: String },
    #[error("cannot start the threads for logins: {0}; check the limit on processes")]
    Threads(#[from] io::Error),
}

impl Security {
    /// Reads every store and key set. Call it from an unpinned thread, which it blocks.
    pub fn start(config: &BrokerConfig) -> Result<Self, SecurityError> {
        let mut channels = BTreeMap::new();
        if !config.security.channels.is_empty() {
            let start = |name, count| Workers::start_in_background(name, count).map(Workers::skipping_abandoned);
            // However many clients log in, this node's own links do not wait behind them.
            let (for_clients, for_nodes) = (start("login", config.shards.unwrap_or(1).div_ceil(2))?, start("link", 1)?);
            for (name, settings) in &config.security.channels {
                let is_for_nodes = config.listeners.iter().any(|it| it.name == *name && it.is_controller);
                let workers = if is_for_nodes { &for_nodes } else { &for_clients };
                let channel = Channel::open(name, settings, [workers.clone(), for_nodes.clone()]);
                channels.insert(name.clone(), Arc::new(channel.map_err(|problem| blame(name, problem))?));
            }
        }
        Ok(Self { channels, audit: Audit::default(), meters: Meters::new(config.quotas.burst) })
    }

    /// `None` for a listener that is PLAINTEXT.
    pub fn channel(&self, listener: &str) -> Option<&Arc<Channel>> {
        self.channels.get(listener)
    }

    pub fn has_tls(&self) -> bool {
        self.channels.values().any(|channel| channel.tls.is_some())
    }

    /// For the log of the start.
    pub fn warnings(&self, config: &BrokerConfig) -> Vec<String> {
        let doubts = self.with_tls(&config.security).flat_map(|(name, tls, settings)| {
            let listeners = config.listeners.iter().filter(move |listener| listener.name == name);
            listeners
                .flat_map(move |it| tls.doubts(&it.advertised.host, settings))
                .map(|it| blame(name, it).to_string())
        });
        doubts.collect()
    }

    /// Takes up the stores that have changed, and logs each change once. One that cannot be used changes nothing.
    /// It blocks.
    pub fn refresh_stores(&self, config: &SecurityConfig) {
        for (name, tls, settings) in self.with_tls(config) {
            match tls.refresh(settings) {
                None => {}
                Some(Ok(summary)) => tracing::info!("listener {name} has taken up its changed stores: {summary}"),
                Some(Err(problem)) => tracing::error!("{}. The earlier stores stay in use", blame(name, problem)),
            }
        }
    }

    /// Whether the stores of this configuration could be used. It blocks.
    pub fn check_stores(&self, config: &SecurityConfig) -> Result<(), SecurityError> {
        self.with_tls(config).try_for_each(|(name, tls, settings)| tls.check(settings).map_err(|it| blame(name, it)))
    }

    fn with_tls<'a>(
        &'a self,
        config: &'a SecurityConfig,
    ) -> impl Iterator<Item = (&'a str, &'a tls::Tls, &'a crate::config::TlsConfig)> {
        self.channels.iter().filter_map(|(name, channel)| {
            Some((name.as_str(), channel.tls.as_ref()?, config.channels.get(name)?.tls.as_ref()?))
        })
    }
}

fn blame(listener: &str, problem: String) -> SecurityError {
    SecurityError::Listener { listener: listener.into(), problem }
}
