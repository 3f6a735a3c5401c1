//! What each node uses with many partitions and no client.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Findings, MB, Trial};
use crate::broker::Fleet;
use crate::client::Cluster;
use crate::host::Usage;
use crate::interrupt;
use crate::load::{Generator, Load};
use crate::report::{Figure, rounded};
use crate::workload::{CLUSTER_NODES, Shape};

/// Kafka's controller refuses to create 10,000 partitions in one request.
const PARTITIONS_PER_TOPIC: usize = 1000;

const WINDOW: Duration = Duration::from_secs(10);
/// Penstock moves a partition's last records to a segment about a minute after they came. Any calm before that is false.
const WINDOWS_MIN: usize = 9;
/// Two windows are level if they differ by no more than this share, plus a few clock ticks.
const LEVEL_SHARE: f64 = 0.1;
const LEVEL_SLACK_PERCENT: f64 = 0.5;

const CPU_LABELS: [&str; CLUSTER_NODES] =
    ["node 1 CPU, % of a core", "node 2 CPU, % of a core", "node 3 CPU, % of a core"];
const MEMORY_LABELS: [&str; CLUSTER_NODES] =
    ["node 1 resident memory, MB", "node 2 resident memory, MB", "node 3 resident memory, MB"];

pub fn measure(trial: &Trial, fleet: &Fleet) -> Result<Findings> {
    populate(trial, fleet)?;
    let pids = fleet.pids();
    let caveats = settle(&pids, trial.settle_max)?.into_iter().collect();
    eprintln!("  measuring for {} s", trial.duration.as_secs());
    let cpu = CPU_LABELS.into_iter().zip(cpu_percent(&pids, trial.duration)?);
    let mut figures: Vec<_> = cpu.map(|(label, value)| Figure { label, value }).collect();
    for (label, &pid) in MEMORY_LABELS.into_iter().zip(&pids) {
        figures.push(Figure { label, value: Usage::of(pid)?.resident_bytes as f64 / MB });
    }
    // A node that had died would look very cheap.
    fleet.addresses().into_iter().try_for_each(|address| Cluster::connect(address)?.wait_for_brokers(pids.len()))?;
    Ok(Findings { figures, caveats })
}

fn populate(trial: &Trial, fleet: &Fleet) -> Result<()> {
    let all = trial.workload.shape.partitions;
    for created in (0..all).step_by(PARTITIONS_PER_TOPIC) {
        let shape = Shape { partitions: PARTITIONS_PER_TOPIC.min(all - created), ..trial.workload.shape };
        let topic = trial.create_healthy_topic(fleet, shape.partitions)?;
        let mut generator = Generator::connect(&mut fleet.connect()?, &topic, &shape)?;
        generator.produce_once()?;
        let records = generator.finish()?;
        ensure!(records == shape.partitions as u64, "{} partitions took {records} records", shape.partitions);
        eprintln!("  {} of {all} partitions hold a record", created + shape.partitions);
    }
    Ok(())
}

/// Waits for the nodes' CPU use to level off. Returns a caveat if `longest` passed first.
fn settle(pids: &[u32], longest: Duration) -> Result<Option<String>> {
    let (began, mut windows) = (Instant::now(), Vec::new());
    while !has_settled(&windows) {
        if began.elapsed() + WINDOW > longest {
            sleep(longest.saturating_sub(began.elapsed()))?;
            return Ok(Some(format!("the nodes had not settled after {} s; see --settle-seconds", longest.as_secs())));
        }
        let percent = cpu_percent(pids, WINDOW)?.iter().sum();
        eprintln!("  settling, {} s: the nodes use {}% of a core", began.elapsed().as_secs(), rounded(percent));
        windows.push(percent);
    }
    Ok(None)
}

/// Whether the last window is level with the quietest before it. Below, use is still falling; above, work is going on.
fn has_settled(windows_percent: &[f64]) -> bool {
    let Some((last, earlier)) = windows_percent.split_last() else { return false };
    let quietest = earlier.iter().copied().fold(f64::INFINITY, f64::min);
    windows_percent.len() >= WINDOWS_MIN && (last - quietest).abs() <= quietest * LEVEL_SHARE + LEVEL_SLACK_PERCENT
}

/// Each process's share of a core over the coming `duration`.
fn cpu_percent(pids: &[u32], duration: Duration) -> Result<Vec<f64>> {
    let sample = || pids.iter().map(|&pid| Ok(Usage::of(pid)?.cpu)).collect::<Result<Vec<_>>>();
    let (began, before) = (Instant::now(), sample()?);
    sleep(duration)?;
    let (elapsed, after) = (began.elapsed(), sample()?);
    let percent = |(after, before): (Duration, _)| 100.0 * after.saturating_sub(before).div_duration_f64(elapsed);
    Ok(after.into_iter().zip(before).map(percent).collect())
}

fn sleep(duration: Duration) -> Result<()> {
    let began = Instant::now();
    while let Some(left) = duration.checked_sub(began.elapsed()) {
        interrupt::check()?;
        thread::sleep(left.min(interrupt::CHECK_INTERVAL));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calm_in_the_first_minute_is_not_settled() {
        assert!(!has_settled(&[2.0; 6]));
        assert!(has_settled(&[2.0; 9]));
    }

    #[test]
    fn falling_use_is_not_settled() {
        assert!(!has_settled(&[90.0, 80.0, 70.0, 60.0, 50.0, 40.0, 30.0, 20.0, 10.0]));
        assert!(has_settled(&[90.0, 80.0, 70.0, 60.0, 50.0, 40.0, 30.0, 10.0, 10.5]));
    }

    #[test]
    fn steady_late_work_is_not_settled() {
        assert!(!has_settled(&[2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 40.0, 40.0, 40.0]));
    }
}
