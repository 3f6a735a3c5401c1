//! How long the broker takes to compact one large partition, and what that does to its other clients.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{GB, MB, Trial, slowest_write};
use crate::broker::Target;
use crate::client::{Cluster, Connection, Topic};
use crate::host::Usage;
use crate::interrupt;
use crate::load::Keys;
use crate::report::{Figure, Findings};

const KEYS: u32 = 10_000_000;
const WARM_UP_DIVISOR: u32 = 5;
const GIVE_UP_AFTER: Duration = Duration::from_secs(900);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Room for the record in the open segment, and for empty batches that a broker keeps.
const SLACK_BYTES: u64 = 4096;
/// Longer than a change of config takes to reach a partition, and than the `segment.ms` that closes its segment.
const ROLL_PAUSE: Duration = Duration::from_secs(3);

pub fn measure(trial: &Trial, target: &Target) -> Result<Findings> {
    let keys = (f64::from(KEYS) * trial.scale) as u32;
    if !trial.warm_up.is_zero() {
        compact(trial, target, keys / WARM_UP_DIVISOR)?;
    }
    Ok(Findings::of(compact(trial, target, keys)?))
}

fn compact(trial: &Trial, target: &Target, key_count: u32) -> Result<Vec<Figure>> {
    let (mut cluster, mut connection) = (target.connect()?, Connection::open(target.bootstrap())?);
    let (topic, keys) = (trial.create_served_topic(target, 1)?, Keys::draw(key_count, &trial.workload.shape));
    eprintln!("  writing {key_count} keys twice");
    let compacted_bytes = keys.write(&mut connection, &topic)?;
    // No broker compacts its open segment.
    cluster.configure_topic(&topic.name, &[("segment.ms", "1000")])?;
    thread::sleep(ROLL_PAUSE);
    keys.write_another(&mut connection, &topic)?;
    eprintln!("  compacting {:.2} GB", cluster.stored_bytes(&topic.name)? as f64 / GB);

    let (pids, mut bystander) = (&target.pids, trial.bystander(target)?);
    let (cpu_before, began) = (Usage::of_all(pids)?.cpu, Instant::now());
    cluster.configure_topic(&topic.name, &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")])?;
    let (peak_bytes, slowest) = bystander.during(|| wait_for_size(&mut cluster, &topic, compacted_bytes, pids))?;
    let (time, cpu) = (began.elapsed(), Usage::of_all(pids)?.cpu.saturating_sub(cpu_before));
    keys.audit(&mut connection, &topic)?;
    eprintln!("  the last record of each key is left, and no other");
    let mut figures = vec![Figure { label: "seconds to compact", value: time.as_secs_f64() }, slowest_write(slowest)];
    if target.is_launched() {
        figures.push(Figure { label: "broker CPU, s", value: cpu.as_secs_f64() });
        figures.push(Figure { label: "broker resident memory at most, MB", value: peak_bytes as f64 / MB });
    }
    Ok(figures)
}

/// Returns the most memory that the broker held meanwhile.
fn wait_for_size(cluster: &mut Cluster, topic: &Topic, size_bytes: u64, pids: &[u32]) -> Result<u64> {
    let (began, mut peak_bytes) = (Instant::now(), 0);
    loop {
        peak_bytes = peak_bytes.max(Usage::of_all(pids)?.resident_bytes);
        let stored_bytes = cluster.stored_bytes(&topic.name)?;
        if stored_bytes <= size_bytes + SLACK_BYTES {
            return Ok(peak_bytes);
        }
        ensure!(began.elapsed() < GIVE_UP_AFTER, "the partition still has {stored_bytes} bytes, not {size_bytes}");
        interrupt::check()?;
        thread::sleep(POLL_INTERVAL);
    }
}
