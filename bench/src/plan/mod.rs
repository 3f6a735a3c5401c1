//! Turns the options into runs, and collects their results. It may use every other module.
//!
//! The brokers take turns within each repeat, so that a machine that drifts affects both. A run that fails yields no
//! figure and does not stop the others.

mod running;
mod stage;

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::broker::{self, Kafka, Penstock, Program};
use crate::interrupt;
use crate::options::{Contender, Options};
use crate::report::{Findings, Report};
use crate::trial::Trial;
use crate::workload::{WORKLOADS, Workload};
use stage::Stage;

/// A workload, and the name and number of the broker that it is for.
type Run<'a> = (&'static Workload, &'a str, usize);

/// Runs what the options ask for. Returns the first failure, and leaves the other runs' figures in `report`.
pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    // Some workloads have a thousand connections.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    if options.scale != 1.0 {
        report.note(format!("Fixed sizes were multiplied by {}.", options.scale));
    }
    if options.repeats > 1 {
        report.note(format!("Each figure is the median of {} runs, with the least and the greatest.", options.repeats));
    }
    match &options.bootstrap_server {
        Some(address) => {
            let workloads = running::possible_workloads(address, options)?;
            let runs = repeated(options, &workloads, &[address]);
            perform(options, &runs, report, |(workload, ..), _| running::measure(address, options, workload))
        }
        None => compare(options, report),
    }
}

fn compare(options: &Options, report: &mut Report) -> Result<()> {
    let mut stage = Stage::new(options, report)?;
    let programs = prepare_programs(options)?;
    let names: Vec<_> = programs.iter().map(|program| program.name()).collect();
    let mut runs = repeated(options, &chosen_workloads(options), &names);
    runs.retain(|&(workload, broker, _)| !workload.setup.is_penstock_only || broker == Penstock::NAME);
    ensure!(!runs.is_empty(), "those workloads are for Penstock alone; drop `--only kafka`");
    perform(options, &runs, report, |(workload, _, number), report| {
        stage.measure(workload, programs[number].as_ref(), report)
    })
}

fn repeated<'a>(options: &Options, workloads: &[&'static Workload], brokers: &[&'a str]) -> Vec<Run<'a>> {
    let repeats = workloads.iter().flat_map(|&workload| (0..options.repeats).map(move |_| workload));
    let in_turn = |workload| brokers.iter().enumerate().map(move |(number, &broker)| (workload, broker, number));
    repeats.flat_map(in_turn).collect()
}

/// Saves the report after each run, so that hours of results do not depend on the last.
fn perform(
    options: &Options,
    runs: &[Run],
    report: &mut Report,
    mut measure: impl FnMut(Run, &mut Report) -> Result<Findings>,
) -> Result<()> {
    let folder = options.out.clone().unwrap_or_else(|| broker::target_dir().join("bench-results"));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {folder:?}; pass another --out"))?;
    let (began, mut outcome) = (Instant::now(), Ok(()));
    for (number, &run @ (workload, broker, _)) in (1..).zip(runs) {
        let subject = format!("{} on {broker}", workload.name);
        eprintln!("[{number}/{}, {} min in] {subject}", runs.len(), began.elapsed().as_secs() / 60);
        match measure(run, report) {
            Ok(findings) => report.add(workload.name, broker, findings),
            // With nothing measured, an earlier command's results stay.
            Err(_) if number == 1 && interrupt::has_happened() => return interrupt::check(),
            Err(error) => {
                eprintln!("  failed: {error:#}");
                let cause = format!("{error:#}");
                report.note(format!("A run of {subject} failed: {}", cause.lines().next().unwrap_or_default()));
                outcome = outcome.and(Err(error.context(subject)));
            }
        }
        report.save(&folder)?;
        if interrupt::has_happened() {
            break;
        }
    }
    eprintln!("The table, the JSON and the plots are in {folder:?}");
    outcome
}

fn prepare_programs(options: &Options) -> Result<Vec<Box<dyn Program>>> {
    let mut programs: Vec<Box<dyn Program>> = Vec::new();
    // Kafka comes first, so that a missing Java shows before a long build.
    if options.only != Some(Contender::Penstock) {
        programs.push(Box::new(Kafka::prepare()?));
    }
    if options.only != Some(Contender::Kafka) {
        programs
            .insert(0, Box::new(Penstock::prepare(options.penstock_binary.as_deref(), &options.penstock_property)?));
    } else if options.penstock_binary.is_some() || !options.penstock_property.is_empty() {
        bail!("the --penstock-* flags mean nothing with `--only kafka`; drop one or the other");
    }
    Ok(programs)
}

/// Each once, in the table's order.
fn chosen_workloads(options: &Options) -> Vec<&'static Workload> {
    let is_chosen = |workload: &&Workload| match &options.workloads[..] {
        [] => options.all || workload.is_default,
        named => named.iter().any(|one| one.name == workload.name),
    };
    WORKLOADS.iter().filter(is_chosen).collect()
}

fn trial<'a>(options: &Options, workload: &'a Workload, default_warm_up: Duration) -> Trial<'a> {
    Trial {
        workload,
        warm_up: options.warm_up_seconds.map_or(default_warm_up, Duration::from_secs),
        cache_age: Duration::ZERO,
        duration: Duration::from_secs(options.seconds),
        settle_max: Duration::from_secs(options.settle_seconds),
        max_bytes: u64::from(options.max_gb) * 1_000_000_000,
        scale: options.scale,
        topics: Default::default(),
    }
}
