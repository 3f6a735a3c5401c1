//! `penstock tune`.

use std::error::Error;
use std::path::PathBuf;

use serde::Serialize;

use super::output;
use super::settings::Settings;
use crate::tune::{self, Finding, Host, Verdict};

/// Check this host for a broker, measure its data disks, and print a script of what to change.
///
/// The settings name the data folders, as for `serve`. It changes nothing without --apply. It exits with 1 if a broker
/// could not start here or would lose data, or if a change fails.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// Make the changes. They need root, and last until the next boot.
    #[arg(long)]
    apply: bool,
    /// Print only the script.
    #[arg(long, conflicts_with_all = ["apply", "json"])]
    script: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    /// Write nothing to the data disks. The measurement takes about 2 s for each, and slows a running broker.
    #[arg(long)]
    no_measure: bool,
    /// The folder that holds the host's proc and sys.
    #[arg(long, value_name = "FOLDER", default_value = "/")]
    root: PathBuf,
}

#[derive(Serialize)]
struct Report {
    /// After any changes.
    findings: Vec<Finding>,
    script: String,
    applied: Vec<tune::Change>,
    failures: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let host = Host::new(&arguments.root, &arguments.settings.load()?.config)?;
    let (mut applied, mut failures) = (Vec::new(), Vec::new());
    if arguments.apply {
        for change in tune::examine(&host).into_iter().flat_map(|finding| finding.changes) {
            match change.apply() {
                Ok(()) => applied.push(change),
                Err(failure) => failures.push(failure),
            }
        }
    }
    let mut findings = tune::examine(&host);
    if !arguments.no_measure && !arguments.script {
        findings.extend(host.data_folders.iter().map(|folder| tune::measure(folder)));
    }
    let report = Report { script: tune::script(&findings)?, findings, applied, failures };
    let text = match arguments {
        Arguments { json: true, .. } => output::json(&report)?,
        Arguments { script: true, .. } => report.script.clone(),
        _ => describe(&report),
    };
    output::print(text.trim_end())?;
    if !report.failures.is_empty() {
        return Err(format!("{} change(s) failed; they need root, outside any container", report.failures.len()).into());
    }
    match report.findings.iter().find(|finding| finding.verdict == Verdict::Fault) {
        Some(fault) => Err(format!("this host is not fit for a broker: {}", fault.found).into()),
        None => Ok(()),
    }
}

fn describe(report: &Report) -> String {
    let applied = report.applied.iter().map(|change| format!("Wrote {:?} to {:?}.\n", change.value, change.path));
    let failed = report.failures.iter().map(|failure| format!("Failed: {failure}.\n"));
    let found = report.findings.iter().map(|Finding { check, verdict, found, explanation, .. }| {
        format!("{:8} {check:14} {found}\n{:23} {explanation}\n", verdict.word(), "")
    });
    let ending = if report.findings.iter().all(|finding| finding.changes.is_empty()) {
        "\nThere is nothing for a script to change.".into()
    } else {
        format!("\nRun this as root, or run the same command with --apply:\n\n{}", report.script)
    };
    applied.chain(failed).chain(found).chain([ending]).collect()
}
