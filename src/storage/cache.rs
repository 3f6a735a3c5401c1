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

/// Stands for one chunk of a segment's tail.
struct Token {
    replica: ReplicaId,
    segment: Offset,
    expiry: Moment,
}

#[derive(Default)]
pub(super) struct TailCache {
    tokens: VecDeque<Token>,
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
        self.tokens.front().map(|token| token.expiry)
    }

    /// Starts a little below the budget, so that producers seldom meet it.
    pub fn evict(&mut self, logs: &mut Logs, flusher: &mut Flusher, limits: &Limits, lent_bytes: usize, now: Moment) {
        let (target_bytes, mut skips) = ((limits.tail_cache_bytes / 8 * 7).saturating_sub(lent_bytes), 0);
        while skips < SKIPS_PER_PASS
            && let Some(token) = self.tokens.pop_front_if(|token| token.expiry <= now || self.held_bytes > target_bytes)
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
                self.tokens.push_back(Token { expiry: now + limits.tail_age, ..token });
            }
        }
    }
}
