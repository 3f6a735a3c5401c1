//! The order in which the chunks of all tails leave memory: oldest first, when the budget is spent or they have aged.

use std::collections::VecDeque;

use super::Limits;
use super::flusher::Flusher;
use super::log::{Logs, Span};
use super::segment::{Cursor, Segment};
use crate::runtime::clock::{Moment, Now};
use crate::wire::{BatchHeader, Offset, ReplicaId, StoredBatches};

/// The most unwritten chunks that one pass steps over. Their checkpoints bring the next pass.
const SKIPS_PER_PASS: usize = 64;

/// A chunk that has aged and is not written yet is looked at again this many times in `tail_age`.
const RETRIES_PER_AGE: u32 = 32;

/// Stands for one chunk of a segment's tail.
struct Token {
    replica: ReplicaId,
    segment: Offset,
    expiry: Moment,
}

#[derive(Default)]
pub(super) struct TailCache {
    tokens: VecDeque<Token>,
    /// Those that have aged, and wait for their checkpoint.
    overdue: VecDeque<Token>,
    held_bytes: usize,
}

impl TailCache {
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub fn append(
        &mut self,
        (replica, segment): (ReplicaId, &mut Segment),
        batch: &BatchHeader,
        pieces: [&[u8]; 2],
        limits: &Limits,
        now: Now,
    ) {
        let (bytes_before, chunks_before) = segment.tail_size();
        segment.append(batch, pieces, limits.index_interval_bytes, now.wall_ms);
        let (bytes, chunks) = segment.tail_size();
        self.held_bytes += bytes - bytes_before;
        for _ in chunks_before..chunks {
            self.tokens.push_back(Token {
                replica,
                segment: segment.base_offset,
                expiry: now.moment + limits.tail_age,
            });
        }
    }

    pub fn append_all(
        &mut self,
        (replica, segment): (ReplicaId, &mut Segment),
        batches: StoredBatches<'_>,
        limits: &Limits,
        now: Now,
    ) -> Span {
        let start = segment.end.position;
        for (header, batch) in batches.iter() {
            self.append((replica, segment), &header, [batch, &[]], limits, now);
        }
        Span { segment: segment.base_offset, start, end: segment.end }
    }

    pub fn truncate(&mut self, segment: &mut Segment, end: Cursor) {
        self.forget(segment);
        segment.truncate(end);
        self.held_bytes += segment.tail_size().0;
    }

    pub fn forget(&mut self, segment: &Segment) {
        self.held_bytes -= segment.tail_size().0;
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.tokens.front().into_iter().chain(self.overdue.front()).map(|token| token.expiry).min()
    }

    /// Starts a little below the budget, so that producers seldom meet it.
    pub fn evict(&mut self, logs: &mut Logs, flusher: &mut Flusher, limits: &Limits, lent_bytes: usize, now: Moment) {
        let (target_bytes, mut skips) = ((limits.tail_cache_bytes / 8 * 7).saturating_sub(lent_bytes), 0);
        while skips < SKIPS_PER_PASS
            && let Some((token, is_overdue)) = self.next_due(self.held_bytes > target_bytes, now)
        {
            let Some(segment) = logs.get_mut(&token.replica).and_then(|log| log.segment_mut(token.segment)) else {
                continue;
            };
            let bytes_before = segment.tail_size().0;
            if segment.evict() {
                self.held_bytes -= bytes_before - segment.tail_size().0;
            } else {
                skips += 1;
                // A checkpoint cannot free what is not committed, and asking on every turn would keep the disk busy.
                // Nor is one asked for again soon, since a log with a trickle of writes would then never rest.
                if segment.on_disk.written < segment.committed.position
                    && (!is_overdue || self.held_bytes > target_bytes)
                {
                    flusher.request_checkpoint(token.replica);
                }
                if token.expiry <= now && flusher.has_work_for(token.replica) {
                    self.overdue.push_back(Token { expiry: now + limits.tail_age / RETRIES_PER_AGE, ..token });
                } else {
                    self.tokens.push_back(Token { expiry: now + limits.tail_age, ..token });
                }
            }
        }
    }

    /// With whether it is overdue.
    fn next_due(&mut self, needs_room: bool, now: Moment) -> Option<(Token, bool)> {
        let is_due = |token: &mut Token| needs_room || token.expiry <= now;
        let overdue = self.overdue.pop_front_if(is_due).map(|token| (token, true));
        overdue.or_else(|| self.tokens.pop_front_if(is_due).map(|token| (token, false)))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::time::Duration;

    use super::*;
    use crate::storage::log::Log;
    use crate::storage::{FileNumber, LogName};
    use crate::wire::{BatchBuilder, PartitionIndex, TopicId};

    const REPLICA: ReplicaId = ReplicaId(9);

    /// A log with one batch that has aged, and whose checkpoint has written it.
    struct Rig {
        cache: TailCache,
        logs: Logs,
        limits: Limits,
        now: Moment,
    }

    impl Rig {
        fn new() -> Self {
            let name =
                LogName { topic: "t".into(), topic_id: TopicId(2), partition: PartitionIndex(0), is_witness: false };
            let mut log = Log::new(name, Default::default(), FileNumber::default());
            log.roll(Path::new(""), Offset(0));
            let (logs, limits) = (Logs::from_iter([(REPLICA, Box::new(log))]), Limits::for_memory(1 << 30));
            let mut rig = Self { cache: TailCache::default(), logs, limits, now: Moment::default() };
            rig.append();
            assert_eq!(rig.wait(), (limits.tail_age, true));
            let segment = &mut rig.logs.get_mut(&REPLICA).unwrap().segments[0];
            segment.on_disk.written = segment.end.position;
            rig
        }

        fn append(&mut self) {
            let (mut builder, segment) = (BatchBuilder::new(0), &mut self.logs.get_mut(&REPLICA).unwrap().segments[0]);
            builder.push(None, Some(b"value"));
            let (batch, now) = (builder.finish().unwrap(), Now { moment: self.now, wall_ms: 0 });
            self.cache.append((REPLICA, segment), batch.header(), [batch.bytes(), &[]], &self.limits, now);
            segment.committed = segment.end;
        }

        /// How long the next timeout took, and whether it asked for a checkpoint.
        fn wait(&mut self) -> (Duration, bool) {
            let (before, mut flusher) = (self.now, Flusher::default());
            self.now = self.cache.poll_timeout().unwrap();
            self.cache.evict(&mut self.logs, &mut flusher, &self.limits, 0, self.now);
            (self.now.since(before), !flusher.is_idle())
        }
    }

    #[test]
    fn aged_chunk_leaves_soon_after_it_is_written() {
        let mut rig = Rig::new();
        assert!(rig.wait().0 < rig.limits.tail_age / 10);
        assert_eq!((rig.cache.held_bytes(), rig.cache.poll_timeout()), (0, None));
    }

    #[test]
    fn trickle_of_writes_brings_one_checkpoint_in_each_age() {
        let mut rig = Rig::new();
        rig.append();
        assert!(!rig.wait().1);
        assert_eq!(rig.wait(), (rig.limits.tail_age, true));
    }
}
