//! How each listener is secured, and whether there are ACLs.
//!
//! It may use the rest of `config`. It notes each key that it reads, so that those which nothing uses can be named.

mod client;
mod jaas;
mod mapping;
mod sasl;
mod scope;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use client::ClientConfig;
pub use mapping::{MappingRule, NameCase};
pub use sasl::{Check, Login, Mechanism, Offer, SaslConfig, TokenCheck, TokenSource};
use scope::{Reading, Scope};
pub use tls::{ClientAuth, Store, StoreSource, Stores, TlsConfig};

use super::error::{ConfigError, Quoted};
use super::listeners::{self, Listener, Protocol};
use super::registry::LISTENER_PREFIX;
use super::values::Values;

/// A password or a key. It has no way into a message.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[hidden]")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecurityConfig {
    /// By listener name, without those that are PLAINTEXT.
    pub channels: BTreeMap<String, ChannelConfig>,
    /// The name of the channel on which controllers are dialed, if it is among `channels`.
    pub to_controllers: Option<String>,
    pub authorizer: Option<AuthorizerConfig>,
    pub(super) used_keys: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

/// One listener name's settings, for the connections that come in on it and for those dialed to other nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelConfig {
    pub tls: Option<TlsConfig>,
    pub sasl: Option<SaslConfig>,
}

impl fmt::Display for ChannelConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tls = self.tls.iter().map(|tls| match tls.client_auth {
            ClientAuth::None => "TLS",
            ClientAuth::Requested => "TLS that asks for a certificate",
            ClientAuth::Required => "TLS that requires a certificate",
        });
        let mechanisms = self.sasl.iter().flat_map(|sasl| &sasl.offers).map(|offer| offer.mechanism.name());
        formatter.write_str(&tls.chain(mechanisms).collect::<Vec<_>>().join(", "))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuthorizerConfig {
    /// Principals, such as `User:admin`.
    pub super_users: BTreeSet<String>,
    pub allows_unlisted: bool,
}

/// What this node does with a channel.
#[derive(Clone, Copy)]
struct Duties {
    listens: bool,
    /// The key that names the mechanism of this node's own login, if it has one there.
    login_key: Option<&'static str>,
    dials: bool,
}

impl SecurityConfig {
    pub(super) fn build(values: &Values, ours: &[Listener], inter_broker: Option<&str>) -> Result<Self, ConfigError> {
        let reading = Reading::new(values);
        let to_controllers = listeners::controller_names(values).into_iter().next();
        let mut channels = BTreeMap::new();
        for name in ours.iter().map(|listener| &listener.name).chain(&to_controllers) {
            let login_key = match Some(name.as_str()) {
                own if own == to_controllers.as_deref() => Some("sasl.mechanism.controller.protocol"),
                own if own == inter_broker => Some("sasl.mechanism.inter.broker.protocol"),
                _ => None,
            };
            let listens = ours.iter().any(|listener| listener.name == *name);
            let duties = Duties { listens, login_key, dials: login_key.is_some() && values.has_quorum() };
            let protocol = listeners::protocol_of(values, name)?.unwrap_or_default();
            if protocol != Protocol::default() && !channels.contains_key(name) {
                let scope = reading.scope(name);
                let tls = protocol.has_tls.then(|| TlsConfig::build(&scope, protocol.has_sasl, duties)).transpose()?;
                let sasl = protocol.has_sasl.then(|| SaslConfig::build(&scope, duties)).transpose()?;
                channels.insert(name.clone(), ChannelConfig { tls, sasl });
            }
        }
        let authorizer = authorizer(&reading.scope(""))?;
        let (used_keys, warnings) = reading.finish();
        let to_controllers = to_controllers.filter(|name| channels.contains_key(name));
        Ok(Self { channels, to_controllers, authorizer, used_keys, warnings })
    }

    /// Whether a store's key is for a listener that speaks TLS.
    pub fn has_tls_for(&self, key: &str) -> bool {
        let is_for = |name: &str| {
            key.strip_prefix(LISTENER_PREFIX)
                .is_none_or(|rest| rest.starts_with(&format!("{}.ssl.", name.to_lowercase())))
        };
        self.channels.iter().any(|(name, channel)| channel.tls.is_some() && is_for(name))
    }

    /// With the key stores and trust stores that `values` name now.
    pub(super) fn with_stores(&self, values: &Values) -> Self {
        let (mut config, reading) = (self.clone(), Reading::new(values));
        for (name, channel) in &mut config.channels {
            channel.tls.iter_mut().for_each(|tls| tls.stores = Stores::build(&reading.scope(name)));
        }
        config
    }
}

fn authorizer(scope: &Scope) -> Result<Option<AuthorizerConfig>, ConfigError> {
    if scope.text("authorizer.class.name").is_none() {
        return Ok(None);
    }
    let listed = scope.text("super.users").unwrap_or_default().split(';').map(str::trim);
    let super_users: BTreeSet<_> = listed.filter(|user| !user.is_empty()).map(str::to_owned).collect();
    if let Some(user) = super_users.iter().find(|user| !user.contains(':')) {
        let problem = format!("{} is not a principal; write User:name for each, with semicolons between", Quoted(user));
        return Err(scope.error("super.users", problem));
    }
    if let Some(user) = super_users.iter().find(|user| !user.starts_with("User:") || user.contains(",User:")) {
        scope.warn(format!(
            "{} in super.users is taken as one principal, which no client may have; write User:name for each, with \
             semicolons between",
            Quoted(user)
        ));
    }
    Ok(Some(AuthorizerConfig { super_users, allows_unlisted: scope.typed("allow.everyone.if.no.acl.found") }))
}
