//! Deciding a transaction's fate: for its producer, or against it.

use super::messages::{Denial, End, Granted, TransactionOutcome};
use super::record::{Producer, State, Transaction, TransactionalId};
use super::table::Transactions;
use super::waiting::Request;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;

impl Transactions {
    /// Answers once the decision has committed. The markers follow.
    pub fn end(&mut self, end: End, reply: Reply<Granted>, now: Now) -> TransactionOutcome {
        self.take(Request::End(end, reply), now)
    }

    pub(super) fn serve_end(&mut self, end: &End, now: Now, outcome: &mut TransactionOutcome) -> Granted {
        let (id, known) = self.find(&end.transactional_id)?;
        let is_complete = matches!(known.state, State::CompleteCommit | State::CompleteAbort);
        if end.raises_epoch && is_complete && known.raises_epoch && known.predecessor == Some(end.producer) {
            return self.end_again(&id, &known, end, now, outcome);
        }
        known.check_producer(end.producer)?;
        match known.state {
            State::Ongoing => {}
            // The producer cannot know whether a write of its has opened a transaction, or is yet to.
            _ if end.raises_epoch && !end.commits => {}
            _ if is_complete && !end.raises_epoch => return self.end_again(&id, &known, end, now, outcome),
            _ => return Err(ErrorCode::InvalidTxnState.into()),
        }
        let mut decided = Transaction {
            state: if end.commits { State::PrepareCommit } else { State::PrepareAbort },
            started_ms: if known.state == State::Ongoing { known.started_ms } else { Some(now.wall_ms) },
            raises_epoch: end.raises_epoch,
            ..(*known).clone()
        };
        if end.raises_epoch {
            (decided.producer, decided.predecessor) = (end.producer.next(), Some(end.producer));
            if end.producer.is_exhausted() {
                decided.next_id = Some(end.fresh_id.ok_or(Denial::NeedsFreshId)?);
            }
        }
        let next = decided.next_id.map_or(decided.producer, Producer::first);
        self.decide(&id, decided, now, outcome);
        Ok(next)
    }

    /// A retry, or a producer that has yet to hear of its transaction's timeout.
    fn end_again(
        &mut self,
        id: &TransactionalId,
        known: &Transaction,
        end: &End,
        now: Now,
        outcome: &mut TransactionOutcome,
    ) -> Granted {
        if end.commits != (known.state == State::CompleteCommit) {
            return Err(ErrorCode::InvalidTxnState.into());
        }
        let producer = match known.producer.epoch {
            Producer::FENCING_EPOCH => Producer::first(end.fresh_id.ok_or(Denial::NeedsFreshId)?),
            _ => known.producer,
        };
        // Written even if nothing changes. To a coordinator that is deposed and does not know it, the end of a later
        // transaction in the same epoch looks like a retry, and only a commit shows that it is not deposed.
        self.write(id, Some(Transaction { producer, ..known.clone() }), now, outcome);
        Ok(producer)
    }

    /// Aborts an open transaction in a new epoch, which only `heir` may go on with.
    pub(super) fn fence(
        &mut self,
        id: &TransactionalId,
        open: &Transaction,
        heir: Option<Producer>,
        now: Now,
        outcome: &mut TransactionOutcome,
    ) {
        let (producer, state) = (open.producer.next(), State::PrepareAbort);
        let aborted = Transaction { producer, predecessor: heir, state, raises_epoch: true, ..open.clone() };
        self.decide(id, aborted, now, outcome);
    }

    fn decide(&mut self, id: &TransactionalId, decided: Transaction, now: Now, outcome: &mut TransactionOutcome) {
        let decisions =
            if decided.state == State::PrepareCommit { &self.metrics.commits } else { &self.metrics.aborts };
        decisions.inc();
        self.write(id, Some(Transaction { updated_ms: decided.updated_ms.saturating_add(1), ..decided }), now, outcome);
        self.send_markers(id, outcome);
    }
}
