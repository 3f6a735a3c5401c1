//! Which entries wait for a direct write, and how they leave the queue for the journal.

use crate::runtime::clock::{Moment, Now};
use crate::storage::appends::log_of;
use crate::storage::{EntryId, FileNumber, Room, RoundNumber, Span, Store};
use crate::wire::ReplicaId;

pub(super) struct Waiting {
    /// Counts over all logs.
    pub number: u64,
    pub id: EntryId,
    pub time_ms: i64,
    pub span: Span,
    pub since: Moment,
}

/// When something that was stored is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    Round(RoundNumber),
    /// It waits for a direct write. A [`Released`] will name its round.
    Queued(u64),
}

impl Due {
    pub fn round(self) -> Option<RoundNumber> {
        if let Self::Round(round) = self { Some(round) } else { None }
    }
}

/// Entries that waited are in a round now.
#[derive(Clone, Copy)]
pub struct Released {
    pub replica: ReplicaId,
    through: u64,
    round: RoundNumber,
}

impl Released {
    pub fn settle(self, due: &mut Due) {
        if matches!(*due, Due::Queued(number) if number <= self.through) {
            *due = Due::Round(self.round);
        }
    }
}

impl Store {
    /// Makes a new entry durable by the path that suits it. [`Self::due`] says when. Its record goes to the journal file
    /// returned or a later one.
    pub fn write_entry(&mut self, replica: ReplicaId, id: EntryId, span: Span, now: Now) -> FileNumber {
        let is_bulk = self.is_large(span)
            && self.direct.pace.exceeds(span.size_bytes(), self.limits.journaled_bulk_bytes_per_ms, now.moment);
        let cancels = std::mem::take(&mut log_of(&mut self.logs, replica).is_cut);
        let waits = match self.direct.queues.get(&replica) {
            Some(queue) => queue[0].span.segment == span.segment,
            // A checkpoint that overtook the cancelling entry could release some of the cut ones and leave the rest.
            None => is_bulk && !cancels && self.prepare_for_direct(replica, span),
        };
        if waits {
            self.direct.queued_count += 1;
            self.direct.waiting_bytes += span.size_bytes() as usize;
            let waiting =
                Waiting { number: self.direct.queued_count, id, time_ms: now.wall_ms, span, since: now.moment };
            self.direct.queues.entry(replica).or_default().push_back(waiting);
        } else {
            self.journal_waiting(replica);
            self.journal_batches(replica, id, now.wall_ms, span);
        }
        self.journal.current_file()
    }

    /// When all that has been stored for a replica is durable.
    pub fn due(&self, replica: ReplicaId) -> Due {
        let last = self.direct.queues.get(&replica).and_then(|queue| queue.back());
        last.map_or(Due::Round(self.pending_round()), |last| Due::Queued(last.number))
    }

    pub fn poll_released(&mut self) -> Option<Released> {
        self.direct.released.pop_front()
    }

    /// Whether an entry is yet to learn its round.
    pub fn has_waiting_entries(&self) -> bool {
        !self.direct.queues.is_empty() || !self.direct.released.is_empty()
    }

    pub(super) fn is_large(&self, span: Span) -> bool {
        span.size_bytes() >= self.limits.direct_entry_bytes && !span.own_blocks().is_empty()
    }

    /// Whether the span may be written now. If its segment needs a checkpoint first, that is asked for.
    fn prepare_for_direct(&mut self, replica: ReplicaId, span: Span) -> bool {
        let is_unlisted = self.log(replica).segment(span.segment).is_some_and(|segment| {
            !segment.on_disk.is_listed_open && segment.committed.position > segment.on_disk.journaled_from
        });
        if is_unlisted && !self.flusher.is_checkpointing(replica) {
            self.flusher.request_checkpoint(replica);
        }
        self.may_write_directly(replica, span)
    }

    pub(super) fn may_write_directly(&self, replica: ReplicaId, span: Span) -> bool {
        let log = self.log(replica);
        log.segment(span.segment).is_some_and(|segment| segment.on_disk.is_listed_open && !segment.is_sealed)
            && log.cut_round.is_some_and(|round| round <= self.durable_round())
            && log.leaving.doomed.is_empty()
            && !self.direct.backlog.is_full(&self.limits)
            && !self.closing
            && self.room() == Room::Enough
    }

    /// Sends a log's waiting entries through the journal after all, so that another record may follow them.
    pub(in crate::storage) fn journal_waiting(&mut self, replica: ReplicaId) {
        if self.direct.queues.contains_key(&replica) {
            self.release(replica, None, |_, _| true);
        }
    }

    /// Journals entries from the front of a queue: by reference those up to `flushed`, and then whole ones while `goes_whole`.
    pub(super) fn release(&mut self, replica: ReplicaId, flushed: Option<u64>, goes_whole: fn(&Self, Span) -> bool) {
        let Some(mut queue) = self.direct.queues.remove(&replica) else { return };
        let (is_flushed, mut through) = (|entry: &Waiting| Some(entry.number) <= flushed, 0);
        while let Some(entry) = queue.pop_front_if(|entry| is_flushed(entry) || goes_whole(self, entry.span)) {
            if is_flushed(&entry) && !entry.span.own_blocks().is_empty() {
                self.journal_reference(replica, &entry);
            } else {
                self.journal_batches(replica, entry.id, entry.time_ms, entry.span);
            }
            self.direct.waiting_bytes -= entry.span.size_bytes() as usize;
            through = entry.number;
        }
        self.direct.released.push_back(Released { replica, through, round: self.pending_round() });
        if !queue.is_empty() {
            self.direct.queues.insert(replica, queue);
        }
    }

    pub(in crate::storage) fn forget_waiting(&mut self, replica: ReplicaId) {
        let queue = self.direct.queues.remove(&replica).unwrap_or_default();
        self.direct.waiting_bytes -= queue.iter().map(|entry| entry.span.size_bytes() as usize).sum::<usize>();
    }

    /// For a checkpoint that begins now. If that will cut a file which holds entries that are not committed, this returns
    /// true, and they must be journaled again.
    pub fn frees_uncommitted_blocks(&mut self, replica: ReplicaId) -> bool {
        let log = log_of(&mut self.logs, replica);
        let last = log.segments.iter_mut().rfind(|segment| segment.committed.position > 0);
        let frees = last
            .filter(|last| self.closing || last.is_sealed)
            .is_some_and(|last| last.on_disk.free_from(last.committed.position));
        log.cut_round.take_if(|_| frees);
        frees
    }
}
