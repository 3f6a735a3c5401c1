//! One listener's TLS: its rustls configurations, which are replaced whole when a store changes.
//!
//! It may use `config` and the folders below. A connection keeps the configuration that it began with.

mod names;
mod stores;
mod trust;

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwap;
use names::Names;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection, SupportedCipherSuite};
pub(super) use stores::trusted_certificates;
use stores::{Contents, Identity};
use trust::Trust;

use crate::config::{ClientAuth, Stores, TlsConfig};

pub(super) struct Tls {
    contexts: ArcSwap<Contexts>,
    /// What was last tried, whether or not it could be used.
    tried: Mutex<(Stores, Contents)>,
    pub names: Arc<Names>,
    pub checks_clients: bool,
}

struct Contexts {
    server: Option<Arc<ServerConfig>>,
    client: Option<Arc<ClientConfig>>,
    /// For the log.
    summary: String,
    /// Why a node that dials with these settings would refuse their own certificate.
    self_distrust: Option<String>,
    certificate: Option<CertificateDer<'static>>,
}

impl Tls {
    pub fn open(listener: &str, config: &TlsConfig) -> Result<Self, String> {
        let contents = Contents::read(&config.stores);
        let contexts = ArcSwap::from_pointee(Contexts::build(config, &contents)?);
        let known = aws_lc_rs::ALL_CIPHER_SUITES.iter().map(java_name).collect::<Vec<_>>();
        let lacking: Vec<_> = config.cipher_suites.iter().filter(|name| !known.contains(name)).collect();
        if !lacking.is_empty() {
            tracing::warn!("listener {listener} does not serve these of ssl.cipher.suites: {lacking:?}");
        }
        let names = Arc::new(Names::new(&config.mapping_rules)?);
        let checks_clients = config.client_auth != ClientAuth::None;
        Ok(Self { contexts, tried: Mutex::new((config.stores.clone(), contents)), names, checks_clients })
    }

    /// Why others may refuse its certificate. They may have other settings, so none of these stops the start.
    pub fn doubts(&self, advertised_host: &str, config: &TlsConfig) -> Vec<String> {
        let contexts = self.contexts.load();
        let distrust = contexts
            .self_distrust
            .iter()
            .map(|it| format!("nodes with this trust store cannot link to this one: {it}"));
        let misnamed = contexts
            .certificate
            .iter()
            .filter(|own| config.checks_host_name && !trust::is_for_host(own, advertised_host));
        let misnamed = misnamed
            .map(|_| format!("its certificate is not for {advertised_host}, so clients that check names refuse it"));
        distrust.chain(misnamed).collect()
    }

    /// `None` if nothing has changed since the last call.
    pub fn refresh(&self, config: &TlsConfig) -> Option<Result<String, String>> {
        let mut tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        let found = (config.stores.clone(), Contents::read(&config.stores));
        if found == *tried {
            return None;
        }
        *tried = found;
        Some(Contexts::build(config, &tried.1).map(|contexts| {
            let summary = contexts.summary.clone();
            self.contexts.store(Arc::new(contexts));
            summary
        }))
    }

    /// Stores that are named as before pass, so that a fault in one listener's does not hold up a change to another's.
    pub fn check(&self, config: &TlsConfig) -> Result<(), String> {
        let found = (config.stores.clone(), Contents::read(&config.stores));
        if found == *self.tried.lock().unwrap_or_else(PoisonError::into_inner) {
            return Ok(());
        }
        Contexts::build(config, &found.1)?
            .self_distrust
            .map_or(Ok(()), |cause| Err(format!("nodes with this trust store could not link to this one: {cause}")))
    }

    pub fn accept(&self) -> io::Result<Connection> {
        let config = self.contexts.load().server.clone().ok_or(io::ErrorKind::Unsupported)?;
        ServerConnection::new(config).map(Connection::from).map_err(io::Error::other)
    }

    /// For a worker thread, since the first message needs a new key.
    pub fn connect(&self, host: &str) -> impl FnOnce() -> io::Result<Connection> + Send + 'static {
        let (config, name) = (self.contexts.load().client.clone(), ServerName::try_from(host.to_owned()));
        move || {
            let name = name.map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "TLS cannot use this host name"))?;
            let connection = ClientConnection::new(config.ok_or(io::ErrorKind::Unsupported)?, name);
            connection.map(Connection::from).map_err(io::Error::other)
        }
    }
}

/// For a client that is no node, and reads its stores once.
pub(super) fn client_config(config: &TlsConfig) -> Result<Option<Arc<ClientConfig>>, String> {
    Ok(Contexts::build(config, &Contents::read(&config.stores))?.client)
}

impl Contexts {
    /// No session is resumed, so each connection's certificate is checked against today's trust store.
    fn build(config: &TlsConfig, contents: &Contents) -> Result<Self, String> {
        let provider = provider(config);
        let versions = [(config.has_tls13, &rustls::version::TLS13), (config.has_tls12, &rustls::version::TLS12)];
        let versions: Vec<_> = versions.into_iter().filter_map(|(is_on, version)| is_on.then_some(version)).collect();
        let no_suite = |_| {
            let known: Vec<_> = aws_lc_rs::ALL_CIPHER_SUITES.iter().map(java_name).collect();
            format!(
                "no suite of ssl.cipher.suites can be used with ssl.enabled.protocols; choose from {}",
                known.join(", ")
            )
        };
        let identity = Identity::load(&config.stores, contents, &provider)?;
        if config.listens && identity.is_none() {
            return Err("it speaks TLS, and has no certificate; name a key store".into());
        }
        let checks_others = config.dials || config.client_auth != ClientAuth::None;
        let trust = checks_others.then(|| Trust::load(config, contents, &provider)).transpose()?.map(Arc::new);
        let own = identity.as_ref().map(|identity| Arc::new(SingleCertAndKey::from(Arc::clone(&identity.key))));

        let certificate = identity.as_ref().and_then(|identity| identity.key.cert.first().cloned());
        let summary = "no certificate of its own".into();
        let mut contexts = Self { server: None, client: None, summary, self_distrust: None, certificate };
        if let Some(own) = own.clone().filter(|_| config.listens) {
            let builder = ServerConfig::builder_with_provider(Arc::clone(&provider));
            let builder = builder.with_protocol_versions(&versions).map_err(no_suite)?;
            let builder = match trust.clone().filter(|_| config.client_auth != ClientAuth::None) {
                Some(trust) => builder.with_client_cert_verifier(trust),
                None => builder.with_no_client_auth(),
            };
            let mut server = builder.with_cert_resolver(own);
            (server.session_storage, server.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
            contexts.server = Some(Arc::new(server));
        }
        if let Some(trust) = trust.filter(|_| config.dials) {
            let served = identity.as_ref().filter(|_| config.listens);
            contexts.self_distrust = served.and_then(|identity| trust.check_own(&identity.key.cert).err());
            let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions);
            let builder = builder.map_err(no_suite)?.dangerous().with_custom_certificate_verifier(trust);
            let mut client = match own {
                Some(own) => builder.with_client_cert_resolver(own),
                None => builder.with_no_client_auth(),
            };
            client.resumption = Resumption::disabled();
            contexts.client = Some(Arc::new(client));
        }
        identity.into_iter().for_each(|identity| contexts.summary = identity.summary);
        Ok(contexts)
    }
}

fn provider(config: &TlsConfig) -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    provider
        .cipher_suites
        .retain(|it| config.cipher_suites.is_empty() || config.cipher_suites.contains(&java_name(it)));
    Arc::new(provider)
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}
