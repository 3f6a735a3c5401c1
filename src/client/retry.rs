//! When to try again, and when to stop.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Error, Result};
use crate::wire::{ErrorCode, is_retried};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Retry {
    deadline: Instant,
    pause: Duration,
}

impl Retry {
    pub fn within(patience: Duration) -> Self {
        Self { deadline: Instant::now() + patience, pause: FIRST_PAUSE }
    }

    /// Whether the same request may succeed later.
    pub fn may_pass(error: &Error) -> bool {
        is_retried(error.code) && error.code != ErrorCode::CorruptMessage
    }

    /// Until it succeeds, fails for good, or the time is up.
    pub async fn run<T>(mut self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        loop {
            match attempt().await {
                Err(error) if Self::may_pass(&error) && self.pause().await => {}
                outcome => return outcome,
            }
        }
    }

    /// The next pause, each longer than the last. `None` once the time is up.
    pub fn next_pause(&mut self) -> Option<Duration> {
        let pause = self.pause;
        self.pause = (pause * 2).min(LONGEST_PAUSE);
        (Instant::now() + pause < self.deadline).then_some(pause)
    }

    /// False, at once, if the time is up.
    pub async fn pause(&mut self) -> bool {
        let Some(pause) = self.next_pause() else { return false };
        sleep(pause).await;
        true
    }
}
