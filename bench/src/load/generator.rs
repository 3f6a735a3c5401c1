//! The loop that drives all producers and consumers.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kacrab_protocol::KafkaString;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;

use super::batch::BatchFactory;
use super::consumer::Consumer;
use super::ledger::Ledger;
use super::producer::Producer;
use super::schedule::Schedule;
use super::stopwatch::{Latencies, Stopwatch};
use super::{Books, Load};
use crate::client::{Cluster, Leader, PATIENCE, Topic};
use crate::interrupt;
use crate::workload::Shape;

/// The most that an idempotent producer may have in flight on a connection.
const REQUESTS_IN_FLIGHT: usize = 5;
/// The data of the schedule's events.
const TICK: u64 = u64::MAX;

pub struct Generator {
    shape: Shape,
    topic: Topic,
    leaders: Vec<Leader>,
    /// An event's data is an index into the producers followed by the consumers.
    epoll: OwnedFd,
    events: Vec<Event>,
    producers: Vec<Producer>,
    consumers: Vec<Consumer>,
    factory: BatchFactory,
    ledger: Ledger,
    /// Without one, producers send as fast as they are answered.
    schedule: Option<Schedule>,
    /// How far consumers stay behind.
    lag: Duration,
    /// Producers wait while more than this is acknowledged and not read.
    unread_records_max: Option<u64>,
}

impl Generator {
    /// Connects every client to the leaders of an empty topic.
    pub fn connect(cluster: &mut Cluster, topic: &KafkaString, shape: &Shape) -> Result<Self> {
        let (topic, leaders) = cluster.locate(topic, shape.partitions)?;
        // Metadata may name a leader before that broker serves the partition. Its offsets come only once it does.
        end_offsets(&topic, &leaders)?;
        let producers = connect_producers(cluster, &topic, &leaders, shape)?;
        let consumers = connect_consumers(&topic, &leaders, shape)?;
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let connections =
            producers.iter().map(|one| &one.connection).chain(consumers.iter().map(|one| &one.connection));
        for (index, connection) in (0..).zip(connections) {
            epoll::add(
                &epoll,
                connection,
                EventData::new_u64(index),
                EventFlags::IN | EventFlags::OUT | EventFlags::ET,
            )?;
        }
        let events = Vec::with_capacity(producers.len() + consumers.len() + 1);
        let (factory, ledger) = (BatchFactory::new(shape)?, Ledger::new(shape.partitions));
        let (shape, schedule, lag, unread_records_max) = (*shape, None, Duration::ZERO, None);
        Ok(Self {
            shape,
            topic,
            leaders,
            epoll,
            events,
            producers,
            consumers,
            factory,
            ledger,
            schedule,
            lag,
            unread_records_max,
        })
    }

    pub(super) fn with_ledger(self, ledger: Ledger) -> Self {
        Self { ledger, ..self }
    }

    /// Sends one request from each producer to each leader and waits for the answers, with the consumers at rest.
    pub fn produce_once(&mut self) -> Result<()> {
        self.producers.iter_mut().try_for_each(|producer| producer.send(1, &mut self.factory))?;
        self.settle_producers()
    }

    /// Keeps the consumers this far behind the producers. `Duration::MAX` stops them.
    pub fn set_lag(&mut self, lag: Duration) {
        self.lag = lag;
    }

    pub fn limit_unread(&mut self, records: u64) {
        self.unread_records_max = Some(records);
    }

    /// How far the slowest consumer is behind.
    pub fn lag(&self) -> Result<Duration> {
        self.consumers.iter().try_fold(Duration::ZERO, |most, consumer| Ok(most.max(consumer.lag()?)))
    }

    /// From now on, requests are due at a fixed rate, and are timed.
    pub fn begin_schedule(&mut self, requests_per_s: u32) -> Result<()> {
        let schedule = Schedule::begin(requests_per_s, self.producers.len())?;
        epoll::add(&self.epoll, &schedule, EventData::new_u64(TICK), EventFlags::IN)?;
        (self.schedule, self.ledger.stopwatch) = (Some(schedule), Some(Stopwatch::default()));
        Ok(())
    }

    /// Sees every request through that was due by now, since the slowest would otherwise go uncounted.
    pub fn end_schedule(&mut self) -> Result<Latencies> {
        self.schedule.as_mut().context("the load has no schedule")?.end(Instant::now());
        let is_over = |generator: &Self| {
            generator.schedule.as_ref().is_some_and(Schedule::is_over)
                && !generator.ledger.stopwatch.as_ref().is_some_and(Stopwatch::is_running)
        };
        self.wake_consumers()?;
        self.drain(is_over)?;
        ensure!(is_over(self), "a record was not both acknowledged and read in {PATIENCE:?}");
        self.schedule = None;
        Ok(self.ledger.stopwatch.take().unwrap_or_default().into_latencies())
    }

    /// Waits for the writes in flight, and disconnects.
    pub fn into_books(mut self) -> Result<Books> {
        self.settle_producers()?;
        Ok(Books { topic: self.topic.name, shape: self.shape, ledger: self.ledger })
    }

    /// Reads the whole topic, whoever wrote it. Returns the number of records.
    pub fn read_all(mut self) -> Result<u64> {
        let stored = self.read_to_end()?;
        ensure!(self.ledger.has_read(&stored), "the broker gave no more records in {PATIENCE:?}");
        Ok(self.ledger.read_records())
    }

    /// Returns each partition's end offset, also if the consumers got stuck before it.
    fn read_to_end(&mut self) -> Result<BTreeMap<i32, i64>> {
        let stored = end_offsets(&self.topic, &self.leaders)?;
        self.lag = Duration::ZERO;
        self.wake_consumers()?;
        self.drain(|generator| generator.ledger.has_read(&stored))?;
        Ok(stored)
    }

    pub fn settle_producers(&mut self) -> Result<()> {
        let settled =
            |generator: &Self| generator.producers.iter().all(|producer| producer.connection.in_flight() == 0);
        self.drain(settled)?;
        ensure!(settled(self), "the broker did not answer a write in {PATIENCE:?}");
        Ok(())
    }

    /// Runs with no writes but scheduled ones until `done`, or until the broker has stalled.
    fn drain(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut progressed_at = Instant::now();
        while !done(self) && progressed_at.elapsed() < PATIENCE {
            let before = (self.acknowledged_records(), self.ledger.read_records());
            self.turn(0)?;
            if before != (self.acknowledged_records(), self.ledger.read_records()) {
                progressed_at = Instant::now();
            }
        }
        Ok(())
    }

    /// Serves each connection that is ready, and tops its producer up to `in_flight` requests.
    fn turn(&mut self, in_flight: usize) -> Result<()> {
        self.events.clear();
        match epoll::wait(&self.epoll, spare_capacity(&mut self.events), Some(&interrupt::CHECK_INTERVAL.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => interrupt::check()?,
            Err(error) => return Err(error).context("cannot wait for the broker"),
        }
        for index in self.events.iter().map(|event| event.data.u64() as usize) {
            if index as u64 == TICK {
                self.schedule.iter().try_for_each(Schedule::clear_tick)?;
            } else if let Some(producer) = self.producers.get_mut(index) {
                producer.receive(&mut self.ledger)?;
                producer.send(in_flight, &mut self.factory)?;
            } else {
                let consumer = &mut self.consumers[index - self.producers.len()];
                // A consumer that has not been started has no fetch in flight, and stays at rest.
                if consumer.connection.in_flight() > 0 {
                    consumer.receive(&mut self.ledger)?;
                    consumer.send(self.lag)?;
                }
            }
        }
        // No event says that a consumer has waited long enough.
        if !self.lag.is_zero() {
            self.wake_consumers()?;
        }
        self.send_due()
    }

    /// How many requests each producer should have in flight, besides scheduled ones.
    fn wanted_in_flight(&self) -> usize {
        let is_too_far_ahead = |max| self.acknowledged_records() - self.completed_records() > max;
        if self.schedule.is_some() || self.unread_records_max.is_some_and(is_too_far_ahead) {
            0
        } else {
            REQUESTS_IN_FLIGHT
        }
    }

    fn wake_consumers(&mut self) -> Result<()> {
        self.consumers.iter_mut().try_for_each(|consumer| consumer.send(self.lag))
    }

    fn send_due(&mut self) -> Result<()> {
        let (Some(schedule), Some(stopwatch)) = (&mut self.schedule, &mut self.ledger.stopwatch) else { return Ok(()) };
        let now = Instant::now();
        for (number, producer) in self.producers.iter_mut().enumerate() {
            while producer.connection.in_flight() < REQUESTS_IN_FLIGHT
                && let Some(due_at) = schedule.take_due(number, now)
            {
                producer.send_one(&mut self.factory)?.for_each(|batch| stopwatch.start(batch, due_at));
            }
        }
        Ok(())
    }
}

impl Load for Generator {
    fn acknowledged_records(&self) -> u64 {
        self.ledger.acknowledged_records()
    }

    fn completed_records(&self) -> u64 {
        self.ledger.completed_records()
    }

    fn sent_bytes_per_record(&self) -> f64 {
        self.factory.bytes_per_record()
    }

    fn run_until(&mut self, deadline: Instant, acknowledged_records: u64) -> Result<()> {
        let mut in_flight = 0;
        self.wake_consumers()?;
        while Instant::now() < deadline && self.acknowledged_records() < acknowledged_records {
            let was_waiting = in_flight == 0;
            in_flight = self.wanted_in_flight();
            // No event wakes a producer that has nothing in flight.
            if was_waiting {
                self.producers.iter_mut().try_for_each(|producer| producer.send(in_flight, &mut self.factory))?;
            }
            self.turn(in_flight)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<u64> {
        self.settle_producers()?;
        // If the consumers get stuck, the audit says where.
        let stored = self.read_to_end()?;
        self.ledger.audit(&stored)?;
        Ok(self.completed_records())
    }
}

fn connect_producers(cluster: &mut Cluster, topic: &Topic, leaders: &[Leader], shape: &Shape) -> Result<Vec<Producer>> {
    let mut producers = Vec::new();
    for _ in 0..shape.producers {
        let identity = cluster.init_producer()?;
        for leader in leaders {
            producers.push(Producer::connect(leader, topic, shape, identity)?);
        }
    }
    Ok(producers)
}

/// Deals each leader's partitions out to the consumers, so that each is read once.
fn connect_consumers(topic: &Topic, leaders: &[Leader], shape: &Shape) -> Result<Vec<Consumer>> {
    let mut consumers = Vec::new();
    for leader in leaders {
        for first in 0..shape.consumers.min(leader.partitions.len()) {
            let partitions: Vec<_> = leader.partitions[first..].iter().copied().step_by(shape.consumers).collect();
            consumers.push(Consumer::connect(&leader.address, topic, &partitions)?);
        }
    }
    Ok(consumers)
}

fn end_offsets(topic: &Topic, leaders: &[Leader]) -> Result<BTreeMap<i32, i64>> {
    let mut offsets = BTreeMap::new();
    for leader in leaders {
        offsets.extend(leader.end_offsets(topic)?);
    }
    Ok(offsets)
}
