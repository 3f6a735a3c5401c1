//! The ways in which a history can be wrong.

use std::collections::BTreeMap;
use std::fmt;

const EXAMPLES_KEPT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anomaly {
    Lost,
    Duplicated,
    Reordered,
    AbortedRead,
    PartlyVisible,
    TwoValues,
    Skipped,
    NeverWritten,
    LostPosition,
}

impl Anomaly {
    fn description(self) -> &'static str {
        match self {
            Self::Lost => "lost records",
            Self::Duplicated => "duplicated records",
            Self::Reordered => "reordered records",
            Self::AbortedRead => "aborted records that were read",
            Self::PartlyVisible => "partly visible transactions",
            Self::TwoValues => "offsets with two values",
            Self::Skipped => "records that a consumer was not given",
            Self::NeverWritten => "records that nobody wrote there",
            Self::LostPosition => "consumers whose position left the log",
        }
    }
}

/// For each kind that was found, the first example from each of its subjects: a record, a transaction or a reader.
#[derive(Default)]
pub struct Anomalies(BTreeMap<Anomaly, BTreeMap<usize, String>>);

impl Anomalies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, anomaly: Anomaly, subject: usize, example: String) {
        self.0.entry(anomaly).or_default().entry(subject).or_insert(example);
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = (Anomaly, usize)> {
        self.0.iter().map(|(&anomaly, examples)| (anomaly, examples.len()))
    }
}

impl fmt::Display for Anomalies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (anomaly, count) in self.counts() {
            write!(f, "\n  {}: {count}", anomaly.description())?;
            self.0[&anomaly].values().take(EXAMPLES_KEPT).try_for_each(|example| write!(f, "\n    {example}"))?;
        }
        Ok(())
    }
}
