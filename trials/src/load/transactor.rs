//! A producer that commits, aborts and abandons transactions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use rdkafka::producer::Producer;

use super::crew::Shift;
use super::topic::PARTITIONS;
use super::writer::Session;
use super::{Topic, client};
use crate::judge::Ending;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// An EndTxn that took longer may have been sent twice. In the protocol that librdkafka speaks, a late copy would end
/// the producer's next transaction, on Kafka too. So the producer is replaced, and its new epoch fences the copy.
const SLOW_ENDING: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(20);

pub fn transact(topic: &Arc<Topic>, id: &str, mut rng: Rng, shift: &Shift) -> Result<()> {
    let settings = [("transactional.id", id), ("enable.idempotence", "true"), ("transaction.timeout.ms", "10000")];
    loop {
        let session = Session::open(topic, &settings, None)?;
        let mut is_fit = session.producer.init_transactions(CALL_TIMEOUT).is_ok();
        if !shift.goes_on() {
            return Ok(());
        }
        while is_fit {
            shift.rest(PAUSE);
            if !shift.goes_on() {
                return Ok(());
            }
            is_fit = run_one(topic, &session, &mut rng, shift);
        }
    }
}

/// Returns whether the producer may run another. If not, its successor ends what it left open.
fn run_one(topic: &Topic, session: &Session, rng: &mut Rng, shift: &Shift) -> bool {
    let producer = &session.producer;
    if producer.begin_transaction().is_err() {
        return false;
    }
    let transaction = {
        let transactions = &mut topic.history().transactions;
        transactions.push(Ending::Aborted);
        transactions.len() - 1
    };
    for _ in 0..rng.usize(2..12) {
        session.send(rng.i32(0..PARTITIONS), rng.usize(50..500), Some(transaction));
    }
    if !client::drain(producer, CALL_TIMEOUT) {
        return false;
    }
    let ending_began = Instant::now();
    let has_ended = match rng.u8(..100) {
        0..2 => false,
        2..30 => producer.abort_transaction(CALL_TIMEOUT).is_ok(),
        _ => {
            let has_committed = producer.commit_transaction(CALL_TIMEOUT).is_ok();
            topic.history().transactions[transaction] = if has_committed { Ending::Committed } else { Ending::Unknown };
            if has_committed {
                shift.count_success();
            }
            has_committed
        }
    };
    has_ended && ending_began.elapsed() < SLOW_ENDING
}
