//! `penstock serve`.

use std::error::Error;

use super::settings::Settings;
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
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    Ok(server::serve(loaded)?)
}
