//! One coordinator with one transactional id, on a virtual clock. Its records commit at once; its markers when told.

use std::rc::Rc;
use std::time::Duration;

use crate::config::BrokerConfig;
use crate::coordinator::StateMachine;
use crate::coordinator::transaction::record::{Transaction, TransactionRecord};
use crate::coordinator::transaction::*;
use crate::peer::Enlistment;
use crate::runtime::clock::Now;
use crate::runtime::reply::{Answer, Reply};
use crate::wire::{ErrorCode, LeaderEpoch, PartitionIndex, ProducerId, TopicId};

pub const ID: &str = "app";
pub const ORDERS: TopicId = TopicId(77);
pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const EXPIRATION: Duration = Duration::from_secs(60);

/// The first keeps its epoch from one transaction to the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    First,
    Second,
}

pub struct Rig {
    pub machine: Transactions,
    pub now: Now,
    pub log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// How many batches the log has.
    pub batch_count: usize,
    pub effects: Vec<Effect>,
    id_count: i64,
}

pub fn answered<T>(mut answer: Answer<T>) -> T {
    answer.try_recv().unwrap().expect("the request still waits")
}

pub fn denied(code: ErrorCode) -> Granted {
    Err(code.into())
}

pub fn enlistment(producer: Producer, adds: bool, partitions: impl IntoIterator<Item = i32>) -> Enlistment {
    let partitions = partitions.into_iter().map(|index| ("orders".into(), ORDERS, PartitionIndex(index))).collect();
    Enlistment { transactional_id: ID.into(), producer: producer.id, epoch: producer.epoch, adds, partitions }
}

impl Rig {
    pub fn new() -> Self {
        let config = BrokerConfig::from_pairs(&[("transactional.id.expiration.ms", "60000")]).unwrap();
        let now = Now { wall_ms: 1_000_000, ..Now::default() };
        let mut machine = Transactions::new(config.transactions, LeaderEpoch(1), TransactionMetrics::default(), now);
        machine.handle_loaded(now);
        Self { machine, now, log: Vec::new(), batch_count: 0, effects: Vec::new(), id_count: 0 }
    }

    /// With a producer whose transaction has partitions 0 and 1.
    pub fn open() -> (Self, Producer) {
        Self::open_at(0)
    }

    pub fn open_at(epoch: i16) -> (Self, Producer) {
        let mut rig = Self::new();
        let producer = Producer { epoch, ..rig.init(None).unwrap() };
        let aged = Transaction { producer, ..(*rig.machine.table[ID]).clone() };
        rig.log.push(Transactions::encode(&TransactionRecord(ID.into(), Some(Rc::new(aged)))));
        rig.fail_over();
        rig.add(producer, [0, 1]).unwrap();
        (rig, producer)
    }

    /// The next coordinator loads the log.
    pub fn fail_over(&mut self) {
        let (epoch, metrics) = (LeaderEpoch(self.machine.epoch.0 + 1), self.machine.metrics.clone());
        self.machine = Transactions::new(self.machine.config, epoch, metrics, self.now);
        for (key, value) in self.log.clone() {
            self.machine.replay(Transactions::decode(key.into(), value.map(Into::into)).unwrap().unwrap());
        }
        self.machine.handle_loaded(self.now);
        self.effects.clear();
        self.wait(Duration::ZERO);
    }

    pub fn run(&mut self, handler: impl FnOnce(&mut Transactions, Now) -> TransactionOutcome) {
        let outcome = handler(&mut self.machine, self.now);
        self.batch_count += usize::from(!outcome.records.is_empty());
        for record in outcome.records {
            self.log.push(Transactions::encode(&record));
            self.machine.replay(record);
        }
        outcome.replies.into_iter().for_each(|reply| reply());
        self.effects.extend(outcome.effects);
    }

    pub fn ask<T>(
        &mut self,
        handler: impl FnOnce(&mut Transactions, Reply<T>, Now) -> TransactionOutcome,
    ) -> Answer<T> {
        let (reply, answer) = Reply::pair();
        self.run(|machine, now| handler(machine, reply, now));
        answer
    }

    pub fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        while self.machine.poll_timeout().is_some_and(|due| due <= self.now.moment) {
            self.run(Transactions::handle_timeout);
        }
    }

    /// Gives the markers that were asked for.
    pub fn write_markers(&mut self) -> Markers {
        let Some(Effect::Mark(markers)) = self.effects.pop() else { panic!("no markers were asked for") };
        assert_eq!(self.effects, []);
        self.run(|machine, now| machine.handle_marked(&markers.transactional_id, now));
        markers
    }

    fn fresh_id(&mut self) -> Option<ProducerId> {
        self.id_count += 1;
        Some(ProducerId(self.id_count))
    }

    pub fn init_request(&mut self, current: Option<Producer>) -> Init {
        Init { transactional_id: ID.into(), timeout_ms: TIMEOUT.as_millis() as i32, current, fresh_id: self.fresh_id() }
    }

    pub fn begin_init(&mut self, current: Option<Producer>) -> Answer<Granted> {
        let init = self.init_request(current);
        self.ask(|machine, reply, now| machine.init_producer(init, reply, now))
    }

    pub fn init(&mut self, current: Option<Producer>) -> Granted {
        answered(self.begin_init(current))
    }

    pub fn begin_enlist(&mut self, enlistment: Enlistment) -> Answer<Verdicts> {
        self.ask(|machine, reply, now| machine.enlist(enlistment, Asker::Client(reply), now))
    }

    pub fn add(&mut self, producer: Producer, partitions: impl IntoIterator<Item = i32>) -> Result<(), ErrorCode> {
        answered(self.begin_enlist(enlistment(producer, true, partitions))).into_iter().collect()
    }

    pub fn begin_end(&mut self, producer: Producer, protocol: Protocol, commits: bool) -> Answer<Granted> {
        let raises_epoch = protocol == Protocol::Second;
        let end = End { transactional_id: ID.into(), producer, commits, raises_epoch, fresh_id: self.fresh_id() };
        self.ask(|machine, reply, now| machine.end(end, reply, now))
    }

    pub fn commit(&mut self, producer: Producer, protocol: Protocol) -> Granted {
        answered(self.begin_end(producer, protocol, true))
    }

    pub fn abort(&mut self, producer: Producer, protocol: Protocol) -> Granted {
        answered(self.begin_end(producer, protocol, false))
    }

    pub fn state(&self) -> &'static str {
        self.machine.describe(ID).map_or("unknown", |description| description.state)
    }
}
