//! A shard's allowance of memory for one class of work.

use std::cell::Cell;
use std::rc::Rc;

use event_listener::Event;

pub struct Budget {
    limit_bytes: usize,
    used_bytes: Cell<usize>,
    /// Waiters pass one at a time, so that a stream of small claims cannot starve a large one.
    turnstile: async_lock::Mutex<()>,
    released: Event,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            limit_bytes,
            used_bytes: Cell::new(0),
            turnstile: async_lock::Mutex::new(()),
            released: Event::new(),
        })
    }

    pub fn spare_bytes(&self) -> usize {
        self.limit_bytes.saturating_sub(self.used_bytes.get())
    }

    /// Waits for room. A claim above the whole limit is granted when it would be the only one.
    pub async fn reserve(self: &Rc<Self>, size_bytes: usize) -> Claim {
        let _turn = self.turnstile.lock().await;
        while size_bytes > self.spare_bytes() && self.used_bytes.get() > 0 {
            self.released.listen().await;
        }
        self.charge(size_bytes)
    }

    /// Neither waits nor queues, and leaves at least `kept_bytes` spare.
    pub fn try_reserve(self: &Rc<Self>, size_bytes: usize, kept_bytes: usize) -> Option<Claim> {
        (size_bytes + kept_bytes <= self.spare_bytes()).then(|| self.charge(size_bytes))
    }

    /// Accounts for memory that is already held, even past the limit.
    pub fn charge(self: &Rc<Self>, size_bytes: usize) -> Claim {
        self.used_bytes.set(self.used_bytes.get() + size_bytes);
        Claim { budget: Rc::clone(self), size_bytes }
    }
}

/// Bytes taken from a budget, and given back when dropped.
pub struct Claim {
    budget: Rc<Budget>,
    size_bytes: usize,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.used_bytes.set(self.budget.used_bytes.get() - self.size_bytes);
        self.budget.released.notify(1);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_lite::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn small_claim_waits_behind_a_large_one() {
        block_on(async {
            let budget = Budget::new(10);
            let first = budget.reserve(4).await;
            let (mut large, mut small) = (pin!(budget.reserve(50)), pin!(budget.reserve(1)));
            assert!(poll_once(&mut large).await.is_none());
            assert!(poll_once(&mut small).await.is_none());
            drop(first);
            let large = large.await;
            assert!(poll_once(&mut small).await.is_none());
            drop(large);
            let _small = small.await;
            assert_eq!(budget.spare_bytes(), 9);
        });
    }
}
