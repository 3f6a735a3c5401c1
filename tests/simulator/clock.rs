//! One machine's two clocks, as functions of the world's true time.

use std::time::Duration;

use penstock::runtime::clock::{Moment, Now};

/// A clock that keeps time gains this many microseconds in a millisecond.
pub const TRUE_RATE: u32 = 1000;

pub struct Clock {
    rate: u32,
    /// The true moment at which it was last changed, and what it read then.
    anchor: (Moment, Now),
    /// The latest that the wall clock had read by then.
    peak_ms: i64,
}

impl Clock {
    /// One that is right.
    pub fn new(now: Now) -> Self {
        Self { rate: TRUE_RATE, anchor: (now.moment, now), peak_ms: now.wall_ms }
    }

    pub fn read(&self, now: Now) -> Now {
        self.anchor.1 + now.moment.since(self.anchor.0) * self.rate / TRUE_RATE
    }

    /// A true moment at which the monotonic clock has just reached this one.
    pub fn when(&self, local: Moment) -> Moment {
        let rounding = Duration::from_nanos(1);
        self.anchor.0 + local.since(self.anchor.1.moment) * TRUE_RATE / self.rate + rounding
    }

    pub fn latest_wall_ms(&self, now: Now) -> i64 {
        self.peak_ms.max(self.read(now).wall_ms)
    }

    /// A process's monotonic clock counts from its start.
    pub fn restart(&mut self, now: Now) {
        self.anchor = (now.moment, Now { moment: Moment::default(), ..self.read(now) });
    }

    /// The wall clock jumps to this far ahead of the true one, and both run at the rate from here.
    pub fn set(&mut self, ahead_ms: i64, rate: u32, now: Now) {
        let anchor = (now.moment, Now { wall_ms: now.wall_ms + ahead_ms, ..self.read(now) });
        *self = Self { rate, anchor, peak_ms: self.latest_wall_ms(now) };
    }
}
