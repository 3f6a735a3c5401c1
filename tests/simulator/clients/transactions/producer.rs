//! A transactional producer that commits, aborts, lets its transactions time out, and is fenced.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use penstock::coordinator::transaction::Producer;
use penstock::wire::{BatchBuilder, ErrorCode, Offset, ProducerStamp, ValidBatch};

use super::coordinator::{self, PASSING};
use super::routes;
use super::session::{self, Session};
use crate::chance::Chance;
use crate::clients::Habits;
use crate::clients::connection::{Connection, Route};
use crate::history::{PartitionId, TransactionNumber, Written};
use crate::tally::trace;

const ATTEMPTS: usize = 4;
const KEYS: u8 = 6;

/// What a producer is told once its transaction has been ended for it.
const FENCED: [ErrorCode; 4] = [
    ErrorCode::InvalidProducerEpoch,
    ErrorCode::InvalidTxnState,
    ErrorCode::ProducerFenced,
    ErrorCode::TransactionAbortable,
];

struct Writer {
    habits: Habits,
    session: Session,
    timeout: Duration,
    /// In the session's epoch.
    sequences: BTreeMap<PartitionId, i32>,
}

pub async fn run(mut habits: Habits, name: &'static str, adds: bool) {
    let mut current = None;
    loop {
        let timeouts_ms = if habits.world.is_cluster() { [500, 2000, 5000] } else { [10, 30, 100] };
        let timeout = Duration::from_millis(habits.random.pick(&timeouts_ms));
        let connection = Connection::open(&habits.world).await;
        match session::init(&connection, name, timeout, current).await {
            Ok(producer) => {
                let session = Session { name, adds, producer };
                let mut writer = Writer { habits, session, timeout, sequences: BTreeMap::new() };
                // After any doubt it takes a new epoch, as real clients do. Some start afresh, as after a crash.
                while writer.transact().await.is_some() {}
                (habits, current) = (writer.habits, Some(writer.session.producer));
                current.take_if(|_| habits.random.bool());
            }
            Err(ErrorCode::ProducerFenced) => current = None,
            Err(code) => assert!(PASSING.contains(&code), "{name} cannot start: {code:?}"),
        }
        habits.rest().await;
    }
}

impl Writer {
    /// `None` if the producer cannot go on in its session.
    async fn transact(&mut self) -> Option<()> {
        self.habits.rest().await;
        let connection = Connection::open(&self.habits.world).await;
        let (routes, world) = (Some(routes(&connection)).filter(|routes| !routes.is_empty())?, &connection.world);
        let number = world.history.borrow_mut().transactions.begin();
        trace(format_args!("{:?} {number:?} of {:?}", world.now().moment, self.session));
        for _ in 0..self.habits.random.usize(1..=3) {
            let partition = self.habits.random.pick(&routes).partition;
            self.write(number, partition).await?;
        }
        if self.habits.random.one_in(3) {
            let (session, offset) = (self.session, Offset(number.0 as i64));
            self.insist(async |connection| session.stage(connection, offset, Duration::ZERO).await).await?;
            world.history.borrow_mut().transactions.note_staged(session.name, number);
        }
        let route = self.habits.random.pick(&routes);
        match self.habits.random.u8(..20) {
            0 => self.stall(number).await,
            1 => self.be_fenced(&connection, number, route).await,
            2..=4 => self.abort_under_a_write(&connection, number, route).await,
            fate => self.end(number, fate >= 11).await,
        }
    }

    /// Sends a request until it has an outcome, or gives up.
    async fn insist<T>(&mut self, send: impl AsyncFn(&Connection) -> Result<T, ErrorCode>) -> Option<T> {
        for _ in 0..ATTEMPTS {
            match send(&Connection::open(&self.habits.world).await).await {
                Ok(outcome) => return Some(outcome),
                Err(code) if PASSING.contains(&code) => self.habits.rest().await,
                Err(code) => {
                    // A deposed leader lacks what its successor took.
                    let is_stale = code == ErrorCode::OutOfOrderSequenceNumber && self.habits.world.is_cluster();
                    assert!(FENCED.contains(&code) || is_stale, "{:?} was refused with {code:?}", self.session);
                    self.habits.world.tally.count("transactions ended against their producers");
                    return None;
                }
            }
        }
        None
    }

    async fn write(&mut self, transaction: TransactionNumber, partition: PartitionId) -> Option<()> {
        let (session, (batch, keys)) = (self.session, self.new_batch(transaction, partition));
        let send = async |connection: &Connection| {
            let route = routes(connection).into_iter().find(|route| route.partition == partition);
            let route = route.ok_or(ErrorCode::NotLeaderOrFollower)?;
            session.add(connection, route).await?;
            session.write(connection, route, batch.clone(), Duration::ZERO).await
        };
        let base_offset = self.insist(&send).await?;
        if self.habits.random.one_in(10) {
            assert_eq!(self.insist(&send).await?, base_offset, "a batch of {transaction:?} was stored twice");
        }
        self.habits.world.tally.count("batches acknowledged");
        let history = &mut self.habits.world.history.borrow_mut().transactions;
        (0..).zip(keys).for_each(|(delta, key)| {
            history.note_written(partition, base_offset + delta, Written { transaction, key })
        });
        Some(())
    }

    /// Each value starts with its transaction's number.
    fn new_batch(&mut self, transaction: TransactionNumber, partition: PartitionId) -> (ValidBatch, Vec<u8>) {
        let (Habits { world, random, .. }, Producer { id, epoch }) = (&mut self.habits, self.session.producer);
        let keys: Vec<_> = (0..random.usize(1..=2)).map(|_| random.u8(..KEYS)).collect();
        let (mut builder, sequence) =
            (BatchBuilder::new(world.now().wall_ms), self.sequences.entry(partition).or_default());
        builder.transactional(id, epoch);
        builder.producer(ProducerStamp { id, epoch, first_sequence: *sequence });
        for key in &keys {
            let size_bytes = random.magnitude(2000);
            builder.push(Some(&[*key]), Some(&[&transaction.0.to_be_bytes()[..], random.noise(size_bytes)].concat()));
        }
        *sequence += keys.len() as i32;
        (builder.finish().expect("it has a record"), keys)
    }

    async fn end(&mut self, number: TransactionNumber, commits: bool) -> Option<()> {
        let (session, world) = (self.session, Rc::clone(&self.habits.world));
        if commits {
            world.history.borrow_mut().transactions.note_commit_asked(number);
        }
        let next = self.insist(async |connection| session.end(connection, commits).await).await?;
        world.history.borrow_mut().transactions.settle(number, commits, &session);
        world.tally.count(match (commits, session.adds) {
            (true, false) => "commits in the first protocol",
            (true, true) => "commits in the second protocol",
            (false, _) => "aborts",
        });
        if std::mem::replace(&mut self.session.producer, next) != next {
            self.sequences.clear();
        }
        Some(())
    }

    async fn stall(&mut self, number: TransactionNumber) -> Option<()> {
        self.habits.world.sleep(self.timeout.mul_f64(0.8 + 0.4 * self.habits.random.f64())).await;
        let ended = self.end(number, true).await;
        self.habits.world.tally.add("transactions that stalled and failed", ended.is_none().into());
        ended
    }

    /// A successor starts, and this one carries on as if it had not.
    async fn be_fenced(&mut self, connection: &Connection, number: TransactionNumber, route: Route) -> Option<()> {
        let (zombie, (batch, _)) = (self.session, self.new_batch(number, route.partition));
        session::init(connection, zombie.name, self.timeout, None).await.ok()?;
        assert!(zombie.write(connection, route, batch, Duration::ZERO).await.is_err(), "{zombie:?} can still write");
        assert!(zombie.end(connection, true).await.is_err(), "{zombie:?} can still commit");
        connection.world.tally.count("producers fenced");
        None
    }

    /// The write may be checked before the abort and arrive after its marker.
    async fn abort_under_a_write(
        &mut self,
        connection: &Connection,
        number: TransactionNumber,
        route: Route,
    ) -> Option<()> {
        let (session, (batch, _)) = (self.session, self.new_batch(number, route.partition));
        let (longest, is_offset) = (self.timeout / 5, self.habits.random.one_in(3));
        let (lag, lead) = (self.habits.random.delay(4 * longest), self.habits.random.delay(longest));
        session.add(connection, route).await.ok()?;
        let writing = async {
            match is_offset {
                true => session.stage(connection, Offset(number.0 as i64), lag).await,
                false => session.write(connection, route, batch, lag).await.map(drop),
            }
        };
        let aborting = async {
            connection.world.sleep(lead).await;
            session.end(connection, false).await
        };
        future::zip(writing, aborting).await.0.ok()?;
        // A new epoch is granted only once every marker has committed.
        session::init(connection, session.name, self.timeout, None).await.ok()?;
        let route = if is_offset { coordinator::of_group(connection, session.name).await.ok()? } else { route };
        assert!(!session.is_open(connection, route).await?, "{number:?} of {session:?} hangs in {route:?}");
        None
    }
}
