//! InitProducerId: a producer takes over a transactional id, or renews its own epoch.

use super::messages::{Denial, Granted, Init, TransactionOutcome};
use super::partitions::Partitions;
use super::record::{Producer, State, Transaction};
use super::table::{Transactions, check_id};
use super::waiting::Request;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;

impl Transactions {
    /// An open transaction is aborted first.
    pub fn init_producer(&mut self, init: Init, reply: Reply<Granted>, now: Now) -> TransactionOutcome {
        let is_allowed = init.timeout_ms > 0 && init.timeout_ms as u128 <= self.config.max_timeout.as_millis();
        match check_id(&init.transactional_id) {
            Err(code) => TransactionOutcome::answer(reply, Err(code.into())),
            Ok(()) if is_allowed => self.take(Request::Init(init, reply), now),
            Ok(()) => TransactionOutcome::answer(reply, Err(ErrorCode::InvalidTransactionTimeout.into())),
        }
    }

    pub(super) fn serve_init(
        &mut self,
        init: Init,
        reply: Reply<Granted>,
        deadline: Moment,
        now: Now,
        outcome: &mut TransactionOutcome,
    ) {
        let known = self.table.get(&init.transactional_id).cloned();
        if let Some(open) = known.as_ref().filter(|known| known.state == State::Ongoing)
            && init.current.is_none_or(|current| current == open.producer)
        {
            self.fence(&init.transactional_id, open, init.current, now, outcome);
            return self.serve(Request::Init(init, reply), deadline, now, outcome);
        }
        let granted = self.next_producer(&init, known.as_deref());
        if let Ok(producer) = granted {
            let empty = Transaction {
                producer,
                predecessor: init.current,
                next_id: None,
                timeout_ms: init.timeout_ms,
                state: State::Empty,
                partitions: Partitions::default(),
                updated_ms: known.map_or(0, |known| known.updated_ms),
                started_ms: None,
                raises_epoch: false,
            };
            self.write(&init.transactional_id, Some(empty), now, outcome);
        }
        outcome.reply(reply, granted);
    }

    fn next_producer(&self, init: &Init, known: Option<&Transaction>) -> Granted {
        let fresh = init.fresh_id.map(Producer::first).ok_or(Denial::NeedsFreshId);
        let Some(known) = known else {
            self.check_room(&init.transactional_id, init.transactional_id.len())?;
            return fresh;
        };
        if init.current.is_none_or(|current| current == known.producer) {
            if known.producer.is_exhausted() { fresh } else { Ok(known.producer.next()) }
        } else if init.current == known.predecessor && known.state != State::Ongoing {
            // A retry, or a producer whose transaction has timed out. No other producer has the epoch that it lacks.
            if known.producer.epoch == Producer::FENCING_EPOCH { fresh } else { Ok(known.producer) }
        } else {
            Err(ErrorCode::ProducerFenced.into())
        }
    }
}
