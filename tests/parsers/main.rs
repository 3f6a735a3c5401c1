//! Gives each fuzz target its seeds, and then seeded mutations of them. `fuzz/` runs the same targets under libFuzzer.
//!
//! `PENSTOCK_SEED` picks the first mutation, and `PENSTOCK_SEEDS` how many.

mod mutation;
mod targets;

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::{env, panic};

use targets::Target;

/// The targets count what the whole process allocates.
static ALONE: Mutex<()> = Mutex::new(());

const MOST_FAILURES: usize = 20;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Each of `deep_refusals` is part of a refusal that only an input with good checksums and lengths can earn.
fn run(target: &Target, count: u64, deep_refusals: &[&str]) {
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    let seeds = (target.seeds)();
    for (number, seed) in seeds.iter().enumerate() {
        (target.check)(seed).unwrap_or_else(|refusal| panic!("sound input {number} is refused: {refusal}"));
    }
    let (first, asked) = (setting("PENSTOCK_SEED").unwrap_or(0), setting("PENSTOCK_SEEDS").unwrap_or(count));
    let (mut accepted, mut refusals, mut failures) = (0, BTreeSet::new(), Vec::new());
    for number in first..first + asked {
        let input = mutation::mutant(&seeds, number);
        match panic::catch_unwind(|| (target.check)(&input).map_err(|refusal| refusal.to_string())) {
            Ok(Ok(())) => accepted += 1,
            Ok(Err(refusal)) => refusals.extend(deep_refusals.iter().filter(|part| refusal.contains(**part))),
            Err(_) => {
                eprintln!("^ PENSTOCK_SEED={number} PENSTOCK_SEEDS=1");
                failures.push(number);
            }
        }
        if failures.len() == MOST_FAILURES {
            break;
        }
    }
    assert!(failures.is_empty(), "these mutations fail: {failures:?}");
    println!("{accepted} of {asked} mutations were accepted");
    if asked >= count {
        assert!(accepted >= asked / 20, "too few mutations reach what lies behind the parser");
        assert_eq!(refusals, deep_refusals.iter().collect());
    }
}

#[test]
fn mutated_batch_is_refused_or_can_be_stored_read_and_compacted() {
    let of_codecs = ["not valid Gzip", "not valid Snappy", "not valid Lz4", "not valid Zstd"];
    run(&targets::BATCHES, 3000, &[&of_codecs[..], &["cut short or malformed", "must be equal"]].concat());
}

#[test]
fn mutated_journal_is_refused_or_gives_logs_that_keep_what_they_acknowledge() {
    run(&targets::JOURNAL, 600, &["a record is malformed", "do not fit together", "cannot use the checkpoint"]);
}

#[test]
fn mutated_file_is_refused_or_read_and_never_changes_an_answer_unnoticed() {
    run(&targets::FILES, 400, &["it is malformed", "a record is missing or malformed"]);
}

#[test]
fn mutated_peer_message_is_refused_or_leaves_a_replica_that_starts_again() {
    run(&targets::PEERS, 600, &["no valid header", "no sound peer", "no handshake", "no command"]);
}

#[test]
fn mutated_record_is_refused_or_reads_back_and_loads() {
    run(&targets::RECORDS, 2000, &["a metadata record is damaged", "which this release does not read"]);
}
