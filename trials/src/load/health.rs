//! Whether a cluster is whole again.

use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, Producer};

use super::client;
use crate::wait;

const TIMEOUT: Duration = Duration::from_secs(1);

/// Waits until every node is listed, and every partition, internal ones too, has a leader and all replicas in sync.
pub fn wait_until_healthy(bootstrap: &str, mut watch: impl FnMut() -> Result<()>) -> Result<()> {
    let asker: BaseProducer = client::config(bootstrap, &[]).create()?;
    wait::until_clear(|| {
        watch()?;
        Ok(match asker.client().fetch_metadata(None, TIMEOUT) {
            Ok(metadata) => ailment(&metadata, bootstrap.split(',').count()),
            Err(error) => Some(format!("no node answers: {error}")),
        })
    })
    .context("the cluster is not healthy")
}

fn ailment(metadata: &Metadata, nodes: usize) -> Option<String> {
    if metadata.brokers().len() < nodes {
        return Some(format!("only {} of {nodes} nodes are listed", metadata.brokers().len()));
    }
    metadata.topics().iter().find_map(|topic| {
        let ill = topic.partitions().iter().find(|one| one.leader() < 0 || one.isr().len() < nodes)?;
        Some(format!("{}-{} has leader {} and the ISR {:?}", topic.name(), ill.id(), ill.leader(), ill.isr()))
    })
}
