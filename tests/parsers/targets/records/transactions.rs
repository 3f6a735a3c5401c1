//! The transaction coordinator.

use std::collections::BTreeSet;
use std::ops::Range;

use penstock::coordinator::StateMachine;
use penstock::coordinator::transaction::{
    Asker, End, Init, ListFilter, Producer, TransactionMetrics, TransactionRecord, Transactions,
};
use penstock::peer::Enlistment;
use penstock::runtime::reply::Reply;
use penstock::wire::{LeaderEpoch, PartitionIndex, ProducerId, TopicId};

use super::metadata::{IMAGE, TOPIC};
use super::{Encoded, commit, load_and_wait, now};
use crate::targets::Verdict;

/// Each gets one step further than the one before.
const IDS: [&str; 3] = ["idle", "open", "decided"];

fn coordinator() -> Transactions {
    Transactions::new(IMAGE.config().transactions, LeaderEpoch(1), TransactionMetrics::default(), now())
}

/// Has a producer begin, add a partition, and commit.
fn act(machine: &mut Transactions, id: &str, steps: Range<usize>) -> Vec<Encoded> {
    let (producer, fresh_id) = (Producer { id: ProducerId(7), epoch: 0 }, Some(ProducerId(7)));
    let step = |step| {
        let outcome = match step {
            0 => {
                let init = Init { transactional_id: id.into(), timeout_ms: 60_000, current: None, fresh_id };
                machine.init_producer(init, Reply::pair().0, now())
            }
            1 => {
                let partitions = vec![(TOPIC.into(), TopicId(7), PartitionIndex(1))];
                let enlistment =
                    Enlistment { transactional_id: id.into(), producer: producer.id, epoch: 0, adds: true, partitions };
                machine.enlist(enlistment, Asker::Client(Reply::pair().0), now())
            }
            _ => {
                let end = End { transactional_id: id.into(), producer, commits: true, raises_epoch: true, fresh_id };
                machine.end(end, Reply::pair().0, now())
            }
        };
        commit(machine, outcome)
    };
    steps.flat_map(step).collect()
}

pub fn log() -> Vec<Encoded> {
    let mut machine = coordinator();
    machine.handle_loaded(now());
    (1..).zip(IDS).map(|(steps, id)| act(&mut machine, id, 0..steps).pop().unwrap()).collect()
}

/// One coordinator is left to its timers, and another hears from the producers at once.
pub fn load(records: Vec<TransactionRecord>) -> Verdict {
    let mut asked = coordinator();
    for (key, value) in records.iter().map(Transactions::encode) {
        asked.replay(Transactions::decode(key.into(), value.map(Into::into))?.unwrap());
    }
    asked.handle_loaded(now());
    for id in IDS {
        act(&mut asked, id, 1..3);
        let outcome = asked.handle_marked(&id.into(), now());
        commit(&mut asked, outcome);
        act(&mut asked, id, 0..1);
    }
    load_and_wait(&mut coordinator(), records, |machine, now| {
        machine.list(&ListFilter::new(&BTreeSet::new(), BTreeSet::new(), Some(0)), now);
        _ = IDS.map(|id| machine.describe(id));
    });
    Ok(())
}
