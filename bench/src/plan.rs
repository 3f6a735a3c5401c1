//! Turns the options into trials, and sets the stage for each.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::broker::{self, Fleet, Kafka, Penstock, Program};
use crate::client::Cluster;
use crate::host::{Ballast, Cores, Scratch};
use crate::load::Generator;
use crate::options::{Contender, Options};
use crate::report::Report;
use crate::trial::{Findings, Trial};
use crate::workload::{Goal, WORKLOADS, Workload};

/// Runs what the options ask for. After a failure, `report` holds the trials that came before it.
pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    match &options.bootstrap_server {
        Some(address) => load_running_broker(address, options, report),
        None => compare(options, report),
    }
}

fn load_running_broker(address: &str, options: &Options, report: &mut Report) -> Result<()> {
    let needs_launch = |workload: &&Workload| !matches!(workload.goal, Goal::RecordRate | Goal::ByteRate);
    if let Some(workload) = options.workloads.iter().find(needs_launch) {
        bail!("`{}` has to launch the broker itself; leave it out, or drop --bootstrap-server", workload.name);
    }
    for workload in chosen_workloads(options).filter(|workload| !needs_launch(workload)) {
        eprintln!("{} on {address}", workload.name);
        // It may be a JVM, so it gets as long as Kafka does.
        let trial = trial(options, workload, Kafka::WARM_UP);
        let mut cluster = Cluster::connect(address)?;
        let topic = trial.create_topic(&mut cluster, workload.shape.partitions)?;
        let findings = Generator::connect(&mut cluster, &topic, &workload.shape)
            .and_then(|generator| trial.run_on_running_broker(generator));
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
    if options.skip_cache_fill {
        report.note("The page cache was not filled first, which may slow Kafka.".to_owned());
    }
    for workload in chosen_workloads(options) {
        report.note(stage.describe_cores(workload));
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
        // A large group has a connection for each member.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let data_dir = options.data_dir.clone().unwrap_or_else(|| broker::target_dir().join("bench"));
        Scratch::create(&data_dir)?.room_bytes()?;
        let ballast = (!options.skip_cache_fill).then(|| Ballast::new(&data_dir)).transpose()?;
        Ok(Self { options, cores, data_dir, ballast })
    }

    fn describe_cores(&self, workload: &Workload) -> String {
        let Cores { first, second, .. } = self.cores;
        match workload.nodes() {
            1 => format!(
                "A single broker had core {first} and the load core {second}. Kafka is built for more than one core."
            ),
            nodes => format!(
                "A cluster's {nodes} nodes and the load shared cores {first} and {second}. Kafka is built for more."
            ),
        }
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
        let cores = if workload.nodes() > 1 { self.cores.shared() } else { self.cores };
        cores.pin_load()?;
        // Nodes that share the cores take turns to warm up.
        let mut trial = trial(self.options, workload, program.warm_up() * workload.nodes().try_into()?);
        trial.max_bytes = trial.max_bytes.min(scratch.room_bytes()?);
        eprintln!("  launching");
        let mut fleet = Fleet::launch(program, scratch.path(), workload, cores)?;
        let findings = fleet.wait_until_up().and_then(|()| trial.run(&mut fleet, &scratch));
        fleet.caveats.drain(..).for_each(|caveat| report.note(caveat));
        findings.map_err(|error| fleet.explain(error))
    }
}

/// The named workloads, or else those of one node: each once, in the table's order.
fn chosen_workloads(options: &Options) -> impl Iterator<Item = &'static Workload> {
    WORKLOADS.iter().filter(|workload| match &options.workloads[..] {
        [] => workload.nodes() == 1,
        named => named.iter().any(|one| one.name == workload.name),
    })
}

fn trial<'a>(options: &Options, workload: &'a Workload, default_warm_up: Duration) -> Trial<'a> {
    Trial {
        workload,
        warm_up: options.warm_up_seconds.map_or(default_warm_up, Duration::from_secs),
        duration: Duration::from_secs(options.seconds),
        settle_max: Duration::from_secs(options.settle_seconds),
        max_bytes: u64::from(options.max_gb) * 1_000_000_000,
    }
}

fn record(report: &mut Report, workload: &Workload, broker: &str, findings: Result<Findings>) -> Result<()> {
    let subject = format!("{} on {broker}", workload.name);
    let findings = findings.with_context(|| subject.clone())?;
    report.add(workload.name, broker, &findings.figures);
    findings.caveats.iter().for_each(|caveat| report.note(format!("{subject}: {caveat}.")));
    Ok(())
}
