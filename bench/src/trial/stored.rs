//! What a broker does with much data at rest: restarting after `kill -9`, and reading it from the disk.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::spent::{Spent, rate};
use super::{GB, PROGRESS_INTERVAL, Trial, audit};
use crate::broker::{Fleet, Target};
use crate::client::PATIENCE;
use crate::host;
use crate::load::{Books, Generator, Load};
use crate::report::{Figure, Findings};

pub const RESTART_LABEL: &str = "seconds to restart after kill -9";

pub fn measure_replay(trial: &Trial, fleet: &mut Fleet, stored_gb: f64) -> Result<Findings> {
    let stored_bytes = (stored_gb * trial.scale * GB) as u64;
    trial.room_beside(stored_bytes)?;
    let books = [store(trial, &fleet.target(), stored_bytes)?];
    // It comes first, since nothing else empties a cache that the broker keeps in its own memory.
    let restart = Figure { label: RESTART_LABEL, value: restart_s(fleet, &books)? };
    let (target, [books]) = (&fleet.target(), &books);

    eprintln!("  reading for {} s, as a warm-up", trial.warm_up.as_secs());
    let began = Instant::now();
    while began.elapsed() < trial.warm_up {
        books.readers(&mut target.connect()?)?.finish()?;
    }
    evict(target)?;
    let (readers, mut spent) = (books.readers(&mut target.connect()?)?, Spent::default());
    let fetched_bytes = books.records() as f64 * readers.sent_bytes_per_record();
    spent.on(target, || audit(readers))?;
    let mut figures = vec![rate(trial.workload, books.records(), spent.elapsed), restart];
    figures.extend(spent.costs(trial.workload, target, books.records())?);
    figures.extend(spent.device_reads(target, fetched_bytes));
    Ok(Findings::of(figures))
}

pub fn measure_restarts(trial: &Trial, fleet: &mut Fleet, stored_gb: f64) -> Result<Findings> {
    let stored_bytes = (stored_gb * trial.scale * GB) as u64;
    trial.room_beside(stored_bytes)?;
    let mut books = vec![store(trial, &fleet.target(), stored_bytes / 10)?];
    let small_s = restart_s(fleet, &books)?;
    books.push(store(trial, &fleet.target(), stored_bytes / 10 * 9)?);
    let large_s = restart_s(fleet, &books)?;
    audit_all(&fleet.target(), &books)?;
    Ok(Findings::of(vec![
        Figure { label: "seconds to restart with a tenth stored", value: small_s },
        Figure { label: "seconds to restart with all stored", value: large_s },
        Figure { label: "all / a tenth", value: large_s / small_s },
    ]))
}

fn store(trial: &Trial, target: &Target, bytes: u64) -> Result<Books> {
    let mut generator = trial.connect(target)?;
    fill(&mut generator, bytes)?;
    generator.into_books()
}

/// Stops the consumers, and writes this much more.
pub fn fill(generator: &mut Generator, bytes: u64) -> Result<()> {
    let (record_bytes, first) = (generator.sent_bytes_per_record(), generator.acknowledged_records());
    let last = first + (bytes as f64 / record_bytes).ceil() as u64;
    generator.set_lag(Duration::MAX);
    let mut progress = (Instant::now(), first);
    while generator.acknowledged_records() < last {
        generator.run_until(Instant::now() + PROGRESS_INTERVAL, last)?;
        let written = generator.acknowledged_records();
        if written > progress.1 {
            progress = (Instant::now(), written);
        }
        ensure!(progress.0.elapsed() < PATIENCE, "the broker has stopped answering writes");
        eprintln!("  {:.1} of {:.1} GB written", (written - first) as f64 * record_bytes / GB, bytes as f64 / GB);
    }
    generator.settle_producers()
}

/// The caches of a cluster that we did not launch are out of reach.
pub fn evict(target: &Target) -> Result<()> {
    target.folder.as_deref().map_or(Ok(()), host::evict)
}

/// The time from the broker's death until it serves every partition again.
pub fn restart_s(fleet: &mut Fleet, books: &[Books]) -> Result<f64> {
    eprintln!("  kill -9, and a restart");
    let died_at = fleet.crash()?;
    let mut cluster = fleet.target().connect()?;
    books.iter().try_for_each(|books| books.wait_until_served(&mut cluster))?;
    Ok(died_at.elapsed().as_secs_f64())
}

pub fn audit_all(target: &Target, books: &[Books]) -> Result<()> {
    eprintln!("  reading everything back");
    let records = books.iter().map(|books| books.readers(&mut target.connect()?)?.finish()).sum::<Result<u64>>()?;
    eprintln!("  records acknowledged, stored and read: {records} each");
    Ok(())
}
