//! What all librdkafka clients here have in common.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use penstock_bench::Cluster;
use rdkafka::ClientConfig;
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};

pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// Clients give up on a node and look for another within the length of a fault.
const IMPATIENT: Settings = &[
    ("socket.timeout.ms", "3000"),
    ("socket.connection.setup.timeout.ms", "2000"),
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "300"),
    ("retry.backoff.ms", "20"),
    ("retry.backoff.max.ms", "300"),
    ("topic.metadata.refresh.interval.ms", "2000"),
    ("allow.auto.create.topics", "false"),
];

pub fn config(bootstrap: &str, settings: Settings) -> ClientConfig {
    let mut config = ClientConfig::new();
    for &(key, value) in [("bootstrap.servers", bootstrap)].iter().chain(IMPATIENT).chain(settings) {
        config.set(key, value);
    }
    config
}

/// A connection to the first node, for making and deleting topics.
pub fn admin(bootstrap: &str) -> Result<Cluster> {
    Cluster::connect(bootstrap.split(',').next().context("there is no node")?)
}

/// Whether every record has had its delivery report in time. The library's own flush waits in steps of 100 ms.
pub fn drain<C: ProducerContext + 'static>(producer: &ThreadedProducer<C>, patience: Duration) -> bool {
    let began = Instant::now();
    while producer.in_flight_count() > 0 {
        if began.elapsed() > patience {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}
