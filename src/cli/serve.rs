//! `penstock serve`.

use std::error::Error;
use std::{io, process};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::settings::Settings;
use crate::config::LogConfig;
use crate::server;

/// Run a broker until SIGTERM or Ctrl-C.
///
/// Keys come from the file, then from KAFKA_* variables, then from --override. With none, it serves on localhost:9092
/// and keeps its data in ./penstock-data.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let loaded = arguments.settings.load()?;
    let log = loaded.config.log;
    start_log(log);
    match server::serve(loaded) {
        // Whatever reads the log as JSON needs this line most.
        Err(error) if log.is_json => {
            tracing::error!("{error}");
            process::exit(1)
        }
        outcome => Ok(outcome?),
    }
}

fn start_log(LogConfig { is_json, level }: LogConfig) {
    // What the libraries say below this level is for their authors, and may show what clients sent.
    let filter = Targets::new().with_default(LevelFilter::INFO.min(level.into())).with_target("penstock", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = if is_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(filter).with(lines).init();
}
