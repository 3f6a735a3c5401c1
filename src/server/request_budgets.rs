//! A shard's memory for requests, from their first byte to their response.
//!
//! Frames that are whole draw on other budgets than those still arriving, so no slow sender can hold them up.

use std::rc::Rc;

use async_lock::{Mutex, MutexGuard};

use crate::runtime::budget::{Budget, Claim};

const HUGE_FRAME_BYTES: usize = 2 << 20;
/// What a request costs besides its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

pub(super) struct RequestBudgets {
    pub max_frame_bytes: usize,
    /// For the buffers that sockets are read into. One that frames share is paid for until they are answered.
    arriving: Rc<Budget>,
    /// The part of `arriving` that only bytes which have come may take.
    earned_bytes: usize,
    /// Lets one frame at a time arrive outside the budget, or unfinished frames could fill it and wait for each other.
    overdraft: Mutex<()>,
    ordinary: Rc<Budget>,
    /// Apart, so that ordinary requests do not queue behind one that must run alone.
    huge: Rc<Budget>,
}

impl RequestBudgets {
    pub fn new(shard_memory_bytes: usize, max_frame_bytes: usize) -> Self {
        Self {
            max_frame_bytes,
            arriving: Budget::new(shard_memory_bytes / 16),
            earned_bytes: shard_memory_bytes / 32,
            overdraft: Mutex::new(()),
            ordinary: Budget::new(shard_memory_bytes / 8),
            huge: Budget::new(shard_memory_bytes / 16),
        }
    }

    /// By the names that the metrics give them.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, Rc<Budget>)> {
        let named = [("arriving", &self.arriving), ("requests", &self.ordinary), ("huge_requests", &self.huge)];
        named.into_iter().map(|(name, budget)| (name, Rc::clone(budget)))
    }

    /// For bytes that may never come. It only saves copies and system calls, so nobody waits for it.
    pub fn try_advance(&self, size_bytes: usize) -> Option<Claim> {
        self.arriving.try_reserve(size_bytes, self.earned_bytes)
    }

    /// Large buffers for frames to share get half of the room for an advance.
    pub fn try_large_buffer(&self, size_bytes: usize) -> Option<Claim> {
        self.arriving.try_reserve(size_bytes, self.earned_bytes + self.earned_bytes / 2)
    }

    /// Small ones get a quarter more. The last is for large frames and logins, however many requests are unanswered.
    pub fn try_small_buffer(&self, size_bytes: usize) -> Option<Claim> {
        self.arriving.try_reserve(size_bytes, self.earned_bytes + self.earned_bytes / 4)
    }

    /// For a buffer that is at least half filled by what has come.
    pub fn try_arriving(&self, size_bytes: usize) -> Option<Claim> {
        self.arriving.try_reserve(size_bytes, 0)
    }

    pub async fn overdraft(&self) -> MutexGuard<'_, ()> {
        self.overdraft.lock().await
    }

    /// Whether a whole frame waits for the memory of other requests.
    pub fn have_waiters(&self) -> bool {
        self.ordinary.has_waiters() || self.huge.has_waiters()
    }

    /// For a frame whose every byte is in a buffer or in the kernel.
    pub async fn reserve_whole(&self, size_bytes: usize) -> Claim {
        let budget = if size_bytes >= HUGE_FRAME_BYTES { &self.huge } else { &self.ordinary };
        budget.reserve(size_bytes + REQUEST_OVERHEAD_BYTES).await
    }
}
