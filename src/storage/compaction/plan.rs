//! Whether a log is due for a pass, what the pass covers, and which segments become one.

use std::ops::Range;
use std::time::Duration;

use super::windows::Input;
use crate::config::TopicConfig;
use crate::storage::log::Log;
use crate::storage::retention::millis;
use crate::storage::segment::Segment;
use crate::wire::Offset;

/// A log is compacted, however little of it is new, once merging would save this many files.
const SPARE_SEGMENTS: usize = 32;
/// A log's writes wait while the files of merged segments are removed.
const MOST_MERGED: usize = 64;
/// A segment is deleted by its newest record, so records of different ages are merged only within this share of
/// `retention.ms`.
const AGES_PER_RETENTION: i64 = 4;

/// What a log's owner knows that its compaction depends on.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub config: &'a TopicConfig,
    /// Every transaction with a record below this offset is decided.
    pub stable_offset: Offset,
    /// Unset while someone reads the log who must meet every tombstone and marker.
    pub may_purge: bool,
    pub now_ms: i64,
}

pub(super) struct Plan {
    /// From the log's first segment on.
    pub inputs: Vec<Input>,
    /// Never compacted so far.
    pub dirty: Range<Offset>,
    pub purge_below: Offset,
    pub dirty_ratio: f64,
    pub merging: Merging,
}

#[derive(Clone, Copy)]
pub(super) struct Merging {
    max_bytes: u64,
    age_step_ms: Option<i64>,
}

impl Terms<'_> {
    fn is_older(&self, time_ms: i64, age: Duration) -> bool {
        time_ms.saturating_add(millis(age)) <= self.now_ms
    }

    pub(super) fn is_overdue(&self, segment: &Segment) -> bool {
        self.config.cleanup.max_compaction_lag.is_some_and(|lag| self.is_older(segment.times.first_ms, lag))
    }

    fn allows(&self, segment: &Segment) -> bool {
        let lag = self.config.cleanup.min_compaction_lag;
        segment.end.next_offset <= self.stable_offset && (lag.is_zero() || self.is_older(segment.newest_ms(), lag))
    }

    /// Tombstones and markers below this offset have had their time on this replica.
    pub(super) fn expired_below(&self, log: &Log) -> Offset {
        log.compaction.expired_below(millis(self.config.cleanup.tombstone_retention), self.now_ms)
    }
}

impl Plan {
    /// `None` unless a pass is due.
    pub fn new(log: &Log, terms: &Terms<'_>, segment_max_bytes: u64) -> Option<Self> {
        if log.is_resetting() {
            return None;
        }
        let (progress, cleanup) = (&log.compaction, &terms.config.cleanup);
        let clean_offset = progress.clean_offset().max(log.closed_segments().next()?.base_offset);
        let is_clean = |segment: &Segment| segment.end.next_offset <= clean_offset;
        let segments: Vec<_> = log.closed_segments().take_while(|it| is_clean(it) || terms.allows(it)).collect();
        let end = segments.last()?.end.next_offset.max(clean_offset);
        let inputs: Vec<_> = segments.iter().map(|segment| Input::of(segment)).collect();
        let merging = Merging {
            max_bytes: terms.config.segment_bytes.min(segment_max_bytes),
            age_step_ms: cleanup.retention.filter(|_| cleanup.deletes).map(|age| millis(age) / AGES_PER_RETENTION + 1),
        };
        let dirty_ratio = dirty_ratio(&inputs, clean_offset);
        let is_dirty = clean_offset < end
            && (dirty_ratio > cleanup.min_dirty_ratio
                || clean_offset < progress.goal_offset
                || segments.iter().find(|it| !is_clean(it)).is_some_and(|it| terms.is_overdue(it)));
        let is_scattered = inputs.len() >= merging.group_count(&inputs) + SPARE_SEGMENTS;
        let purge_below = if terms.may_purge { terms.expired_below(log).min(log.marks().purge) } else { Offset(0) };
        let dirty = if is_dirty || is_scattered {
            clean_offset..end
        } else if progress.first_purgeable.is_some_and(|offset| offset < purge_below) {
            clean_offset..clean_offset
        } else {
            return None;
        };
        Some(Self { inputs, dirty, purge_below, dirty_ratio, merging })
    }
}

/// A segment that is partly clean counts by its offsets.
fn dirty_ratio(inputs: &[Input], clean_offset: Offset) -> f64 {
    let dirty_bytes = |input: &Input| {
        let share = (input.end.next_offset - clean_offset) as f64 / (input.end.next_offset - input.base_offset) as f64;
        input.end.position as f64 * share.clamp(0.0, 1.0)
    };
    inputs.iter().map(dirty_bytes).sum::<f64>() / inputs.iter().map(|input| input.end.position as f64).sum::<f64>()
}

impl Merging {
    /// How many of these become the next segment: at least one, of one or more. Kafka's tools keep the offsets within
    /// a segment in 32 bits.
    pub fn group_size(&self, inputs: &[Input]) -> usize {
        let age = |input: &Input| self.age_step_ms.map(|step_ms| input.newest_ms.div_euclid(step_ms));
        let (first, mut size_bytes) = (&inputs[0], 0);
        let fits = |input: &&Input| {
            size_bytes += input.end.position;
            size_bytes <= self.max_bytes
                && input.end.next_offset - first.base_offset <= i32::MAX.into()
                && age(input) == age(first)
        };
        inputs.iter().take(MOST_MERGED).take_while(fits).count().max(1)
    }

    fn group_count(&self, mut inputs: &[Input]) -> usize {
        let next = || (!inputs.is_empty()).then(|| inputs = &inputs[self.group_size(inputs)..]);
        std::iter::from_fn(next).count()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::BrokerConfig;
    use crate::storage::journal::FileNumber;
    use crate::storage::journal::record::SegmentState;
    use crate::storage::segment::{Cursor, Times};
    use crate::storage::{LogName, Marks};
    use crate::wire::{PartitionIndex, TopicId};

    /// Segment `n` holds ten offsets from `10 n`, written at `1000 n` ms. The last is open.
    fn log(sizes_bytes: &[u64], clean_offset: i64) -> Log {
        let name = LogName { topic: "t".into(), topic_id: TopicId(9), partition: PartitionIndex(0), is_witness: false };
        let mut log = Log::new(name, Marks::default(), FileNumber::default());
        for (number, &position) in (0..).zip(sizes_bytes) {
            let (base_offset, time_ms) = (Offset(10 * number), 1000 * number);
            let end = Cursor { next_offset: base_offset + 10, position, max_timestamp_ms: time_ms };
            let times = Times { first_ms: time_ms, appended_ms: time_ms };
            let state = SegmentState { base_offset, end, times, generation: None, exact: true, filed_index_entries: 0 };
            log.segments.push(Segment::recovered(Path::new("t-0"), &state));
        }
        log.high_watermark = log.end_offset();
        log.compaction.note_pass(Offset(clean_offset), 0, 0);
        log
    }

    /// At 10 s.
    fn plan(log: &Log, stable_offset: i64, keys: &[(&str, &str)]) -> Option<Plan> {
        let overrides = keys.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        let config = &TopicConfig::resolve(&BrokerConfig::default(), &overrides);
        Plan::new(
            log,
            &Terms { config, stable_offset: Offset(stable_offset), may_purge: true, now_ms: 10_000 },
            1 << 30,
        )
    }

    fn dirty(log: &Log, stable_offset: i64, keys: &[(&str, &str)]) -> Option<Range<i64>> {
        plan(log, stable_offset, keys).map(|plan| plan.dirty.start.0..plan.dirty.end.0)
    }

    #[test]
    fn pass_stops_before_the_open_segment_an_open_transaction_and_young_records() {
        let log = log(&[100; 5], 0);
        assert_eq!(dirty(&log, 50, &[]), Some(0..40));
        assert_eq!(dirty(&log, 29, &[]), Some(0..20));
        assert_eq!(dirty(&log, 9, &[]), None);
        assert_eq!(dirty(&log, 50, &[("min.compaction.lag.ms", "9000")]), Some(0..20));
    }

    #[test]
    fn little_that_is_new_waits_for_the_ratio_or_the_greatest_lag() {
        let log = log(&[600, 400, 9000], 10);
        assert_eq!(dirty(&log, 30, &[]), None);
        assert_eq!(dirty(&log, 30, &[("min.cleanable.dirty.ratio", "0.39")]), Some(10..20));
        assert_eq!(dirty(&log, 30, &[("max.compaction.lag.ms", "9001")]), None);
        assert_eq!(dirty(&log, 30, &[("max.compaction.lag.ms", "9000")]), Some(10..20));
    }

    #[test]
    fn many_small_segments_are_merged_whatever_the_ratio_and_full_ones_are_not() {
        let keys = [("min.cleanable.dirty.ratio", "1"), ("segment.bytes", "1048576")];
        assert_eq!(dirty(&log(&[100; 33], 0), 1000, &keys), None);
        assert_eq!(dirty(&log(&[100; 34], 0), 1000, &keys), Some(0..330));
        assert_eq!(dirty(&log(&[600_000; 90], 0), 1000, &keys), None);
    }

    #[test]
    fn segments_that_retention_would_delete_far_apart_stay_apart() {
        let first_group = |policy| {
            let plan = plan(&log(&[100; 9], 0), 90, &[("cleanup.policy", policy), ("retention.ms", "10000")]).unwrap();
            plan.merging.group_size(&plan.inputs)
        };
        assert_eq!(["compact", "compact,delete"].map(first_group), [8, 3]);
    }
}
