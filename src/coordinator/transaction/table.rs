//! The state machine: its table, its timers, and how records change it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::codec;
use super::limits::{ID_MAX_BYTES, MAX_IDS, OPEN_RESERVE_BYTES, TABLE_MAX_BYTES};
use super::messages::{Effect, TransactionOutcome};
use super::metrics::TransactionMetrics;
use super::record::{State, Transaction, TransactionRecord, TransactionalId};
use super::waiting::Ending;
use crate::config::TransactionConfig;
use crate::coordinator::{Charge, Deadlines, Room, StateMachine, UnreadableRecord};
use crate::runtime::clock::{Moment, Now};
use crate::wire::{ErrorCode, LeaderEpoch};

/// What an id takes in memory beside its letters and its partitions.
const ID_BYTES: usize = 512;

pub struct Transactions {
    pub(super) config: TransactionConfig,
    /// Its markers carry it, for Kafka's tools and for an administrator's marker to be checked against.
    pub(super) epoch: LeaderEpoch,
    pub(super) table: BTreeMap<TransactionalId, Rc<Transaction>>,
    size_bytes: usize,
    pub(super) room: Room,
    charge: Charge,
    /// The ids whose markers have been sent.
    pub(super) endings: BTreeMap<TransactionalId, Ending>,
    /// An open transaction's timeout, an idle id's expiry, or the next step of an ending.
    pub(super) deadlines: Deadlines<TransactionalId>,
    pub(super) metrics: TransactionMetrics,
    /// When the load began, until it has ended.
    loading_since: Option<Now>,
}

impl Transactions {
    pub fn new(config: TransactionConfig, epoch: LeaderEpoch, metrics: TransactionMetrics, now: Now) -> Self {
        Self {
            config,
            epoch,
            table: BTreeMap::new(),
            size_bytes: 0,
            room: Room::unlimited(),
            charge: Charge::default(),
            endings: BTreeMap::new(),
            deadlines: Deadlines::new(),
            metrics,
            loading_since: Some(now),
        }
    }

    /// Before the load.
    pub fn within(mut self, room: Room) -> Self {
        self.room = room;
        self
    }

    pub(super) fn find(&self, id: &str) -> Result<(TransactionalId, Rc<Transaction>), ErrorCode> {
        check_id(id)?;
        let (id, transaction) = self.table.get_key_value(id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        Ok((id.clone(), Rc::clone(transaction)))
    }

    pub(super) fn check_room(&self, id: &str, more_bytes: usize) -> Result<(), ErrorCode> {
        let fits = if self.table.contains_key(id) {
            self.size_bytes + more_bytes <= TABLE_MAX_BYTES && self.room.fits_growth(more_bytes)
        } else {
            self.size_bytes + more_bytes + OPEN_RESERVE_BYTES <= TABLE_MAX_BYTES
                && self.table.len() < MAX_IDS
                && self.room.fits_new(more_bytes + ID_BYTES)
        };
        if fits {
            return Ok(());
        }
        self.metrics.report_refusal(format_args!(
            "no room for transactional id {id:?}: its partition of __transaction_state holds {} ids, and all on this \
             shard take {} bytes; reuse ids, lower \"transactional.id.expiration.ms\", or raise \"penstock.memory\"",
            self.table.len(),
            self.room.used_bytes()
        ));
        Err(ErrorCode::PolicyViolation)
    }

    /// The one way to change an id. The change shows at once, since one outcome may serve several requests in a row.
    pub(super) fn write(
        &mut self,
        id: &TransactionalId,
        transaction: Option<Transaction>,
        now: Now,
        outcome: &mut TransactionOutcome,
    ) {
        let transaction = transaction.map(|transaction| {
            Rc::new(Transaction { updated_ms: transaction.updated_ms.max(now.wall_ms), ..transaction })
        });
        self.apply(id, transaction.clone(), now);
        outcome.record(TransactionRecord(id.clone(), transaction));
    }

    fn apply(&mut self, id: &TransactionalId, after: Option<Rc<Transaction>>, now: Now) {
        let size_bytes = |transaction: &Rc<Transaction>| id.len() + transaction.partitions.size_bytes();
        let before = match &after {
            Some(after) => self.table.insert(id.clone(), Rc::clone(after)),
            None => self.table.remove(id),
        };
        self.size_bytes =
            self.size_bytes + after.as_ref().map_or(0, size_bytes) - before.as_ref().map_or(0, size_bytes);
        self.room.charge(&mut self.charge, self.size_bytes + self.table.len() * ID_BYTES);
        before.iter().for_each(|before| self.metrics.count(before.state, -1));
        after.iter().for_each(|after| self.metrics.count(after.state, 1));
        let opened_ms = |it: &Transaction| it.started_ms.filter(|_| it.state == State::Ongoing);
        match after {
            None => self.deadlines.cancel(id),
            // An open transaction keeps its deadline, wherever the wall clock has jumped.
            Some(after)
                if opened_ms(&after).is_some() && opened_ms(&after) == before.as_deref().and_then(opened_ms) => {}
            Some(after) => self.deadlines.set(id.clone(), now.moment + self.time_left(&after, now)),
        }
    }

    fn time_left(&self, transaction: &Transaction, now: Now) -> Duration {
        let millis = |ms: i64| Duration::from_millis(ms.max(0) as u64);
        let (allowed, since_ms) = match transaction.state {
            State::PrepareCommit | State::PrepareAbort => return Duration::ZERO,
            State::Ongoing => (millis(transaction.timeout_ms.into()), transaction.started_ms.unwrap_or_default()),
            _ => (self.config.id_expiration, transaction.updated_ms),
        };
        allowed.saturating_sub(millis(now.wall_ms.saturating_sub(since_ms)))
    }

    fn handle_deadline(&mut self, id: &TransactionalId, now: Now, outcome: &mut TransactionOutcome) {
        let Some(transaction) = self.table.get(id).cloned() else { return };
        match transaction.state {
            State::Ongoing => {
                tracing::info!("aborting transaction {id:?}: it has been open for {} ms", transaction.timeout_ms);
                self.metrics.timeouts.inc();
                self.fence(id, &transaction, Some(transaction.producer), now, outcome);
            }
            State::PrepareCommit | State::PrepareAbort => self.advance_ending(id, now, outcome),
            State::Empty | State::CompleteCommit | State::CompleteAbort => self.write(id, None, now, outcome),
        }
    }
}

impl Drop for Transactions {
    fn drop(&mut self) {
        self.table.values().for_each(|transaction| self.metrics.count(transaction.state, -1));
    }
}

pub(super) fn check_id(id: &str) -> Result<(), ErrorCode> {
    if (1..=ID_MAX_BYTES).contains(&id.len()) { Ok(()) } else { Err(ErrorCode::InvalidRequest) }
}

impl StateMachine for Transactions {
    type Record = TransactionRecord;
    type Effect = Effect;

    fn encode(record: &TransactionRecord) -> (Vec<u8>, Option<Vec<u8>>) {
        codec::encode(record).expect("what does not fit a record is refused before it is kept")
    }

    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Option<TransactionRecord>, UnreadableRecord> {
        codec::decode(key, value).map_err(|error| UnreadableRecord(error.to_string()))
    }

    /// After the load, [`Self::write`] has applied it already.
    fn replay(&mut self, TransactionRecord(id, transaction): TransactionRecord) {
        if let Some(now) = self.loading_since {
            self.apply(&id, transaction, now);
        }
    }

    fn handle_loaded(&mut self, _now: Now) {
        self.loading_since = None;
    }

    fn poll_timeout(&self) -> Option<Moment> {
        self.deadlines.earliest()
    }

    fn handle_timeout(&mut self, now: Now) -> TransactionOutcome {
        let mut outcome = TransactionOutcome::default();
        while !outcome.is_full()
            && let Some(id) = self.deadlines.pop_due(now.moment)
        {
            self.handle_deadline(&id, now, &mut outcome);
        }
        outcome
    }
}
