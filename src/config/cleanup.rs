//! What retention, compaction and metadata snapshots run on.

use std::time::Duration;

use super::key::items;
use super::topic::Topic;
use super::values::Values;

/// What a topic keeps. A time may be as long as `i64::MAX` milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CleanupConfig {
    pub deletes: bool,
    pub compacts: bool,
    /// `None` is no limit. Like `retention_bytes`, it counts only if the topic `deletes`.
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub segment_age: Duration,
    /// At most `segment_age`.
    pub segment_jitter: Duration,
    pub tombstone_retention: Duration,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Option<Duration>,
    pub min_dirty_ratio: f64,
}

/// The ratio was checked to lie from 0 to 1, so it is never NaN.
impl Eq for CleanupConfig {}

impl CleanupConfig {
    pub(super) fn resolve(topic: &Topic<'_>) -> Self {
        let policy = topic.text("cleanup.policy");
        let duration = |name| Duration::from_millis(topic.typed(name));
        let limit = |name| u64::try_from(topic.typed::<i64>(name)).ok();
        Self {
            deletes: items(&policy).any(|item| item == "delete"),
            compacts: items(&policy).any(|item| item == "compact"),
            retention: limit("retention.ms").map(Duration::from_millis),
            retention_bytes: limit("retention.bytes"),
            segment_age: duration("segment.ms"),
            segment_jitter: duration("segment.jitter.ms").min(duration("segment.ms")),
            tombstone_retention: duration("delete.retention.ms"),
            min_compaction_lag: duration("min.compaction.lag.ms"),
            max_compaction_lag: limit("max.compaction.lag.ms")
                .filter(|ms| *ms < i64::MAX as u64)
                .map(Duration::from_millis),
            min_dirty_ratio: topic.typed("min.cleanable.dirty.ratio"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanerConfig {
    pub is_enabled: bool,
    pub backoff: Duration,
    /// Never 0.
    pub max_bytes_per_second: Option<u64>,
}

impl CleanerConfig {
    pub(super) fn build(values: &Values) -> Self {
        let rate = values.typed::<f64>("log.cleaner.io.max.bytes.per.second").ceil() as u64;
        Self {
            is_enabled: values.typed("log.cleaner.enable"),
            backoff: values.duration("log.cleaner.backoff.ms"),
            max_bytes_per_second: (rate < u64::MAX).then_some(rate),
        }
    }
}

/// When the metadata log is snapshotted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotConfig {
    pub max_bytes_between: u64,
    pub max_interval: Option<Duration>,
}

impl SnapshotConfig {
    pub(super) fn build(values: &Values) -> Self {
        Self {
            max_bytes_between: values.typed("metadata.log.max.record.bytes.between.snapshots"),
            max_interval: Some(values.duration("metadata.log.max.snapshot.interval.ms")).filter(|time| !time.is_zero()),
        }
    }
}
