//! A shard's memory for what requests grow to once they are decoded, and for their responses.
//!
//! Most of these sizes are known only afterwards. So work waits until its budget is not spent, and is charged before
//! anything else runs: one request at a time can pass a share.

use std::rc::Rc;

use async_lock::{Mutex, Semaphore};

use crate::api::bounds;
use crate::runtime::budget::Budget;

/// Two, so that one which waits for a coordinator does not hold up all others.
const LISTINGS_AT_ONCE: usize = 2;

pub(in crate::api) struct Budgets {
    pub element_limit: usize,
    /// For the elements of requests other than Produce and Fetch.
    pub elements: Rc<Budget>,
    /// For the responses to those, until they are sent.
    pub answers: Rc<Budget>,
    /// For requests whose responses grow with the broker's state, whatever their own size.
    pub listings: Semaphore,
    /// For the partitions of Fetch requests, and all of their responses but the batches.
    pub fetches: Rc<Budget>,
    /// The part of that which no long poll takes.
    kept_for_reads_bytes: usize,
    /// For batches that unsent Fetch responses keep in memory.
    pub batches: Rc<Budget>,
    /// The part of that which is only for responses of one batch.
    kept_for_single_batches_bytes: usize,
    /// For the rest of the cache's chunks that those batches lie in.
    pub slack: Rc<Budget>,
    /// For what batches gain when they are put in their topic's codec.
    pub growth: Rc<Budget>,
    /// Held by the one request whose batches may grow.
    pub growing: Mutex<()>,
    /// For what connections remember of refused batches.
    pub refusals: Rc<Budget>,
}

impl Budgets {
    pub fn new(shard_memory_bytes: usize) -> Self {
        let share_bytes = shard_memory_bytes / 32;
        Self {
            element_limit: bounds::element_limit(shard_memory_bytes),
            elements: Budget::new(share_bytes),
            answers: Budget::new(share_bytes),
            listings: Semaphore::new(LISTINGS_AT_ONCE),
            fetches: Budget::new(2 * share_bytes),
            kept_for_reads_bytes: share_bytes / 2,
            batches: Budget::new(4 * share_bytes),
            kept_for_single_batches_bytes: share_bytes,
            slack: Budget::new(share_bytes),
            growth: Budget::new(share_bytes / 2),
            growing: Mutex::new(()),
            refusals: Budget::new(share_bytes / 2),
        }
    }

    /// Whether a Fetch that has its claim may keep it through a long poll.
    pub fn may_poll(&self) -> bool {
        self.fetches.spare_bytes() >= self.kept_for_reads_bytes
    }

    /// What a Fetch may return. When clients do not read their responses, later ones shrink to a batch each.
    pub fn batches_room_bytes(&self) -> usize {
        self.batches.spare_bytes().saturating_sub(self.kept_for_single_batches_bytes)
    }
}
