//! Keeps a table in one partition of a compacted topic: it sets and deletes keys, alone and in transactions, and
//! between writes reads the whole partition back. Nobody else writes there, so it knows what the table holds.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use penstock::config::Overrides;
use penstock::controller::{CreateTopics, Layout, NewTopic, RemoveTopics, TopicRef};
use penstock::partition::Pass;
use penstock::runtime::clock::Now;
use penstock::runtime::reply::Reply;
use penstock::shard::{Append, Produce, Shard};
use penstock::wire::{
    self, BatchBuilder, BatchRules, Codec, Marker, MarkerWrite, Offset, PartitionIndex, ProducerId, ProducerStamp,
    Record, ValidBatch,
};

use super::Habits;
use super::connection::{Connection, Route};
use super::scan::scan;
use crate::chance::Chance;
use crate::world::World;

pub const TOPIC: &str = "table";
pub const PARTITIONS: i32 = 2;
const PLAIN: ProducerId = ProducerId(1);
const TRANSACTIONAL: ProducerId = ProducerId(2);

/// What a partition has acknowledged.
#[derive(Default)]
pub struct Table {
    /// Tombstones too, but nothing that was aborted.
    pub records: RefCell<BTreeMap<Offset, Record>>,
    /// No record lies past it.
    end: Cell<Offset>,
    /// How far retention has come, once [`learn_start`] has run.
    pub start: Cell<Offset>,
    /// Set it to have the keeper end, with no transaction open.
    pub is_closing: Cell<bool>,
}

impl Table {
    /// The offset of each key that is set.
    pub fn offsets(&self) -> BTreeMap<Bytes, Offset> {
        fold(self.records.borrow().values())
    }
}

fn fold<'a>(records: impl Iterator<Item = &'a Record>) -> BTreeMap<Bytes, Offset> {
    let mut offsets = BTreeMap::new();
    for record in records {
        let key = record.key.clone().expect("every record has a key");
        match record.value {
            Some(_) => offsets.insert(key, record.offset),
            None => offsets.remove(&key),
        };
    }
    offsets
}

struct Keeper {
    habits: Habits,
    index: PartitionIndex,
    table: Rc<Table>,
    key_count: usize,
    sequences: BTreeMap<ProducerId, i32>,
    transaction_count: i64,
}

pub async fn keep_table(world: Rc<World>, mut random: Rng, index: i32, table: Rc<Table>, overrides: Overrides) {
    let longest_rest = Duration::from_millis(random.pick(&[1, 5]) * if world.is_cluster() { 30 } else { 1 });
    let (key_count, index) = (random.pick(&[10, 100, 1000]), PartitionIndex(index));
    let habits = Habits { world, random, longest_rest };
    let mut keeper = Keeper { habits, index, table, key_count, sequences: BTreeMap::new(), transaction_count: 0 };
    keeper.create_topic(overrides).await;
    while !keeper.table.is_closing.get() {
        match keeper.habits.random.u8(..10) {
            0 => drop(keeper.check().await),
            1..4 => keeper.write_transaction().await,
            _ => keeper.write_plain().await,
        }
        keeper.habits.rest().await;
    }
}

/// Once nothing moves any more.
pub async fn learn_start(world: Rc<World>, mut random: Rng, index: i32, table: Rc<Table>) {
    let connection = Connection::open(&world).await;
    let route = connection.image.topic(TOPIC).and_then(|topic| connection.route(topic, PartitionIndex(index)));
    let scanned = scan(&connection, route.expect("it has a leader"), table.end.get(), &mut random).await;
    table.start.set(scanned.expect("an idle leader is read to its end").0);
}

pub async fn remove_topic(world: Rc<World>) {
    let connection = Connection::open(&world).await;
    let id = connection.image.topic(TOPIC).expect("the topic exists").id;
    connection.ask_controller(RemoveTopics(vec![TopicRef::Id(id)])).await.expect("a lone node answers");
}

impl Keeper {
    async fn create_topic(&mut self, overrides: Overrides) {
        loop {
            let connection = Connection::open(&self.habits.world).await;
            if connection.image.topic(TOPIC).is_some() {
                return;
            }
            let brokers = connection.image.brokers().filter(|broker| broker.is_broker).count();
            let layout =
                Layout::Spread { partitions: Some(PARTITIONS), replication_factor: Some(brokers.min(3) as i16) };
            let topics = vec![NewTopic { name: TOPIC.into(), layout, overrides: overrides.clone() }];
            connection.ask_controller(CreateTopics { topics, is_dry_run: false }).await;
            self.habits.rest().await;
        }
    }

    async fn write_plain(&mut self) {
        let records = self.write(PLAIN).await;
        self.table.records.borrow_mut().extend(records.into_iter().map(|record| (record.offset, record)));
    }

    async fn write_transaction(&mut self) {
        let mut records = self.write(TRANSACTIONAL).await;
        while self.habits.random.bool() {
            self.habits.rest().await;
            self.write_plain().await;
            records.extend(self.write(TRANSACTIONAL).await);
        }
        self.transaction_count += 1;
        let (commits, decided_ms) = (self.habits.random.bool(), Some(self.transaction_count));
        let marker =
            Marker { producer_id: TRANSACTIONAL, producer_epoch: 0, commits, coordinator_epoch: 0, decided_ms };
        let write = move |route: Route, shard: &mut Shard, reply: Reply<_>, now| {
            let writes = vec![(route.replica, MarkerWrite { marker, raises_epoch: false })];
            shard.write_markers(writes, now, |_, outcomes, _| reply.send(outcomes));
        };
        self.insist(write).await;
        self.habits.world.tally.count(if commits { "transactions committed" } else { "transactions aborted" });
        records.retain(|_| commits);
        self.table.records.borrow_mut().extend(records.into_iter().map(|record| (record.offset, record)));
    }

    async fn write(&mut self, producer: ProducerId) -> Vec<Record> {
        let (batch, connection) = (self.new_batch(producer), self.habits.world.new_connection_id());
        let mut records = wire::read_records(batch.bytes().clone()).unwrap();
        let produce = move |route: Route, shard: &mut Shard, reply, now| {
            let pass = Pass { guard: shard.guard(route.replica, producer, 0).ok().flatten(), adds: false };
            let appends = vec![Append { replica: route.replica, batch, after_refusal: None, pass }];
            shard.produce(Produce { connection, acks_all: true, appends }, reply, now);
        };
        let appended = self.insist(produce).await.appended;
        assert!(appended.base_offset >= self.table.end.replace(appended.next_offset), "{appended:?} is out of order");
        self.habits.world.tally.count("batches acknowledged");
        records.iter_mut().for_each(|record| record.offset = appended.base_offset + record.offset.0);
        records
    }

    /// Low keys are written often, and high ones stay as they are for long.
    fn new_batch(&mut self, id: ProducerId) -> ValidBatch {
        let (random, now_ms) = (&mut self.habits.random, self.habits.world.now().wall_ms);
        let (mut builder, count) = (BatchBuilder::new(now_ms), random.pick(&[1, 1, 3, 8, 40]));
        if id == TRANSACTIONAL {
            builder.transactional(id, 0);
        }
        let sequence = self.sequences.entry(id).or_default();
        builder.producer(ProducerStamp {
            id,
            epoch: 0,
            first_sequence: std::mem::replace(sequence, *sequence + count),
        });
        for _ in 0..count {
            let (key, size_bytes) = (random.magnitude(self.key_count).to_string(), random.magnitude(400));
            builder.push(Some(key.as_bytes()), (!random.one_in(3)).then(|| random.noise(size_bytes)));
        }
        let rules = BatchRules { codec: random.one_in(4).then(|| random.pick(&Codec::ALL)), ..BatchRules::default() };
        wire::validate(builder.finish().unwrap().bytes().clone(), &rules, 13, now_ms).unwrap()
    }

    /// Sends a request of one part to whoever leads, until it succeeds.
    async fn insist<T: 'static, E: 'static>(
        &mut self,
        request: impl FnOnce(Route, &mut Shard, Reply<Vec<Result<T, E>>>, Now) + Clone + 'static,
    ) -> T {
        loop {
            let (connection, request) = (Connection::open(&self.habits.world).await, request.clone());
            if let Some(route) = self.leader(&connection)
                && let Some(mut outcomes) =
                    connection.ask(route.place, move |shard, reply, now| request(route, shard, reply, now)).await
                && let Ok(done) = outcomes.remove(0)
            {
                return done;
            }
            self.habits.rest().await;
        }
    }

    fn leader(&self, connection: &Connection) -> Option<Route> {
        connection.route(connection.image.topic(TOPIC)?, self.index)
    }

    /// A reader may pass a value just before it is dropped, and reach its tombstone just after. That cannot happen to
    /// one key twice.
    async fn check(&mut self) -> Option<()> {
        // A follower hears of the last commit only with its leader's next ping.
        self.habits.world.sleep(self.habits.longest_rest * 4).await;
        let connection = Connection::open(&self.habits.world).await;
        let (leader, topic) = (self.leader(&connection)?, connection.image.topic(TOPIC)?);
        let node = self.habits.random.choice(topic.assignment(self.index)?.shown().collect::<Vec<_>>())?;
        let route = connection.route_on(node, leader.partition, leader.epoch)?;
        let suspects = self.stale_keys(&connection, route).await?;
        if !suspects.is_empty() {
            let revived: Vec<_> = self.stale_keys(&connection, route).await?.intersection(&suspects).cloned().collect();
            assert!(revived.is_empty(), "{route:?} has brought back the deleted keys {revived:?}");
        }
        connection.world.tally.count(if route.is_follower { "followers scanned" } else { "leaders scanned" });
        Some(())
    }

    /// The keys that a replica shows although they are deleted. All else must be as it was acknowledged.
    async fn stale_keys(&mut self, connection: &Connection, route: Route) -> Option<BTreeSet<Bytes>> {
        let (start, read) = scan(connection, route, self.table.end.get(), &mut self.habits.random).await?;
        for record in &read {
            assert_eq!(self.table.records.borrow().get(&record.offset), Some(record), "read from {route:?}");
        }
        let mut shown = fold(read.iter());
        for (key, offset) in self.table.offsets().into_iter().filter(|(_, offset)| *offset >= start) {
            assert_eq!(shown.remove(&key), Some(offset), "{route:?} has lost the newest value of {key:?}");
        }
        Some(shown.into_keys().collect())
    }
}
