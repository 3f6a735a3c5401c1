//! The time, CPU and disk traffic that a stretch of work took, and the figures that relate them to its records.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{GB, MB};
use crate::broker::Target;
use crate::host::{Device, Traffic, Usage};
use crate::report::Figure;
use crate::workload::{TRANSACTION_RECORDS, Unit, Workload};

#[derive(Default)]
pub struct Spent {
    pub elapsed: Duration,
    pub load_cpu: Duration,
    broker_cpu: Duration,
    device: Traffic,
}

impl Spent {
    /// Adds what `work` takes, also if it fails.
    pub fn on<T>(&mut self, target: &Target, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (before, began) = (Self::so_far(target)?, Instant::now());
        let outcome = work();
        self.elapsed += began.elapsed();
        let after = Self::so_far(target)?;
        self.load_cpu += after.load_cpu.saturating_sub(before.load_cpu);
        self.broker_cpu += after.broker_cpu.saturating_sub(before.broker_cpu);
        self.device.read_bytes += after.device.read_bytes.saturating_sub(before.device.read_bytes);
        self.device.written_bytes += after.device.written_bytes.saturating_sub(before.device.written_bytes);
        outcome
    }

    fn so_far(target: &Target) -> Result<Self> {
        Ok(Self {
            elapsed: Duration::ZERO,
            load_cpu: Usage::of(std::process::id())?.cpu,
            broker_cpu: Usage::of_all(&target.pids)?.cpu,
            device: target.device.as_ref().map(Device::traffic).transpose()?.unwrap_or_default(),
        })
    }

    /// CPU and memory. The brokers' are known only if we launched them.
    pub fn costs(&self, workload: &Workload, target: &Target, records: u64) -> Result<Vec<Figure>> {
        let share = |label, cpu: Duration| Figure { label, value: 100.0 * cpu.div_duration_f64(self.elapsed) };
        let cpu_s = self.broker_cpu.as_secs_f64();
        let cost = match workload.unit {
            Unit::Bytes => Figure { label: "broker CPU, s per GB", value: cpu_s / value_bytes(workload, records) * GB },
            _ => Figure { label: "broker CPU, µs per record", value: cpu_s * 1e6 / records as f64 },
        };
        let mut figures = Vec::new();
        if target.is_launched() {
            figures.extend([cost, resident(target)?, share("broker CPU, % of a core", self.broker_cpu)]);
        }
        figures.push(share("load generator CPU, % of a core", self.load_cpu));
        Ok(figures)
    }

    pub fn device_writes(&self, target: &Target, produced_bytes: f64) -> Option<Figure> {
        let value = self.device.written_bytes as f64 / produced_bytes;
        target.device.is_some().then_some(Figure { label: "device bytes per produced byte", value })
    }

    pub fn device_reads(&self, target: &Target, fetched_bytes: f64) -> Option<Figure> {
        let value = self.device.read_bytes as f64 / fetched_bytes;
        target.device.is_some().then_some(Figure { label: "device bytes read per fetched byte", value })
    }
}

pub fn rate(workload: &Workload, records: u64, elapsed: Duration) -> Figure {
    let (label, amount) = match workload.unit {
        Unit::Records => ("records/s", records as f64),
        Unit::Bytes => ("MB/s", value_bytes(workload, records) / MB),
        Unit::Transactions => ("transactions/s", (records / TRANSACTION_RECORDS) as f64),
    };
    Figure { label, value: amount / elapsed.as_secs_f64() }
}

pub fn resident(target: &Target) -> Result<Figure> {
    Ok(Figure { label: "broker resident memory, MB", value: Usage::of_all(&target.pids)?.resident_bytes as f64 / MB })
}

fn value_bytes(workload: &Workload, records: u64) -> f64 {
    records as f64 * workload.shape.record_bytes as f64
}
