//! One replica's batches, as a list of segments.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::aborted::Aborted;
use super::compaction::Progress;
use super::damage::Damages;
use super::expiry::Leaving;
use super::journal::record::{LogName, Place, Vote};
use super::journal::{FileNumber, RoundNumber};
use super::lookup::Sought;
use super::retention::SegmentAge;
use super::segment::{Cursor, Segment};
use super::tail::Tail;
use super::{Limits, Marks};
use crate::cluster::is_internal_topic;
use crate::runtime::chunk::{BLOCK_BYTES, block_start};
use crate::wire::{BatchHeader, Offset, ReplicaId, StoredBatches};

/// Replica ids are the controller's choice, so no client can steer this map.
pub(super) type Logs = FxHashMap<ReplicaId, Box<Log>>;

/// A run of whole batches in one segment: the body of a Raft entry.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub(super) segment: Offset,
    pub(super) start: u64,
    pub(super) end: Cursor,
}

impl Span {
    pub fn next_offset(&self) -> Offset {
        self.end.next_offset
    }

    pub fn size_bytes(&self) -> u64 {
        self.end.position - self.start
    }

    pub(super) fn place(&self) -> Place {
        Place { segment: self.segment, position: self.start }
    }

    /// The blocks that hold nothing but its bytes.
    pub(super) fn own_blocks(&self) -> Range<u64> {
        blocks_within(self.start..self.end.position)
    }

    /// Takes in the span that follows, unless that is in another segment.
    pub fn absorb(&mut self, next: Self) -> bool {
        let adjoins = (self.segment, self.end.position) == (next.segment, next.start);
        if adjoins {
            self.end = next.end;
        }
        adjoins
    }
}

/// The whole blocks among some bytes of a file.
pub(super) fn blocks_within(bytes: Range<u64>) -> Range<u64> {
    bytes.start.next_multiple_of(BLOCK_BYTES as u64)..block_start(bytes.end)
}

pub struct Log {
    pub(super) name: LogName,
    pub(super) marks: Marks,
    /// There may be none. The first few may lie below the start, and be on their way out.
    pub(super) segments: Vec<Segment>,
    pub(super) leaving: Leaving,
    pub(super) segment_age: SegmentAge,
    pub(super) compaction: Progress,
    /// Whether it is a partition of a coordinator's topic.
    is_internal: bool,
    pub(super) high_watermark: Offset,
    pub(super) vote: Vote,
    pub(super) aborted: Aborted,
    pub(super) damages: Option<Box<Damages>>,
    /// The folder's name is durable.
    pub(super) named: bool,
    /// The oldest journal file that its recovery needs.
    pub(super) pin: FileNumber,
    /// The round that cancels the entries whose blocks were last freed. `None` until such a record is journaled.
    pub(super) cut_round: Option<RoundNumber>,
    /// No entry with batches has been written since the last cut.
    pub(super) is_cut: bool,
    pub(super) checkpoint_bytes: usize,
    /// How many have been completed in this run.
    pub(super) checkpoint_count: u64,
}

impl Log {
    pub(super) fn new(name: LogName, marks: Marks, pin: FileNumber) -> Self {
        Self {
            is_internal: is_internal_topic(&name.topic),
            compaction: Progress::default(),
            checkpoint_count: 0,
            name,
            marks,
            segments: Vec::new(),
            leaving: Leaving::default(),
            segment_age: SegmentAge::UNLIMITED,
            high_watermark: marks.start,
            vote: Vote::default(),
            named: false,
            aborted: Aborted::default(),
            damages: None,
            pin,
            cut_round: Some(RoundNumber::default()),
            is_cut: false,
            checkpoint_bytes: 0,
        }
    }

    pub fn name(&self) -> &LogName {
        &self.name
    }

    pub fn start_offset(&self) -> Offset {
        self.marks.start
    }

    pub fn marks(&self) -> Marks {
        self.marks
    }

    /// Whether [`super::Store::reset`] is yet to become durable.
    pub fn is_resetting(&self) -> bool {
        self.leaving.reset.is_some()
    }

    /// Whether shipped batches that start and end so may come next. Compaction leaves gaps, and the first batch of a
    /// full copy may begin below the start.
    pub fn is_continued_by(&self, base_offset: Offset, next_offset: Offset) -> bool {
        base_offset >= self.end_offset() || (self.segments.is_empty() && next_offset > self.marks.start)
    }

    /// Whether batches that were read from an offset may be those that follow it. No checksum covers a batch's offset.
    pub fn may_hold(&self, from: Offset, batches: StoredBatches<'_>) -> bool {
        batches.iter().next().is_some_and(|(first, _)| first.next_offset() > from)
            && batches.next_offset() <= self.high_watermark
            && (self.compaction.has_gaps || !batches.skip_any_from(from))
    }

    /// The end of the committed batches.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The offset that the next batch will get.
    pub fn end_offset(&self) -> Offset {
        self.segments.last().map_or(self.marks.start, |segment| segment.end.next_offset)
    }

    /// Of all its batches, those that have not reached their segment's file too.
    pub fn size_bytes(&self) -> u64 {
        self.live_segments().iter().map(|segment| segment.end.position).sum()
    }

    /// How many segments lie wholly below the start.
    pub(super) fn expired_count(&self) -> usize {
        self.segments.partition_point(|segment| segment.end.next_offset <= self.marks.start)
    }

    pub(super) fn live_segments(&self) -> &[Segment] {
        &self.segments[self.expired_count()..]
    }

    /// The live segments that take no more batches, and whose files are complete.
    pub(super) fn closed_segments(&self) -> impl Iterator<Item = &Segment> {
        self.live_segments().iter().take_while(|segment| {
            (segment.is_sealed || segment.end.next_offset < self.high_watermark)
                && segment.on_disk.exact
                && segment.on_disk.written == segment.end.position
        })
    }

    /// The size at which it rolls, if its topic allows `segment_bytes`.
    pub(super) fn roll_bytes(&self, segment_bytes: u64, limits: &Limits) -> u64 {
        let most_bytes = segment_bytes.min(limits.segment_max_bytes);
        if self.is_internal { most_bytes.min(limits.internal_segment_bytes) } else { most_bytes }
    }

    /// The segments with committed batches that end after an offset.
    fn committed_from(&self, from: Offset) -> impl Iterator<Item = &Segment> {
        let later = &self.segments[self.segments.partition_point(|segment| segment.end.next_offset <= from)..];
        later.iter().take_while(move |segment| segment.committed.position > 0 && segment.committed.next_offset > from)
    }

    /// The greatest timestamp in those segments.
    pub(super) fn max_timestamp_ms(&self, from: Offset) -> Option<i64> {
        self.committed_from(from).map(|segment| segment.committed.max_timestamp_ms).max()
    }

    pub(super) fn uncommitted_bytes(&self) -> usize {
        self.segments.iter().map(|segment| (segment.end.position - segment.committed.position) as usize).sum()
    }

    pub(super) fn committed_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().take_while(|segment| segment.committed.position > 0)
    }

    pub(super) fn folder(&self, root: &Path) -> PathBuf {
        root.join(self.name.folder())
    }

    pub(super) fn segment(&self, base_offset: Offset) -> Option<&Segment> {
        self.segments.get(self.number_of(base_offset)?)
    }

    pub(super) fn segment_mut(&mut self, base_offset: Offset) -> Option<&mut Segment> {
        let number = self.number_of(base_offset)?;
        self.segments.get_mut(number)
    }

    fn number_of(&self, base_offset: Offset) -> Option<usize> {
        match self.segments.last() {
            Some(last) if last.base_offset == base_offset => Some(self.segments.len() - 1),
            _ => self.segments.binary_search_by_key(&base_offset, |segment| segment.base_offset).ok(),
        }
    }

    /// The tail that holds a span, unless the span has left memory.
    pub(super) fn tail_with(&self, span: Span) -> Option<&Tail> {
        self.segment(span.segment)?.tail.as_deref().filter(|tail| tail.start() <= span.start)
    }

    /// The first segment that may hold the committed batch that is sought.
    pub(super) fn find(&self, sought: Sought) -> Option<&Segment> {
        self.committed_from(sought.from).find(|segment| segment.committed.max_timestamp_ms >= sought.timestamp_ms)
    }

    /// Whether batches that begin with `first` must begin a new segment. One that is below the start is on its way out,
    /// and Kafka's tools keep offsets within a segment in 32 bits.
    pub(super) fn must_roll(
        &self,
        first: &BatchHeader,
        (size_bytes, next_offset): (usize, Offset),
        segment_bytes: u64,
        wall_ms: i64,
    ) -> bool {
        self.segments.last().is_none_or(|last| {
            last.end.position + size_bytes as u64 > segment_bytes
                || next_offset - last.base_offset > i64::from(i32::MAX)
                || last.end.next_offset <= self.marks.start
                || last.is_sealed
                || self.is_too_old_for(last, first, wall_ms)
        })
    }

    pub(super) fn roll(&mut self, root: &Path, base_offset: Offset) {
        if self.segments.is_empty() {
            self.segments.reserve_exact(1);
        }
        self.segments.push(Segment::new(&self.folder(root), base_offset));
    }
}
