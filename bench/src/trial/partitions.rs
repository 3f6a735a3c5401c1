//! What many partitions of one record each cost: to create, to write to, to keep and to recover.

use std::time::Instant;

use anyhow::{Result, ensure};
use kacrab_protocol::KafkaString;

use super::spent::resident;
use super::stored::{RESTART_LABEL, audit_all, restart_s};
use super::{MB, Trial, idle};
use crate::broker::{Fleet, Target};
use crate::host::Usage;
use crate::load::{Books, Generator};
use crate::report::{Figure, Findings};
use crate::workload::{CLUSTER_NODES, Shape};

/// Kafka's controller refuses to create 10,000 partitions in one request.
const PARTITIONS_PER_TOPIC: usize = 1000;

const CPU_LABELS: [&str; CLUSTER_NODES] =
    ["node 1 CPU, % of a core", "node 2 CPU, % of a core", "node 3 CPU, % of a core"];
const MEMORY_LABELS: [&str; CLUSTER_NODES] =
    ["node 1 resident memory, MB", "node 2 resident memory, MB", "node 3 resident memory, MB"];

pub fn measure(trial: &Trial, fleet: &mut Fleet) -> Result<Findings> {
    let target = &fleet.target();
    // The rest of the broker's start, and what it allocates for its first write, are no cost of the partitions.
    let first = trial.create_topic(target, 1)?;
    write_one_each(target, &[(first, Shape { partitions: 1, ..trial.workload.shape })])?;
    let (empty_mb, began) = (resident(target)?.value, Instant::now());
    let topics = create(trial, target)?;
    let created_s = began.elapsed().as_secs_f64();
    let books = write_one_each(target, &topics)?;
    let written_s = began.elapsed().as_secs_f64() - created_s;

    let (cpu_percent, caveat) = idle::cpu_percent_at_rest(trial, target)?;
    let (memory, partitions) = (resident(target)?, topics.iter().map(|(_, shape)| shape.partitions).sum::<usize>());
    let figures = vec![
        Figure { label: "seconds to create", value: created_s },
        Figure { label: "seconds to write to each", value: written_s },
        Figure { label: "idle CPU, % of a core", value: cpu_percent.iter().sum() },
        memory,
        Figure { label: "memory per partition, KB", value: (memory.value - empty_mb) * 1000.0 / partitions as f64 },
        Figure { label: RESTART_LABEL, value: restart_s(fleet, &books)? },
    ];
    audit_all(&fleet.target(), &books)?;
    Ok(Findings { caveats: caveat.into_iter().collect(), ..Findings::of(figures) })
}

/// What each node of a cluster uses at rest.
pub fn measure_each_node(trial: &Trial, target: &Target) -> Result<Findings> {
    audit_all(target, &write_one_each(target, &create(trial, target)?)?)?;
    let (cpu_percent, caveat) = idle::cpu_percent_at_rest(trial, target)?;
    let cpu = CPU_LABELS.into_iter().zip(cpu_percent);
    let mut figures: Vec<_> = cpu.map(|(label, value)| Figure { label, value }).collect();
    for (label, &pid) in MEMORY_LABELS.into_iter().zip(&target.pids) {
        figures.push(Figure { label, value: Usage::of(pid)?.resident_bytes as f64 / MB });
    }
    Ok(Findings { caveats: caveat.into_iter().collect(), ..Findings::of(figures) })
}

/// Creates one topic after another, each once the last is served.
fn create(trial: &Trial, target: &Target) -> Result<Vec<(KafkaString, Shape)>> {
    let all = (trial.workload.shape.partitions as f64 * trial.scale).ceil() as usize;
    let create_topic = |created| {
        let shape = Shape { partitions: PARTITIONS_PER_TOPIC.min(all - created), ..trial.workload.shape };
        let name = trial.create_topic(target, shape.partitions)?;
        let (topic, leaders) = target.connect()?.locate(&name, shape.partitions)?;
        leaders.iter().try_for_each(|leader| leader.end_offsets(&topic).map(drop))?;
        eprintln!("  {} of {all} partitions are served", created + shape.partitions);
        Ok((name, shape))
    };
    (0..all).step_by(PARTITIONS_PER_TOPIC).map(create_topic).collect()
}

fn write_one_each(target: &Target, topics: &[(KafkaString, Shape)]) -> Result<Vec<Books>> {
    let write = |(topic, shape): &(KafkaString, Shape)| {
        let mut generator = Generator::connect(&mut target.connect()?, topic, shape)?;
        generator.produce_once()?;
        let books = generator.into_books()?;
        let records = books.records();
        ensure!(records == shape.partitions as u64, "{} partitions took {records} records", shape.partitions);
        Ok(books)
    };
    topics.iter().map(write).collect()
}
