//! Hot keys, lag in time, rebalance history and growth that keeps order, as the command line shows them.

mod fixture;
mod gates;
mod history;
mod keys;
mod lag;
mod metrics;
mod order;
mod readers;

use std::time::Duration;

use serde_json::Value;

use crate::cli::Cli;
use crate::rig::{Broker, COMBINED, Cluster, Discovery, wait_for};

const ORDERED: &str = "--config penstock.ordered.growth=true --config penstock.ordered.growth.settle.ms=300";

/// With short timers, and one coordinator for all groups.
fn brisk(broker: &mut Broker) -> &mut Broker {
    broker.set("group.consumer.min.heartbeat.interval.ms", 100).set("group.consumer.heartbeat.interval.ms", 200);
    broker.set("group.consumer.assignment.interval.ms", 100).set("group.initial.rebalance.delay.ms", 0);
    broker.set("offsets.topic.num.partitions", 1)
}

fn one_node() -> (Broker, Cli) {
    let mut broker = Broker::prepare();
    brisk(&mut broker).start();
    let cli = Cli::at(broker.port.address);
    (broker, cli)
}

fn three_nodes(settings: &[(&str, &str)]) -> (Cluster, Cli) {
    let mut cluster = Cluster::prepare(&[COMBINED; 3], Discovery::Voters);
    for id in 1..=3 {
        let node = brisk(cluster.node(id));
        settings.iter().for_each(|(key, value)| _ = node.set(key, value));
        node.launch();
    }
    cluster.wait_for_brokers();
    let cli = Cli::at(cluster.bootstrap_servers());
    (cluster, cli)
}

/// The first answer that the command gives and `is_awaited` takes.
#[track_caller]
fn awaited(cli: &Cli, line: &str, mut is_awaited: impl FnMut(&Value) -> bool) -> Value {
    wait_for(line, || {
        let answer = serde_json::from_slice(&cli.run(&format!("{line} --json"), "").stdout).ok();
        answer.filter(&mut is_awaited).or_else(|| {
            std::thread::sleep(Duration::from_millis(100));
            None
        })
    })
}

fn kill_coordinator(cluster: &mut Cluster, cli: &Cli, group: &str) {
    let coordinator = cli.json(&format!("group describe {group}"))["coordinator"].as_i64().unwrap();
    cluster.node(coordinator as i32).kill();
}

/// Lines for `produce -K :`. One store sends 900 of 1,000.
pub fn stores() -> String {
    let store = |number: usize| if number.is_multiple_of(10) { 2 + number / 100 } else { 1 };
    (0..1000).map(|number| format!("store-{}:sale {number}\n", store(number))).collect()
}
