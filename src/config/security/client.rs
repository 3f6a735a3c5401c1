//! Kafka's properties file for a client, which the command line takes as `--command-config`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use super::scope::Reading;
use super::{Duties, Login, TlsConfig, sasl};
use crate::config::error::{ConfigError, Quoted};
use crate::config::key::{Class, items};
use crate::config::listeners::{Endpoint, PROTOCOLS};
use crate::config::sources::{Setting, Settings};
use crate::config::values::Values;
use crate::config::{providers, registry};

const DEFAULT_PORT: u16 = 9092;
const MECHANISM: &str = "sasl.mechanism";

#[derive(Debug)]
pub struct ClientConfig {
    pub bootstrap: Vec<Endpoint>,
    pub tls: Option<TlsConfig>,
    pub login: Option<Login>,
    pub client_id: Option<String>,
    pub connect_timeout: Duration,
    pub request_timeout: Option<Duration>,
    /// For one operation, with its retries.
    pub api_timeout: Option<Duration>,
    /// They name every key that is not in force.
    pub warnings: Vec<String>,
}

impl ClientConfig {
    /// The environment serves config providers, and may name a JAAS file.
    pub fn load(
        file: Option<&Path>,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, ConfigError> {
        let mut settings = Settings::default();
        settings.read_variables(environment);
        if let Some(path) = file {
            settings.read_file(path)?;
        }
        providers::fill_in(&mut settings)?;
        let mut keys = Keys(settings.keys);
        keys.0.remove("config.providers");
        let protocol = keys.take("security.protocol", &format!("one of {}", PROTOCOLS.join(", ")), |text| {
            PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(text))
        })?;
        let mut config = Self {
            bootstrap: keys.take("bootstrap.servers", "a list of host:port", Self::servers)?.unwrap_or_default(),
            tls: None,
            login: None,
            client_id: keys.take("client.id", "text", |text| Some(text.to_owned()))?,
            connect_timeout: keys.time("socket.connection.setup.timeout.ms")?.unwrap_or(Duration::from_secs(10)),
            request_timeout: keys.time("request.timeout.ms")?,
            api_timeout: keys.time("default.api.timeout.ms")?,
            warnings: Vec::new(),
        };
        let secure = keys.0.clone().into_iter().filter(|(name, _)| is_of_security(name));
        let values = Values::check(secure.collect(), settings.jaas_file)?;
        refuse_plug_ins(&values)?;
        let (reading, protocol) = (Reading::new(&values), protocol.unwrap_or_default());
        let (scope, duties) = (reading.client_scope(), Duties { listens: false, login_key: None, dials: true });
        config.tls = protocol.ends_with("SSL").then(|| TlsConfig::build(&scope, true, duties)).transpose()?;
        config.login = protocol.starts_with("SASL").then(|| sasl::login(&scope, MECHANISM, &[])).transpose()?;
        let (used, warnings) = reading.finish();
        keys.0.retain(|name, _| !used.contains(name));
        config.warnings = warnings.into_iter().chain(keys.unused()).collect();
        Ok(config)
    }

    /// A list such as `a:9092,b`. As in Kafka, a protocol before an address means nothing.
    pub fn servers(text: &str) -> Option<Vec<Endpoint>> {
        let server = |item: &str| {
            let address = item.split_once("://").map_or(item, |(_, address)| address);
            let endpoint = Endpoint::parse(address).or_else(|| Endpoint::parse(&format!("{address}:{DEFAULT_PORT}")));
            endpoint.filter(|endpoint| !endpoint.host.is_empty())
        };
        items(text).filter(|item| !item.is_empty()).map(server).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
    }
}

fn is_of_security(name: &str) -> bool {
    name.starts_with("ssl.") || name.starts_with("sasl.") || name.starts_with("security.")
}

fn refuse_plug_ins(values: &Values) -> Result<(), ConfigError> {
    for (name, setting) in values.settings().filter(|(_, setting)| !setting.text.is_empty()) {
        if let Some(key) = registry::find_broker_key(name)
            && let Class::Refused(promise) = key.class
            && Some(setting.text.as_str()) != key.default
        {
            return Err(values.error(name, format!("Penstock does not support {promise}; remove this key")));
        }
    }
    Ok(())
}

/// Those that have not been read yet.
struct Keys(BTreeMap<String, Setting>);

impl Keys {
    fn take<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, ConfigError> {
        let read = |Setting { text, origin }| {
            let subject = format!("{name}={} (from {origin})", Quoted(&text));
            parse(&text).ok_or_else(|| ConfigError::new(subject, format!("not a valid value; set it to {expected}")))
        };
        self.0.remove(name).map(read).transpose()
    }

    fn time(&mut self, name: &str) -> Result<Option<Duration>, ConfigError> {
        let parse = |text: &str| text.parse::<u32>().ok().filter(|ms| *ms > 0);
        Ok(self.take(name, "a whole number above 0", parse)?.map(|ms| Duration::from_millis(ms.into())))
    }

    /// A password that has slipped onto a line of its own reads as a key, so what is like no key is not repeated.
    fn unused(self) -> impl Iterator<Item = String> {
        let is_like_a_key = |(name, setting): &(String, Setting)| {
            name == "acks" || name == "retries" || (name.contains('.') && !setting.text.is_empty())
        };
        let (keys, strays): (Vec<_>, Vec<_>) = self.0.into_iter().partition(is_like_a_key);
        let names: Vec<_> = keys.iter().map(|(name, _)| Quoted(name).to_string()).collect();
        let named = (!names.is_empty()).then(|| format!("these keys are not in force: {}", names.join(", ")));
        named
            .into_iter()
            .chain(strays.into_iter().map(|(_, it)| format!("{} sets nothing that is in force", it.origin)))
    }
}
