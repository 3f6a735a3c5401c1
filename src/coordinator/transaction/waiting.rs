//! The time between a transaction's decision and its last marker, and the requests that wait it out.
//!
//! Kafka turns these away, and the client backs off for longer than the markers take. Here they are served in the
//! batch that completes the transaction.

use std::collections::VecDeque;
use std::time::Duration;

use super::limits::{MARKERS_MAX_WAIT, MAX_WAITING};
use super::messages::{Asker, Effect, End, Granted, Init, Markers, TransactionOutcome};
use super::partitions::Partitions;
use super::record::{Producer, State, Transaction, TransactionalId};
use super::table::Transactions;
use crate::peer::Enlistment;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, Marker, MarkerWrite};

/// How long the record of completion waits for the id's next request. Written alone, it would take a journal round
/// that the request then has to wait for.
const COMPLETION_DELAY: Duration = Duration::from_millis(10);

pub(super) enum Request {
    Init(Init, Reply<Granted>),
    Enlist(Enlistment, Asker),
    End(End, Reply<Granted>),
}

impl Request {
    fn transactional_id(&self) -> &str {
        match self {
            Self::Init(init, _) => &init.transactional_id,
            Self::Enlist(enlistment, _) => &enlistment.transactional_id,
            Self::End(end, _) => &end.transactional_id,
        }
    }

    fn turn_away(self, outcome: &mut TransactionOutcome) {
        let code = ErrorCode::ConcurrentTransactions;
        match self {
            Self::Init(_, reply) | Self::End(_, reply) => outcome.reply(reply, Err(code.into())),
            Self::Enlist(enlistment, asker) => asker.answer(&enlistment, Err(code), outcome),
        }
    }
}

#[derive(Default)]
pub(super) struct Ending {
    is_marked: bool,
    /// In order of arrival, each with when it gives up.
    waiting: VecDeque<(Moment, Request)>,
}

impl Transactions {
    /// Every marker that [`Effect::Mark`] asked for has committed.
    pub fn handle_marked(&mut self, id: &TransactionalId, now: Now) -> TransactionOutcome {
        let mut outcome = TransactionOutcome::default();
        match self.endings.get_mut(id) {
            Some(ending) if ending.waiting.is_empty() => {
                ending.is_marked = true;
                self.deadlines.set(id.clone(), now.moment + COMPLETION_DELAY);
            }
            Some(_) => self.complete(id, now, &mut outcome),
            None => {}
        }
        outcome
    }

    pub(super) fn take(&mut self, request: Request, now: Now) -> TransactionOutcome {
        let mut outcome = TransactionOutcome::default();
        self.serve(request, now.moment + MARKERS_MAX_WAIT, now, &mut outcome);
        outcome
    }

    /// The handlers that it calls never see a transaction that is ending.
    pub(super) fn serve(&mut self, request: Request, deadline: Moment, now: Now, outcome: &mut TransactionOutcome) {
        let known = self.table.get_key_value(request.transactional_id());
        if let Some(id) = known.filter(|(_, it)| it.state.is_ending()).map(|(id, _)| id.clone()) {
            self.send_markers(&id, outcome);
            let ending = self.endings.entry(id.clone()).or_default();
            if ending.is_marked {
                self.complete(&id, now, outcome);
            } else if ending.waiting.len() >= MAX_WAITING {
                return request.turn_away(outcome);
            } else {
                ending.waiting.push_back((deadline, request));
                return self.deadlines.set(id, ending.waiting[0].0);
            }
        }
        match request {
            Request::Init(init, reply) => self.serve_init(init, reply, deadline, now, outcome),
            Request::Enlist(enlistment, asker) => self.serve_enlistment(&enlistment, asker, now, outcome),
            Request::End(end, reply) => {
                let granted = self.serve_end(&end, now, outcome);
                outcome.reply(reply, granted);
            }
        }
    }

    /// Once for each decision, or for each load that finds one.
    pub(super) fn send_markers(&mut self, id: &TransactionalId, outcome: &mut TransactionOutcome) {
        let Some(transaction) = self.table.get(id).filter(|_| !self.endings.contains_key(id)) else { return };
        let marker = Marker {
            producer_id: transaction.producer.id,
            producer_epoch: transaction.producer.epoch,
            commits: transaction.state == State::PrepareCommit,
            coordinator_epoch: self.epoch.0,
            decided_ms: Some(transaction.updated_ms),
        };
        outcome.effect(Effect::Mark(Markers {
            transactional_id: id.clone(),
            write: MarkerWrite { marker, raises_epoch: transaction.raises_epoch },
            partitions: transaction.partitions.addressees().collect(),
        }));
        self.endings.insert(id.clone(), Ending::default());
        self.deadlines.cancel(id);
    }

    pub(super) fn advance_ending(&mut self, id: &TransactionalId, now: Now, outcome: &mut TransactionOutcome) {
        let Some(ending) = self.endings.get_mut(id) else { return self.send_markers(id, outcome) };
        if ending.is_marked {
            return self.complete(id, now, outcome);
        }
        while let Some((_, request)) = ending.waiting.pop_front_if(|(deadline, _)| *deadline <= now.moment) {
            request.turn_away(outcome);
        }
        ending.waiting.front().into_iter().for_each(|(deadline, _)| self.deadlines.set(id.clone(), *deadline));
    }

    fn complete(&mut self, id: &TransactionalId, now: Now, outcome: &mut TransactionOutcome) {
        let Some((ending, decided)) = self.endings.remove(id).zip(self.table.get(id)) else { return };
        let completed = Transaction {
            producer: decided.next_id.map_or(decided.producer, Producer::first),
            next_id: None,
            state: if decided.state == State::PrepareCommit { State::CompleteCommit } else { State::CompleteAbort },
            partitions: Partitions::default(),
            ..**decided
        };
        self.write(id, Some(completed), now, outcome);
        ending.waiting.into_iter().for_each(|(deadline, request)| self.serve(request, deadline, now, outcome));
    }
}
