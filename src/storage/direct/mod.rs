//! The direct path: a large entry's batches go straight to their segment, and the journal takes a reference.
//!
//! It may use the rest of `storage`. These rules keep every acknowledged byte:
//!
//! - A reference is journaled only once the blocks and the file's size are flushed, and only for a segment that a durable
//!   checkpoint lists as open. So the file's name is durable, and recovery neither removes nor cuts it.
//! - A reference counts on the file only for the blocks that lie wholly inside its entry, and carries the rest. Those blocks
//!   are not written again, and a block that two entries share always may be.
//! - A log's records are journaled in order. Whatever cannot wait behind a direct write sends the waiting entries through
//!   the journal first.
//! - Blocks that a cut frees are left alone until the record that cancels their entries is durable.

mod backlog;
mod pace;
mod queue;
mod reference;
mod writes;

use std::collections::{BTreeMap, VecDeque};

use self::backlog::Backlog;
use self::pace::Pace;
use self::queue::Waiting;
pub use self::queue::{Due, Released};
pub(super) use self::reference::{read_back, read_whole};
use self::writes::Job;
use crate::runtime::clock::Moment;
use crate::wire::ReplicaId;

/// The batches of entries, by the way that they became durable.
#[derive(Clone, Copy, Default)]
pub struct BytesByPath {
    pub journaled: u64,
    pub direct: u64,
}

#[derive(Default)]
pub(super) struct Direct {
    /// None is empty, and each lies in one segment.
    queues: BTreeMap<ReplicaId, VecDeque<Waiting>>,
    /// How many entries have ever been queued.
    queued_count: u64,
    pub waiting_bytes: usize,
    jobs: Vec<Job>,
    /// Emptied by the shard on every turn.
    released: VecDeque<Released>,
    pace: Pace,
    pub backlog: Backlog,
    pub bytes: BytesByPath,
}

impl Direct {
    pub fn with_counts(bytes: BytesByPath) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// When the entry that has waited longest was queued.
    pub fn waiting_since(&self) -> Option<Moment> {
        self.queues.values().map(|queue| queue[0].since).min()
    }

    pub fn is_idle(&self) -> bool {
        self.queues.is_empty() && self.jobs.is_empty() && self.released.is_empty()
    }
}
