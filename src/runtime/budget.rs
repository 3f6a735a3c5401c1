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
    /// Somebody has gone without, and nothing was given back since.
    is_missed: Cell<bool>,
    wait_count: Cell<u64>,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            limit_bytes,
            used_bytes: Cell::new(0),
            turnstile: async_lock::Mutex::new(()),
            released: Event::new(),
            is_missed: Cell::new(false),
            wait_count: Cell::new(0),
        })
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.get()
    }

    /// How often the claim whose turn it was has had to wait, or has gone without.
    pub fn wait_count(&self) -> u64 {
        self.wait_count.get()
    }

    pub fn spare_bytes(&self) -> usize {
        self.limit_bytes.saturating_sub(self.used_bytes.get())
    }

    /// Waits for room. A claim above the whole limit is granted when it would be the only one.
    pub async fn reserve(self: &Rc<Self>, size_bytes: usize) -> Claim {
        let _turn = self.turnstile.lock().await;
        let lacks_room = || size_bytes > self.spare_bytes() && self.used_bytes.get() > 0;
        self.wait_count.update(|count| count + u64::from(lacks_room()));
        while lacks_room() {
            self.released.listen().await;
        }
        self.charge(size_bytes)
    }

    /// Waits only until the budget is not spent, so the claim may take it past its limit.
    pub async fn overdraw(self: &Rc<Self>, size_bytes: usize) -> Claim {
        let mut claim = self.reserve(1).await;
        claim.resize(size_bytes);
        claim
    }

    /// For one who does not wait, so that those who hold the budget see it as wanted all the same.
    pub fn note_missed(&self) {
        self.is_missed.set(true);
        self.wait_count.update(|count| count + 1);
    }

    pub fn has_waiters(&self) -> bool {
        self.turnstile.try_lock().is_none()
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

impl Claim {
    /// Never waits, so it may take the budget past its limit.
    pub fn resize(&mut self, size_bytes: usize) {
        let (budget, before_bytes) = (&self.budget, std::mem::replace(&mut self.size_bytes, size_bytes));
        budget.used_bytes.set(budget.used_bytes.get() - before_bytes + size_bytes);
        if size_bytes < before_bytes {
            budget.is_missed.set(false);
            budget.released.notify(1);
        }
    }

    pub fn grow(&mut self, more_bytes: usize) {
        self.resize(self.size_bytes + more_bytes);
    }

    /// A further charge to the same budget.
    pub fn another(&self, size_bytes: usize) -> Self {
        self.budget.charge(size_bytes)
    }

    /// The size that it could have without passing the limit any further.
    pub fn reach_bytes(&self) -> usize {
        self.size_bytes + self.budget.spare_bytes()
    }

    /// Whether somebody waits for what it holds, or has gone without.
    pub fn is_wanted(&self) -> bool {
        self.size_bytes > 0 && (self.budget.is_missed.get() || self.budget.has_waiters())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_lite::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn one_claim_at_a_time_overdraws_and_the_next_waits_until_it_shrinks() {
        block_on(async {
            let budget = Budget::new(10);
            let (_small, mut large) = (budget.overdraw(4).await, budget.overdraw(50).await);
            assert!(!large.is_wanted());
            let mut next = pin!(budget.overdraw(50));
            assert!(poll_once(&mut next).await.is_none() && large.is_wanted());
            large.resize(5);
            assert!(poll_once(&mut next).await.is_some());
        });
    }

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
