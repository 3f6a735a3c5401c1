//! How long consumers take to catch up from far behind while writes go on, and what that does to the writes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::latency::acknowledgement_p99;
use super::meter::Meter;
use super::spent::{Spent, rate};
use super::stored::{evict, fill};
use super::{GB, PROGRESS_INTERVAL, Trial, audit};
use crate::broker::Target;
use crate::interrupt::sleep;
use crate::load::{Generator, Load};
use crate::report::{Figure, Findings};

const CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// Consumers have caught up once what they lack is less than this much of the load.
const CAUGHT_UP_S: f64 = 0.1;

pub fn measure(trial: &Trial, target: &Target, stored_gb: f64, requests_per_s: u32) -> Result<Findings> {
    let (shape, backlog_bytes) = (&trial.workload.shape, (stored_gb * trial.scale * GB) as u64);
    let spare_bytes = trial.room_beside(backlog_bytes)?;
    let (mut generator, mut findings) = (trial.connect(target)?, Findings::default());
    generator.begin_schedule(requests_per_s)?;
    findings.caveats.extend(Meter::warm_up(trial, target).run(&mut generator, spare_bytes / 3)?);
    generator.end_schedule()?;
    fill(&mut generator, backlog_bytes)?;
    eprintln!("  waiting {} s, and emptying the caches", trial.cache_age.as_secs());
    sleep(trial.cache_age)?;
    evict(target)?;

    let records_per_s = f64::from(requests_per_s) * (shape.batches_per_request * shape.records_per_batch) as f64;
    let (read_before, mut spent) = (generator.completed_records(), Spent::default());
    generator.set_lag(Duration::ZERO);
    generator.begin_schedule(requests_per_s)?;
    spent.on(target, || catch_up(&mut generator, (records_per_s * CAUGHT_UP_S) as u64, trial.max_bytes))?;
    let read = generator.completed_records() - read_before;
    findings.figures = vec![
        Figure { label: "seconds to catch up", value: spent.elapsed.as_secs_f64() },
        rate(trial.workload, read, spent.elapsed),
        acknowledgement_p99(&generator.end_schedule()?),
    ];
    findings.figures.extend(spent.costs(trial.workload, target, read)?);
    findings.figures.extend(spent.device_reads(target, read as f64 * generator.sent_bytes_per_record()));
    audit(generator)?;
    Ok(findings)
}

fn catch_up(generator: &mut Generator, slack_records: u64, max_bytes: u64) -> Result<()> {
    let (record_bytes, mut shown_at) = (generator.sent_bytes_per_record(), Instant::now());
    loop {
        generator.run_until(Instant::now() + CHECK_INTERVAL, u64::MAX)?;
        let unread = generator.acknowledged_records() - generator.completed_records();
        if unread <= slack_records {
            return Ok(());
        }
        let unread_gb = unread as f64 * record_bytes / GB;
        ensure!(
            generator.acknowledged_records() as f64 * record_bytes < max_bytes as f64,
            "the consumers were still {unread_gb:.1} GB behind when the room ran out; raise --max-gb"
        );
        if shown_at.elapsed() >= PROGRESS_INTERVAL {
            eprintln!("  {unread_gb:.1} GB behind");
            shown_at = Instant::now();
        }
    }
}
