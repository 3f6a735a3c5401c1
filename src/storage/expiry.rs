//! How segments leave a log: those below its start, and all of them before a full copy.
//!
//! They leave when a checkpoint begins, since no write to the log is in flight then. That checkpoint lists them as
//! doomed, and the flush after it removes their files before it writes any. So a file goes only once the journal says
//! so, a crash leaves its name on record, and a new segment may take the name of an old one.

use std::collections::VecDeque;

use super::appends::log_of;
use super::flusher::Flusher;
use super::log::{Log, Logs};
use super::{Limits, Store};
use crate::runtime::clock::Moment;
use crate::wire::{Offset, ReplicaId};

/// The log's writes wait while their files are removed.
const SEGMENTS_PER_CHECKPOINT: usize = 16;

/// How far a log's segments are on their way out.
#[derive(Default)]
pub(super) struct Leaving {
    /// The segments that end at or before this offset are known to [`Expiry`].
    noted: Offset,
    /// Those that end at or before this one have waited for their readers.
    released: Offset,
    /// Base offsets of those that have left, and whose files may still be there.
    pub doomed: Vec<Offset>,
    pub reset: Option<Reset>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reset {
    /// The next checkpoint empties the log, and has it start here.
    Wanted(Offset),
    Begun,
}

/// Keeps segments below their log's start for a while, so that responses that are on their way can be finished.
#[derive(Default)]
pub(super) struct Expiry {
    /// In both, at most one for each segment.
    fresh: Vec<(ReplicaId, Offset)>,
    waiting: VecDeque<(Moment, ReplicaId, Offset)>,
}

impl Expiry {
    /// Call it whenever a segment may have come to lie wholly below the start.
    pub fn review(&mut self, replica: ReplicaId, log: &mut Log) {
        let expired = log.segments[..log.expired_count()].last().map(|segment| segment.end.next_offset);
        if let Some(end) = expired.filter(|end| *end > log.leaving.noted) {
            log.leaving.noted = end;
            self.fresh.push((replica, end));
        }
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.waiting.front().map(|(due, ..)| *due)
    }

    pub fn advance(&mut self, logs: &mut Logs, flusher: &mut Flusher, limits: &Limits, now: Moment) {
        if !self.fresh.is_empty() {
            self.waiting.extend(self.fresh.drain(..).map(|(replica, end)| (now + limits.removal_delay, replica, end)));
        }
        while let Some((_, replica, end)) = self.waiting.pop_front_if(|(due, ..)| *due <= now) {
            if let Some(log) = logs.get_mut(&replica) {
                // A reset may have come between, which takes the log's end back.
                log.leaving.released = end.min(log.marks.start);
                flusher.request_checkpoint(replica);
            }
        }
    }
}

impl Store {
    /// Empties a log that has nothing uncommitted, and has it start at `start` or where it starts now, if that is later.
    /// Its owner's next checkpoint must be as of the empty log. Nothing may be appended while [`Log::is_resetting`].
    pub fn reset(&mut self, replica: ReplicaId, start: Offset) {
        let log = log_of(&mut self.logs, replica);
        assert_eq!(log.uncommitted_bytes(), 0, "a log is cut before it is reset");
        log.leaving.reset = Some(Reset::Wanted(start.max(log.marks.start)));
        self.flusher.request_checkpoint(replica);
    }

    /// Takes out the segments that the checkpoint which begins now leaves out. Returns those that have files, and
    /// whether more are ready to go.
    pub(super) fn shed_segments(&mut self, replica: ReplicaId) -> (Vec<Offset>, bool) {
        let log = log_of(&mut self.logs, replica);
        let released = log.segments.partition_point(|segment| segment.end.next_offset <= log.leaving.released);
        let mut count = released.min(SEGMENTS_PER_CHECKPOINT);
        if let Some(Reset::Wanted(start)) = log.leaving.reset {
            (log.marks.start, log.high_watermark, count) = (start, start, log.segments.len());
            (log.leaving.noted, log.leaving.reset) = (Offset(0), Some(Reset::Begun));
            log.compaction.forget();
            self.compactor.abandon(replica);
            log.aborted.clear();
            log.damages = None;
        }
        let mut doomed = Vec::new();
        for segment in log.segments.drain(..count) {
            segment.file.retire();
            self.cache.forget(&segment);
            doomed.extend(segment.on_disk.exists.then_some(segment.base_offset));
        }
        if count > 0 {
            log.segments.shrink_to_fit();
        }
        (doomed, count < released)
    }
}
