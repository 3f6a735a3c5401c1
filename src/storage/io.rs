//! The disk operations that storage has asked for, each with the part of storage that awaits it.

use std::collections::VecDeque;

use super::compaction::Purpose;
use super::{LookupId, Slot};
use crate::runtime::disk::{DiskError, DiskOp, DiskReply};
use crate::wire::ReplicaId;

pub(super) type DiskResult = Result<DiskReply, DiskError>;

/// Handed out with an operation, and handed back with its result.
#[derive(Debug)]
pub struct Ticket(pub(super) Requester, pub(super) Slot);

impl Ticket {
    /// The store that awaits the result.
    pub fn slot(&self) -> Slot {
        self.1
    }

    /// Whether the operation writes a journal round.
    pub fn is_round(&self) -> bool {
        matches!(self.0, Requester::Round)
    }

    /// Whether entries wait for the operation, on their way straight to a segment.
    pub fn is_direct(&self) -> bool {
        matches!(self.0, Requester::Direct(_))
    }
}

#[derive(Debug)]
pub(super) enum Requester {
    Round,
    SpareFile,
    Marker,
    Flush(ReplicaId),
    Direct(ReplicaId),
    Lookup(LookupId),
    Aborted(LookupId),
    Removal,
    Compaction(Purpose),
    Room,
    Scrub,
}

impl Requester {
    /// Whether someone outside the store awaits the end of its work, even once the store is abandoned.
    pub fn outlasts_store(&self) -> bool {
        matches!(self, Self::Lookup(_) | Self::Aborted(_) | Self::Compaction(_))
    }
}

/// Bounded, since each requester has one operation out at a time and the requesters are bounded.
#[derive(Default)]
pub(super) struct Outbox(VecDeque<(Requester, DiskOp)>);

impl Outbox {
    pub(super) fn push(&mut self, requester: Requester, op: DiskOp) {
        self.0.push_back((requester, op));
    }

    pub(super) fn pop(&mut self) -> Option<(Requester, DiskOp)> {
        self.0.pop_front()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
