//! How long a large group takes to settle, and what that does to the broker's other clients.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Trial, slowest_write};
use crate::broker::Target;
use crate::host::Usage;
use crate::load::settle_group;
use crate::report::{Figure, Findings, rounded};
use crate::workload::GroupProtocol;

const TOPICS: usize = 10;
const ROUNDS: usize = 3;

pub fn measure(trial: &Trial, target: &Target, protocol: GroupProtocol) -> Result<Findings> {
    let (shape, address, pids) = (&trial.workload.shape, target.bootstrap(), &target.pids);
    let topics = (0..TOPICS).map(|_| trial.create_served_topic(target, shape.partitions / TOPICS));
    let topics = topics.collect::<Result<Vec<_>>>()?;
    target.connect()?.wait_for_group_coordinators()?;
    let mut bystander = trial.bystander(target)?;
    let mut round = |name: &str| -> Result<[Duration; 3]> {
        let cpu_before = Usage::of_all(pids)?.cpu;
        let (time, slowest) = bystander.during(|| settle_group(protocol, address, &topics, shape))?;
        eprintln!("  {name}: settled in {} s", rounded(time.as_secs_f64()));
        Ok([time, slowest, Usage::of_all(pids)?.cpu.saturating_sub(cpu_before)])
    };
    let began = Instant::now();
    while began.elapsed() < trial.warm_up {
        round("warm-up")?;
    }
    let rounds = (0..ROUNDS).map(|_| round("measurement")).collect::<Result<Vec<_>>>()?;
    let [time, slowest, cpu] = std::array::from_fn(|figure| median(rounds.iter().map(|round| round[figure]).collect()));
    let mut figures = vec![Figure { label: "seconds to settle", value: time.as_secs_f64() }, slowest_write(slowest)];
    figures.extend(target.is_launched().then_some(Figure { label: "broker CPU, s", value: cpu.as_secs_f64() }));
    Ok(Findings::of(figures))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
