//! Samples a cluster under a steady mixed load, and looks for growth.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use penstock_bench::Usage;

use super::{Fleet, Stage};
use crate::judge::{Sample, trends};
use crate::load::MixedLoad;
use crate::rig::{Broker, Disk};
use crate::wait::{self, PATIENCE};

const DISK_BYTES: u64 = 768 << 20;
const MOST_SAMPLES: u32 = 180;
const READINGS_IN_A_SAMPLE: u32 = 20;
const SHORTEST_INTERVAL_SECONDS: u32 = 4;

pub fn run(stage: &Stage, seconds: u32, rng: &mut Rng) -> Result<()> {
    let mut fleet = Fleet::launch(stage, DISK_BYTES)?;
    let mut load = MixedLoad::begin(&stage.bootstrap, rng)?;
    let samples = take_samples(&mut fleet, &load, seconds);
    load.crew.successes().iter().for_each(|(name, count)| println!("{count:>10} successes: {name}"));
    // A dead broker explains a failed client, and a failed client explains missing samples.
    let stopped = load.crew.stop();
    let samples = fleet.ensure_alive().and(stopped).and(samples)?;
    let trends = trends(&samples[samples.len() / 3..])?;
    trends.iter().for_each(|trend| println!("{trend}"));
    let growing: Vec<_> = trends.iter().filter(|trend| !trend.is_flat()).map(|trend| trend.name).collect();
    ensure!(growing.is_empty(), "not flat: {}", growing.join(", "));
    Ok(())
}

fn take_samples(fleet: &mut Fleet, load: &MixedLoad, seconds: u32) -> Result<Vec<Sample>> {
    let count = (seconds / SHORTEST_INTERVAL_SECONDS).min(MOST_SAMPLES);
    let interval = Duration::from_secs(seconds.into()) / count;
    let began = Instant::now();
    let mut advances: Vec<_> = load.crew.successes().into_iter().map(|_| (0, began)).collect();
    let mut samples = Vec::new();
    println!("seconds  resident MB  descriptors  disk MB  p99 ms");
    for _ in 0..count {
        let sample @ Sample { resident_mb, descriptors, disk_mb, p99_ms } = sample(fleet, load, interval)?;
        for ((name, successes), (known, since)) in load.crew.successes().into_iter().zip(&mut advances) {
            if successes > *known {
                (*known, *since) = (successes, Instant::now());
            }
            ensure!(since.elapsed() < PATIENCE, "client {name} has got nowhere for {PATIENCE:?}");
        }
        println!(
            "{:7}  {resident_mb:11.1}  {descriptors:11.0}  {disk_mb:7.1}  {p99_ms:6.1}",
            began.elapsed().as_secs()
        );
        samples.push(sample);
    }
    ensure!(advances.iter().all(|&(successes, _)| successes > 0), "too little was checked: a client got nowhere");
    Ok(samples)
}

/// Descriptors and disk use swing within seconds, so a sample is the mean of many readings.
fn sample(fleet: &mut Fleet, load: &MixedLoad, interval: Duration) -> Result<Sample> {
    let pids = fleet.brokers.iter().map(Broker::pid).collect::<Result<Vec<_>>>()?;
    let (mut resident_bytes, mut descriptors, mut disk_bytes) = (0, 0, 0);
    for _ in 0..READINGS_IN_A_SAMPLE {
        wait::during(interval / READINGS_IN_A_SAMPLE, || {
            ensure!(!load.crew.has_anyone_quit(), "a client has quit");
            fleet.ensure_alive()
        })?;
        resident_bytes += Usage::of_all(&pids)?.resident_bytes;
        disk_bytes += fleet.disks.iter().map(Disk::used_bytes).sum::<Result<u64>>()?;
        for pid in &pids {
            descriptors += fs::read_dir(format!("/proc/{pid}/fd"))?.count() as u64;
        }
    }
    let mean = |sum: u64| sum as f64 / f64::from(READINGS_IN_A_SAMPLE);
    Ok(Sample {
        resident_mb: mean(resident_bytes) / 1e6,
        descriptors: mean(descriptors),
        disk_mb: mean(disk_bytes) / 1e6,
        p99_ms: load.take_p99().context("no keyed record was acknowledged between two samples")?.as_secs_f64() * 1e3,
    })
}
