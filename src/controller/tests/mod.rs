//! A controller whose every decision goes through the log's bytes, as it does in a broker.

mod restarts;
mod topics;

use std::sync::Arc;

use super::*;
use crate::cluster::{Broker, MetadataRecord};
use crate::config::{BrokerConfig, Overrides};
use crate::wire::{ErrorCode, NodeId, Refusal};

type Log = Vec<(Vec<u8>, Option<Vec<u8>>)>;

struct Rig {
    controller: Controller,
    log: Log,
}

impl Rig {
    /// Always with the same seed.
    fn load(config: BrokerConfig, log: Log) -> Self {
        let mut controller = Controller::new(Arc::new(config), [7; 32]);
        for (key, value) in &log {
            controller.replay(&MetadataRecord::decode(key, value.as_deref()).unwrap());
        }
        Self { controller, log }
    }

    /// Brokers 1 to `count`.
    fn with_brokers(count: i32) -> Self {
        let broker =
            |id| MetadataRecord::BrokerRegistered(Broker { id: NodeId(id), rack: None, listeners: Vec::new() });
        Self::load(BrokerConfig::default(), (1..=count).map(|id| broker(id).encode()).collect())
    }

    fn run<T>(&mut self, decide: impl FnOnce(&mut Controller) -> Decision<T>) -> T {
        let Decision { records, reply } = decide(&mut self.controller);
        for record in records {
            self.controller.replay(&record);
            self.log.push(record.encode());
        }
        reply
    }

    fn create(&mut self, topic: NewTopic) -> Result<CreatedTopic, ErrorCode> {
        only(self.run(|controller| controller.create_topics(vec![topic])))
    }

    fn grow(&mut self, name: &str, count: i32, assignment: Option<&[&[i32]]>) -> Result<(), ErrorCode> {
        let assignment = assignment.map(|lists| lists.iter().map(|list| nodes(list)).collect());
        only(self.run(|controller| controller.grow_topics(&[NewPartitions { name: name.into(), count, assignment }])))
            .map(drop)
    }

    fn remove(&mut self, name: &str) -> Result<RemovedTopic, ErrorCode> {
        only(self.run(|controller| controller.remove_topics(&[TopicRef::Name(name.into())])))
    }

    /// The brokers of each partition.
    fn placed(&self, name: &str) -> Vec<Vec<i32>> {
        let partitions = self.controller.image.topic(name).unwrap().partitions();
        partitions.map(|(_, replicas)| replicas.iter().map(|replica| replica.node.0).collect()).collect()
    }
}

fn only<T>(mut results: Vec<Result<T, Refusal>>) -> Result<T, ErrorCode> {
    assert_eq!(results.len(), 1);
    results.remove(0).map_err(|refusal| refusal.code)
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn spread(name: &str, partitions: i32, replication_factor: i16) -> NewTopic {
    let layout = Layout::Spread { partitions: Some(partitions), replication_factor: Some(replication_factor) };
    NewTopic { name: name.into(), layout, overrides: Overrides::new() }
}
