//! A pipelining producer. An idempotent one sends a batch until it is acknowledged; a plain one sends it once.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use penstock::controller::NewProducerId;
use penstock::shard::{Append, Produce, Stored};
use penstock::wire::{ProducerId, ProducerStamp};

use super::Habits;
use super::batches::Sizes;
use super::connection::{Connection, Route, by_place, is_plain};
use crate::chance::Chance;
use crate::disk::Mark;
use crate::history::{BatchId, Fate, PartitionId, Sent, WriterId};
use crate::node::Life;
use crate::world::World;

const MAX_IN_FLIGHT: usize = 5;
const LONGEST_GAP: Duration = Duration::from_micros(500);

/// At most one batch for each partition.
type Request = Vec<(PartitionId, BatchId)>;

struct Producer {
    habits: Habits,
    writer: WriterId,
    sizes: Sizes,
    acks_all: bool,
    id: Option<ProducerId>,
    sequences: BTreeMap<PartitionId, i32>,
    unacknowledged: VecDeque<Request>,
    /// Unacknowledged batches of the partitions that had no leader, oldest first.
    parked: Vec<(PartitionId, BatchId)>,
}

pub async fn run(habits: Habits, is_idempotent: bool, sizes: Sizes) {
    let mut producer = Producer::new(habits, sizes);
    loop {
        let connection = Connection::open(&producer.habits.world).await;
        let is_drained = producer.unacknowledged.is_empty() && producer.parked.is_empty();
        if is_idempotent && (producer.id.is_none() || (is_drained && producer.habits.random.one_in(20))) {
            producer.take_new_id(&connection).await;
            continue;
        }
        if !is_idempotent && !is_drained {
            producer.give_up();
        }
        producer.regroup(&connection);
        producer.burst(&connection).await;
        producer.habits.rest().await;
    }
}

/// Every partition must take a batch with acks=all, at the first attempt unless its leader is just handing over.
pub async fn write_everywhere(world: Rc<World>, life: Life, mut random: Rng) {
    let (sizes, longest_rest) = (Sizes::random(&mut random), Duration::from_secs(1));
    let mut producer = Producer::new(Habits { world: Rc::clone(&world), random, longest_rest }, sizes);
    let image = Connection::through(&world, life).image;
    for topic in image.topics().filter(|topic| is_plain(topic)) {
        for partition in topic.partitions().map(|(index, _)| (topic.id, index)) {
            for attempt in 0.. {
                assert!(attempt < 5, "{}-{} takes no write", topic.name, partition.1);
                let request = vec![(partition, producer.new_batch(partition))];
                let connection = Connection::through(&world, life);
                if connection.route_to(partition).is_some() && send(&connection, &request, true).await.is_some() {
                    break;
                }
                producer.give_up();
                producer.habits.rest().await;
            }
        }
    }
}

impl Producer {
    fn new(mut habits: Habits, sizes: Sizes) -> Self {
        let (writer, acks_all) = (habits.world.history.borrow_mut().new_writer(), !habits.random.one_in(3));
        let (sequences, unacknowledged, parked) = Default::default();
        Self { habits, writer, sizes, acks_all, id: None, sequences, unacknowledged, parked }
    }

    async fn take_new_id(&mut self, connection: &Connection) {
        let Some(id) = connection.ask_controller(NewProducerId).await else { return self.habits.pause_briefly().await };
        connection.world.history.borrow_mut().note_producer_id(id);
        connection.world.tally.count("producer ids");
        (self.id, self.sequences) = (Some(id), BTreeMap::new());
    }

    /// What it sent may still be stored, and after what it sends next.
    fn give_up(&mut self) {
        self.unacknowledged.clear();
        self.writer = self.habits.world.history.borrow_mut().new_writer();
    }

    /// Makes new requests of what is unacknowledged, so that a partition without a leader holds up no other.
    fn regroup(&mut self, connection: &Connection) {
        let batches: Vec<_> = self.parked.drain(..).chain(self.unacknowledged.drain(..).flatten()).collect();
        let mut depths = BTreeMap::<_, usize>::new();
        for batch @ (partition, _) in batches {
            if connection.route_to(partition).is_some() {
                let depth = *depths.entry(partition).and_modify(|depth| *depth += 1).or_default();
                self.unacknowledged.resize(self.unacknowledged.len().max(depth + 1), Vec::new());
                self.unacknowledged[depth].push(batch);
            } else if connection.world.history.borrow().fate(partition.0) != Fate::Deleted {
                self.parked.push(batch);
            }
        }
    }

    /// Ends when all is acknowledged, or at the first failure.
    async fn burst(&mut self, connection: &Connection) -> Option<()> {
        let most_requests = if connection.world.is_cluster() { 8 } else { 12 };
        let (mut in_flight, mut new_requests) = (VecDeque::new(), self.habits.random.usize(1..most_requests));
        connection.world.tally.add("requests sent again", self.unacknowledged.len() as u64);
        loop {
            if let Some(request) = self.unacknowledged.get(in_flight.len()) {
                in_flight.push_back(send(connection, request, self.acks_all));
            } else if new_requests > 0 && in_flight.len() < MAX_IN_FLIGHT && !connection.routes.is_empty() {
                new_requests -= 1;
                let routes = self.habits.random.pick_some(&connection.routes, 3);
                let request = routes.iter().map(|route| (route.partition, self.new_batch(route.partition))).collect();
                self.unacknowledged.push_back(request);
                if self.habits.random.bool() {
                    connection.world.sleep(self.habits.random.delay(LONGEST_GAP)).await;
                }
            } else if self.id.is_some() && self.habits.random.one_in(20) {
                // As after a timeout: the copies arrive while the first ones may still be pending.
                connection.world.tally.add("requests sent twice", in_flight.len() as u64);
                in_flight.clear();
            } else {
                in_flight.pop_front()?.await?;
                self.unacknowledged.pop_front();
            }
        }
    }

    fn new_batch(&mut self, partition: PartitionId) -> BatchId {
        let Habits { world, random, .. } = &mut self.habits;
        let sequence = self.sequences.entry(partition).or_insert_with(|| random.pick(&[0, 0, i32::MAX - 9]));
        let stamp = self.id.map(|id| ProducerStamp { id, epoch: 0, first_sequence: *sequence });
        let mut history = world.history.borrow_mut();
        let batch = self.sizes.batch(&mark_of(history.next_batch_id()).bytes(), stamp, world.now().wall_ms, random);
        *sequence = sequence.wrapping_add(batch.header().record_count) & i32::MAX;
        history.note_sent(Sent { writer: self.writer, partition, batch })
    }
}

fn mark_of(id: BatchId) -> Mark {
    Mark(id.0 as u32)
}

/// The future gives `None` unless every batch was acknowledged.
fn send<'a>(
    connection: &'a Connection,
    request: &Request,
    acks_all: bool,
) -> impl Future<Output = Option<()>> + use<'a> {
    let history = connection.world.history.borrow();
    let append = |(route, id): &(Route, BatchId)| Append {
        pass: Default::default(),
        replica: route.replica,
        batch: history.sent(*id).batch.clone(),
        after_refusal: None,
    };
    let routed = request.iter().map(|(to, id)| (connection.route_to(*to).expect("the others are parked"), *id));
    let mut answers = Vec::new();
    for (place, share) in by_place(routed) {
        let produce = Produce { connection: connection.id, acks_all, appends: share.iter().map(append).collect() };
        answers.push((share, connection.ask(place, |shard, reply, now| shard.produce(produce, reply, now))));
    }
    async move {
        let mut is_whole = true;
        for (share, answer) in answers {
            let outcomes = answer.await.unwrap_or_default();
            is_whole &= outcomes.len() == share.len() && outcomes.iter().all(Result::is_ok);
            for ((route, id), outcome) in share.into_iter().zip(outcomes) {
                match outcome {
                    Ok(stored) => note_stored(connection, (route, id), stored, acks_all),
                    Err(refusal) => connection.check_refusal(&route, refusal.code),
                }
            }
        }
        is_whole.then_some(())
    }
}

fn note_stored(connection: &Connection, (route, id): (Route, BatchId), stored: Stored, acks_all: bool) {
    let (world, (topic, index)) = (&connection.world, route.partition);
    let mut history = world.history.borrow_mut();
    history.note_acknowledged(id, stored.appended.base_offset);
    world.tally.count("batches acknowledged");

    let topic = connection.image.topic_by_id(topic).expect("routes come from the image");
    let founder_count = topic.assignment(index).expect("routes come from the image").founders().0.len();
    let factor = history.least_factor(&topic.name, index).map_or(founder_count, |least| least.min(founder_count));
    // Of two replicas, one and the witness are a majority.
    let majority = if factor == 2 { 1 } else { factor / 2 + 1 };
    let needed = if acks_all { majority.max(topic.config.min_insync_replicas.min(factor)) } else { majority };
    let holders = world.nodes.ids().filter(|node| world.node(*node).disk.has_written(mark_of(id))).count();
    // A replica that got a full copy is in sync without the batches that were deleted by then. But only what is
    // committed is ever deleted, so a majority has had them.
    let is_gone = history.log(route.partition).may_start_at(stored.appended.next_offset, world.latest_wall_ms());
    let needed = if is_gone { majority } else { needed };
    assert!(holders >= needed, "{id:?} for {route:?} was acknowledged on {holders} disks, and needs {needed}");
}
