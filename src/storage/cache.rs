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
            && let Some(token) = self.next_due(self.held_bytes > target_bytes, now)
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
                if segment.on_disk.written < segment.committed.position {
                    flusher.request_checkpoint(token.replica);
                }
                if token.expiry <= now {
                    self.overdue.push_back(Token { expiry: now + limits.tail_age / RETRIES_PER_AGE, ..token });
                } else {
                    self.tokens.push_back(Token { expiry: now + limits.tail_age, ..token });
                }
            }
        }
    }

    fn next_due(&mut self, needs_room: bool, now: Moment) -> Option<Token> {
        let is_due = |token: &mut Token| needs_room || token.expiry <= now;
        self.overdue.pop_front_if(is_due).or_else(|| self.tokens.pop_front_if(is_due))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::storage::log::Log;
    use crate::storage::{FileNumber, LogName};
    use crate::wire::{BatchBuilder, PartitionIndex, TopicId};

    #[test]
    fn aged_chunk_leaves_soon_after_it_is_written() {
        let name = LogName { topic: "t".into(), topic_id: TopicId(2), partition: PartitionIndex(0), is_witness: false };
        let (replica, mut log) = (ReplicaId(9), Log::new(name, Default::default(), FileNumber::default()));
        let (mut cache, mut flusher, limits) = (TailCache::default(), Flusher::default(), Limits::for_memory(1 << 30));
        let mut builder = BatchBuilder::new(0);
        builder.push(None, Some(b"value"));
        let (batch, start) = (builder.finish().unwrap(), Now { moment: Moment::default(), wall_ms: 0 });
        log.roll(Path::new(""), Offset(0));
        cache.append((replica, &mut log.segments[0]), batch.header(), [batch.bytes(), &[]], &limits, start);
        log.segments[0].committed = log.segments[0].end;
        let mut logs = Logs::from_iter([(replica, Box::new(log))]);

        let aged = cache.poll_timeout().unwrap();
        cache.evict(&mut logs, &mut flusher, &limits, 0, aged);
        assert!(cache.held_bytes() > 0 && !flusher.is_idle());
        logs.get_mut(&replica).unwrap().segments[0].on_disk.written = batch.bytes().len() as u64;
        let again = cache.poll_timeout().unwrap();
        cache.evict(&mut logs, &mut flusher, &limits, 0, again);
        assert!(again.since(aged) < limits.tail_age / 10);
        assert_eq!((cache.held_bytes(), cache.poll_timeout()), (0, None));
    }
}
