//! How a log grows: batches go to its tail, then into the journal, and are committed or cut off again.

use std::iter;

use bytes::Bytes;

use super::Store;
use super::journal::FileNumber;
use super::journal::record::{Entry, EntryId, Record, Shipment, Vote};
use super::log::{Log, Logs, Span};
use crate::runtime::clock::Now;
use crate::wire::{LeaderEpoch, Offset, RaftIndex, ReplicaId, StoredBatches, ValidBatch};

#[derive(Clone, Copy)]
pub enum EntryBody<'a> {
    Batches(Span),
    /// Given back as they are at recovery.
    Own(&'a [u8]),
}

pub(super) fn log_of(logs: &mut Logs, replica: ReplicaId) -> &mut Log {
    logs.get_mut(&replica).expect("the replica has a log")
}

impl Store {
    /// Has the processor fetch the memory that a batch would be copied to, while the batch is being checked.
    pub fn prefetch(&self, replica: ReplicaId, size_bytes: usize) {
        let tail = self.log(replica).segments.last().and_then(|segment| segment.tail.as_ref());
        tail.into_iter().for_each(|tail| tail.prefetch(size_bytes));
    }

    /// Stamps a batch with the next offset and copies it to the log's tail. It is not durable until it is journaled.
    pub fn append(
        &mut self,
        replica: ReplicaId,
        batch: &ValidBatch,
        epoch: LeaderEpoch,
        segment_bytes: u64,
        now: Now,
    ) -> Span {
        let log = log_of(&mut self.logs, replica);
        let header = batch.header().at(log.end_offset());
        let segment_bytes = log.roll_bytes(segment_bytes, &self.limits);
        if log.must_roll(&header, (header.size_bytes, header.next_offset()), segment_bytes, now.wall_ms) {
            log.roll(&self.root, header.base_offset);
        }
        let segment = log.segments.last_mut().expect("a log rolls to its first segment");
        let (start, stamp) = (segment.end.position, batch.stamp(header.base_offset, epoch));
        self.cache.append((replica, segment), &header, [&stamp, &batch.bytes()[stamp.len()..]], &self.limits, now);
        self.gathered_bytes += header.size_bytes;
        Span { segment: segment.base_offset, start, end: segment.end }
    }

    /// Copies a leader's batches to the log's tail, all into one segment.
    pub fn append_stored(
        &mut self,
        replica: ReplicaId,
        batches: StoredBatches<'_>,
        segment_bytes: u64,
        now: Now,
    ) -> Span {
        let log = log_of(&mut self.logs, replica);
        let (first, _) = batches.iter().next().expect("there is at least one batch");
        assert!(
            log.is_continued_by(first.base_offset, first.next_offset()) && !log.is_resetting(),
            "replica {replica} and its leader agree on their entries"
        );
        log.compaction.has_gaps |= batches.skip_any_from(log.end_offset());
        let segment_bytes = log.roll_bytes(segment_bytes, &self.limits);
        if log.must_roll(&first, (batches.size_bytes(), batches.next_offset()), segment_bytes, now.wall_ms) {
            log.roll(&self.root, batches.base_offset());
        }
        let segment = log.segments.last_mut().expect("a log rolls to its first segment");
        self.cache.append_all((replica, segment), batches, &self.limits, now)
    }

    /// Drops the batches after `last`, or with none all that are not committed.
    pub fn truncate(&mut self, replica: ReplicaId, last: Option<Span>) -> Offset {
        self.journal_waiting(replica);
        let log = log_of(&mut self.logs, replica);
        log.is_cut = true;
        let is_dropped =
            |base_offset, committed_bytes| committed_bytes == 0 && last.is_none_or(|last| base_offset > last.segment);
        while let Some(dropped) =
            log.segments.pop_if(|segment| is_dropped(segment.base_offset, segment.committed.position))
        {
            self.cache.forget(&dropped);
        }
        if let Some(segment) = log.segments.last_mut() {
            let end = last.map_or(segment.committed, |last| last.end);
            self.cache.truncate(segment, end);
            if segment.on_disk.free_from(end.position) {
                log.cut_round = None;
            }
        }
        self.expiry.review(replica, log);
        log.end_offset()
    }

    /// A span's bytes, unless they have left memory. Those that are not committed never have.
    pub fn share(&self, replica: ReplicaId, span: Span) -> Option<impl Iterator<Item = Bytes>> {
        Some(self.log(replica).tail_with(span)?.views(span.start..span.end.position))
    }

    /// Puts a Raft entry in the pending round, which goes to the file returned or a later one.
    pub fn journal_entry(&mut self, replica: ReplicaId, id: EntryId, time_ms: i64, body: EntryBody<'_>) -> FileNumber {
        self.journal_waiting(replica);
        match body {
            EntryBody::Batches(span) => self.journal_batches(replica, id, time_ms, span),
            EntryBody::Own(bytes) => {
                self.note_cancelling(replica);
                self.journal.push(replica, &Record::Entry(Entry { id, time_ms, place: None }), iter::once(bytes))
            }
        }
        self.journal.current_file()
    }

    /// Puts committed batches in the pending round, and cancels the entries after `after`.
    pub fn journal_shipment(
        &mut self,
        replica: ReplicaId,
        after: RaftIndex,
        span: Option<Span>,
        reaches: Option<(EntryId, Vec<u8>)>,
        now: Now,
    ) -> FileNumber {
        self.journal_waiting(replica);
        self.note_cancelling(replica);
        let (place, next_offset) = (span.map(|span| span.place()), self.log(replica).end_offset());
        let record = Record::Shipment(Shipment { after, time_ms: now.wall_ms, place, next_offset, reaches });
        match span {
            Some(span) => self.journal_span(replica, &record, span),
            None => self.journal.push(replica, &record, iter::empty()),
        }
        self.journal.current_file()
    }

    pub(super) fn journal_batches(&mut self, replica: ReplicaId, id: EntryId, time_ms: i64, span: Span) {
        self.note_cancelling(replica);
        self.journal_span(replica, &Record::Entry(Entry { id, time_ms, place: Some(span.place()) }), span);
    }

    /// The first entry or shipment after a cut is what cancels the entries that were cut.
    fn note_cancelling(&mut self, replica: ReplicaId) {
        log_of(&mut self.logs, replica).cut_round.get_or_insert(self.journal.pending_round());
    }

    fn journal_span(&mut self, replica: ReplicaId, record: &Record, span: Span) {
        let tail = self.logs[&replica].tail_with(span).expect("a tail holds what is not committed");
        self.journal.push(replica, record, tail.slices(span.start..span.end.position));
        self.direct.bytes.journaled += span.size_bytes();
    }

    /// Puts a term and vote in the pending round.
    pub fn journal_vote(&mut self, replica: ReplicaId, vote: Vote) {
        self.journal_waiting(replica);
        log_of(&mut self.logs, replica).vote = vote;
        self.journal.push(replica, &Record::Vote(vote), iter::empty());
    }

    /// Lets readers see a span, and lets it go to its segment.
    pub fn commit(&mut self, replica: ReplicaId, span: Span) {
        let log = log_of(&mut self.logs, replica);
        let drain_bytes = self.limits.drain_bytes(replica, self.journal.usual_round_bytes());
        log.high_watermark = span.next_offset();
        let closes_a_segment =
            span.start == 0 && log.segments.first().is_some_and(|first| first.base_offset != span.segment);
        let segment = log.segment_mut(span.segment).expect("a span lies in its log");
        assert_eq!(segment.committed.position, span.start, "spans are committed in order");
        segment.committed = span.end;
        if closes_a_segment {
            self.flusher.request_checkpoint(replica);
        } else if span.end.position.saturating_sub(segment.on_disk.written) >= drain_bytes {
            self.flusher.request_drain(replica);
        }
    }
}
