//! Takes the active controller away, and times the return of every partition.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kacrab_protocol::KafkaString;
use rustix::process::Signal;

use super::Trial;
use crate::broker::Fleet;
use crate::client::wait_until_healthy;
use crate::load::Prober;
use crate::report::{Figure, Findings, rounded};
use crate::workload::Shape;

/// A killed node's sockets close at once. A stopped one just falls silent, as a machine that has lost power does.
const FAULTS: [(Signal, &str); 2] =
    [(Signal::KILL, "ms to recover from kill -9"), (Signal::STOP, "ms to recover from SIGSTOP")];

pub fn measure(trial: &Trial, fleet: &mut Fleet) -> Result<Findings> {
    let shape = &trial.workload.shape;
    let topic = trial.create_topic(&fleet.target(), shape.partitions)?;
    let mut figures = Vec::new();
    for (signal, label) in FAULTS {
        let value = recovery_ms(fleet, &topic, shape, signal).with_context(|| format!("cannot measure the {label}"))?;
        figures.push(Figure { label, value });
    }
    Ok(Findings::of(figures))
}

/// Begins and ends with a healthy cluster.
fn recovery_ms(fleet: &mut Fleet, name: &KafkaString, shape: &Shape, signal: Signal) -> Result<f64> {
    let (topic, _) = fleet.target().connect()?.locate(name, shape.partitions)?;
    // The cost of a partition's first write is no part of a failover.
    Prober::connect(fleet.nodes(), &topic, shape)?.write_everywhere()?;
    let victim = fleet.target().connect()?.active_controller()?;
    let prober = Prober::connect(fleet.nodes().filter(|&(node, _)| node != victim), &topic, shape)?;
    eprintln!("  signalling node {victim}, the active controller");

    let signalled_at = Instant::now();
    fleet.signal(victim, signal)?;
    let (recovered_at, acknowledged) = prober.write_everywhere()?;
    let recovery_ms = (recovered_at - signalled_at).as_secs_f64() * 1000.0;

    eprintln!("  every partition took a write within {} ms; bringing node {victim} back", rounded(recovery_ms));
    if signal == Signal::KILL {
        fleet.restart(victim)?;
    } else {
        fleet.signal(victim, Signal::CONT)?;
    }
    fleet.wait_until_up()?;
    wait_until_healthy(&fleet.target().addresses, name)?;
    check_stored(fleet, name, &acknowledged)?;
    Ok(recovery_ms)
}

fn check_stored(fleet: &Fleet, name: &KafkaString, acknowledged: &BTreeMap<i32, i64>) -> Result<()> {
    let (topic, leaders) = fleet.target().connect()?.locate(name, acknowledged.len())?;
    for leader in leaders {
        for (partition, end) in leader.end_offsets(&topic)? {
            let offset =
                acknowledged.get(&partition).with_context(|| format!("partition {partition} took no write"))?;
            ensure!(*offset < end, "partition {partition} acknowledged offset {offset}, and now ends at {end}");
        }
    }
    Ok(())
}
