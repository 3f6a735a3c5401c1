//! When a segment is old enough to be closed, and how much of a log is old or large enough to be deleted.

use std::time::Duration;

use super::Store;
use super::appends::log_of;
use super::log::Log;
use super::segment::Segment;
use crate::config::CleanupConfig;
use crate::wire::{BatchHeader, Offset, ReplicaId};

/// The span of time that one segment covers.
#[derive(Clone, Copy)]
pub(super) struct SegmentAge {
    limit_ms: i64,
    jitter_ms: i64,
}

impl SegmentAge {
    pub const UNLIMITED: Self = Self { limit_ms: i64::MAX, jitter_ms: 0 };
}

impl Store {
    /// A segment is closed by the first batch that is later than its first by `limit`, less a part of `jitter`.
    pub fn limit_segment_age(&mut self, replica: ReplicaId, limit: Duration, jitter: Duration) {
        log_of(&mut self.logs, replica).segment_age = SegmentAge { limit_ms: millis(limit), jitter_ms: millis(jitter) };
    }
}

impl Log {
    /// It goes by the batches' timestamps, and the jitter by the segment's name, so that all replicas roll alike.
    pub(super) fn is_too_old_for(&self, segment: &Segment, batch: &BatchHeader, wall_ms: i64) -> bool {
        let SegmentAge { limit_ms, jitter_ms } = self.segment_age;
        let age_ms = time_of(batch, wall_ms).saturating_sub(segment.times.first_ms);
        age_ms > limit_ms - jitter_ms && {
            let name = (self.name.topic_id.0 as u64) ^ (self.name.partition.0 as u64) << 40;
            age_ms > limit_ms - fastrand::Rng::with_seed(name ^ segment.base_offset.0 as u64).i64(0..=jitter_ms)
        }
    }

    /// Where the log should start, if whole segments that end at or before `limit` are past its retention.
    pub fn retained_from(&self, config: &CleanupConfig, limit: Offset, wall_ms: i64) -> Option<Offset> {
        let horizon_ms = config.retention.map(|retention| wall_ms.saturating_sub(millis(retention)));
        let mut kept_bytes = self.size_bytes();
        let is_past = |segment: &&Segment| {
            kept_bytes -= segment.end.position;
            segment.end.next_offset <= limit
                && (horizon_ms.is_some_and(|horizon_ms| segment.newest_ms() < horizon_ms)
                    || config.retention_bytes.is_some_and(|least_bytes| kept_bytes >= least_bytes))
        };
        let last = self.live_segments().iter().take_while(is_past).last();
        last.filter(|_| config.deletes).map(|segment| segment.end.next_offset)
    }

    /// How long retention keeps the first record from this offset on, at the least, while the log grows at this rate.
    pub fn kept_ms(&self, from: Offset, config: &CleanupConfig, bytes_per_second: f64, wall_ms: i64) -> Option<i64> {
        let segments = self.live_segments();
        let first = segments.partition_point(|segment| segment.end.next_offset <= from);
        let (segment, later) = segments[first..].split_first().filter(|_| config.deletes)?;
        let by_time = config.retention.map(|it| segment.newest_ms().saturating_add(millis(it)).saturating_sub(wall_ms));
        let by_size = config.retention_bytes.and_then(|least_bytes| {
            match least_bytes.saturating_sub(later.iter().map(|segment| segment.end.position).sum()) {
                0 => Some(0),
                missing_bytes => {
                    (bytes_per_second >= 1.0).then(|| (1e3 * missing_bytes as f64 / bytes_per_second) as i64)
                }
            }
        });
        by_time.into_iter().chain(by_size).min().map(|kept_ms| kept_ms.max(0))
    }
}

/// A batch without a timestamp counts as of the moment when it is appended.
pub(super) fn time_of(batch: &BatchHeader, wall_ms: i64) -> i64 {
    if batch.max_timestamp_ms < 0 { wall_ms } else { batch.max_timestamp_ms }
}

pub(super) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}
