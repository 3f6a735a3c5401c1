//! Reading the records of stored batches. A disk is trusted no more than a client.

use std::fmt::Display;

use bytes::Bytes;

use super::header::checksum_matches;
use super::record::{Headers, RawRecord};
use super::{BATCH_HEADER_BYTES, BatchHeader};
use crate::wire::codec::{self, MAX_EXPANDED_BYTES};
use crate::wire::{ErrorCode, Offset, Refusal, TimestampType};

/// Key and value share memory with their batch: copy what you keep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Headers,
}

/// Decodes whole stored batches that lie back to back, in any codec, checking each one's checksum.
pub fn read_records(mut batches: Bytes) -> Result<Vec<Record>, Refusal> {
    let mut records = Vec::new();
    while !batches.is_empty() {
        records.extend(Reader::open(&mut batches)?.read(usize::MAX)?);
    }
    Ok(records)
}

/// Decodes one stored batch in parts. A small record takes 20 times its size when it is decoded.
pub struct Reader {
    header: BatchHeader,
    rest: Bytes,
    taken_count: i32,
    last_offset_delta: i32,
}

impl Reader {
    /// Takes the batch off the front of `batches`.
    pub fn open(batches: &mut Bytes) -> Result<Self, Refusal> {
        let header = intact_header(batches)?;
        let rest = expanded_payload(&batches.split_to(header.size_bytes), &header)?;
        Ok(Self { header, rest, taken_count: 0, last_offset_delta: -1 })
    }

    /// Fewer than `max_count` means that the batch has no more.
    pub fn read(&mut self, max_count: usize) -> Result<Vec<Record>, Refusal> {
        let Self { header, rest, taken_count, last_offset_delta } = &*self;
        let mut walk = Walk { rest, header, taken_count: *taken_count, last_offset_delta: *last_offset_delta };
        let (mut records, share) = (Vec::new(), |field: &[u8]| rest.slice_ref(field));
        while records.len() < max_count
            && let Some((offset, timestamp_ms, raw)) = walk.take()?
        {
            let (key, value, headers) = (raw.key.map(share), raw.value.map(share), Headers(share(raw.headers)));
            records.push(Record { offset, timestamp_ms, key, value, headers });
        }
        (self.rest, self.taken_count, self.last_offset_delta) =
            (share(walk.rest), walk.taken_count, walk.last_offset_delta);
        Ok(records)
    }

    pub fn header(&self) -> &BatchHeader {
        &self.header
    }
}

/// The offset and timestamp of the first record in one stored batch that is at or after both `timestamp_ms` and `from`.
pub fn find_timestamp(batch: &Bytes, timestamp_ms: i64, from: Offset) -> Result<Option<(Offset, i64)>, Refusal> {
    let header = intact_header(batch)?;
    if header.max_timestamp_ms < timestamp_ms {
        return Ok(None);
    }
    let payload = expanded_payload(batch, &header)?;
    let mut walk = Walk::new(&payload, &header);
    while let Some((offset, found_ms, _)) = walk.take()? {
        if found_ms >= timestamp_ms && offset >= from {
            return Ok(Some((offset, found_ms)));
        }
    }
    Ok(None)
}

/// The same of the first record with the greatest timestamp, among those at or after `from`.
pub fn find_newest(batch: &Bytes, from: Offset) -> Result<Option<(Offset, i64)>, Refusal> {
    let header = intact_header(batch)?;
    let (payload, mut newest) = (expanded_payload(batch, &header)?, None);
    let mut walk = Walk::new(&payload, &header);
    while let Some((offset, found_ms, _)) = walk.take()? {
        if offset >= from && newest.is_none_or(|(_, newest_ms)| found_ms > newest_ms) {
            newest = Some((offset, found_ms));
        }
    }
    Ok(newest)
}

pub(super) fn intact_header(bytes: &[u8]) -> Result<BatchHeader, Refusal> {
    let header = BatchHeader::parse(bytes)
        .ok_or_else(|| Refusal::new(ErrorCode::CorruptMessage, "the stored bytes do not start with a batch header"))?;
    match bytes.get(..header.size_bytes) {
        None => Err(damaged(&header, "it is cut short")),
        Some(batch) if !checksum_matches(batch) => Err(damaged(&header, "it does not match its checksum")),
        Some(_) if !(0..=header.next_offset() - header.base_offset).contains(&header.record_count.into()) => {
            Err(damaged(&header, "its count of records does not fit its offsets"))
        }
        Some(_) => Ok(header),
    }
}

fn expanded_payload(batch: &Bytes, header: &BatchHeader) -> Result<Bytes, Refusal> {
    let codec = header.attributes.codec().ok_or_else(|| damaged(header, "it names an unknown codec"))?;
    codec::expand(codec, batch.slice(BATCH_HEADER_BYTES..header.size_bytes), MAX_EXPANDED_BYTES)
        .map_err(|error| damaged(header, error))
}

/// The records of one stored batch. Their offsets rise, and lie within the batch's.
pub(super) struct Walk<'a> {
    rest: &'a [u8],
    header: &'a BatchHeader,
    taken_count: i32,
    last_offset_delta: i32,
}

impl<'a> Walk<'a> {
    pub fn new(payload: &'a [u8], header: &'a BatchHeader) -> Self {
        Self { rest: payload, header, taken_count: 0, last_offset_delta: -1 }
    }

    pub fn unread_bytes(&self) -> usize {
        self.rest.len()
    }

    /// The next record, with the offset and timestamp that a consumer would see.
    #[inline(always)]
    pub fn take(&mut self) -> Result<Option<(Offset, i64, RawRecord<'a>)>, Refusal> {
        let header = self.header;
        if self.taken_count == header.record_count {
            return match self.rest {
                [] => Ok(None),
                _ => Err(damaged(header, "it holds more than the records that it declares")),
            };
        }
        let record =
            RawRecord::take(&mut self.rest).ok_or_else(|| damaged(header, "a record is missing or malformed"))?;
        if record.offset_delta <= self.last_offset_delta || record.offset_delta > header.last_offset_delta {
            return Err(damaged(header, "a record's offset is out of order"));
        }
        (self.taken_count, self.last_offset_delta) = (self.taken_count + 1, record.offset_delta);
        let timestamp_ms = match header.attributes.timestamp_type() {
            TimestampType::CreateTime => header.base_timestamp_ms.wrapping_add(record.timestamp_delta_ms),
            TimestampType::LogAppendTime => header.max_timestamp_ms,
        };
        Ok(Some((header.base_offset + record.offset_delta.into(), timestamp_ms, record)))
    }
}

#[cold]
pub(super) fn damaged(header: &BatchHeader, cause: impl Display) -> Refusal {
    Refusal::new(ErrorCode::CorruptMessage, format!("the batch at offset {} is damaged: {cause}", header.base_offset))
}
