//! The loop that drives all producers and consumers.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kacrab_protocol::KafkaString;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;

use super::Load;
use super::batch::BatchFactory;
use super::consumer::Consumer;
use super::ledger::Ledger;
use super::producer::Producer;
use crate::client::{Cluster, Leader, PATIENCE, Topic};
use crate::interrupt;
use crate::workload::Shape;

/// The most that an idempotent producer may have in flight on a connection.
const REQUESTS_IN_FLIGHT: usize = 5;

pub struct Generator {
    topic: Topic,
    leaders: Vec<Leader>,
    /// An event's data is an index into the producers followed by the consumers.
    epoll: OwnedFd,
    events: Vec<Event>,
    producers: Vec<Producer>,
    consumers: Vec<Consumer>,
    factory: BatchFactory,
    ledger: Ledger,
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
        let events = Vec::with_capacity(producers.len() + consumers.len());
        let (factory, ledger) = (BatchFactory::new(shape)?, Ledger::new(shape.partitions));
        Ok(Self { topic, leaders, epoll, events, producers, consumers, factory, ledger })
    }

    /// Sends one request from each producer to each leader and waits for the answers, with the consumers at rest.
    pub fn produce_once(&mut self) -> Result<()> {
        self.producers.iter_mut().try_for_each(|producer| producer.send(1, &mut self.factory))?;
        self.settle_producers()
    }

    fn settle_producers(&mut self) -> Result<()> {
        let settled =
            |generator: &Self| generator.producers.iter().all(|producer| producer.connection.in_flight() == 0);
        self.drain(settled)?;
        ensure!(settled(self), "the broker did not answer a write in {PATIENCE:?}");
        Ok(())
    }

    /// Runs without new writes until `done`, or until the broker has stalled.
    fn drain(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut progressed_at = Instant::now();
        while !done(self) && progressed_at.elapsed() < PATIENCE {
            let before = (self.acknowledged_records(), self.completed_records());
            self.turn(0)?;
            if before != (self.acknowledged_records(), self.completed_records()) {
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
            if let Some(producer) = self.producers.get_mut(index) {
                producer.receive(&mut self.ledger)?;
                producer.send(in_flight, &mut self.factory)?;
            } else {
                let consumer = &mut self.consumers[index - self.producers.len()];
                // A consumer that has not been started has no fetch in flight, and stays at rest.
                if consumer.connection.in_flight() > 0 {
                    consumer.receive(&mut self.ledger)?;
                    consumer.send()?;
                }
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

    fn run_until(&mut self, deadline: Instant, acknowledged_records: u64) -> Result<()> {
        self.producers.iter_mut().try_for_each(|producer| producer.send(REQUESTS_IN_FLIGHT, &mut self.factory))?;
        self.consumers.iter_mut().try_for_each(Consumer::send)?;
        while Instant::now() < deadline && self.acknowledged_records() < acknowledged_records {
            self.turn(REQUESTS_IN_FLIGHT)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<u64> {
        self.settle_producers()?;
        let stored = end_offsets(&self.topic, &self.leaders)?;
        self.consumers.iter_mut().try_for_each(Consumer::send)?;
        // If the consumers get stuck, the audit says where.
        self.drain(|generator| generator.ledger.has_read(&stored))?;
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
