//! Gathers keys from a properties file, the environment and flags, and remembers where each came from.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::error::{ConfigError, Quoted};
use super::registry;

/// Far above any real file: it guards against being handed a segment or a device by mistake.
const FILE_MAX_BYTES: usize = 1 << 20;
const CLUSTER_ID_MAX_BYTES: usize = 255;

const JAAS_FILE_FLAG: &str = "-Djava.security.auth.login.config=";
/// Where Kafka's image looks for the files that these variables name.
const SECRETS_FOLDER: &str = "/etc/kafka/secrets";
const STORE_VARIABLES: [(&str, &str); 2] = [
    ("KAFKA_SSL_KEYSTORE_FILENAME", "ssl.keystore.location"),
    ("KAFKA_SSL_TRUSTSTORE_FILENAME", "ssl.truststore.location"),
];
const PASSWORD_FILE_VARIABLES: [(&str, &str); 3] = [
    ("KAFKA_SSL_KEY_CREDENTIALS", "ssl.key.password"),
    ("KAFKA_SSL_KEYSTORE_CREDENTIALS", "ssl.keystore.password"),
    ("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", "ssl.truststore.password"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    File { path: PathBuf, line: usize },
    Variable(String),
    Override,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(formatter, "line {line} of {path:?}"),
            Self::Variable(name) => write!(formatter, "the variable {}", name.escape_debug()),
            Self::Override => formatter.write_str("--override"),
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Setting {
    pub text: String,
    pub origin: Origin,
}

/// What the sources said, not yet checked.
#[derive(Default)]
pub(super) struct Settings {
    pub keys: BTreeMap<String, Setting>,
    pub cluster_id: Option<String>,
    pub jaas_file: Option<PathBuf>,
    /// `KAFKA_*` variables that are not keys.
    pub other_variables: Vec<String>,
    /// The whole environment, for a config provider.
    pub variables: BTreeMap<String, String>,
}

impl Settings {
    pub fn read_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let fail = |problem: String| ConfigError::new(format!("cannot read {path:?}"), problem);
        let text = read_text(path).map_err(|cause| fail(format!("{cause}; name a readable properties file")))?;
        // The parser drops a last line that ends in a backslash unless another follows it.
        let text = text + "\n";
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
            let line = line.map_err(|cause| fail(format!(r"{cause}; write a plain backslash as \\")))?;
            if let LineContent::KVPair(key, value) = line.content() {
                self.set(key, value, Origin::File { path: path.into(), line: line.line_number() });
            }
        }
        Ok(())
    }

    /// Takes no key from them.
    pub fn read_variables(&mut self, environment: impl IntoIterator<Item = (OsString, OsString)>) {
        let text = |raw: OsString| raw.to_string_lossy().into_owned();
        self.variables = environment.into_iter().map(|(name, value)| (text(name), text(value))).collect();
        self.jaas_file = self.variables.get("KAFKA_OPTS").and_then(|flags| jaas_file(flags));
    }

    pub fn read_environment(
        &mut self,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<(), ConfigError> {
        self.read_variables(environment);
        let mut sorted = self.variables.clone();
        sorted.retain(|name, _| name != "KAFKA_OPTS" || self.jaas_file.is_none());
        let mut take_file = |name: &str| sorted.remove(name).and_then(|file| secret_file(file.trim()));
        let stores = STORE_VARIABLES.map(|(name, key)| (name, key, take_file(name)));
        let passwords = PASSWORD_FILE_VARIABLES.map(|(name, key)| (name, key, take_file(name)));
        for (name, value) in sorted {
            if name == "CLUSTER_ID" {
                self.cluster_id = cluster_id(value.trim())?;
            } else if let Some(rest) = name.strip_prefix("KAFKA_") {
                self.read_variable(&name, rest, value.trim());
            }
        }
        for (name, key, path) in stores {
            let Some(path) = path else { continue };
            self.set(key, &path.to_string_lossy(), Origin::Variable(name.into()));
        }
        for (name, key, path) in passwords {
            let Some(path) = path else { continue };
            let unreadable = |cause| format!("cannot read {path:?}: {cause}; name a file in {SECRETS_FOLDER}");
            let text =
                read_text(&path).map_err(|it| ConfigError::new(format!("the variable {name}"), unreadable(it)))?;
            self.set(key, &text, Origin::Variable(name.into()));
        }
        Ok(())
    }

    pub fn read_overrides(&mut self, overrides: &[String]) -> Result<(), ConfigError> {
        for text in overrides {
            let Some((key, value)) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
                return Err(ConfigError::new(format!("--override {}", Quoted(text)), "not a pair; write key=value"));
            };
            self.set(key.trim(), value, Origin::Override);
        }
        Ok(())
    }

    fn read_variable(&mut self, name: &str, unprefixed: &str, value: &str) {
        let key = unprefixed.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
        // Templates leave these blank, and Kafka's image takes blank for unset.
        let left_blank = value.is_empty() && matches!(key.as_str(), "listeners" | "advertised.listeners");
        if registry::find_broker_key(&key).is_none() && (is_for_java(name) || is_service_link(name, value)) {
            self.other_variables.push(name.to_owned());
        } else if !left_blank {
            self.set(&key, value, Origin::Variable(name.to_owned()));
        }
    }

    fn set(&mut self, key: &str, value: &str, origin: Origin) {
        self.keys.insert(key.to_owned(), Setting { text: value.trim().to_owned(), origin });
    }
}

fn jaas_file(flags: &str) -> Option<PathBuf> {
    let quotes = ['"', '\''];
    let flags = flags.split_whitespace().map(|flag| flag.trim_matches(quotes));
    let path = flags.rev().find_map(|flag| flag.strip_prefix(JAAS_FILE_FLAG))?;
    // A second equals sign tells Java to read no other file.
    let path = path.trim_start_matches('=').trim_matches(quotes);
    Some(path.strip_prefix("file:").unwrap_or(path).into())
}

fn secret_file(name: &str) -> Option<PathBuf> {
    (!name.is_empty()).then(|| Path::new(SECRETS_FOLDER).join(name))
}

pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE_MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > FILE_MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {FILE_MAX_BYTES} bytes")));
    }
    Ok(UTF_8.decode(&bytes).0.into_owned())
}

fn cluster_id(text: &str) -> Result<Option<String>, ConfigError> {
    if text.len() > CLUSTER_ID_MAX_BYTES || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(ConfigError::new(
            format!("the variable CLUSTER_ID={}", Quoted(text)),
            format!("not a cluster id; use at most {CLUSTER_ID_MAX_BYTES} ASCII characters and no spaces, or unset it"),
        ));
    }
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

/// Read by Kafka's start scripts, for the JVM and its logging.
fn is_for_java(name: &str) -> bool {
    name.ends_with("_OPTS")
        || name.contains("_LOG4J")
        || name.starts_with("KAFKA_JMX_")
        || matches!(name, "KAFKA_VERSION" | "KAFKA_HOME" | "KAFKA_DEBUG")
}

/// Kubernetes describes every service of the namespace to a pod, and one named `kafka` or `kafka-*` shares our prefix.
fn is_service_link(name: &str, value: &str) -> bool {
    let numbered = |(_, rest): (&str, &str)| rest.starts_with(|first: char| first.is_ascii_digit());
    name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || name.rsplit_once("_PORT_").is_some_and(numbered)
        || (name.ends_with("_PORT") && value.contains("://"))
}
