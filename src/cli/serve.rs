//! `penstock serve`.

use std::error::Error;
use std::path::PathBuf;

use crate::runtime::host;
use crate::{config, server};

/// Run a broker until SIGTERM or Ctrl-C.
///
/// Keys come from the file, then from KAFKA_* variables, then from --override. With none, it serves on localhost:9092
/// and keeps its data in ./penstock-data.
#[derive(clap::Args)]
pub struct Arguments {
    /// A Kafka server.properties file.
    properties: Option<PathBuf>,
    /// Set one key. May be repeated.
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let loaded =
        config::load(arguments.properties.as_deref(), std::env::vars_os(), &arguments.overrides, &host::name())?;
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    Ok(server::serve(loaded)?)
}
