//! Runs the class behind `kafka-producer-perf-test.sh`, with the producer's default settings.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::thread::sched_getaffinity;

use super::{Kafka, Process};
use crate::host::Usage;
use crate::interrupt;

/// The heap that the script gives it.
const HEAP: &str = "-Xmx512M";
const PAYLOAD_FILE: &str = "payloads";
/// With `--record-size` the tool spends most of its core on drawing random letters.
const PAYLOADS: usize = 1000;

pub struct JavaProducer<'a> {
    pub address: &'a str,
    pub topic: &'a str,
    /// The first half warms the producer's own JVM.
    pub records: u64,
    pub record_bytes: usize,
}

impl JavaProducer<'_> {
    /// Runs on this thread's cores until all are acknowledged. Returns the second half's records a second, and the
    /// tool's CPU time.
    pub fn run(&self, kafka: &Kafka) -> Result<(f64, Duration)> {
        let folder = tempfile::tempdir().context("cannot create a folder for the Java producer")?;
        let payload = |_| (0..self.record_bytes).map(|_| fastrand::alphanumeric()).chain(['\n']);
        fs::write(folder.path().join(PAYLOAD_FILE), (0..PAYLOADS).flat_map(payload).collect::<String>())?;
        let mut command = kafka.java(&[HEAP, "-Duser.language=en"], &["org.apache.kafka.tools.ProducerPerformance"]);
        command.args(["--bootstrap-server", self.address, "--topic", self.topic, "--payload-file", PAYLOAD_FILE]);
        command.args(["--throughput", "-1", "--num-records", &self.records.to_string()]);
        command.args(["--warmup-records", &(self.records / 2).to_string()]);
        let mut tool = Process::spawn(command, folder.path(), sched_getaffinity(None)?, None)?;
        let outcome = follow(&mut tool).and_then(|cpu| Ok((steady_rate(&tool.output(), self.records)?, cpu)));
        outcome.map_err(|error| tool.explain("the Java producer", error))
    }
}

/// Passes the tool's progress on until it ends. Returns its CPU time.
fn follow(tool: &mut Process) -> Result<Duration> {
    let mut shown_lines = 0;
    loop {
        interrupt::sleep(interrupt::CHECK_INTERVAL)?;
        let cpu = Usage::of(tool.pid())?.cpu;
        for line in tool.output().lines().skip(shown_lines) {
            eprintln!("  {line}");
            shown_lines += 1;
        }
        if tool.exit_status()?.is_some() {
            return tool.wait_for_success().map(|()| cpu);
        }
    }
}

fn steady_rate(output: &str, records: u64) -> Result<f64> {
    let mut summaries = output.lines().filter(|line| line.ends_with("99.9th."));
    // It counts acknowledged records only, and exits with success whatever their number.
    let total = summaries.next().context("it printed no summary")?;
    ensure!(
        total.starts_with(&format!("{records} records sent")),
        "not all of its {records} records were acknowledged"
    );
    let rate = summaries.next().and_then(|line| line.split(", ").nth(1)?.split(' ').next()?.parse().ok());
    rate.context("it printed no steady rate")
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "\
7 records sent, 1.4 records/sec (0.00 MB/sec), 1.0 ms avg latency, 2.0 ms max latency.
10 records sent, 2.000000 records/sec (0.00 MB/sec), 1 ms 99th, 2 ms 99.9th.
5 steady state records sent, 3.500000 records/sec (0.00 MB/sec), 1 ms 99th, 2 ms 99.9th.
";

    #[test]
    fn steady_rate_counts_only_if_every_record_was_acknowledged() {
        assert_eq!(steady_rate(OUTPUT, 10).unwrap(), 3.5);
        assert!(steady_rate(OUTPUT, 11).is_err());
    }
}
