//! One listener's TLS settings. The stores that they name are read in `security`.

use std::path::PathBuf;

use super::mapping::{self, MappingRule};
use super::scope::Scope;
use super::{Duties, Secret};
use crate::config::error::ConfigError;

const CLIENT_AUTH: &str = "ssl.client.auth";
const PROTOCOLS: &str = "ssl.enabled.protocols";
const RULES: &str = "ssl.principal.mapping.rules";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsConfig {
    pub stores: Stores,
    pub listens: bool,
    /// Whether other nodes are dialed with these settings.
    pub dials: bool,
    pub client_auth: ClientAuth,
    pub has_tls12: bool,
    pub has_tls13: bool,
    /// By their IANA names. Empty allows all.
    pub cipher_suites: Vec<String>,
    /// Whether a dialed node's certificate must name the host that was dialed.
    pub checks_host_name: bool,
    /// Empty on a listener whose principals come from SASL.
    pub mapping_rules: Vec<MappingRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

/// What may change while the node runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stores {
    pub keys: Option<Store>,
    pub key_password: Option<Secret>,
    /// `None` trusts the authorities that the host does.
    pub trusted: Option<Store>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    pub source: StoreSource,
    /// Otherwise JKS or PKCS12, which Java reads under either type's name.
    pub is_pem: bool,
    pub password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreSource {
    File(PathBuf),
    Text(Secret),
}

impl TlsConfig {
    pub(super) fn build(scope: &Scope, has_sasl: bool, duties: Duties) -> Result<Self, ConfigError> {
        let stores = Stores::build(scope);
        if duties.listens && stores.keys.is_none() {
            let problem = format!("listener {} speaks TLS, and has no certificate; name a key store", scope.listener);
            return Err(scope.error("ssl.keystore.location", problem));
        }
        let protocols = scope.list(PROTOCOLS);
        let [has_tls12, has_tls13] = ["TLSv1.2", "TLSv1.3"]
            .map(|name| protocols.is_empty() || protocols.iter().any(|given| given.eq_ignore_ascii_case(name)));
        if !has_tls12 && !has_tls13 {
            return Err(scope.error(PROTOCOLS, "Penstock speaks TLSv1.2 and TLSv1.3; list one of them"));
        }
        if protocols.len() > usize::from(has_tls12) + usize::from(has_tls13) {
            scope.warn(format!("of {}, only TLSv1.2 and TLSv1.3 are served", scope.cite(PROTOCOLS)));
        }
        // As in Kafka, the bare key asks for no certificate where there is SASL.
        let client_auth = match if has_sasl { scope.own_text(CLIENT_AUTH) } else { scope.text(CLIENT_AUTH) } {
            Some("required") => ClientAuth::Required,
            Some("requested") => ClientAuth::Requested,
            _ => ClientAuth::None,
        };
        let rules = if has_sasl { Ok(Vec::new()) } else { mapping::parse(scope.text(RULES).unwrap_or("DEFAULT")) };
        Ok(Self {
            stores,
            listens: duties.listens,
            dials: duties.dials,
            client_auth,
            has_tls12,
            has_tls13,
            cipher_suites: scope.list("ssl.cipher.suites").into_iter().map(str::to_ascii_uppercase).collect(),
            checks_host_name: scope.text("ssl.endpoint.identification.algorithm").is_some(),
            mapping_rules: rules.map_err(|problem| scope.error(RULES, problem))?,
        })
    }
}

impl Stores {
    pub(super) fn build(scope: &Scope) -> Self {
        let key_texts = ["ssl.keystore.key", "ssl.keystore.certificate.chain"];
        let trusted_texts = ["ssl.truststore.certificates"];
        Self {
            keys: store(scope, ["ssl.keystore.location", "ssl.keystore.type", "ssl.keystore.password"], &key_texts),
            key_password: scope.secret("ssl.key.password"),
            trusted: store(
                scope,
                ["ssl.truststore.location", "ssl.truststore.type", "ssl.truststore.password"],
                &trusted_texts,
            ),
        }
    }
}

/// PEM in the configuration itself comes before a file.
fn store(scope: &Scope, [location, kind, password]: [&'static str; 3], texts: &[&'static str]) -> Option<Store> {
    let (texts, kind): (Vec<_>, _) = (texts.iter().filter_map(|key| scope.text(key)).collect(), scope.text(kind));
    if !texts.is_empty() {
        return Some(Store { source: StoreSource::Text(Secret::new(texts.join("\n"))), is_pem: true, password: None });
    }
    let source = StoreSource::File(scope.text(location)?.into());
    Some(Store { source, is_pem: kind == Some("PEM"), password: scope.secret(password) })
}
