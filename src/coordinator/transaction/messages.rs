//! What the coordinator is asked, what it answers, and what it has its shard do.

use super::partitions::Addressee;
use super::record::{Producer, TransactionRecord, TransactionalId};
use crate::coordinator::Outcome;
use crate::peer::CallId;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, MarkerWrite, NodeId, ProducerId};

pub type TransactionOutcome = Outcome<TransactionRecord, Effect>;

/// InitProducerId.
#[derive(Clone, Debug)]
pub struct Init {
    pub transactional_id: TransactionalId,
    pub timeout_ms: i32,
    /// Set by a producer that renews its own epoch. One that sets none fences whichever came before it.
    pub current: Option<Producer>,
    /// See [`Denial::NeedsFreshId`].
    pub fresh_id: Option<ProducerId>,
}

/// EndTxn.
#[derive(Clone, Debug)]
pub struct End {
    pub transactional_id: TransactionalId,
    pub producer: Producer,
    pub commits: bool,
    /// The producer expects a new epoch for its next transaction (KIP-890).
    pub raises_epoch: bool,
    /// See [`Denial::NeedsFreshId`].
    pub fresh_id: Option<ProducerId>,
}

/// The id and epoch to go on with.
pub type Granted = Result<Producer, Denial>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    Error(ErrorCode),
    /// Ask again, and bring a producer id from the controller.
    NeedsFreshId,
}

impl From<ErrorCode> for Denial {
    fn from(code: ErrorCode) -> Self {
        Self::Error(code)
    }
}

/// One for each partition that was named, in their order.
pub type Verdicts = Vec<Result<(), ErrorCode>>;

/// Who waits for the verdicts on an enlistment.
pub enum Asker {
    /// A client that speaks the first protocol.
    Client(Reply<Verdicts>),
    /// A shard, on behalf of a write.
    Shard(Caller),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub node: NodeId,
    pub call: CallId,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// Write them all, and then call [`super::Transactions::handle_marked`].
    Mark(Markers),
    Answer {
        caller: Caller,
        verdicts: Verdicts,
        /// From a coordinator that is deposed and does not know it, this answer would do harm.
        needs_confirmation: bool,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub struct Markers {
    pub transactional_id: TransactionalId,
    pub write: MarkerWrite,
    pub partitions: Vec<Addressee>,
}
