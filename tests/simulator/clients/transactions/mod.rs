//! Transactions: producers of both protocols, and `read_committed` readers, on topics of their own.

mod coordinator;
mod growth;
mod late;
mod producer;
mod reader;
mod session;

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use penstock::cluster::Topic;
use penstock::controller::{CreateTopics, Layout, NewTopic};

pub use self::growth::grow_in_order;
pub use self::late::write_behind_the_marker;
pub use self::reader::check_all_has_ended;
use super::Habits;
use super::connection::{Connection, Route};
use crate::chance::Chance;
use crate::tasks::Tasks;
use crate::world::World;

const KEPT: &str = "txn-kept";
const TRIMMED: &str = "txn-trimmed";
const COMPACTED: &str = "txn-compacted";
const TOPICS: [&str; 3] = [KEPT, TRIMMED, COMPACTED];

/// Each is one producer's transactional id, and the group that it commits offsets for.
const NAMES: [&str; 4] = ["copier", "joiner", "mirror", "sink"];

/// The other clients leave these topics alone, and the history of their batches does not cover them.
pub fn is_transactional(topic: &str) -> bool {
    TOPICS.contains(&topic)
}

pub fn is_compacted(topic: &str) -> bool {
    topic == COMPACTED
}

pub fn spawn_transactional(world: &Rc<World>, tasks: &mut Tasks, random: &mut Rng) {
    let (producer_count, slowness) = (random.usize(2..=NAMES.len()), if world.is_cluster() { 40 } else { 1 });
    let mut habits = |rests_ms: &[u64]| {
        let longest_rest = Duration::from_millis(slowness * random.pick(rests_ms));
        Habits { world: Rc::clone(world), random: random.fork(), longest_rest }
    };
    tasks.spawn(create_topics(habits(&[5])));
    for (number, name) in NAMES[..producer_count].iter().enumerate() {
        tasks.spawn(producer::run(habits(&[1, 4, 10]), name, number % 2 == 0));
    }
    (0..2).for_each(|_| tasks.spawn(reader::run(habits(&[2, 5]))));
}

async fn create_topics(mut habits: Habits) {
    loop {
        let connection = Connection::open(&habits.world).await;
        let missing = TOPICS.into_iter().filter(|name| connection.image.topic(name).is_none());
        let topics: Vec<_> = missing.map(|name| new_topic(&connection, name, &mut habits.random)).collect();
        if topics.is_empty() {
            return;
        }
        connection.ask_controller(CreateTopics { topics, is_dry_run: false }).await;
        habits.rest().await;
    }
}

fn new_topic(connection: &Connection, name: &str, random: &mut Rng) -> NewTopic {
    let roll_ms = if connection.world.is_cluster() { "500" } else { "10" };
    let overrides = match name {
        TRIMMED => vec![("retention.bytes", random.pick(&["0", "3000"])), ("segment.ms", roll_ms)],
        COMPACTED => vec![
            ("cleanup.policy", "compact"),
            ("min.cleanable.dirty.ratio", "0"),
            ("delete.retention.ms", random.pick(&["0", roll_ms])),
            ("segment.ms", roll_ms),
        ],
        _ => Vec::new(),
    };
    let world = &connection.world;
    let broker_count = world.nodes.ids().filter(|id| world.node(*id).config.is_broker).count();
    let replication_factor = Some(random.pick(&[2, 3, 3]).min(broker_count as i16));
    let layout = Layout::Spread { partitions: Some(random.i32(1..=2)), replication_factor };
    let overrides = overrides.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    NewTopic { name: name.into(), layout, overrides }
}

fn topics(connection: &Connection) -> impl Iterator<Item = &Topic> {
    TOPICS.into_iter().filter_map(|name| connection.image.topic(name)).map(|topic| &**topic)
}

/// To the leaders that there are.
fn routes(connection: &Connection) -> Vec<Route> {
    let partitions = topics(connection).flat_map(|topic| topic.partitions().map(move |(index, _)| (topic, index)));
    partitions.filter_map(|(topic, index)| connection.leader_of(topic, index)).collect()
}

fn topic_of<'a>(connection: &'a Connection, route: &Route) -> &'a Topic {
    connection.image.topic_by_id(route.partition.0).expect("routes come from the image")
}
