//! What the clients of one topic did, and were told.

use std::fmt;

/// An index into [`History::writes`].
pub type RecordId = usize;

#[derive(Default)]
pub struct History {
    /// In the order in which each producer was given them.
    pub writes: Vec<Write>,
    pub transactions: Vec<Ending>,
    pub readings: Vec<Reading>,
}

#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub partition: i32,
    /// The instance of an idempotent producer. Without one, a record may be out of order or stored twice: even with
    /// `retries=0`, librdkafka sends again what was on its way to a broker that has left the metadata.
    pub session: Option<u64>,
    /// An index into [`History::transactions`].
    pub transaction: Option<usize>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// The client library did not take it.
    Unsent,
    /// There was no answer, or an error. An earlier attempt may have been stored, whatever the last one was told.
    Unknown,
    /// A retry that is recognised as one may be acknowledged without its offset.
    Acknowledged(Option<i64>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// A commit was never asked for, so it does not matter whether the abort was acknowledged.
    Aborted,
    /// A commit was asked for, and not acknowledged.
    Unknown,
    Committed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    Uncommitted,
    Committed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub partition: i32,
    pub offset: i64,
}

/// One consumer's pass over the topic, from its start.
pub struct Reading {
    pub isolation: Isolation,
    /// In the order of arrival. `None` stands for bytes that are no record of this topic.
    pub seen: Vec<(Place, Option<RecordId>)>,
    /// Whether it began after all writes and other readings but the complete ones, and reached each partition's end.
    pub is_complete: bool,
    /// The client's words, if it was told that its position is not in the log.
    pub lost_position: Option<String>,
}

impl Isolation {
    pub const BOTH: [Self; 2] = [Self::Uncommitted, Self::Committed];

    /// The value of `isolation.level`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uncommitted => "read_uncommitted",
            Self::Committed => "read_committed",
        }
    }
}

impl Reading {
    pub fn new(isolation: Isolation) -> Self {
        Self { isolation, seen: Vec::new(), is_complete: false, lost_position: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "partition {} offset {}", self.partition, self.offset)
    }
}

/// A line for each fact, to search with grep.
impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, write) in self.writes.iter().enumerate() {
            writeln!(f, "record {id} {write:?}")?;
        }
        for (id, ending) in self.transactions.iter().enumerate() {
            writeln!(f, "transaction {id} {ending:?}")?;
        }
        for (id, Reading { isolation, seen, is_complete, lost_position }) in self.readings.iter().enumerate() {
            writeln!(f, "reader {id} {} complete: {is_complete}, lost position: {lost_position:?}", isolation.name())?;
            for (place, record) in seen {
                match record {
                    Some(record) => writeln!(f, "reader {id} saw record {record} at {place}")?,
                    None => writeln!(f, "reader {id} saw other bytes at {place}")?,
                }
            }
        }
        Ok(())
    }
}
