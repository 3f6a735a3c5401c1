//! How the agent learns that every shard has durably removed the replicas that some metadata named.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

#[derive(Clone, Default)]
pub(super) struct Receipt(Arc<AtomicU16>);

impl Receipt {
    /// Once on each shard.
    pub fn sign(self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub fn is_signed_by(&self, shard_count: u16) -> bool {
        self.0.load(Ordering::SeqCst) == shard_count
    }
}
