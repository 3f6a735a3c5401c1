//! Runs a phase of load in steps, shows its progress, and adds the steps up.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::spent::{Spent, rate};
use super::{GB, PROGRESS_INTERVAL, Trial};
use crate::broker::Target;
use crate::load::Load;
use crate::report::{Figure, rounded};
use crate::workload::Workload;

/// One phase of a trial. Only the time in [`Self::step`] counts towards it.
pub struct Meter<'a> {
    name: &'static str,
    workload: &'a Workload,
    target: &'a Target,
    duration: Duration,
    pub spent: Spent,
    pub acknowledged_records: u64,
    pub completed_records: u64,
    produced_bytes: f64,
}

impl<'a> Meter<'a> {
    pub fn new(name: &'static str, duration: Duration, trial: &Trial<'a>, target: &'a Target) -> Self {
        let (workload, spent) = (trial.workload, Spent::default());
        Self {
            name,
            workload,
            target,
            duration,
            spent,
            acknowledged_records: 0,
            completed_records: 0,
            produced_bytes: 0.0,
        }
    }

    pub fn warm_up(trial: &Trial<'a>, target: &'a Target) -> Self {
        Self::new("warm-up", trial.warm_up, trial, target)
    }

    pub fn measurement(trial: &Trial<'a>, target: &'a Target) -> Self {
        Self::new("measurement", trial.duration, trial, target)
    }

    pub fn is_done(&self) -> bool {
        self.spent.elapsed >= self.duration
    }

    /// Runs the whole phase. Returns a caveat if the topic reached `max_bytes` before the time was up.
    pub fn run(&mut self, load: &mut impl Load, max_bytes: u64) -> Result<Option<String>> {
        while !self.is_done() {
            if self.step(load, max_bytes)? {
                let (name, progress, limit_gb) = (self.name, self.progress(), max_bytes as f64 / GB);
                return Ok(Some(format!(
                    "the {name} ended after {progress}, at {limit_gb:.1} GB; see --max-gb and the free disk space"
                )));
            }
        }
        Ok(None)
    }

    /// Loads the broker for a few seconds. Returns whether the topic has reached `max_bytes`, which ends the step early.
    pub fn step(&mut self, load: &mut impl Load, max_bytes: u64) -> Result<bool> {
        let max_records = (max_bytes as f64 / load.sent_bytes_per_record()) as u64;
        let (acknowledged_before, completed_before) = (load.acknowledged_records(), load.completed_records());
        let elapsed_before = self.spent.elapsed;
        let length = PROGRESS_INTERVAL.min(self.duration.saturating_sub(elapsed_before));
        // A step that fails uses its time up too, or a run with nothing but failures would never end.
        self.spent.on(self.target, || load.run_until(Instant::now() + length, max_records))?;
        let acknowledged = load.acknowledged_records() - acknowledged_before;
        self.acknowledged_records += acknowledged;
        self.completed_records += load.completed_records() - completed_before;
        self.produced_bytes += acknowledged as f64 * load.sent_bytes_per_record();
        let rate = rate(self.workload, acknowledged, self.spent.elapsed - elapsed_before);
        eprintln!("  {}, {}: {} {} written", self.name, self.progress(), rounded(rate.value), rate.label);
        Ok(load.acknowledged_records() >= max_records)
    }

    /// The rate of records that were both acknowledged and read, and their costs.
    pub fn figures(&self) -> Result<Vec<Figure>> {
        let rate = rate(self.workload, self.completed_records, self.spent.elapsed);
        Ok([vec![rate], self.costs(self.completed_records)?].concat())
    }

    pub fn costs(&self, records: u64) -> Result<Vec<Figure>> {
        ensure!(records > 0, "no record was both acknowledged and read in time; raise --seconds or --max-gb");
        let mut figures = self.spent.costs(self.workload, self.target, records)?;
        figures.extend(self.spent.device_writes(self.target, self.produced_bytes));
        Ok(figures)
    }

    fn progress(&self) -> String {
        format!("{:.0} of {:.0} s", self.spent.elapsed.as_secs_f64(), self.duration.as_secs_f64())
    }
}
