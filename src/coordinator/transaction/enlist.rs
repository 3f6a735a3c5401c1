//! Adding partitions to a transaction, which opens it, and verifying that they are in it.

use super::limits::MAX_PARTITIONS;
use super::messages::{Asker, Effect, TransactionOutcome, Verdicts};
use super::record::{Producer, State, Transaction};
use super::table::Transactions;
use super::waiting::Request;
use crate::peer::Enlistment;
use crate::runtime::clock::Now;
use crate::wire::ErrorCode;

impl Asker {
    pub(super) fn answer(
        self,
        enlistment: &Enlistment,
        verdicts: Result<Verdicts, ErrorCode>,
        outcome: &mut TransactionOutcome,
    ) {
        let verdicts = verdicts.unwrap_or_else(|code| vec![Err(code); enlistment.partitions.len()]);
        match self {
            Self::Client(reply) => outcome.reply(reply, verdicts),
            // A stale refusal would stop a sound producer, and a stale verification would let a write in behind its
            // marker. A write that adds is kept from that by the marker's higher epoch.
            Self::Shard(caller) => {
                let needs_confirmation = !enlistment.adds || verdicts.iter().any(Result::is_err);
                outcome.effect(Effect::Answer { caller, verdicts, needs_confirmation });
            }
        }
    }
}

impl Transactions {
    /// The partitions must exist. They are added all or none.
    pub fn enlist(&mut self, enlistment: Enlistment, asker: Asker, now: Now) -> TransactionOutcome {
        self.take(Request::Enlist(enlistment, asker), now)
    }

    pub(super) fn serve_enlistment(
        &mut self,
        enlistment: &Enlistment,
        asker: Asker,
        now: Now,
        outcome: &mut TransactionOutcome,
    ) {
        let raises_epoch = enlistment.adds && matches!(asker, Asker::Shard(_));
        let verdicts = self.verify_or_add(enlistment, raises_epoch, now, outcome);
        asker.answer(enlistment, verdicts, outcome);
    }

    fn verify_or_add(
        &mut self,
        enlistment: &Enlistment,
        raises_epoch: bool,
        now: Now,
        outcome: &mut TransactionOutcome,
    ) -> Result<Verdicts, ErrorCode> {
        let (id, known) = self.find(&enlistment.transactional_id)?;
        let producer = Producer { id: enlistment.producer, epoch: enlistment.epoch };
        known.check_producer(producer)?;
        let verify = |(topic, _, index): &(String, _, _)| {
            (enlistment.adds || known.partitions.contains(topic, *index))
                .then_some(())
                .ok_or(ErrorCode::TransactionAbortable)
        };
        let verdicts: Verdicts = enlistment.partitions.iter().map(verify).collect();
        let admitted = || enlistment.partitions.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
        // Even a verification is recorded if the topic has been made anew, or its markers could go to the old one.
        let is_news = |(topic, topic_id, index): &(String, _, _)| {
            !known.partitions.contains(topic, *index) || known.partitions.mistakes(topic, *topic_id)
        };
        if !admitted().any(|(partition, _)| is_news(partition)) {
            return Ok(verdicts);
        }
        let mut partitions = known.partitions.clone();
        for ((topic, topic_id, index), _) in admitted() {
            partitions.insert(topic, *topic_id, *index);
        }
        if partitions.len() > MAX_PARTITIONS {
            self.metrics.report_refusal(format_args!(
                "transaction {id:?} would have more than {MAX_PARTITIONS} partitions; commit more often"
            ));
            return Err(ErrorCode::PolicyViolation);
        }
        self.check_room(&id, partitions.size_bytes() - known.partitions.size_bytes())?;
        let started_ms = if known.state == State::Ongoing { known.started_ms } else { Some(now.wall_ms) };
        let open = Transaction { state: State::Ongoing, partitions, started_ms, raises_epoch, ..*known };
        self.write(&id, Some(open), now, outcome);
        Ok(verdicts)
    }
}

impl Transaction {
    pub(super) fn check_producer(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer == self.producer && producer.epoch != Producer::FENCING_EPOCH {
            Ok(())
        } else if producer.id == self.producer.id || Some(producer) == self.predecessor {
            Err(ErrorCode::ProducerFenced)
        } else {
            Err(ErrorCode::InvalidProducerIdMapping)
        }
    }
}
