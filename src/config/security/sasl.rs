//! One listener's SASL settings: the mechanisms that it offers, and how this node logs in to the others.

use std::collections::BTreeMap;
use std::time::Duration;

use super::jaas::{self, Module};
use super::scope::Scope;
use super::tls::{Store, StoreSource};
use super::{Duties, Secret};
use crate::config::error::{ConfigError, Quoted};
use crate::config::sources;
use crate::wire::ScramHash;

const ENABLED: &str = "sasl.enabled.mechanisms";
const JAAS: &str = "sasl.jaas.config";
const KEYS_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
const SERVER_SECTION: &str = "KafkaServer";
const CLIENT_SECTION: &str = "KafkaClient";

const PACKAGE: &str = "org.apache.kafka.common.security.";
/// Kafka's own classes, whose work is built in.
const KNOWN_CLASSES: [(&str, &[&str]); 4] = [
    (
        "sasl.server.callback.handler.class",
        &[
            "oauthbearer.OAuthBearerValidatorCallbackHandler",
            "oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
            "plain.internals.PlainServerCallbackHandler",
        ],
    ),
    (
        "sasl.login.callback.handler.class",
        &["oauthbearer.OAuthBearerLoginCallbackHandler", "oauthbearer.secured.OAuthBearerLoginCallbackHandler"],
    ),
    ("sasl.oauthbearer.jwt.validator.class", &["oauthbearer.DefaultJwtValidator", "oauthbearer.BrokerJwtValidator"]),
    (
        "sasl.oauthbearer.jwt.retriever.class",
        &[
            "oauthbearer.DefaultJwtRetriever",
            "oauthbearer.ClientCredentialsJwtRetriever",
            "oauthbearer.FileJwtRetriever",
        ],
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(ScramHash),
    Bearer,
}

impl Mechanism {
    const ALL: [Self; 4] = [Self::Plain, Self::Scram(ScramHash::Sha256), Self::Scram(ScramHash::Sha512), Self::Bearer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
            Self::Bearer => "OAUTHBEARER",
        }
    }

    fn module(self) -> &'static str {
        match self {
            Self::Plain => "plain.PlainLoginModule",
            Self::Scram(_) => "scram.ScramLoginModule",
            Self::Bearer => "oauthbearer.OAuthBearerLoginModule",
        }
    }

    fn is_served_by(self, module: &Module) -> bool {
        module.class.strip_prefix(PACKAGE) == Some(self.module())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SaslConfig {
    /// Empty if this node only dials.
    pub offers: Vec<Offer>,
    pub login: Option<Login>,
    /// Of a request before the login.
    pub max_frame_bytes: usize,
    pub failure_delay: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub mechanism: Mechanism,
    pub check: Check,
    pub max_session: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Passwords(BTreeMap<String, Secret>),
    /// The credentials are in the metadata.
    Scram(ScramHash),
    Token(Box<TokenCheck>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenCheck {
    /// `file:`, `http:` or `https:`.
    pub keys_url: String,
    /// For `https:`. `None` trusts the authorities that the host does.
    pub trusted: Option<Store>,
    pub refresh_interval: Duration,
    pub audiences: Vec<String>,
    pub issuer: Option<String>,
    pub clock_skew: Duration,
    pub subject_claim: String,
}

/// This node's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    Plain { user: String, password: Secret },
    Scram { hash: ScramHash, user: String, password: Secret },
    Bearer(TokenSource),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenSource {
    pub url: String,
    pub trusted: Option<Store>,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
}

type Options = BTreeMap<String, String>;

impl SaslConfig {
    pub(super) fn build(scope: &Scope, duties: Duties) -> Result<Self, ConfigError> {
        let mut offers = Vec::new();
        for name in if duties.listens { scope.list(ENABLED) } else { Vec::new() } {
            offers.push(offer(scope, mechanism(scope, ENABLED, name)?)?);
        }
        if duties.listens && offers.is_empty() {
            return Err(scope.error(ENABLED, format!("nobody could log in on {}; list a mechanism", scope.listener)));
        }
        let login = match duties.login_key {
            Some(key) if duties.dials => Some(login(scope, key, &offers)?),
            // A node on its own dials nobody, but its SCRAM user is still stored.
            Some(key) => login(scope, key, &offers).ok(),
            None => None,
        };
        let failure_delay = Duration::from_millis(scope.typed("connection.failed.authentication.delay.ms"));
        Ok(Self { offers, login, max_frame_bytes: scope.typed("sasl.server.max.receive.size"), failure_delay })
    }
}

fn mechanism(scope: &Scope, key: &'static str, name: &str) -> Result<Mechanism, ConfigError> {
    Mechanism::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let cause = match name.eq_ignore_ascii_case("GSSAPI") {
            true => "Penstock does not support Kerberos (GSSAPI), which is this key's default".into(),
            false => format!("Penstock has no mechanism {}", Quoted(name)),
        };
        let known = Mechanism::ALL.map(Mechanism::name).join(", ");
        let place = if scope.is_client { String::new() } else { format!("for listener {}, ", scope.listener) };
        scope.error(key, format!("{cause}; {place}choose from {known}"))
    })
}

fn offer(scope: &Scope, mechanism: Mechanism) -> Result<Offer, ConfigError> {
    let scope = scope.of_mechanism(mechanism.name());
    let options = options(&scope, mechanism)?;
    let check = match mechanism {
        Mechanism::Plain => Check::Passwords(passwords(&scope, &options)?),
        Mechanism::Scram(hash) => Check::Scram(hash),
        Mechanism::Bearer => Check::Token(Box::new(token_check(&scope, &options)?)),
    };
    let limit_ms = u64::try_from(scope.typed::<i64>("connections.max.reauth.ms")).ok();
    Ok(Offer { mechanism, check, max_session: limit_ms.filter(|ms| *ms > 0).map(Duration::from_millis) })
}

fn passwords(scope: &Scope, options: &Options) -> Result<BTreeMap<String, Secret>, ConfigError> {
    let users = options.iter().filter_map(|(name, text)| Some((name.strip_prefix("user_")?.into(), Secret::new(text))));
    Some(users.collect::<BTreeMap<_, _>>())
        .filter(|users| !users.is_empty())
        .ok_or_else(|| jaas_error(scope, Mechanism::Plain, "no user could log in", "user_alice=\"her password\""))
}

fn token_check(scope: &Scope, options: &Options) -> Result<TokenCheck, ConfigError> {
    let unsigned = "Penstock accepts only signed tokens; set it to the file: or https: address of the issuer's keys";
    let check = TokenCheck {
        keys_url: url(scope, KEYS_URL, unsigned)?,
        trusted: endpoint_trust(options),
        refresh_interval: Duration::from_millis(scope.typed("sasl.oauthbearer.jwks.endpoint.refresh.ms")),
        audiences: scope.list("sasl.oauthbearer.expected.audience").into_iter().map(str::to_owned).collect(),
        issuer: scope.text("sasl.oauthbearer.expected.issuer").map(str::to_owned),
        clock_skew: Duration::from_secs(scope.typed("sasl.oauthbearer.clock.skew.seconds")),
        subject_claim: scope.text("sasl.oauthbearer.sub.claim.name").unwrap_or("sub").to_owned(),
    };
    if check.issuer.is_none() || check.audiences.is_empty() {
        scope.warn(format!(
            "listener {} takes tokens without checking both their issuer and their audience; set \
             sasl.oauthbearer.expected.issuer and sasl.oauthbearer.expected.audience",
            scope.listener
        ));
    }
    Ok(check)
}

fn url(scope: &Scope, key: &'static str, if_unset: &str) -> Result<String, ConfigError> {
    let url = scope.text(key).ok_or_else(|| scope.error(key, if_unset))?;
    match url.split_once(':') {
        Some(("file" | "http" | "https", _)) => Ok(url.to_owned()),
        _ => Err(scope.error(key, "not an address that can be read; begin it with file:, http: or https:")),
    }
}

/// Kafka takes the trust store for an issuer's endpoints from the login module's options.
fn endpoint_trust(options: &Options) -> Option<Store> {
    let option = |name: &str| options.get(&format!("ssl.truststore.{name}"));
    if let Some(text) = option("certificates") {
        return Some(Store { source: StoreSource::Text(Secret::new(text)), is_pem: true, password: None });
    }
    let is_pem = option("type").is_some_and(|kind| kind.eq_ignore_ascii_case("PEM"));
    Some(Store {
        source: StoreSource::File(option("location")?.into()),
        is_pem,
        password: option("password").map(Secret::new),
    })
}

pub(super) fn login(scope: &Scope, key: &'static str, offers: &[Offer]) -> Result<Login, ConfigError> {
    let mechanism = mechanism(scope, key, scope.text(key).unwrap_or("GSSAPI"))?;
    if !offers.is_empty() && offers.iter().all(|offer| offer.mechanism != mechanism) {
        let problem = format!("listener {} does not offer it; add it to {ENABLED}", scope.listener);
        return Err(scope.error(key, problem));
    }
    let scope = scope.of_mechanism(mechanism.name());
    let options = options(&scope, mechanism)?;
    if scope.is_client {
        name_unused(&scope, mechanism, &options);
    }
    let pair = options.get("username").cloned().zip(options.get("password").map(Secret::new)).ok_or_else(|| {
        jaas_error(
            &scope,
            mechanism,
            if scope.is_client { "cannot log in" } else { "this node could not log in to the others" },
            "username=\"...\" password=\"...\"",
        )
    });
    match mechanism {
        Mechanism::Plain => pair.map(|(user, password)| Login::Plain { user, password }),
        Mechanism::Scram(hash) => pair.map(|(user, password)| Login::Scram { hash, user, password }),
        Mechanism::Bearer => token_source(&scope, &options).map(Login::Bearer),
    }
}

fn name_unused(scope: &Scope, mechanism: Mechanism, options: &Options) {
    let is_used = |name: &str| match mechanism {
        Mechanism::Bearer => {
            ["clientId", "clientSecret", "scope"].contains(&name) || name.starts_with("ssl.truststore.")
        }
        _ => ["username", "password"].contains(&name),
    };
    for name in options.keys().filter(|name| !is_used(name)) {
        scope.warn(format!("the login module's option {} is not in force", Quoted(name)));
    }
}

fn token_source(scope: &Scope, options: &Options) -> Result<TokenSource, ConfigError> {
    let who = if scope.is_client { "the client" } else { "this node" };
    let url = url(scope, TOKEN_URL, &format!("{who} needs a token to log in; say where it gets one"))?;
    let setting = |key, option| scope.text(key).or_else(|| options.get(option).map(String::as_str));
    let client_id = setting("sasl.oauthbearer.client.credentials.client.id", "clientId");
    let secret = setting("sasl.oauthbearer.client.credentials.client.secret", "clientSecret");
    if !url.starts_with("file:") && client_id.zip(secret).is_none() {
        let lacking = "clientId=\"...\" clientSecret=\"...\"";
        return Err(jaas_error(scope, Mechanism::Bearer, &format!("{who} could not ask for a token"), lacking));
    }
    Ok(TokenSource {
        url,
        trusted: endpoint_trust(options),
        client_id: client_id.unwrap_or_default().into(),
        client_secret: Secret::new(secret.unwrap_or_default()),
        scope: setting("sasl.oauthbearer.scope", "scope").map(str::to_owned),
    })
}

fn jaas_error(scope: &Scope, mechanism: Mechanism, cause: &str, lacking: &str) -> ConfigError {
    let (place, section) = match scope.is_client {
        true => (String::new(), CLIENT_SECTION),
        false => (format!(" on {}", scope.listener), SERVER_SECTION),
    };
    let problem = format!(
        "{cause} with {}{place}; set it to {PACKAGE}{} required {lacking}; or put that in the {section} \
         section of the JAAS file that KAFKA_OPTS names",
        mechanism.name(),
        mechanism.module()
    );
    scope.values.error(&scope.full_name(JAAS), problem)
}

/// Those of the mechanism's login module. The listener's key comes before the file.
fn options(scope: &Scope, mechanism: Mechanism) -> Result<Options, ConfigError> {
    for (key, known) in KNOWN_CLASSES {
        if scope.text(key).is_some_and(|class| !class.strip_prefix(PACKAGE).is_some_and(|it| known.contains(&it))) {
            return Err(scope.error(key, "Penstock does not support Java plug-in classes; remove this key"));
        }
    }
    let (subject, modules) = match (scope.own_text(JAAS), &scope.values.jaas_file) {
        (Some(text), _) => (scope.cite(JAAS), jaas::parse_modules(text)),
        (None, Some(path)) => (format!("the JAAS file {path:?} (from KAFKA_OPTS)"), section(path, scope)),
        (None, None) => return Ok(Options::new()),
    };
    let modules = modules.and_then(check_classes).map_err(|problem| ConfigError::new(subject, problem))?;
    // Where two modules give an option, the first counts.
    let serving = modules.into_iter().rev().filter(|module| mechanism.is_served_by(module));
    Ok(serving.flat_map(|module| module.options).collect())
}

fn section(path: &std::path::Path, scope: &Scope) -> Result<Vec<Module>, String> {
    let text = sources::read_text(path).map_err(|cause| format!("{cause}; name a readable file"))?;
    let mut sections = jaas::parse_sections(&text)?;
    if scope.is_client {
        return sections.remove(CLIENT_SECTION).ok_or_else(|| format!("it has no section {CLIENT_SECTION}; add one"));
    }
    let own = format!("{}.{SERVER_SECTION}", scope.listener.to_ascii_lowercase());
    let found = sections.remove(&own).or_else(|| sections.remove(SERVER_SECTION));
    found.ok_or_else(|| format!("it has no section {SERVER_SECTION} or {own}; add one"))
}

fn check_classes(modules: Vec<Module>) -> Result<Vec<Module>, String> {
    match modules.iter().find(|module| !Mechanism::ALL.iter().any(|known| known.is_served_by(module))) {
        None => Ok(modules),
        Some(module) if module.class.ends_with("Krb5LoginModule") => {
            Err("Penstock does not support Kerberos; remove its login module".into())
        }
        Some(module) => Err(format!(
            "Penstock does not support Java plug-in classes, and {} is not one of Kafka's login modules; remove it",
            Quoted(&module.class)
        )),
    }
}
