//! Which seeds a scenario runs, and how to run a failed one again.

use std::{env, thread};

use crate::tally::Tally;

/// Prints the way back to a run if that run panics.
struct Replay {
    test: &'static str,
    seed: u64,
}

impl Drop for Replay {
    fn drop(&mut self) {
        if thread::panicking() {
            let Self { test, seed } = self;
            eprintln!("seed {seed} failed; replay it with\n  PENSTOCK_SEED={seed} cargo test --test simulator {test}");
        }
    }
}

/// `test` is a filter that picks the calling test. Its default seeds together must have met all that is `expected`.
pub fn for_each_seed(test: &'static str, default_count: u64, expected: &[&str], run: impl Fn(u64) -> Tally) {
    let (first, total) = (number("PENSTOCK_SEED"), Tally::default());
    let count = number("PENSTOCK_SEEDS").unwrap_or(if first.is_some() { 1 } else { default_count });
    assert!(count > 0, "PENSTOCK_SEEDS is 0, so nothing would be checked");
    for seed in (first.unwrap_or(0)..).take(count as usize) {
        let _replay = Replay { test, seed };
        total.absorb(&run(seed));
    }
    println!("{count} seeds: {:#?}", total.counts());
    if count >= default_count {
        total.require(expected);
    }
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}; give a number")))
}
