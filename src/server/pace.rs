//! Spaces new connections out to `max.connection.creation.rate`.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::runtime::clock::Moment;

/// A second's connections may come at once.
const BURST: Duration = Duration::from_secs(1);
/// Clients have given up by then, and their turns would only delay those that come later.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Pace(Mutex<Turns>);

#[derive(Default)]
struct Turns {
    interval: Duration,
    /// When the connections so far would all be in, had none come in a burst.
    caught_up_at: Moment,
}

impl Pace {
    /// As in Kafka, a rate of 0 still lets one in each second.
    pub fn set_rate(&self, per_second: u32) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).interval = Duration::from_secs(1) / per_second.max(1);
    }

    /// How long a new connection must wait. `None` if too many wait already.
    pub fn take_turn(&self, now: Moment) -> Option<Duration> {
        let mut turns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let caught_up_at = turns.caught_up_at.max(now) + turns.interval;
        let wait = Some(caught_up_at.since(now + BURST)).filter(|wait| *wait <= LONGEST_WAIT)?;
        turns.caught_up_at = caught_up_at;
        Some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn burst_passes_and_the_rest_wait_their_turns_or_are_refused() {
        let (pace, now) = (Pace::default(), Moment::default());
        pace.set_rate(2);
        let waits: Vec<_> = std::iter::from_fn(|| pace.take_turn(now)).map(|wait| wait.as_millis()).collect();
        assert_eq!((&waits[..4], waits.len()), (&[0, 0, 500, 1000][..], 22));
        assert_eq!(pace.take_turn(now + Duration::from_secs(11)), Some(Duration::ZERO));
    }
}
