//! Paces the retries of something that is not ready yet.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::interrupt;

/// Kafka takes minutes to recover many partitions or much data.
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

pub struct Backoff {
    began: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { began: Instant::now() }
    }

    /// Sleeps before the next attempt, or gives up with `obstacle`.
    ///
    /// A pause is a small share of the wait so far. A quick broker is timed precisely, and a slow one does not spend
    /// its only core on our questions.
    pub fn pause(&self, obstacle: anyhow::Error) -> Result<()> {
        interrupt::check()?;
        let waited = self.began.elapsed();
        if waited > GIVE_UP_AFTER {
            return Err(obstacle.context(format!("gave up after {GIVE_UP_AFTER:?}")));
        }
        thread::sleep((waited / 20).clamp(SHORTEST_PAUSE, interrupt::CHECK_INTERVAL));
        Ok(())
    }
}
