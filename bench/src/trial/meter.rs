//! Adds up stretches of load, and turns them into rates and costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{GB, MB, PROGRESS_INTERVAL};
use crate::host::Usage;
use crate::load::Load;
use crate::report::{Figure, rounded};
use crate::workload::{Goal, TRANSACTION_RECORDS, Workload};

/// One phase of a trial. Only the time in [`Self::step`] counts towards it.
pub struct Meter<'a> {
    pub name: &'static str,
    workload: &'a Workload,
    /// Empty unless we launched the broker.
    broker_pids: &'a [u32],
    duration: Duration,
    elapsed: Duration,
    records: u64,
    broker_cpu: Duration,
    load_cpu: Duration,
}

impl<'a> Meter<'a> {
    pub fn new(name: &'static str, duration: Duration, workload: &'a Workload, broker_pids: &'a [u32]) -> Self {
        let zero = Duration::ZERO;
        Self { name, workload, broker_pids, duration, elapsed: zero, records: 0, broker_cpu: zero, load_cpu: zero }
    }

    pub fn is_done(&self) -> bool {
        self.elapsed >= self.duration
    }

    pub fn progress(&self) -> String {
        format!("{:.0} of {} s", self.elapsed.as_secs_f64(), self.duration.as_secs())
    }

    /// Loads the broker for a few seconds. Returns whether the topic has reached `max_bytes`, which ends the step early.
    pub fn step(&mut self, load: &mut impl Load, max_bytes: u64) -> Result<bool> {
        let max_records = max_bytes / self.workload.shape.record_bytes as u64;
        let (broker_before, load_before) = self.cpu()?;
        let (began, records_before) = (Instant::now(), load.completed_records());
        let outcome =
            load.run_until(began + PROGRESS_INTERVAL.min(self.duration.saturating_sub(self.elapsed)), max_records);
        let (records, elapsed) = (load.completed_records() - records_before, began.elapsed());
        // A step that fails uses its time up too, or a run with nothing but failures would never end.
        self.elapsed += elapsed;
        outcome?;
        let (broker_after, load_after) = self.cpu()?;
        self.records += records;
        self.broker_cpu += broker_after.saturating_sub(broker_before);
        self.load_cpu += load_after.saturating_sub(load_before);
        let rate = self.rate(records, elapsed);
        eprintln!("  {}, {}: {} {}", self.name, self.progress(), rounded(rate.value), rate.label);
        Ok(load.acknowledged_records() >= max_records)
    }

    pub fn figures(&self) -> Result<Vec<Figure>> {
        ensure!(self.records > 0, "no record was both acknowledged and read in time; raise --seconds");
        let share = |label, cpu: Duration| Figure { label, value: 100.0 * cpu.div_duration_f64(self.elapsed) };
        let mut figures = vec![self.rate(self.records, self.elapsed)];
        if !self.broker_pids.is_empty() {
            figures.extend([
                self.cost(),
                resident(self.broker_pids)?,
                share("broker CPU, % of a core", self.broker_cpu),
            ]);
        }
        figures.push(share("load generator CPU, % of a core", self.load_cpu));
        Ok(figures)
    }

    /// The brokers' time so far, and our own.
    fn cpu(&self) -> Result<(Duration, Duration)> {
        Ok((Usage::of_all(self.broker_pids)?.cpu, Usage::of(std::process::id())?.cpu))
    }

    fn rate(&self, records: u64, elapsed: Duration) -> Figure {
        match self.workload.goal {
            Goal::ByteRate => Figure { label: "MB/s", value: self.bytes(records) / MB / elapsed.as_secs_f64() },
            Goal::TransactionRate => Figure {
                label: "transactions/s",
                value: (records / TRANSACTION_RECORDS) as f64 / elapsed.as_secs_f64(),
            },
            _ => Figure { label: "records/s", value: records as f64 / elapsed.as_secs_f64() },
        }
    }

    fn cost(&self) -> Figure {
        let (records, cpu) = (self.records, self.broker_cpu);
        match self.workload.goal {
            Goal::ByteRate => {
                Figure { label: "broker CPU, s per GB", value: cpu.as_secs_f64() / (self.bytes(records) / GB) }
            }
            _ => Figure { label: "broker CPU, µs per record", value: cpu.as_micros() as f64 / records as f64 },
        }
    }

    fn bytes(&self, records: u64) -> f64 {
        records as f64 * self.workload.shape.record_bytes as f64
    }
}

pub fn resident(pids: &[u32]) -> Result<Figure> {
    Ok(Figure { label: "broker resident memory, MB", value: Usage::of_all(pids)?.resident_bytes as f64 / MB })
}
