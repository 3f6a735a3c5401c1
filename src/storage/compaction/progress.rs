//! How far a log has been compacted, and when. It is each replica's own, and part of its checkpoint.
//!
//! A tombstone's time runs from the pass that removed the records before it. Kafka writes that time into the batch;
//! kept here, it leaves batches untouched.

use rkyv::{Archive, Deserialize, Serialize};

use crate::wire::Offset;

/// Passes are remembered this finely, so a tombstone may stay that share of its time longer.
const PASSES_PER_RETENTION: i64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Progress {
    /// Each says that by that time, no record below that offset had a newer one of its key below it.
    passes: Vec<(Offset, i64)>,
    /// Where the last pass was meant to end. If memory ran out before, the next follows whatever the dirty ratio.
    pub goal_offset: Offset,
    /// No tombstone or marker before this one waits for its time.
    pub first_purgeable: Option<Offset>,
    /// Batches may be missing, since it or the log that it was copied from was compacted. In any other, that is damage.
    pub has_gaps: bool,
    /// The folder may hold files that are not the log's, or a segment that has not got its name yet.
    pub is_untidy: bool,
}

impl Progress {
    pub fn clean_offset(&self) -> Offset {
        self.passes.last().map_or(Offset(0), |(offset, _)| *offset)
    }

    /// Tombstones and markers below this offset have had their time.
    pub fn expired_below(&self, retention_ms: i64, now_ms: i64) -> Offset {
        self.passes[..self.expired_count(retention_ms, now_ms)].last().map_or(Offset(0), |(offset, _)| *offset)
    }

    fn expired_count(&self, retention_ms: i64, now_ms: i64) -> usize {
        self.passes.partition_point(|(_, time_ms)| time_ms.saturating_add(retention_ms) <= now_ms)
    }

    /// A pass that is forgotten counts as the next one, which only makes tombstones stay longer.
    pub fn note_pass(&mut self, clean_offset: Offset, retention_ms: i64, now_ms: i64) {
        if clean_offset <= self.clean_offset() {
            return;
        }
        let now_ms = self.passes.last().map_or(now_ms, |(_, last_ms)| now_ms.max(*last_ms));
        self.passes.drain(..self.expired_count(retention_ms, now_ms).saturating_sub(1));
        if let [.., (_, before_ms), _] = self.passes[..]
            && now_ms.saturating_sub(before_ms) <= retention_ms / PASSES_PER_RETENTION
        {
            self.passes.pop();
        }
        self.passes.push((clean_offset, now_ms));
    }

    /// For a log that is begun again.
    pub fn forget(&mut self) {
        *self = Self { is_untidy: self.is_untidy, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tombstone_gets_its_time_and_little_more_however_many_passes_follow() {
        const RETENTION_MS: i64 = 8000;
        let (mut progress, mut random, mut times_ms) = (Progress::default(), fastrand::Rng::with_seed(1), vec![0]);
        for number in 1..3000 {
            let now_ms = times_ms[number - 1] + random.choice([0, 1, 10, 100, 100, 300]).unwrap();
            progress.note_pass(Offset(number as i64), RETENTION_MS, now_ms);
            times_ms.push(now_ms);
            let passes_older_than = |age_ms| times_ms[1..].partition_point(|time_ms| time_ms + age_ms <= now_ms) as i64;
            let allowed = passes_older_than(RETENTION_MS + RETENTION_MS / 8)..=passes_older_than(RETENTION_MS);
            assert!(allowed.contains(&progress.expired_below(RETENTION_MS, now_ms).0));
            assert!(progress.passes.len() <= 20);
        }
    }

    #[test]
    fn clock_that_goes_back_expires_nothing_early() {
        let mut progress = Progress::default();
        progress.note_pass(Offset(10), 100, 5000);
        progress.note_pass(Offset(20), 100, 1000);
        assert_eq!([5099, 5100].map(|now_ms| progress.expired_below(100, now_ms)), [Offset(0), Offset(20)]);
    }
}
