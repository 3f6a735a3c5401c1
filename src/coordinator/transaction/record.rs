//! What is stored of a transactional id. Each record holds all of it.

use std::rc::Rc;
use std::sync::Arc;

use super::partitions::Partitions;
use crate::wire::ProducerId;

/// A producer's `transactional.id`.
pub type TransactionalId = Arc<str>;

/// No value: the id has expired.
#[derive(Debug, PartialEq, Eq)]
pub struct TransactionRecord(pub(super) TransactionalId, pub(super) Option<Rc<Transaction>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Producer {
    /// The highest epoch is never handed out, so that there is always one to fence a producer with.
    pub(super) const FENCING_EPOCH: i16 = i16::MAX;

    /// Whether its next epoch would need a new id.
    pub(super) fn is_exhausted(self) -> bool {
        self.epoch >= Self::FENCING_EPOCH - 1
    }

    pub(super) fn first(id: ProducerId) -> Self {
        Self { id, epoch: 0 }
    }

    pub(super) fn next(self) -> Self {
        Self { epoch: self.epoch.saturating_add(1), ..self }
    }
}

/// With Kafka's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Empty = 0,
    Ongoing = 1,
    PrepareCommit = 2,
    PrepareAbort = 3,
    CompleteCommit = 4,
    CompleteAbort = 5,
}

impl State {
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::PrepareCommit => "PrepareCommit",
            Self::PrepareAbort => "PrepareAbort",
            Self::CompleteCommit => "CompleteCommit",
            Self::CompleteAbort => "CompleteAbort",
        }
    }

    /// Its fate is decided, and its markers are not known to be written.
    pub fn is_ending(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::PrepareAbort)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Transaction {
    pub producer: Producer,
    /// The producer whose request or timeout led to `producer`, and which may not have heard of that.
    pub predecessor: Option<Producer>,
    /// Takes over once the markers are written, if the epochs have run out.
    pub next_id: Option<ProducerId>,
    pub timeout_ms: i32,
    pub state: State,
    pub partitions: Partitions,
    /// It never falls, and rises with each decision, by which partitions tell one marker from the next.
    pub updated_ms: i64,
    pub started_ms: Option<i64>,
    /// The transaction ends, or has ended, in a new epoch (KIP-890).
    pub raises_epoch: bool,
}
