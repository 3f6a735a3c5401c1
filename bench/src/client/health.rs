//! What the nodes of a cluster say of a topic's leaders and replicas.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::MetadataResponsePartition;

use super::{Backoff, Cluster};

/// Waits until every node says that each partition has a replica in sync on all of them, and is led by its first.
pub fn wait_until_healthy(addresses: &[String], topic: &KafkaString) -> Result<()> {
    let backoff = Backoff::new();
    let mut nodes = addresses.iter().map(|address| Cluster::connect(address)).collect::<Result<Vec<_>>>()?;
    // All must agree in one round: a node that has just woken still shows the health that it last saw.
    while let Some(obstacle) = nodes.iter_mut().find_map(|node| mend(node, topic, addresses.len()).transpose()) {
        backoff.pause(anyhow!("topic {topic} is not healthy: {}", obstacle?))?;
    }
    Ok(())
}

/// Says what is still amiss. Neither broker moves leaders back by itself within minutes, so it asks for that.
fn mend(node: &mut Cluster, topic: &KafkaString, replicas: usize) -> Result<Option<String>> {
    let partitions = partitions(node, topic)?;
    if let Some(one) = partitions.iter().find(|partition| partition.isr_nodes.len() < replicas) {
        return Ok(Some(format!("partition {} is in sync on nodes {:?} only", one.partition_index, one.isr_nodes)));
    }
    let displaced = partitions.iter().filter(|one| one.replica_nodes.first() != Some(&one.leader_id));
    let displaced: Vec<_> = displaced.map(|partition| partition.partition_index).collect();
    let Some(&first) = displaced.first() else { return Ok(None) };
    node.prefer_leaders(topic, displaced)?;
    Ok(Some(format!("partition {first} is not led by its first replica")))
}

/// The sum of the partitions' leader epochs, each the highest that any node knows. Every election raises it.
pub fn leader_epoch_sum(addresses: &[String], topic: &KafkaString) -> Result<i64> {
    let mut epochs = BTreeMap::<i32, i64>::new();
    for address in addresses {
        for partition in partitions(&mut Cluster::connect(address)?, topic)? {
            let epoch = epochs.entry(partition.partition_index).or_default();
            *epoch = (*epoch).max(partition.leader_epoch.into());
        }
    }
    Ok(epochs.values().sum())
}

fn partitions(node: &mut Cluster, topic: &KafkaString) -> Result<Vec<MetadataResponsePartition>> {
    Ok(node.describe(topic)?.topics.into_iter().flat_map(|topic| topic.partitions).collect())
}
