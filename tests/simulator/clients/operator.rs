//! Creates, moves and deletes a cluster's topics through any broker, and asks for preferred leaders.
//!
//! A command whose answer is lost may take effect at any later time, so the controller may refuse any other.

use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use penstock::cluster::Topic;
use penstock::controller::{CreateTopics, Layout, Move, NewTopic, Reassign, RemoveTopics, TopicRef};
use penstock::peer::Header;
use penstock::runtime::mesh::ShardId;
use penstock::shard::Shard;
use penstock::storage::ShardKey;
use penstock::wire::{NodeId, PartitionIndex};

use super::connection::{Connection, is_plain};
use super::{Habits, trimmer};
use crate::chance::Chance;
use crate::history::Fate;
use crate::world::World;

const FACTORS: &[usize] = &[1, 2, 2, 3, 3, 3, 5, 5];

pub async fn run(mut habits: Habits, name: &'static str) {
    loop {
        let connection = Connection::open(&habits.world).await;
        match connection.image.topic(name) {
            _ if habits.world.is_frozen.get() => None,
            None => create(&mut habits, &connection, name).await,
            Some(topic) => change(&mut habits, &connection, topic).await,
        };
        habits.rest().await;
    }
}

async fn change(habits: &mut Habits, connection: &Connection, topic: &Arc<Topic>) -> Option<()> {
    let index = PartitionIndex(habits.random.i32(0..topic.partition_count()));
    match habits.random.u8(..24) {
        0 => delete(connection, topic).await,
        1..6 => {
            move_anywhere(&mut habits.random, connection, topic, index).await?;
            if habits.random.one_in(3) {
                habits.pause_briefly().await;
                reassign(connection, topic, index, None).await?;
            }
            Some(())
        }
        6..12 => prefer(connection, topic, index),
        _ => None,
    }
}

/// Gives up at the first command that fails.
pub async fn move_every_partition(world: Rc<World>, mut random: Rng) -> Option<()> {
    let connection = Connection::open(&world).await;
    for topic in connection.image.topics().filter(|topic| is_plain(topic)) {
        for (index, _) in topic.partitions().take_while(|_| !world.is_frozen.get()) {
            move_anywhere(&mut random, &connection, topic, index).await?;
        }
    }
    Some(())
}

async fn move_anywhere(random: &mut Rng, connection: &Connection, topic: &Topic, index: PartitionIndex) -> Option<()> {
    let present = topic.assignment(index)?.replicas().len();
    let factor = if random.one_in(3) { random.pick(FACTORS) } else { present };
    let mut target = brokers(connection);
    random.shuffle(&mut target);
    target.truncate(factor);
    reassign(connection, topic, index, Some(target)).await
}

fn brokers(connection: &Connection) -> Vec<NodeId> {
    connection.image.brokers().filter(|broker| broker.is_broker).map(|broker| broker.id).collect()
}

async fn create(habits: &mut Habits, connection: &Connection, name: &str) -> Option<()> {
    let (random, world) = (&mut habits.random, &connection.world);
    let broker_count = world.nodes.ids().filter(|id| world.node(*id).config.is_broker).count();
    // Few clusters have five brokers, so those that do make good use of them.
    let factor = if broker_count == 5 && random.bool() { 5 } else { random.pick(FACTORS).min(broker_count) };
    let layout = Layout::Spread { partitions: Some(random.i32(1..=2)), replication_factor: Some(factor as i16) };
    let mut overrides = trimmer::retention(world, random);
    overrides.insert("min.insync.replicas".into(), random.pick(&["1", "2", "2", "3"]).into());
    let topics = vec![NewTopic { name: name.into(), layout, overrides }];
    let created = connection.ask_controller(CreateTopics { topics, is_dry_run: false }).await?.remove(0).ok()?;
    let is_shown = world.node(connection.life.node).published(connection.life)?.topic_by_id(created.id).is_some();
    assert!(is_shown, "the broker that created {name} does not show it");
    world.history.borrow_mut().log((created.id, PartitionIndex(0)));
    world.tally.count(
        ["topics of 1 replica", "topics of 2 replicas", "topics of 3 replicas"]
            .get(factor - 1)
            .unwrap_or(&"topics of 5 replicas"),
    );
    Some(())
}

async fn delete(connection: &Connection, topic: &Topic) -> Option<()> {
    let history = &connection.world.history;
    if history.borrow().fate(topic.id) == Fate::Kept {
        history.borrow_mut().set_fate(topic.id, Fate::Condemned);
    }
    connection.ask_controller(RemoveTopics(vec![TopicRef::Id(topic.id)])).await?.remove(0).ok()?;
    history.borrow_mut().set_fate(topic.id, Fate::Deleted);
    connection.world.tally.count("topics deleted");
    Some(())
}

pub(super) async fn reassign(
    connection: &Connection,
    topic: &Topic,
    partition: PartitionIndex,
    target: Option<Vec<NodeId>>,
) -> Option<()> {
    let what = if target.is_some() { "reassignments" } else { "reassignments cancelled" };
    if let Some(target) = &target {
        connection.world.history.borrow_mut().note_factor(&topic.name, partition, target.len());
    }
    let moves = vec![Move { topic: topic.name.to_string(), partition, target }];
    connection.ask_controller(Reassign { moves, may_change_factor: true }).await?.remove(0).ok()?;
    connection.world.tally.count(what);
    Some(())
}

pub(super) fn prefer(connection: &Connection, topic: &Topic, index: PartitionIndex) -> Option<()> {
    let (route, key) = (connection.route_to((topic.id, index))?, ShardKey::new(&topic.name, index));
    let (world, life, node, leader) = (&connection.world, connection.life, route.place.0.node, route.replica);
    if node == life.node {
        world.node(node).deliver(node, Header::Prefer { key, leader }.into(), world.now());
    } else {
        let ask = Box::new(move |shard: &mut Shard, _| shard.ask_to_prefer(node, key, leader));
        world.node(life.node).tell(life, ShardId::FIRST, ask, world.now());
    }
    world.tally.add("preferred elections", (topic.assignment(index)?.replicas()[0].node != node).into());
    Some(())
}
