//! The memory that the coordinators of one kind share on a shard.
//!
//! What a load finds is always kept, so a shard that takes over partitions may hold more than its share.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use crate::runtime::budget::{Budget, Claim};

#[derive(Clone)]
pub struct Room {
    budget: Rc<Budget>,
    refusals: Rc<Cell<u64>>,
}

/// What one thing takes of a room, until it is dropped.
#[derive(Default)]
pub struct Charge(Option<Claim>);

impl Room {
    pub fn new(limit_bytes: usize) -> Self {
        Self { budget: Budget::new(limit_bytes), refusals: Rc::default() }
    }

    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    pub fn used_bytes(&self) -> usize {
        self.budget.limit_bytes() - self.budget.spare_bytes()
    }

    pub(super) fn is_half_full(&self) -> bool {
        !self.fits_growth(self.budget.limit_bytes() / 2)
    }

    /// Whether something that is there may grow by so much.
    pub(super) fn fits_growth(&self, size_bytes: usize) -> bool {
        size_bytes <= self.budget.spare_bytes()
    }

    /// Nothing new gets the last quarter, so that what is there can go on.
    pub(super) fn fits_new(&self, size_bytes: usize) -> bool {
        size_bytes == 0 || self.fits_growth(size_bytes + self.budget.limit_bytes() / 4)
    }

    pub(super) fn charge(&self, charge: &mut Charge, size_bytes: usize) {
        charge.0.get_or_insert_with(|| self.budget.charge(0)).resize(size_bytes);
    }

    /// Clients decide how many there are, so the log gets the 1st, 2nd, 4th and so on.
    pub(super) fn report_refusal(&self, what: fmt::Arguments<'_>) {
        self.refusals.update(|count| count + 1);
        if self.refusals.get().is_power_of_two() {
            let limit_bytes = self.budget.limit_bytes();
            tracing::warn!(
                "no room for {what} in the {limit_bytes} bytes that this shard has for its kind; \
                 delete what is no longer used, or raise \"penstock.memory\""
            );
        }
    }
}
