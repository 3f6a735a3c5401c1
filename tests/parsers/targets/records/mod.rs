//! The records of the metadata log and of the coordinators' topics, and the state machines that load them.
//!
//! The options choose the machine. The parts are keys and values in turn, and an empty value is a tombstone.

mod groups;
pub mod metadata;
mod transactions;

use std::time::Duration;

use bytes::Bytes;
use penstock::controller::Controller;
use penstock::coordinator::group::Groups;
use penstock::coordinator::transaction::Transactions;
use penstock::coordinator::{Outcome, StateMachine};
use penstock::runtime::clock::Now;

use super::rig::NOW_MS;
use super::{Verdict, memory, parts};

type Encoded = (Vec<u8>, Option<Vec<u8>>);

const MOST_STEPS: usize = 1000;

fn now() -> Now {
    Now { wall_ms: NOW_MS, ..Now::default() }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(machine, log): (u8, Vec<Encoded>)| {
        let parts = log.into_iter().flat_map(|(key, value)| [key, value.unwrap_or_default()]);
        parts::join(&[vec![machine]].into_iter().chain(parts).collect::<Vec<_>>())
    };
    [(0, metadata::log()), (1, groups::log()), (2, transactions::log())].map(seed).into()
}

pub fn check(input: &[u8]) -> Verdict {
    let ([machine], parts) = parts::with_options(input);
    memory::within((64 << 20) + 4096 * input.len(), || match machine % 3 {
        0 => metadata::load(decode::<Controller>(&parts)?),
        1 => groups::load(decode::<Groups>(&parts)?),
        _ => transactions::load(decode::<Transactions>(&parts)?),
    })
}

fn decode<M: StateMachine>(parts: &[&[u8]]) -> Verdict<Vec<M::Record>> {
    let mut records = Vec::new();
    for [key, value] in parts.as_chunks().0 {
        let value = Some(Bytes::copy_from_slice(value)).filter(|value| !value.is_empty());
        let limit_bytes = (64 << 10) + 256 * (key.len() + value.as_ref().map_or(0, Bytes::len));
        records.extend(memory::within(limit_bytes, || M::decode(Bytes::copy_from_slice(key), value))?);
    }
    records.iter().for_each(check_reads_back::<M>);
    Ok(records)
}

/// What a machine writes must load again, and as the same.
fn check_reads_back<M: StateMachine>(record: &M::Record) {
    let reread = |(key, value): Encoded| M::encode(&M::decode(key.into(), value.map(Bytes::from)).unwrap().unwrap());
    assert_eq!(reread(M::encode(record)), M::encode(record));
}

fn commit<M: StateMachine>(machine: &mut M, outcome: Outcome<M::Record, M::Effect>) -> Vec<Encoded> {
    let log = outcome.records.iter().map(M::encode).collect();
    outcome.records.iter().for_each(check_reads_back::<M>);
    outcome.records.into_iter().for_each(|record| machine.replay(record));
    log
}

/// Loads the records, and runs the timers that are due at once, after an hour and after a month.
fn load_and_wait<M: StateMachine>(machine: &mut M, records: Vec<M::Record>, mut inspect: impl FnMut(&M, Now)) {
    records.into_iter().for_each(|record| machine.replay(record));
    let outcome = machine.handle_image(&metadata::IMAGE, now());
    commit(machine, outcome);
    machine.handle_loaded(now());
    for now in [0, 1, 720].map(|hours| now() + Duration::from_secs(3600 * hours)) {
        let mut steps = 0;
        while machine.poll_timeout().is_some_and(|due| due <= now.moment) {
            let outcome = machine.handle_timeout(now);
            commit(machine, outcome);
            steps += 1;
            assert!(steps < MOST_STEPS, "a timer stays due");
        }
        inspect(machine, now);
    }
}
