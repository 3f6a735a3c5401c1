//! Cuts one node's power under load, and restarts it from what its disk held.
//!
//! The broker is killed just before the copy is taken. It cannot answer anyone after that, so every acknowledgement
//! and every read that a client ever got from it must hold in the copy. The clients live on, and retry.

use std::fs::{self, File};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use penstock_bench::Penstock;
use rustix::fs::syncfs;
use rustix::process::Signal;

use super::Stage;
use super::audit::Audit;
use crate::load::{Pace, Round, wait_until_healthy};
use crate::rig::{Broker, Drive, FileSystem, Host};
use crate::wait;

const NODE: Host = 1;
const DISK_BYTES: u64 = 1280 << 20;
/// Up to 70 MB/s, where the direct path begins at 32 MB/s.
const BULK: Pace = Pace { records: 16, record_bytes: 64 << 10, pause: Duration::from_millis(15) };
const DIRECT_BYTES: &str = "penstock_batches_direct_bytes_total";
/// A cut counts as a test of the direct path if that was used in the last stretch before it.
const STRETCH: Duration = Duration::from_millis(50);
const MOST_STRETCHES: usize = 60;

pub fn run(stage: &Stage, cuts: usize, file_systems: &[FileSystem], rng: &mut Rng) -> Result<()> {
    let each = cuts.div_ceil(file_systems.len());
    ensure!(each >= 2, "each file system needs two cuts, one of them under bulk load; raise --cuts");
    for &file_system in file_systems {
        run_on(stage, file_system, each, rng).with_context(|| format!("on {file_system:?}"))?;
        fs::remove_dir_all(stage.scratch.join(format!("node-{NODE}")))?;
    }
    Ok(())
}

fn run_on(stage: &Stage, file_system: FileSystem, cuts: usize, rng: &mut Rng) -> Result<()> {
    let drive = Drive::create(&Broker::mount_point(stage.scratch, NODE), file_system, DISK_BYTES)?;
    let broker = Broker::launch(stage.program, &stage.network, stage.scratch, NODE)?;
    let mut machine = Machine { broker, drive, stage, cuts_while_direct: 0, cuts_in_recovery: 0 };
    wait_until_healthy(&stage.bootstrap, || machine.broker.ensure_alive())?;
    if stage.program.name() != Penstock::NAME {
        // Kafka's formatter does not flush, and the trial is of records.
        syncfs(File::open(Broker::mount_point(stage.scratch, NODE))?)?;
    }
    let mut audit = Audit::new(stage.scratch);
    for number in 1..=cuts {
        let bulk = (number % 2 == 0).then_some(BULK);
        let round = Round::begin(&stage.bootstrap, number, bulk, rng)?;
        let course = machine.play_round(&round, bulk.is_some(), rng);
        audit.close(round, course).and(machine.broker.ensure_alive())?;
        println!("{file_system:?}: no anomaly after cut {number}: {}", audit.tally);
    }
    let Machine { cuts_while_direct, cuts_in_recovery, .. } = machine;
    println!(
        "{file_system:?}: {cuts_while_direct} of {cuts} cuts met the direct path; {cuts_in_recovery} more met a start"
    );
    ensure!(
        cuts_while_direct >= (cuts / 2).div_ceil(2) || !machine.has_direct_path(),
        "too little was checked: under half of the bulk cuts met the direct path; use a faster --data-dir"
    );
    audit.tally.ensure_enough()
}

/// The broker goes before its drive does.
struct Machine<'a> {
    broker: Broker<'a>,
    drive: Drive,
    stage: &'a Stage<'a>,
    cuts_while_direct: usize,
    cuts_in_recovery: usize,
}

impl Machine<'_> {
    fn play_round(&mut self, round: &Round, is_bulk: bool, rng: &mut Rng) -> Result<()> {
        round.crew.wait_for_progress(|| self.broker.ensure_alive())?;
        self.run_for(Duration::from_millis(rng.u64(300..2000)))?;
        if is_bulk && self.has_direct_path() {
            self.cuts_while_direct += usize::from(self.wait_for_direct_writes()?);
        }
        // The answer came between two pieces of the broker's work, and the cut should not.
        self.run_for(Duration::from_micros(rng.u64(..20_000)))?;
        self.cut_and_restart()?;
        while rng.u8(..4) == 0 {
            self.run_for(Duration::from_millis(rng.u64(..200)))?;
            self.cut_and_restart()?;
            self.cuts_in_recovery += 1;
        }
        wait_until_healthy(&self.stage.bootstrap, || self.broker.ensure_alive())?;
        round.crew.wait_for_progress(|| self.broker.ensure_alive())
    }

    fn cut_and_restart(&mut self) -> Result<()> {
        self.drive.cut_power(|| self.broker.signal(Signal::KILL))?;
        self.broker.bury()?;
        self.drive.restore_power()?;
        self.broker.start()
    }

    fn run_for(&mut self, duration: Duration) -> Result<()> {
        wait::during(duration, || self.broker.ensure_alive())
    }

    fn has_direct_path(&self) -> bool {
        self.stage.program.name() == Penstock::NAME
    }

    /// Returns whether they came.
    fn wait_for_direct_writes(&mut self) -> Result<bool> {
        let before = self.broker.metric(DIRECT_BYTES)?;
        for _ in 0..MOST_STRETCHES {
            self.run_for(STRETCH)?;
            if self.broker.metric(DIRECT_BYTES)? > before {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
