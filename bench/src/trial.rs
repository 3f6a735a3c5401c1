//! One workload on one broker: its phases, and the figures that come of them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::host::Usage;
use crate::load::Generator;
use crate::report::{Figure, rounded};
use crate::workload::{Goal, Workload};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const MB: f64 = 1e6;
const GB: f64 = 1e9;

pub struct Trial<'a> {
    pub workload: &'a Workload,
    /// The broker's process, if we launched it.
    pub broker: Option<Launched>,
    pub warm_up: Duration,
    pub duration: Duration,
    pub max_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Launched {
    pub pid: u32,
    pub at: Instant,
}

#[derive(Default)]
pub struct Findings {
    pub figures: Vec<Figure>,
    pub caveats: Vec<String>,
}

/// The counters at one moment.
struct Sample {
    at: Instant,
    completed_records: u64,
    broker: Option<Usage>,
    load: Usage,
}

impl Trial<'_> {
    pub fn run(&self, mut generator: Generator) -> Result<Findings> {
        let findings = match self.workload.goal {
            Goal::RecordRate | Goal::ByteRate => self.measure_rate(&mut generator)?,
            Goal::FirstAcknowledgement => self.measure_start(&mut generator)?,
        };
        let records = generator.finish()?;
        eprintln!("  records acknowledged, stored and read: {records} each");
        Ok(findings)
    }

    fn measure_start(&self, generator: &mut Generator) -> Result<Findings> {
        generator.produce_once()?;
        let end = self.sample(generator)?;
        let time = self.broker.map(|broker| Figure {
            label: "seconds to the first acknowledgement",
            value: (end.at - broker.at).as_secs_f64(),
        });
        Ok(Findings { figures: time.into_iter().chain(end.broker.map(resident)).collect(), caveats: Vec::new() })
    }

    fn measure_rate(&self, generator: &mut Generator) -> Result<Findings> {
        let mut caveats = Vec::new();
        // The warm-up leaves a third of the room to the measurement.
        caveats.extend(self.phase(generator, "warm-up", self.warm_up, self.max_bytes / 3 * 2)?);
        let begin = self.sample(generator)?;
        caveats.extend(self.phase(generator, "measurement", self.duration, self.max_bytes)?);
        let end = self.sample(generator)?;
        ensure!(
            end.completed_records > begin.completed_records,
            "no record was both acknowledged and read in time; raise --seconds"
        );
        Ok(Findings { figures: self.rate_figures(&begin, &end), caveats })
    }

    /// Loads the broker for `duration`. Returns a caveat if the topic reached `max_bytes` first.
    fn phase(
        &self,
        generator: &mut Generator,
        name: &str,
        duration: Duration,
        max_bytes: u64,
    ) -> Result<Option<String>> {
        let max_records = max_bytes / self.workload.shape.record_bytes as u64;
        let began = Instant::now();
        while began.elapsed() < duration {
            let (step_began, records_before) = (Instant::now(), generator.completed_records());
            generator.run_until((step_began + PROGRESS_INTERVAL).min(began + duration), max_records)?;
            let rate = self.rate(generator.completed_records() - records_before, step_began.elapsed());
            let progress = format!("{:.0} of {} s", began.elapsed().as_secs_f64(), duration.as_secs());
            eprintln!("  {name}, {progress}: {} {}", rounded(rate.value), rate.label);
            if generator.acknowledged_records() >= max_records {
                let limit_gb = max_bytes as f64 / GB;
                return Ok(Some(format!(
                    "the {name} ended after {progress}, at {limit_gb:.1} GB; see --max-gb and the free disk space"
                )));
            }
        }
        Ok(None)
    }

    fn sample(&self, generator: &Generator) -> Result<Sample> {
        Ok(Sample {
            at: Instant::now(),
            completed_records: generator.completed_records(),
            broker: self.broker.map(|broker| Usage::of(broker.pid)).transpose()?,
            load: Usage::of(std::process::id())?,
        })
    }

    fn rate_figures(&self, begin: &Sample, end: &Sample) -> Vec<Figure> {
        let (records, elapsed) = (end.completed_records - begin.completed_records, end.at - begin.at);
        let share = |label, cpu: Duration| Figure { label, value: 100.0 * cpu.div_duration_f64(elapsed) };
        let mut figures = vec![self.rate(records, elapsed)];
        if let Some((before, after)) = begin.broker.zip(end.broker) {
            let cpu = after.cpu.saturating_sub(before.cpu);
            figures.extend([self.cost(records, cpu), resident(after), share("broker CPU, % of a core", cpu)]);
        }
        figures.push(share("load generator CPU, % of a core", end.load.cpu.saturating_sub(begin.load.cpu)));
        figures
    }

    fn rate(&self, records: u64, elapsed: Duration) -> Figure {
        match self.workload.goal {
            Goal::ByteRate => Figure { label: "MB/s", value: self.bytes(records) / MB / elapsed.as_secs_f64() },
            _ => Figure { label: "records/s", value: records as f64 / elapsed.as_secs_f64() },
        }
    }

    fn cost(&self, records: u64, cpu: Duration) -> Figure {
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

fn resident(usage: Usage) -> Figure {
    Figure { label: "broker resident memory, MB", value: usage.resident_bytes as f64 / MB }
}
