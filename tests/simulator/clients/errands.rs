//! Single requests about topics of one partition, for the scenarios that are set up step by step.

use std::rc::Rc;
use std::time::Duration;

use penstock::config::Overrides;
use penstock::controller::{CreateTopics, Layout, NewTopic};
use penstock::shard::{Append, Produce};
use penstock::wire::{BatchBuilder, NodeId, PartitionIndex};

use super::connection::Connection;
use super::operator;
use crate::world::World;

const ONLY: PartitionIndex = PartitionIndex(0);
const RETRY_AFTER: Duration = Duration::from_millis(10);

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

/// Asks until it exists.
pub async fn create(world: Rc<World>, name: &str, replicas: &[i32], keys: &[(&str, &str)]) {
    loop {
        let connection = Connection::open(&world).await;
        if connection.image.topic(name).is_some() {
            return;
        }
        let overrides: Overrides = keys.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        let topic = NewTopic { name: name.into(), layout: Layout::Assigned(vec![(ONLY, nodes(replicas))]), overrides };
        connection.ask_controller(CreateTopics { topics: vec![topic], is_dry_run: false }).await;
        world.sleep(RETRY_AFTER).await;
    }
}

/// One batch, sent until it is acknowledged.
pub async fn write(world: Rc<World>, name: &str, keys: impl IntoIterator<Item = u32>) {
    let mut builder = BatchBuilder::new(world.now().wall_ms);
    keys.into_iter().for_each(|key| builder.push(Some(&key.to_be_bytes()), Some(b"value")));
    let batch = builder.finish().expect("there is a key");
    loop {
        let connection = Connection::open(&world).await;
        if let Some(route) = connection.image.topic(name).and_then(|topic| connection.leader_of(topic, ONLY)) {
            let append =
                Append { replica: route.replica, batch: batch.clone(), after_refusal: None, pass: Default::default() };
            let produce = Produce { connection: connection.id, acks_all: true, appends: vec![append] };
            let outcomes = connection.ask(route.place, |shard, reply, now| shard.produce(produce, reply, now)).await;
            if outcomes.is_some_and(|outcomes| outcomes[0].is_ok()) {
                return;
            }
        }
        world.sleep(RETRY_AFTER).await;
    }
}

/// `None` cancels.
pub async fn reassign(world: Rc<World>, name: &str, replicas: Option<&[i32]>) {
    let connection = Connection::open(&world).await;
    let topic = connection.image.topic(name).expect("the topic exists");
    operator::reassign(&connection, topic, ONLY, replicas.map(nodes)).await.expect("the controller agrees");
}

pub async fn elect_preferred(world: Rc<World>, name: &str) {
    let connection = Connection::open(&world).await;
    operator::prefer(&connection, connection.image.topic(name).expect("the topic exists"), ONLY).expect("it is led");
}
