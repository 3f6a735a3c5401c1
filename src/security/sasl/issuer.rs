//! An address of a token issuer's, from the node's own configuration. Every call here blocks.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, http};

use crate::config::{Store, TokenSource, shown_url};
use crate::security::tls::trusted_certificates;

const PATIENCE: Duration = Duration::from_secs(10);
const BODY_MAX_BYTES: u64 = 1 << 20;

pub(super) enum Endpoint {
    File(PathBuf),
    Web { url: String, agent: Agent },
}

impl Endpoint {
    pub fn new(url: &str, trusted: Option<&Store>) -> Result<Self, String> {
        if let Some(path) = url.strip_prefix("file:") {
            let path = path.strip_prefix("//").filter(|path| path.starts_with('/')).unwrap_or(path);
            return Ok(Self::File(percent_decode_str(path).decode_utf8_lossy().into_owned().into()));
        }
        let roots = if url.starts_with("https:") { trusted_certificates(trusted)? } else { Vec::new() };
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots));
        let tls = tls.unversioned_rustls_crypto_provider(provider).build();
        let config = Agent::config_builder().tls_config(tls).timeout_global(Some(PATIENCE));
        Ok(Self::Web { url: url.into(), agent: config.https_only(url.starts_with("https:")).build().into() })
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    pub fn get(&self) -> Result<String, String> {
        match self {
            Self::File(path) => read(File::open(path).map_err(|error| error.to_string())?),
            Self::Web { url, agent } => body(agent.get(url).call()),
        }
    }

    /// By the client credentials grant. A file holds the token itself.
    pub fn token(&self, source: &TokenSource) -> Result<String, String> {
        let Self::Web { url, agent } = self else { return Ok(self.get()?.trim().to_owned()) };
        let login = BASE64_STANDARD.encode(format!("{}:{}", source.client_id, source.client_secret.reveal()));
        let form =
            [("grant_type", "client_credentials")].into_iter().chain(source.scope.as_deref().map(|it| ("scope", it)));
        let answer = body(agent.post(url).header("Authorization", format!("Basic {login}")).send_form(form))?;
        let answer: serde_json::Value = serde_json::from_str(&answer).or(Err("its answer is not JSON"))?;
        Ok(answer["access_token"].as_str().ok_or("its answer has no access_token")?.to_owned())
    }
}

fn body(response: Result<http::Response<Body>, ureq::Error>) -> Result<String, String> {
    let describe = |error| match error {
        // These would repeat the address, with any secret in it.
        ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => {
            "the address, or one that it leads to, cannot be used".into()
        }
        error => error.to_string(),
    };
    read(response.map_err(describe)?.into_body().into_reader())
}

fn read(source: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    match source.take(BODY_MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64 {
        ..=BODY_MAX_BYTES => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        _ => Err(format!("it is larger than {BODY_MAX_BYTES} bytes")),
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "{path:?}"),
            Self::Web { url, .. } => write!(formatter, "{:?}", shown_url(url)),
        }
    }
}
