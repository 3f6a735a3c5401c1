//! The offsets in a log that all its replicas agree on, and the Raft commands that move them.

use rkyv::rancor::Error;
use rkyv::{Archive, Deserialize, Serialize};

use super::Store;
use super::appends::log_of;
use crate::wire::{Offset, ReplicaId};

/// They only move forward, and never past the high watermark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Marks {
    /// Records below it are deleted. It may lie inside a batch.
    pub start: Offset,
    /// Tombstones and markers below it may be gone, so a replica that ends below it cannot simply carry on.
    pub purge: Offset,
}

/// The body of a Raft entry that takes no offset. Applying one twice, or late, does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Command {
    MoveStart(Offset),
    MovePurgeMark(Offset),
}

impl Command {
    pub fn encode(&self) -> Vec<u8> {
        rkyv::to_bytes::<Error>(self).expect("writing to memory cannot fail").to_vec()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        rkyv::from_bytes::<Self, Error>(bytes).ok()
    }

    /// Whether the other would change nothing after this one.
    pub fn covers(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::MoveStart(ours), Self::MoveStart(theirs)) | (Self::MovePurgeMark(ours), Self::MovePurgeMark(theirs))
                if ours >= theirs
        )
    }
}

impl Store {
    /// Carries out a committed command.
    pub fn apply(&mut self, replica: ReplicaId, command: Command) {
        self.raise_marks(
            replica,
            match command {
                Command::MoveStart(start) => Marks { start, ..Marks::default() },
                Command::MovePurgeMark(purge) => Marks { purge, ..Marks::default() },
            },
        );
    }

    pub fn raise_marks(&mut self, replica: ReplicaId, to: Marks) {
        let log = log_of(&mut self.logs, replica);
        let raised = |mark: Offset, to: Offset| mark.max(to.min(log.high_watermark));
        log.marks = Marks { start: raised(log.marks.start, to.start), purge: raised(log.marks.purge, to.purge) };
        self.expiry.review(replica, log);
    }
}
