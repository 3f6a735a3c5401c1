//! Single requests about topics of one partition, for the scenarios that are set up step by step.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use penstock::config::Overrides;
use penstock::controller::{CreateTopics, Layout, NewTopic, Relocate, RemoveTopics, TopicRef};
use penstock::shard::{Append, Fetch, OffsetQuery, Produce, Sought, Want};
use penstock::wire::{
    BatchBuilder, ErrorCode, NodeId, Offset, PartitionIndex, ProducerId, ProducerStamp, StoredBatches, ValidBatch,
};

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

/// One batch, sent until it is acknowledged. Returns its offset.
pub async fn write(world: Rc<World>, name: &str, keys: impl IntoIterator<Item = u32>) -> Offset {
    let batch = batch_of(&world, keys);
    write_batch(world, name, batch).await
}

/// The first batch of one idempotent producer, likewise.
pub async fn write_idempotently(world: Rc<World>, name: &str) -> Offset {
    let mut builder = BatchBuilder::new(0);
    builder.producer(ProducerStamp { id: ProducerId(1), epoch: 0, first_sequence: 0 });
    builder.push(None, Some(b"once"));
    write_batch(world, name, builder.finish().expect("it has a record")).await
}

async fn write_batch(world: Rc<World>, name: &str, batch: ValidBatch) -> Offset {
    loop {
        if let Some(offset) = send(&Connection::open(&world).await, name, batch.clone()).await {
            return offset;
        }
        world.sleep(RETRY_AFTER).await;
    }
}

/// One batch, sent once to the leader that this node names.
pub async fn write_through(world: Rc<World>, name: &str, node: NodeId) -> Option<Offset> {
    let life = world.node(node).serving()?;
    send(&Connection::through(&world, life), name, batch_of(&world, [0])).await
}

fn batch_of(world: &World, keys: impl IntoIterator<Item = u32>) -> ValidBatch {
    let mut builder = BatchBuilder::new(world.now().wall_ms);
    keys.into_iter().for_each(|key| builder.push(Some(&key.to_be_bytes()), Some(b"value")));
    builder.finish().expect("there is a key")
}

/// One batch, sent once. `None` if it has no leader, or no answer comes.
pub async fn offer(
    world: &Rc<World>,
    name: &str,
    keys: impl IntoIterator<Item = u32>,
) -> Option<Result<Offset, ErrorCode>> {
    try_send(&Connection::open(world).await, name, batch_of(world, keys)).await
}

async fn send(connection: &Connection, name: &str, batch: ValidBatch) -> Option<Offset> {
    try_send(connection, name, batch).await?.ok()
}

async fn try_send(connection: &Connection, name: &str, batch: ValidBatch) -> Option<Result<Offset, ErrorCode>> {
    let route = connection.leader_of(connection.image.topic(name)?, ONLY)?;
    let append = Append { replica: route.replica, batch, after_refusal: None, pass: Default::default() };
    let produce = Produce { connection: connection.id, acks_all: true, appends: vec![append] };
    let mut outcomes = connection.ask(route.place, |shard, reply, now| shard.produce(produce, reply, now)).await?;
    Some(outcomes.remove(0).map(|stored| stored.appended.base_offset).map_err(|refusal| refusal.code))
}

/// The first offset of each batch with records, from offset 0 to the end. `None` if a read fails.
pub async fn read(world: &Rc<World>, name: &str) -> Option<Vec<Offset>> {
    let connection = Connection::open(world).await;
    let route = connection.leader_of(connection.image.topic(name)?, ONLY)?;
    let (mut offset, mut found, max_bytes) = (Offset(0), Vec::new(), 1 << 20);
    loop {
        let wants =
            vec![Want { replica: route.replica, offset, max_bytes, leader_epoch: None, last_fetched_epoch: None }];
        let fetch = Fetch { wants, max_bytes, follower_will_do: false, read_committed: false, watch: None };
        let fetched =
            connection.ask(route.place, |shard, reply, now| shard.fetch(fetch, reply, now)).await?.remove(0).ok()?;
        if offset == fetched.high_watermark {
            return Some(found);
        }
        let cold =
            fetched.records.file.map_or(Some(Vec::new()), |range| connection.read_range(&route, offset, range))?;
        let bytes = [cold, fetched.records.memory.concat()].concat();
        let batches = StoredBatches::parse(&bytes).filter(|batches| batches.checksums_match())?;
        found.extend(batches.iter().filter(|(batch, _)| batch.record_count > 0).map(|(batch, _)| batch.base_offset));
        offset = batches.next_offset();
    }
}

pub async fn delete(world: Rc<World>, name: &str) {
    while let connection = Connection::open(&world).await
        && let Some(topic) = connection.image.topic(name)
    {
        connection.ask_controller(RemoveTopics(vec![TopicRef::Id(topic.id)])).await;
        world.sleep(RETRY_AFTER).await;
    }
}

/// Asks once to move some of one broker's replicas, each to any of its data folders.
pub async fn relocate_some(world: Rc<World>, mut random: Rng) {
    let connection = Connection::open(&world).await;
    let node = connection.life.node;
    let Some(directories) = connection.image.broker(node).map(|broker| &broker.directories) else { return };
    let partitions = connection.image.topics().flat_map(|topic| topic.partitions().map(|(index, _)| (topic.id, index)));
    let moves = partitions.filter_map(|(topic, index)| Some((topic, index, *random.choice(directories)?))).collect();
    let verdicts = connection.ask_controller(Relocate { node, moves }).await.unwrap_or_default();
    world.tally.add("moves between folders asked for", verdicts.iter().flatten().count() as u64);
}

/// Asks a node, which must take itself for the leader.
pub async fn list_end(world: Rc<World>, name: &str, node: NodeId) -> Option<Offset> {
    let life = world.node(node).serving().expect("the node serves");
    let connection = Connection::through(&world, life);
    let route = connection.leader_of(connection.image.topic(name).expect("the topic exists"), ONLY);
    let route = route.filter(|route| route.place.0 == life).expect("the node takes itself for the leader");
    let query =
        OffsetQuery { replica: route.replica, leader_epoch: None, sought: Sought::Latest, read_committed: false };
    let asking = connection.ask(route.place, move |shard, reply, now| shard.list_offsets(vec![query], reply, now));
    Some(asking.await?.remove(0).ok()??.offset)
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
