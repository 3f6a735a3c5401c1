//! `penstock config check`.

use std::error::Error;

use serde::Serialize;

use super::output;
use super::settings::Settings;
use crate::config::{Loaded, Notice};
use crate::server;

/// Say whether a broker would start with these settings, and which of them it would ignore.
///
/// It reads the file, the KAFKA_* variables and --override as `serve` does, and checks the TLS stores, the limits of
/// this process, the listeners' hosts and the data folders. It changes nothing, and may run beside the broker. It exits
/// with 1 if the broker would refuse to start.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// Check only the keys and their values, as for a file that is meant for another host.
    #[arg(long)]
    keys_only: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    errors: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let report = check(arguments);
    if arguments.json {
        output::print(&output::json(&report)?)?;
    } else {
        // The first error is the command's own.
        let further = report.errors.get(1..).unwrap_or_default();
        for (label, lines) in [("note", &report.notes[..]), ("warning", &report.warnings), ("error", further)] {
            lines.iter().try_for_each(|line| output::print(&format!("{label}: {}", output::escaped(line))))?;
        }
        if report.errors.is_empty() {
            let scope = if arguments.keys_only { "The keys are valid" } else { "Nothing found here stops a start" };
            output::print(&format!("{scope}: {} warning(s).", report.warnings.len()))?;
        }
    }
    report.errors.first().map_or(Ok(()), |error| Err(format!("the broker would not start: {error}").into()))
}

fn check(arguments: &Arguments) -> Report {
    let mut report = Report::default();
    let Loaded { config, notices } = match arguments.settings.load() {
        Ok(loaded) => loaded,
        Err(error) => return Report { errors: vec![error.to_string()], ..report },
    };
    for notice in notices {
        match notice {
            Notice::Info(text) => report.notes.push(text),
            Notice::Warning(text) => report.warnings.push(text),
        }
    }
    for outcome in (!arguments.keys_only).then(|| server::rehearse(&config)).into_iter().flatten() {
        match outcome {
            Ok(warnings) => report.warnings.extend(warnings),
            Err(error) => report.errors.push(error.to_string()),
        }
    }
    report
}
