//! Fills in `${provider:path:key}`, as the three config providers that come with Kafka do. They keep secrets out of a file.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use fancy_regex::Regex;

use super::error::{ConfigError, Quoted};
use super::key::items;
use super::sources::{Settings, read_text};

const LIST: &str = "config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";

enum Provider {
    File { allowed_paths: String },
    Directory { allowed_paths: String },
    Variable { allowed_names: Regex },
}

/// Takes the providers' own keys out of the settings.
pub(super) fn fill_in(settings: &mut Settings) -> Result<(), ConfigError> {
    let Some(list) = settings.keys.get(LIST).cloned() else { return Ok(()) };
    let mut providers = BTreeMap::new();
    for name in items(&list.text) {
        let blame = |problem| ConfigError::new(format!("{} in {LIST} (from {})", Quoted(name), list.origin), problem);
        providers.insert(name, Provider::take(settings, name).map_err(blame)?);
    }
    for (name, setting) in &mut settings.keys {
        let blame = |problem| ConfigError::new(format!("{} (from {})", name.escape_debug(), setting.origin), problem);
        setting.text = expand(&setting.text, &providers, &settings.variables).map_err(blame)?.trim().to_owned();
    }
    Ok(())
}

/// As in Kafka, a reference to a provider that is not listed stays as it is.
fn expand(
    mut text: &str,
    providers: &BTreeMap<&str, Provider>,
    variables: &BTreeMap<String, String>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((reference, after)) = rest.split_once('}')
    {
        expanded += before;
        expanded += &match reference.split_once(':').and_then(|(name, place)| Some((providers.get(name)?, place))) {
            Some((provider, place)) => {
                provider.get(place, variables).map_err(|it| format!("cannot fill in {}: {it}", Quoted(reference)))?
            }
            None => format!("${{{reference}}}"),
        };
        text = after;
    }
    Ok(expanded + text)
}

impl Provider {
    fn take(settings: &mut Settings, name: &str) -> Result<Self, String> {
        let mut take = |key: &str| settings.keys.remove(&format!("{LIST}.{name}.{key}")).map(|setting| setting.text);
        let class = take("class").ok_or("it has no class; set config.providers.<its name>.class")?;
        match class.strip_prefix(PACKAGE) {
            Some("FileConfigProvider") => {
                Ok(Self::File { allowed_paths: take("param.allowed.paths").unwrap_or_default() })
            }
            Some("DirectoryConfigProvider") => {
                Ok(Self::Directory { allowed_paths: take("param.allowed.paths").unwrap_or_default() })
            }
            Some("EnvVarConfigProvider") => {
                let pattern = Regex::new(&format!("^(?:{})$", take("param.allowlist.pattern").unwrap_or(".*".into())));
                Ok(Self::Variable { allowed_names: pattern.or(Err("its allowlist.pattern is malformed; correct it"))? })
            }
            _ => Err(format!(
                "Penstock does not support Java plug-in classes; use {PACKAGE}FileConfigProvider, \
                 DirectoryConfigProvider or EnvVarConfigProvider"
            )),
        }
    }

    /// `place` is `path:key`, or only the key.
    fn get(&self, place: &str, variables: &BTreeMap<String, String>) -> Result<String, String> {
        let (path, key) = place.split_once(':').unwrap_or(("", place));
        match self {
            Self::File { allowed_paths } => {
                let mut file = Settings::default();
                file.read_file(allowed(path, allowed_paths)?).map_err(|error| error.to_string())?;
                Ok(file.keys.remove(key).ok_or("the file has no such key; add it")?.text)
            }
            Self::Directory { .. } if key.contains('/') => {
                Err("its key is no name of a file; take the folder out".into())
            }
            Self::Directory { allowed_paths } => {
                read_text(&allowed(path, allowed_paths)?.join(key)).map_err(|it| format!("{it}; name a readable file"))
            }
            Self::Variable { .. } if !path.is_empty() => Err("a variable has no path; write provider:NAME".into()),
            Self::Variable { allowed_names } if !allowed_names.is_match(key).unwrap_or(false) => {
                Err("the provider's allowlist.pattern leaves that variable out; widen it".into())
            }
            Self::Variable { .. } => Ok(variables.get(key).ok_or("there is no such variable; set it")?.clone()),
        }
    }
}

fn allowed<'a>(path: &'a str, allowed_paths: &str) -> Result<&'a Path, &'static str> {
    let is_within =
        |root| Path::new(path).starts_with(root) && Path::new(path).components().all(|it| it != Component::ParentDir);
    match path {
        "" => Err("it has no path; write provider:path:key"),
        _ if allowed_paths.is_empty() || items(allowed_paths).any(is_within) => Ok(Path::new(path)),
        _ => Err("its path is not among the provider's allowed.paths; add it there"),
    }
}
