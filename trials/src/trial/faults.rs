//! Rounds of faults in a cluster of three. After each, the cluster must heal and every record must be accounted for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use rustix::process::Signal;

use super::audit::Audit;
use super::{Fleet, Stage};
use crate::load::{Pace, Round, wait_until_healthy};
use crate::rig::{Host, Network};
use crate::schedule::{Fault, Kind, Schedule, Step};
use crate::wait;

const DISK_BYTES: u64 = 768 << 20;
const STEPS_IN_A_ROUND: usize = 6;
/// Bursts that are large enough for the direct path, and rare enough for a small disk.
const BULK: Pace = Pace { records: 160, record_bytes: 64 << 10, pause: Duration::from_secs(5) };

pub fn run(stage: &Stage, seconds: u32, chosen: &[Kind], rng: &mut Rng) -> Result<()> {
    let kinds = if chosen.is_empty() { Kind::value_variants() } else { chosen };
    let mut schedule = Schedule::new(rng.u64(..), kinds);
    let mut saboteur = Saboteur {
        fleet: Fleet::launch(stage, DISK_BYTES)?,
        network: &stage.network,
        began: Instant::now(),
        active: Vec::new(),
        injected: kinds.iter().map(|&kind| (kind, 0)).collect(),
    };
    let mut audit = Audit::new(stage.scratch);
    for number in 1.. {
        let round = Round::begin(&stage.bootstrap, number, Some(BULK), rng)?;
        let course = saboteur.play_round(&round, &mut schedule, &stage.bootstrap);
        let verdict = audit.close(round, course);
        verdict.and(saboteur.watch())?;
        saboteur.log(&format!("no anomaly after round {number}: {}", audit.tally));
        if saboteur.began.elapsed().as_secs() >= seconds.into() {
            break;
        }
    }
    println!("faults: {:?}", saboteur.injected);
    ensure!(
        saboteur.injected.values().all(|&count| count > 0),
        "too little was checked: a fault never came; run longer"
    );
    audit.tally.ensure_enough()
}

struct Saboteur<'a> {
    fleet: Fleet<'a>,
    network: &'a Network,
    began: Instant,
    /// Oldest first.
    active: Vec<Fault>,
    injected: BTreeMap<Kind, usize>,
}

impl Saboteur<'_> {
    fn play_round(&mut self, round: &Round, schedule: &mut Schedule, bootstrap: &str) -> Result<()> {
        round.crew.wait_for_progress(|| self.watch())?;
        (0..STEPS_IN_A_ROUND).try_for_each(|_| self.play(schedule.next_step()))?;
        wait_until_healthy(bootstrap, || self.watch())?;
        round.crew.wait_for_progress(|| self.watch())
    }

    fn play(&mut self, Step { faults, stagger, hold, rest }: Step) -> Result<()> {
        for (kind, fault) in faults {
            if !self.active.is_empty() {
                wait::during(stagger, || self.watch())?;
            }
            *self.injected.entry(kind).or_default() += 1;
            self.inject(fault)?;
        }
        wait::during(hold, || self.watch())?;
        while !self.active.is_empty() {
            self.lift_oldest()?;
            wait::during(if self.active.is_empty() { rest } else { stagger }, || self.watch())?;
        }
        Ok(())
    }

    fn inject(&mut self, fault: Fault) -> Result<()> {
        self.log(&fault.to_string());
        self.active.push(fault.clone());
        match fault {
            Fault::Kill(nodes) => {
                self.signal(&nodes, Signal::KILL)?;
                nodes.iter().try_for_each(|node| self.fleet.brokers[node - 1].bury())
            }
            Fault::Pause(nodes) => self.signal(&nodes, Signal::STOP),
            Fault::Fill(_) => self.watch(),
            Fault::Drop(_) => self.set_firewalls(),
        }
    }

    fn lift_oldest(&mut self) -> Result<()> {
        let fault = self.active.remove(0);
        self.log(&format!("end of {fault}"));
        match fault {
            Fault::Kill(nodes) => nodes.iter().try_for_each(|node| self.fleet.brokers[node - 1].start()),
            Fault::Pause(nodes) => self.signal(&nodes, Signal::CONT),
            Fault::Fill(nodes) => nodes.iter().try_for_each(|node| self.fleet.disks[node - 1].free()),
            Fault::Drop(_) => self.set_firewalls(),
        }
    }

    /// Keeps full disks full, and fails if a broker has ended.
    fn watch(&mut self) -> Result<()> {
        for fault in &self.active {
            if let Fault::Fill(nodes) = fault {
                nodes.iter().try_for_each(|node| self.fleet.disks[node - 1].fill())?;
            }
        }
        self.fleet.ensure_alive()
    }

    fn signal(&mut self, nodes: &[Host], signal: Signal) -> Result<()> {
        nodes.iter().try_for_each(|node| self.fleet.brokers[node - 1].signal(signal))
    }

    fn set_firewalls(&self) -> Result<()> {
        let pairs = self.active.iter().flat_map(|fault| if let Fault::Drop(pairs) = fault { &pairs[..] } else { &[] });
        self.network.drop_only(&pairs.copied().collect::<Vec<_>>())
    }

    fn log(&self, event: &str) {
        println!("{:7.1} s  {event}", self.began.elapsed().as_secs_f64());
    }
}
