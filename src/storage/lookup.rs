//! Finds committed batches in one segment: at once in its tail, or through its index and a short scan of its file.

use std::ops::Range;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use super::io::DiskResult;
use super::log::Log;
use super::segment::{Cursor, Segment};
use super::{Limits, StorageError};
use crate::runtime::disk::{DiskOp, FileRange, FileRef};
use crate::wire::{AbortedRange, BATCH_HEADER_BYTES, BatchHeader, Offset, ReplicaId};

#[derive(Clone, Copy, Debug)]
pub enum Seek {
    /// The batch that holds this offset, or the first after it.
    Offset(Offset),
    /// The first batch with a timestamp at or after this one, among those that end after `from`.
    Time { timestamp_ms: i64, from: Offset },
    /// The first batch with the greatest timestamp, among those that end after `from`.
    Newest { from: Offset },
}

/// The first batch that ends after `from` and has a timestamp of at least `timestamp_ms`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sought {
    pub from: Offset,
    pub timestamp_ms: i64,
}

impl Sought {
    pub fn offset(from: Offset) -> Self {
        Self { from, timestamp_ms: i64::MIN }
    }

    pub fn of(seek: Seek, log: &Log) -> Option<Self> {
        Some(match seek {
            Seek::Offset(offset) => Self::offset(offset),
            Seek::Time { timestamp_ms, from } => Self { from, timestamp_ms },
            Seek::Newest { from } => Self { from, timestamp_ms: log.max_timestamp_ms(from)? },
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub seek: Seek,
    pub max_bytes: usize,
    /// Give the first batch even if it is larger than `max_bytes`.
    pub at_least_one: bool,
    /// Give bytes, never a range of a file.
    pub in_memory: bool,
    /// Give no batch at or after this offset, which is the first of a batch or the log's end.
    pub until: Option<Offset>,
}

/// Whole batches of one segment: first those in its file, then those in memory.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub file: Option<FileRange>,
    pub memory: SmallVec<[Bytes; 2]>,
    /// Committed batches follow these.
    pub more: bool,
    /// If the query had an `until`: these end at this offset, or at a gap before it.
    pub end_offset: Option<Offset>,
    /// After `Store::list_aborted`.
    pub aborted: Vec<AbortedRange>,
}

impl Records {
    pub fn memory_bytes(&self) -> usize {
        self.memory.iter().map(Bytes::len).sum()
    }

    pub fn size_bytes(&self) -> usize {
        self.memory_bytes() + self.file.as_ref().map_or(0, |range| (range.bytes.end - range.bytes.start) as usize)
    }

    /// The answer to a query that was `in_memory`, in one piece.
    pub fn into_bytes(mut self) -> Bytes {
        assert!(self.file.is_none(), "the query asked for bytes");
        if self.memory.len() == 1 { self.memory.remove(0) } else { self.memory.concat().into() }
    }
}

pub(super) enum Progress {
    Found(Records),
    Needs(DiskOp),
    /// The segment's greatest timestamp belongs to a batch before `from`. Its committed batches end here.
    Exhausted(Offset),
}

/// What the read in flight is of.
enum Stage {
    Start,
    Index,
    Window(Cursor),
    Batches(Range<u64>),
}

pub(super) struct Lookup {
    pub replica: ReplicaId,
    pub segment: Offset,
    /// Set once it waits for the disk, since the segment may be removed or replaced meanwhile.
    pub file: Option<FileRef>,
    query: Query,
    sought: Sought,
    /// The greatest timestamp of the batches that a scan has passed over for their time alone.
    passed_ms: Option<i64>,
    /// The position and offset at which the batches end that a scan has taken. The index may know no boundary near it.
    scanned_end: Option<(u64, Offset)>,
    stage: Stage,
    /// Later segments hold committed batches.
    more_segments: bool,
}

impl Lookup {
    /// With the segment to look in. `None` if the log has no such batch.
    pub fn new(replica: ReplicaId, log: &Log, query: Query) -> Option<(Self, &Segment)> {
        Self::seeking(replica, log, query, Sought::of(query.seek, log)?)
    }

    fn seeking(replica: ReplicaId, log: &Log, query: Query, sought: Sought) -> Option<(Self, &Segment)> {
        let segment = log.find(sought)?;
        let lookup = Self {
            replica,
            segment: segment.base_offset,
            file: None,
            query,
            sought,
            passed_ms: None,
            scanned_end: None,
            stage: Stage::Start,
            more_segments: segment.committed.next_offset < log.high_watermark,
        };
        Some((lookup, segment))
    }

    /// The same search from its beginning.
    pub fn again<'a>(&self, log: &'a Log) -> Option<(Self, &'a Segment)> {
        Self::new(self.replica, log, self.query)
    }

    /// The search that follows [`Progress::Exhausted`].
    pub fn onward<'a>(&self, log: &'a Log, end: Offset) -> Option<(Self, &'a Segment)> {
        let sought = match self.query.seek {
            Seek::Newest { from } => Sought { from, timestamp_ms: self.passed_ms.max(log.max_timestamp_ms(end))? },
            _ => Sought { from: end, ..self.sought },
        };
        // The newest batch is in this segment only if the scan has seen it.
        let from = if self.passed_ms >= Some(sought.timestamp_ms) { sought.from } else { end };
        Self::seeking(self.replica, log, self.query, Sought { from, ..sought })
    }

    /// The answer, if the tail has it.
    pub fn try_tail(&self, segment: &Segment) -> Option<Records> {
        let (Seek::Offset(offset), Some(tail)) = (self.query.seek, &segment.tail) else { return None };
        Some(self.fill_from_tail(segment, Records::default(), tail.locate(offset)?))
    }

    /// Takes the result of the last read, or none at the start.
    pub fn step(
        &mut self,
        segment: &mut Segment,
        result: Option<DiskResult>,
        limits: &Limits,
    ) -> Result<Progress, StorageError> {
        let bytes = result.transpose().map(|reply| reply.unwrap_or_default().bytes);
        match std::mem::replace(&mut self.stage, Stage::Start) {
            Stage::Start if segment.index.is_loaded() => self.seek(segment, limits),
            Stage::Start if segment.index.filed_count() > 0 => {
                self.stage = Stage::Index;
                Ok(Progress::Needs(DiskOp::Read {
                    file: segment.index_file(),
                    position: 0,
                    size_bytes: segment.index.file_bytes(),
                }))
            }
            Stage::Start | Stage::Index => {
                // An index that cannot be read is an empty one.
                segment.index.load(
                    &bytes.unwrap_or_default(),
                    segment.index_seed(self.replica),
                    segment.committed.position,
                );
                self.seek(segment, limits)
            }
            Stage::Window(cursor) => self.scan(segment, cursor, &bytes?, limits),
            Stage::Batches(range) => match bytes? {
                bytes if bytes.len() as u64 == range.end - range.start => {
                    Ok(self.found_bytes(segment, bytes, range.end))
                }
                _ => Err(damaged(segment, range.start)),
            },
        }
    }

    fn seek(&mut self, segment: &Segment, limits: &Limits) -> Result<Progress, StorageError> {
        let cursor = segment.index.floor(self.sought).unwrap_or(Cursor::start(segment.base_offset));
        // Ranges end on index entries, so a consumer's next fetch starts on one and needs no scan.
        if matches!(self.query.seek, Seek::Offset(offset) if offset == cursor.next_offset)
            && let Some(range) = self.indexed_range(segment, cursor.position, limits)
        {
            return Ok(self.take_from_file(segment, range));
        }
        self.continue_at(segment, cursor, limits)
    }

    fn continue_at(
        &mut self,
        segment: &Segment,
        mut cursor: Cursor,
        limits: &Limits,
    ) -> Result<Progress, StorageError> {
        let cold_bytes = segment.cold_end().saturating_sub(cursor.position);
        if cold_bytes > 0 {
            self.stage = Stage::Window(cursor);
            let size_bytes = cold_bytes.min(2 * limits.index_interval_bytes + BATCH_HEADER_BYTES as u64) as usize;
            return Ok(Progress::Needs(DiskOp::Read {
                file: segment.file.clone(),
                position: cursor.position,
                size_bytes,
            }));
        }
        while let Some(tail) = segment.tail.as_ref().filter(|_| cursor.position < segment.committed.position) {
            let end = segment.committed.position.min(cursor.position + BATCH_HEADER_BYTES as u64);
            let header = tail.slices(cursor.position..end).collect::<Vec<_>>().concat();
            let batch = BatchHeader::parse(&header).ok_or_else(|| damaged(segment, cursor.position))?;
            if self.is_sought(&batch) {
                return Ok(Progress::Found(self.fill_from_tail(segment, Records::default(), cursor.position)));
            }
            cursor = cursor.past(&batch);
        }
        if cursor == segment.committed && self.sought.from > segment.base_offset {
            return Ok(Progress::Exhausted(cursor.next_offset));
        }
        Err(damaged(segment, cursor.position))
    }

    fn scan(
        &mut self,
        segment: &mut Segment,
        from: Cursor,
        window: &[u8],
        limits: &Limits,
    ) -> Result<Progress, StorageError> {
        let mut cursor = from;
        while let Some(rest) =
            window.get((cursor.position - from.position) as usize..).filter(|rest| rest.len() >= BATCH_HEADER_BYTES)
        {
            let batch = BatchHeader::parse(rest)
                .filter(|batch| {
                    batch.base_offset >= cursor.next_offset && cursor.past(batch).position <= segment.cold_end()
                })
                .ok_or_else(|| damaged(segment, cursor.position))?;
            segment.index.note_scanned(cursor, limits.index_interval_bytes);
            if self.is_sought(&batch) {
                return Ok(self.take_from_window(segment, cursor.position, &batch, rest, limits));
            }
            cursor = cursor.past(&batch);
        }
        if cursor == from {
            return Err(damaged(segment, cursor.position));
        }
        self.continue_at(segment, cursor, limits)
    }

    fn is_sought(&mut self, batch: &BatchHeader) -> bool {
        if batch.next_offset() <= self.sought.from {
            return false;
        }
        self.passed_ms = self.passed_ms.max(Some(batch.max_timestamp_ms));
        batch.max_timestamp_ms >= self.sought.timestamp_ms
    }

    /// The longest range from `start` that fits and ends on a known boundary, unless it is small enough to copy.
    fn indexed_range(&self, segment: &Segment, start: u64, limits: &Limits) -> Option<Range<u64>> {
        let (limit, cold_end) = (start.saturating_add(self.query.max_bytes as u64), segment.cold_end());
        let limit = limit.min(self.readable_end(segment));
        let end = if cold_end <= limit { cold_end } else { segment.index.boundary_before(limit) };
        (end > start + limits.index_interval_bytes / 4).then_some(start..end)
    }

    /// `window` begins with the batch that was sought.
    fn take_from_window(
        &mut self,
        segment: &Segment,
        start: u64,
        first: &BatchHeader,
        window: &[u8],
        limits: &Limits,
    ) -> Progress {
        if let Some(range) = self.indexed_range(segment, start, limits) {
            return self.take_from_file(segment, range);
        }
        let is_readable = |batch: &BatchHeader| self.query.until.is_none_or(|until| batch.base_offset < until);
        let room_bytes = match self.query.max_bytes {
            _ if !is_readable(first) => 0,
            max_bytes if max_bytes < first.size_bytes && self.query.at_least_one => first.size_bytes,
            max_bytes => max_bytes,
        };
        let (window, mut size_bytes) = (&window[..window.len().min(room_bytes)], 0);
        while let Some(batch) = BatchHeader::parse(&window[size_bytes..])
            .filter(|batch| size_bytes + batch.size_bytes <= window.len() && is_readable(batch))
        {
            size_bytes += batch.size_bytes;
            self.scanned_end = Some((start + size_bytes as u64, batch.next_offset()));
        }
        if size_bytes == 0 && first.size_bytes <= room_bytes {
            self.scanned_end = Some((start + first.size_bytes as u64, first.next_offset()));
            return self.take_from_file(segment, start..start + first.size_bytes as u64);
        }
        let bytes = Bytes::copy_from_slice(&window[..size_bytes]);
        self.found_bytes(segment, bytes, start + size_bytes as u64)
    }

    fn take_from_file(&mut self, segment: &Segment, bytes: Range<u64>) -> Progress {
        let (file, end) = (segment.file.clone(), bytes.end);
        if self.query.in_memory {
            self.stage = Stage::Batches(bytes.clone());
            return Progress::Needs(DiskOp::Read {
                file,
                position: bytes.start,
                size_bytes: (end - bytes.start) as usize,
            });
        }
        let file = Some(FileRange { file, bytes, written_end: segment.cold_end() });
        Progress::Found(self.fill_from_tail(segment, Records { file, ..Records::default() }, end))
    }

    fn found_bytes(&self, segment: &Segment, bytes: Bytes, end: u64) -> Progress {
        Progress::Found(self.fill_from_tail(segment, Records { memory: smallvec![bytes], ..Records::default() }, end))
    }

    /// Adds the batches from `start` on that the tail holds and the query has room for.
    fn fill_from_tail(&self, segment: &Segment, mut records: Records, start: u64) -> Records {
        let (taken_bytes, committed, mut end) = (records.size_bytes(), self.readable_end(segment), start);
        if let Some(tail) = segment.tail.as_ref().filter(|tail| (tail.first_batch()..committed).contains(&start)) {
            let limit = start.saturating_add(self.query.max_bytes.saturating_sub(taken_bytes) as u64);
            end = if committed <= limit { committed } else { tail.boundary_before(limit).unwrap_or(start) };
            if end == start && taken_bytes == 0 && self.query.at_least_one {
                end = tail.boundary_after(start);
            }
            records.memory.extend(tail.views(start..end));
        }
        let more = self.more_segments || end < segment.committed.position;
        let Some(until) = self.query.until else { return Records { more, ..records } };
        let scanned = self.scanned_end.filter(|(position, _)| *position == end).map(|(_, offset)| offset);
        let known =
            [scanned, segment.tail.as_ref().and_then(|tail| tail.offset_from(end)), segment.index.offset_from(end)];
        let end_offset = known.into_iter().flatten().fold(until.min(segment.committed.next_offset), Offset::min);
        let is_empty = records.size_bytes() == 0;
        Records {
            more: more && (is_empty || end_offset < until),
            end_offset: Some(end_offset).filter(|_| !is_empty),
            ..records
        }
    }

    /// Where the batches that the query may have end. If that is not in the tail, the last known boundary before it.
    fn readable_end(&self, segment: &Segment) -> u64 {
        match self.query.until.filter(|until| *until < segment.committed.next_offset) {
            None => segment.committed.position,
            Some(until) => {
                let in_tail = segment.tail.as_ref().and_then(|tail| tail.locate(until));
                in_tail.unwrap_or_else(|| segment.index.boundary_below(until))
            }
        }
    }
}

fn damaged(segment: &Segment, position: u64) -> StorageError {
    StorageError::damaged(segment.file.path(), position, "no whole batch starts there")
}
