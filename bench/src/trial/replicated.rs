//! Full load on a cluster for any length of time, through one topic after another, with a count of elections.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use kacrab_protocol::KafkaString;

use super::meter::Meter;
use super::{GB, Trial, audit};
use crate::broker::Target;
use crate::client::{Backoff, Refusal, leader_epoch_sum};
use crate::host::Scratch;
use crate::load::Generator;
use crate::report::{Figure, Findings};

/// A topic's replicas take a third of the room, and a topic begins only while half is free. The difference is for
/// indexes and journals.
const TOPIC_ROOM_DIVISOR: u64 = 3;
const LEFTOVER_ROOM_DIVISOR: u64 = 2;

struct Run<'a> {
    trial: &'a Trial<'a>,
    target: &'a Target,
    scratch: &'a Scratch,
    /// What the nodes took on disk before the first topic.
    empty_bytes: u64,
    elections: i64,
    /// The topics whose load an election broke off.
    unaudited_topics: usize,
    topic_changes: usize,
    paused: Duration,
}

/// One topic's part of the run.
struct Leg {
    topic: KafkaString,
    first_epoch_sum: i64,
    generator: Generator,
}

pub fn measure(trial: &Trial, target: &Target, scratch: &Scratch) -> Result<Findings> {
    let empty_bytes = scratch.used_bytes()?;
    let mut run = Run {
        trial,
        target,
        scratch,
        empty_bytes,
        elections: 0,
        unaudited_topics: 0,
        topic_changes: 0,
        paused: Duration::ZERO,
    };
    let mut measurement = Meter::measurement(trial, target);
    let leg = run.open()?;
    let leg = run.phase(&mut Meter::warm_up(trial, target), leg)?;
    let leg = run.phase(&mut measurement, leg)?;
    let rates = measurement.figures();
    run.close(leg, Ok(()))?;
    let mut figures = if run.unaudited_topics == 0 { rates? } else { Vec::new() };
    figures.push(Figure { label: "elections", value: run.elections as f64 });
    Ok(Findings { caveats: run.caveats(), ..Findings::of(figures) })
}

impl Run<'_> {
    fn phase(&mut self, meter: &mut Meter, mut leg: Leg) -> Result<Leg> {
        let topic_max_bytes = self.trial.max_bytes / TOPIC_ROOM_DIVISOR / self.trial.workload.setup.nodes as u64;
        while !meter.is_done() {
            match meter.step(&mut leg.generator, topic_max_bytes) {
                Ok(false) => {}
                full_or_failed => leg = self.replace(leg, full_or_failed.map(drop))?,
            }
        }
        Ok(leg)
    }

    fn open(&self) -> Result<Leg> {
        let shape = &self.trial.workload.shape;
        let topic = self.trial.create_topic(self.target, shape.partitions)?;
        let first_epoch_sum = leader_epoch_sum(&self.target.addresses, &topic)?;
        let generator = Generator::connect(&mut self.target.connect()?, &topic, shape)?;
        Ok(Leg { topic, first_epoch_sum, generator })
    }

    fn replace(&mut self, leg: Leg, load: Result<()>) -> Result<Leg> {
        let (began, topic) = (Instant::now(), leg.topic.clone());
        self.close(leg, load)?;
        self.target.connect()?.delete_topic(&topic)?;
        eprintln!("  moving on to a fresh topic, once half of the room is free");
        self.wait_for_room()?;
        let next = self.open()?;
        self.topic_changes += 1;
        self.paused += began.elapsed();
        Ok(next)
    }

    /// Audits the topic and counts its elections. Of all failures, only a refusal that an election explains is let pass.
    fn close(&mut self, Leg { topic, first_epoch_sum, generator }: Leg, load: Result<()>) -> Result<()> {
        let count = || anyhow::Ok(leader_epoch_sum(&self.target.addresses, &topic)? - first_epoch_sum);
        if let Err(error) = load.and_then(|()| audit(generator)) {
            if !error.downcast_ref().is_some_and(|Refusal(code)| code.is_retriable()) {
                return Err(error);
            }
            eprintln!("  {error:#}");
            // A leader refuses writes before its successor is known.
            let backoff = Backoff::new();
            while count()? == 0 {
                backoff.pause(anyhow!("no election explains that {error:#}"))?;
            }
            self.unaudited_topics += 1;
        }
        let elections = count()?;
        eprintln!("  elections in this topic's life: {elections}");
        self.elections += elections;
        Ok(())
    }

    /// A broker may keep a deleted topic's files for a while: Kafka does for a minute.
    fn wait_for_room(&self) -> Result<()> {
        let backoff = Backoff::new();
        loop {
            let leftover_bytes = self.scratch.used_bytes()?.saturating_sub(self.empty_bytes);
            if leftover_bytes <= self.trial.max_bytes / LEFTOVER_ROOM_DIVISOR {
                return Ok(());
            }
            let leftover_gb = leftover_bytes as f64 / GB;
            backoff
                .pause(anyhow!("with every topic deleted the nodes still hold {leftover_gb:.1} GB; raise --max-gb"))?;
        }
    }

    fn caveats(&self) -> Vec<String> {
        let Self { topic_changes, unaudited_topics, paused, .. } = *self;
        let pauses = format!(
            "the load went through {} topics, and paused for {:.1} s in all between them, which is not counted",
            topic_changes + 1,
            paused.as_secs_f64()
        );
        let unaudited = format!(
            "elections broke the load off on {unaudited_topics} of its topics, whose records could not be checked, so no rate is given"
        );
        (topic_changes > 0).then_some(pauses).into_iter().chain((unaudited_topics > 0).then_some(unaudited)).collect()
    }
}
