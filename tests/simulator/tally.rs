//! What happened in a run, so that one which exercised nothing cannot pass.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;
use std::{env, fmt};

/// Clones share their counts.
#[derive(Clone, Default)]
pub struct Tally(Rc<RefCell<BTreeMap<&'static str, u64>>>);

impl Tally {
    pub fn count(&self, what: &'static str) {
        self.add(what, 1);
    }

    pub fn add(&self, what: &'static str, amount: u64) {
        *self.0.borrow_mut().entry(what).or_default() += amount;
    }

    pub fn get(&self, what: &str) -> u64 {
        self.0.borrow().get(what).copied().unwrap_or(0)
    }

    pub fn counts(&self) -> BTreeMap<&'static str, u64> {
        self.0.borrow().clone()
    }

    pub fn absorb(&self, other: &Self) {
        other.counts().into_iter().for_each(|(what, amount)| self.add(what, amount));
    }

    pub fn require(&self, expected: &[&str]) {
        let missing: Vec<_> = expected.iter().filter(|what| self.get(what) == 0).collect();
        assert!(missing.is_empty(), "these never happened: {missing:?}");
    }
}

pub fn trace(line: fmt::Arguments<'_>) {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| {
        let show_the_brokers_log = |_: &_| tracing_subscriber::fmt().without_time().with_test_writer().init();
        env::var_os("PENSTOCK_TRACE").inspect(show_the_brokers_log).is_some()
    });
    if *IS_ON {
        println!("{line}");
    }
}
