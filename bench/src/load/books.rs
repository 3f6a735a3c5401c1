//! The accounts of a topic, kept while no client is connected.

use anyhow::Result;
use kacrab_protocol::KafkaString;

use super::Generator;
use super::ledger::Ledger;
use crate::client::Cluster;
use crate::workload::Shape;

/// What a topic has acknowledged, for consumers that come later, and perhaps after a restart.
pub struct Books {
    pub(super) topic: KafkaString,
    pub(super) shape: Shape,
    pub(super) ledger: Ledger,
}

impl Books {
    pub fn records(&self) -> u64 {
        self.ledger.acknowledged_records()
    }

    /// Waits until every partition is served.
    pub fn wait_until_served(&self, cluster: &mut Cluster) -> Result<()> {
        let (topic, leaders) = cluster.locate(&self.topic, self.shape.partitions)?;
        leaders.iter().try_for_each(|leader| leader.end_offsets(&topic).map(drop))
    }

    /// Connects consumers alone. Finishing them reads the topic, and audits it.
    pub fn readers(&self, cluster: &mut Cluster) -> Result<Generator> {
        let readers = Generator::connect(cluster, &self.topic, &Shape { producers: 0, ..self.shape })?;
        Ok(readers.with_ledger(self.ledger.clone()))
    }
}
