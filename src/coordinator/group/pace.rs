//! How fast a group's offset in one partition advances. It follows from the commits, so a load finds it again.

use super::record::CommittedOffset;

/// Short, so that a consumer which is back at work soon shows it.
const AVERAGE_SECONDS: f32 = 15.0;

#[derive(Clone, Copy, Default)]
pub struct Pace {
    records_per_second: f32,
    /// The time that the average covers. It is zero until there have been two commits.
    weight: f32,
    /// Between the last two.
    interval_seconds: f32,
}

impl Pace {
    pub fn after(self, before: &CommittedOffset, next: &CommittedOffset) -> Self {
        let seconds = seconds_between(before.committed_at_ms, next.committed_at_ms).max(0.001);
        let rate = next.offset.0.saturating_sub(before.offset.0).max(0) as f32 / seconds;
        let new = -(-seconds / AVERAGE_SECONDS).exp_m1();
        let weight = self.weight * (1.0 - new) + new;
        let records_per_second = self.records_per_second + (rate - self.records_per_second) * new / weight;
        Self { records_per_second, weight, interval_seconds: seconds.min(4.0 * AVERAGE_SECONDS) }
    }

    /// It fades once the next commit is overdue, and is then zero. `None` while it is too soon to tell.
    pub fn at(self, last: &CommittedOffset, wall_ms: i64) -> Option<f32> {
        let seconds = seconds_between(last.committed_at_ms, wall_ms);
        if self.weight == 0.0 {
            return (seconds > AVERAGE_SECONDS).then_some(0.0);
        }
        let overdue = (seconds - self.interval_seconds).max(0.0) / AVERAGE_SECONDS;
        let left = if overdue > 2.0 { 0.0 } else { (-overdue).exp() };
        Some(self.records_per_second * self.weight * left / (self.weight * left + 1.0 - left))
    }
}

fn seconds_between(from_ms: i64, to_ms: i64) -> f32 {
    to_ms.saturating_sub(from_ms).max(0) as f32 / 1000.0
}
