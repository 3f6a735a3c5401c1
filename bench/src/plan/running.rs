//! Runs on a cluster that is already running, and leaves no topic behind.

use anyhow::{Result, bail};

use super::{chosen_workloads, trial};
use crate::broker::{Kafka, Target};
use crate::client::Cluster;
use crate::options::Options;
use crate::report::Findings;
use crate::workload::Workload;

/// Leaves out those that this cluster cannot take, unless they were named, which is an error.
pub fn possible_workloads(address: &str, options: &Options) -> Result<Vec<&'static Workload>> {
    let brokers = Cluster::connect(address)?.broker_count()?;
    let mut possible = Vec::new();
    for workload in chosen_workloads(options) {
        let obstacle = if workload.needs_launch() {
            "has to launch the broker itself"
        } else if workload.needs_single_broker() && brokers > 1 {
            "needs a cluster of one broker"
        } else {
            possible.push(workload);
            continue;
        };
        if !options.workloads.is_empty() {
            bail!("`{}` {obstacle}; leave it out, or drop --bootstrap-server", workload.name);
        }
        eprintln!("Leaving out {}, which {obstacle}", workload.name);
    }
    Ok(possible)
}

pub fn measure(address: &str, options: &Options, workload: &Workload) -> Result<Findings> {
    // It may be a JVM, so it gets as long as Kafka does.
    let (trial, target) = (trial(options, workload, Kafka::WARM_UP), Target::running_at(address));
    let findings = trial.run_as_client(&target);
    for topic in trial.topics.take() {
        if let Err(error) = target.connect().and_then(|mut cluster| cluster.delete_topic(&topic)) {
            eprintln!("warning: topic {topic} is left behind: {error:#}");
        }
    }
    findings
}
