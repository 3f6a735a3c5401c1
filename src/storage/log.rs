//! One replica's batches, as a list of segments.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::journal::FileNumber;
use super::journal::record::{LogName, Place, Vote};
use super::lookup::Seek;
use super::segment::{Cursor, Segment};
use super::tail::Tail;
use crate::wire::{Offset, ReplicaId};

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

    /// Takes in the span that follows, unless that is in another segment.
    pub fn absorb(&mut self, next: Self) -> bool {
        let adjoins = (self.segment, self.end.position) == (next.segment, next.start);
        if adjoins {
            self.end = next.end;
        }
        adjoins
    }
}

pub struct Log {
    pub(super) name: LogName,
    pub(super) start_offset: Offset,
    /// None until the first batch.
    pub(super) segments: Vec<Segment>,
    pub(super) high_watermark: Offset,
    pub(super) vote: Vote,
    /// The folder's name is durable.
    pub(super) named: bool,
    /// The oldest journal file that its recovery needs.
    pub(super) pin: FileNumber,
    pub(super) checkpoint_bytes: usize,
}

impl Log {
    pub(super) fn new(name: LogName, start_offset: Offset, pin: FileNumber) -> Self {
        Self {
            name,
            start_offset,
            segments: Vec::new(),
            high_watermark: start_offset,
            vote: Vote::default(),
            named: false,
            pin,
            checkpoint_bytes: 0,
        }
    }

    pub fn name(&self) -> &LogName {
        &self.name
    }

    pub fn start_offset(&self) -> Offset {
        self.start_offset
    }

    /// The end of the committed batches.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The offset that the next batch will get.
    pub fn end_offset(&self) -> Offset {
        self.segments.last().map_or(self.start_offset, |segment| segment.end.next_offset)
    }

    /// Of all its batches, those that have not reached their segment's file too.
    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.end.position).sum()
    }

    /// The greatest timestamp that is committed.
    pub fn max_timestamp_ms(&self) -> Option<i64> {
        self.committed_segments().map(|segment| segment.committed.max_timestamp_ms).max()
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

    /// The segment with the first committed batch that answers a search.
    pub(super) fn find(&self, seek: Seek) -> Option<&Segment> {
        match seek {
            Seek::Offset(offset) if offset >= self.high_watermark => None,
            Seek::Offset(offset) => {
                self.segments.get(self.segments.partition_point(|segment| segment.end.next_offset <= offset))
            }
            Seek::Time(timestamp_ms) => {
                self.committed_segments().find(|segment| segment.committed.max_timestamp_ms >= timestamp_ms)
            }
        }
    }

    /// Whether a batch must begin a new segment. Kafka's tools keep offsets within a segment in 32 bits.
    pub(super) fn must_roll(&self, size_bytes: usize, next_offset: Offset, segment_bytes: u64) -> bool {
        self.segments.last().is_none_or(|last| {
            last.end.position + size_bytes as u64 > segment_bytes
                || next_offset - last.base_offset > i64::from(i32::MAX)
        })
    }

    pub(super) fn roll(&mut self, root: &Path, base_offset: Offset) {
        if self.segments.is_empty() {
            self.segments.reserve_exact(1);
        }
        self.segments.push(Segment::new(&self.folder(root), base_offset));
    }
}
