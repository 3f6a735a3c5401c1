//! A pipelining producer. An idempotent one sends a batch until it is acknowledged; a plain one sends it once.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use penstock::controller::Controller;
use penstock::shard::{Append, Stored};
use penstock::wire::{ProducerId, ProducerStamp};

use super::Habits;
use super::batches::Sizes;
use super::connection::{Connection, Route, by_shard};
use crate::chance::Chance;
use crate::history::{BatchId, PartitionId, Sent, WriterId};

const MAX_IN_FLIGHT: usize = 5;
const LONGEST_GAP: Duration = Duration::from_micros(500);

/// At most one batch for each partition.
type Request = Vec<(PartitionId, BatchId)>;

struct Producer {
    habits: Habits,
    writer: WriterId,
    sizes: Sizes,
    id: Option<ProducerId>,
    sequences: BTreeMap<PartitionId, i32>,
    unacknowledged: VecDeque<Request>,
    batch_count: u64,
}

pub async fn run(habits: Habits, writer: WriterId, is_idempotent: bool, sizes: Sizes) {
    let (sequences, unacknowledged) = Default::default();
    let mut producer = Producer { habits, writer, sizes, id: None, sequences, unacknowledged, batch_count: 0 };
    loop {
        let connection = Connection::open(&producer.habits.world).await;
        let starts_over = producer.unacknowledged.is_empty() && producer.habits.random.one_in(20);
        if is_idempotent && (producer.id.is_none() || starts_over) {
            producer.take_new_id(&connection).await;
            continue;
        }
        if !is_idempotent {
            producer.unacknowledged.clear();
        }
        producer.burst(&connection).await;
        producer.habits.rest().await;
    }
}

impl Producer {
    async fn take_new_id(&mut self, connection: &Connection) {
        let Some(id) = connection.ask_controller(Controller::new_producer_id).await else { return };
        connection.world.history.borrow_mut().note_producer_id(id);
        connection.world.tally.count("producer ids");
        (self.id, self.sequences) = (Some(id), BTreeMap::new());
    }

    /// Ends when all is acknowledged, or at the first failure.
    async fn burst(&mut self, connection: &Connection) -> Option<()> {
        let (mut in_flight, mut new_requests) = (VecDeque::new(), self.habits.random.usize(1..12));
        connection.world.tally.add("requests sent again", self.unacknowledged.len() as u64);
        loop {
            if let Some(request) = self.unacknowledged.get(in_flight.len()) {
                in_flight.push_back(send(connection, request));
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
        self.batch_count += 1;
        let key = format!("{}/{}", self.writer.0, self.batch_count);
        let batch = self.sizes.batch(key.as_bytes(), stamp, world.now().wall_ms, random);
        *sequence = sequence.wrapping_add(batch.header().record_count) & i32::MAX;
        world.history.borrow_mut().note_sent(Sent { writer: self.writer, partition, batch })
    }
}

/// Leaves out the batches of topics that are gone. The future gives `None` unless all the others were acknowledged.
fn send<'a>(connection: &'a Connection, request: &Request) -> impl Future<Output = Option<()>> + use<'a> {
    let history = connection.world.history.borrow();
    let append = |(route, id): &(Route, BatchId)| Append {
        replica: route.replica,
        batch: history.sent(*id).batch.clone(),
        after_refusal: None,
    };
    let mut answers = Vec::new();
    for (shard, share) in by_shard(request.iter().filter_map(|(to, id)| Some((connection.route_to(*to)?, *id)))) {
        let appends = share.iter().map(append).collect();
        answers.push((share, connection.ask(shard, |shard, reply, now| shard.produce(appends, reply, now))));
    }
    async move {
        let mut is_whole = true;
        for (share, answer) in answers {
            let outcomes = answer.await.unwrap_or_default();
            is_whole &= outcomes.len() == share.len() && outcomes.iter().all(Result::is_ok);
            for ((route, id), outcome) in share.into_iter().zip(outcomes) {
                match outcome {
                    Ok(stored) => note_stored(connection, id, stored),
                    Err(refusal) => connection.check_refusal(&route, refusal.code),
                }
            }
        }
        is_whole.then_some(())
    }
}

fn note_stored(connection: &Connection, id: BatchId, stored: Stored) {
    connection.world.history.borrow_mut().note_acknowledged(id, stored.appended.base_offset);
    connection.world.tally.count("batches acknowledged");
}
