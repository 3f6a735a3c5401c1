//! The arguments that name a node's configuration.

use std::path::PathBuf;

use crate::config::{self, ConfigError, Loaded};
use crate::runtime::host;

#[derive(clap::Args)]
pub struct Settings {
    /// A Kafka server.properties file.
    properties: Option<PathBuf>,
    /// Set one key. May be repeated.
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

impl Settings {
    pub fn load(&self) -> Result<Loaded, ConfigError> {
        config::load(self.properties.as_deref(), std::env::vars_os(), &self.overrides, &host::name())
    }
}
