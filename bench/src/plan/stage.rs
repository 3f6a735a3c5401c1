//! Sets the machine up for each run on a broker that we launch.

use std::path::PathBuf;

use anyhow::Result;

use super::trial;
use crate::broker::{self, Fleet, Program};
use crate::host::{Ballast, Cores, Device, Scratch};
use crate::options::Options;
use crate::report::{Findings, Report};
use crate::workload::{Goal, Workload};

/// The machine, as the brokers take turns on it.
pub struct Stage<'a> {
    options: &'a Options,
    cores: Cores,
    data_dir: PathBuf,
    ballast: Option<Ballast>,
}

impl<'a> Stage<'a> {
    /// Fails at once on a machine or a disk that will not do.
    pub fn new(options: &'a Options, report: &mut Report) -> Result<Self> {
        let cores = Cores::pick()?;
        let data_dir = options.data_dir.clone().unwrap_or_else(|| broker::target_dir().join("bench"));
        Scratch::create(&data_dir)?.room_bytes()?;
        let ballast = (!options.skip_cache_fill).then(|| Ballast::new(&data_dir)).transpose()?;
        if ballast.is_none() {
            report.note("The page cache was not filled first, which may slow Kafka.".to_owned());
        }
        if Device::under(&data_dir)?.is_none() {
            report.note("The data folder is not on a single block device, so device bytes are not given.".to_owned());
        }
        Ok(Self { options, cores, data_dir, ballast })
    }

    fn describe_cores(&self, workload: &Workload) -> String {
        let Cores { first, second, .. } = self.cores;
        if workload.setup.shares_cores {
            format!("In {}, the brokers and the load shared cores {first} and {second}.", workload.name)
        } else {
            format!(
                "A single broker had core {first} and the load core {second}. Kafka is built for more than one core."
            )
        }
    }

    pub fn measure(&mut self, workload: &Workload, program: &dyn Program, report: &mut Report) -> Result<Findings> {
        report.note(self.describe_cores(workload));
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
        let cores = if workload.setup.shares_cores { self.cores.shared() } else { self.cores };
        cores.pin_load()?;
        // Nodes that share the cores take turns to warm up.
        let mut warm_up = program.warm_up() * workload.setup.nodes.try_into()?;
        // At a fixed rate, only age makes records leave the broker's memory, and that must be part of what is measured.
        if matches!(workload.goal, Goal::Latency { .. }) {
            warm_up = warm_up.max(program.cache_age());
        }
        let mut trial = trial(self.options, workload, warm_up);
        trial.cache_age = program.cache_age();
        trial.max_bytes = trial.max_bytes.min(scratch.room_bytes()?);
        eprintln!("  launching");
        let mut fleet = Fleet::launch(program, scratch.path(), &workload.setup, cores)?;
        let findings = fleet.wait_until_up().and_then(|()| trial.run(&mut fleet, &scratch));
        fleet.ignored_keys().iter().for_each(|line| report.note(format!("{} said: {line}", program.name())));
        fleet.caveats.drain(..).for_each(|caveat| report.note(caveat));
        findings.map_err(|error| fleet.explain(error))
    }
}
