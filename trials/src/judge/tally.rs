//! How much was checked, and whether that is enough to mean anything.

use std::fmt;

use anyhow::{Result, ensure};

use super::{Ending, History, Isolation, Outcome};

#[derive(Default)]
pub struct Tally {
    histories: usize,
    acknowledged: usize,
    unknown: usize,
    committed: usize,
    aborted: usize,
    unknown_commits: usize,
    read_uncommitted: usize,
    read_committed: usize,
}

impl Tally {
    /// Of the reads, only those count that were made while the load ran.
    pub fn add(&mut self, history: &History) {
        self.histories += 1;
        for write in &history.writes {
            match write.outcome {
                Outcome::Acknowledged(_) => self.acknowledged += 1,
                Outcome::Unknown => self.unknown += 1,
                Outcome::Unsent => {}
            }
        }
        for ending in &history.transactions {
            match ending {
                Ending::Committed => self.committed += 1,
                Ending::Aborted => self.aborted += 1,
                Ending::Unknown => self.unknown_commits += 1,
            }
        }
        for reading in history.readings.iter().filter(|reading| !reading.is_complete) {
            match reading.isolation {
                Isolation::Uncommitted => self.read_uncommitted += reading.seen.len(),
                Isolation::Committed => self.read_committed += reading.seen.len(),
            }
        }
    }

    pub fn ensure_enough(&self) -> Result<()> {
        for (what, count, for_each_history) in [
            ("acknowledged records", self.acknowledged, 500),
            ("committed transactions", self.committed, 5),
            ("aborted transactions", self.aborted, 1),
            ("read_uncommitted reads under load", self.read_uncommitted, 250),
            ("read_committed reads under load", self.read_committed, 250),
        ] {
            let least = for_each_history * self.histories.max(1);
            ensure!(count >= least, "too little was checked: {count} {what}, where {least} are needed");
        }
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { acknowledged, unknown, committed, aborted, unknown_commits, .. } = self;
        let reads = self.read_uncommitted + self.read_committed;
        write!(
            f,
            "{acknowledged} records acknowledged and {unknown} unknown; {committed} transactions committed, \
             {aborted} aborted and {unknown_commits} unknown; {reads} reads under load"
        )
    }
}
