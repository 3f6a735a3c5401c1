//! Turns the options into trials, and sets the stage for each.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kacrab_protocol::KafkaString;

use crate::broker::{self, Kafka, Node, Penstock, Program};
use crate::client::Cluster;
use crate::host::{Ballast, Cores, Scratch};
use crate::load::Generator;
use crate::options::{Contender, Options};
use crate::report::Report;
use crate::trial::{Findings, Launched, Trial};
use crate::workload::{Goal, WORKLOADS, Workload};

/// Runs what the options ask for. After a failure, `report` holds the trials that came before it.
pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    match &options.bootstrap_server {
        Some(address) => load_running_broker(address, options, report),
        None => compare(options, report),
    }
}

fn load_running_broker(address: &str, options: &Options, report: &mut Report) -> Result<()> {
    let needs_launch = |workload: &&Workload| workload.goal == Goal::FirstAcknowledgement;
    if let Some(workload) = options.workloads.iter().find(needs_launch) {
        bail!("`{}` has to launch the broker itself; leave it out, or drop --bootstrap-server", workload.name);
    }
    for workload in chosen_workloads(options).filter(|workload| !needs_launch(workload)) {
        eprintln!("{} on {address}", workload.name);
        // It may be a JVM, so it gets as long as Kafka does.
        let trial = trial(options, workload, Kafka::WARM_UP);
        let (mut cluster, topic) = create_topic(address, workload)?;
        let findings =
            Generator::connect(&mut cluster, &topic, &workload.shape).and_then(|generator| trial.run(generator));
        // On a new connection, as the broker may have closed the first one for being idle.
        if let Err(error) = Cluster::connect(address).and_then(|mut cluster| cluster.delete_topic(&topic)) {
            eprintln!("warning: topic {topic} is left behind: {error:#}");
        }
        record(report, workload, address, findings)?;
    }
    Ok(())
}

fn compare(options: &Options, report: &mut Report) -> Result<()> {
    let mut stage = Stage::new(options)?;
    let programs = prepare_programs(options)?;
    let Cores { broker, load } = stage.cores;
    stage.cores.pin_load()?;
    report
        .note(format!("The broker had core {broker} and the load core {load}. Kafka is built for more than one core."));
    if options.skip_cache_fill {
        report.note("The page cache was not filled first, which may slow Kafka.".to_owned());
    }
    for workload in chosen_workloads(options) {
        for program in &programs {
            eprintln!("{} on {}", workload.name, program.name());
            let findings = stage.measure(workload, program.as_ref(), report);
            record(report, workload, program.name(), findings)?;
        }
    }
    Ok(())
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

/// The machine, as the brokers take turns on it.
struct Stage<'a> {
    options: &'a Options,
    cores: Cores,
    data_dir: PathBuf,
    ballast: Option<Ballast>,
}

impl<'a> Stage<'a> {
    /// Fails at once on a machine or a disk that will not do.
    fn new(options: &'a Options) -> Result<Self> {
        let cores = Cores::pick()?;
        let data_dir = options.data_dir.clone().unwrap_or_else(|| broker::target_dir().join("bench"));
        Scratch::create(&data_dir)?.room_bytes()?;
        let ballast = (!options.skip_cache_fill).then(|| Ballast::new(&data_dir)).transpose()?;
        Ok(Self { options, cores, data_dir, ballast })
    }

    fn measure(&mut self, workload: &Workload, program: &dyn Program, report: &mut Report) -> Result<Findings> {
        if let Some(ballast) = &mut self.ballast {
            eprintln!("  filling the page cache");
            ballast.fill_free_memory()?;
        }
        if workload.goal == Goal::FirstAcknowledgement {
            eprintln!("  a rehearsal, to bring the program's own files into memory");
            self.launch_and_load(workload, program, report)?;
        }
        self.launch_and_load(workload, program, report)
    }

    fn launch_and_load(&self, workload: &Workload, program: &dyn Program, report: &mut Report) -> Result<Findings> {
        let scratch = Scratch::create(&self.data_dir)?;
        let mut trial = trial(self.options, workload, program.warm_up());
        trial.max_bytes = trial.max_bytes.min(scratch.room_bytes()?);
        let node = Node::configure(scratch.path())?;
        let mut caveats = Vec::new();
        eprintln!("  launching");
        let launched_at = Instant::now();
        let mut process = program.launch(&node, self.cores, &mut caveats)?;
        trial.broker = Some(Launched { pid: process.pid(), at: launched_at });
        caveats.into_iter().for_each(|caveat| report.note(caveat));
        let findings = process.wait_until_listening(&node.address).and_then(|()| {
            let (mut cluster, topic) = create_topic(&node.address, workload)?;
            trial.run(Generator::connect(&mut cluster, &topic, &workload.shape)?)
        });
        findings.map_err(|error| process.explain(error))
    }
}

/// The named workloads, or else all: each once, in the table's order.
fn chosen_workloads(options: &Options) -> impl Iterator<Item = &'static Workload> {
    let named = &options.workloads;
    WORKLOADS.iter().filter(move |workload| named.is_empty() || named.iter().any(|one| one.name == workload.name))
}

fn trial<'a>(options: &Options, workload: &'a Workload, default_warm_up: Duration) -> Trial<'a> {
    Trial {
        workload,
        broker: None,
        warm_up: options.warm_up_seconds.map_or(default_warm_up, Duration::from_secs),
        duration: Duration::from_secs(options.seconds),
        max_bytes: u64::from(options.max_gb) * 1_000_000_000,
    }
}

fn create_topic(address: &str, workload: &Workload) -> Result<(Cluster, KafkaString)> {
    let topic = format!("penstock-bench-{}-{:08x}", workload.name, fastrand::u32(..)).into();
    let mut cluster = Cluster::connect(address)?;
    cluster.create_topic(&topic, workload.shape.partitions)?;
    Ok((cluster, topic))
}

fn record(report: &mut Report, workload: &Workload, broker: &str, findings: Result<Findings>) -> Result<()> {
    let subject = format!("{} on {broker}", workload.name);
    let findings = findings.with_context(|| subject.clone())?;
    report.add(workload.name, broker, &findings.figures);
    findings.caveats.iter().for_each(|caveat| report.note(format!("{subject}: {caveat}.")));
    Ok(())
}
