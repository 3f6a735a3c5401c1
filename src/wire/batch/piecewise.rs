//! Checks a stored batch's checksum as its bytes come, and makes the batch that stands in for lost ones.

use std::ops::Range;

use super::header::{ATTRIBUTES_AT, Attributes, BATCH_HEADER_BYTES, BatchHeader, CHECKSUM_AT};
use crate::wire::{Offset, crc32c, crc32c_append};

/// A batch whose header has come.
#[derive(Clone, Copy)]
pub struct PartialBatch {
    pub header: BatchHeader,
    stated_checksum: u32,
    checksum: u32,
    missing_bytes: usize,
}

impl PartialBatch {
    pub fn new(header: &[u8; BATCH_HEADER_BYTES]) -> Option<Self> {
        let parsed = BatchHeader::parse(header)?;
        Some(Self {
            header: parsed,
            stated_checksum: u32::from_be_bytes(*header[CHECKSUM_AT..].first_chunk()?),
            checksum: crc32c(&header[ATTRIBUTES_AT..]),
            missing_bytes: parsed.size_bytes - BATCH_HEADER_BYTES,
        })
    }

    pub fn is_whole(&self) -> bool {
        self.missing_bytes == 0
    }

    /// Takes what belongs to it off the front of `bytes`. Once it has all, says whether the checksum matches.
    pub fn take(&mut self, bytes: &mut &[u8]) -> Option<bool> {
        let (own, rest) = bytes.split_at(self.missing_bytes.min(bytes.len()));
        (self.checksum, *bytes) = (crc32c_append(self.checksum, own), rest);
        self.missing_bytes -= own.len();
        self.is_whole().then_some(self.checksum == self.stated_checksum)
    }
}

/// A batch without records, as compaction leaves one, which takes a consumer past these offsets. There must be from one
/// to 2^31 of them.
pub fn empty_batch(offsets: Range<Offset>) -> Option<[u8; BATCH_HEADER_BYTES]> {
    let header = BatchHeader {
        base_offset: offsets.start,
        size_bytes: BATCH_HEADER_BYTES,
        leader_epoch: None,
        last_offset_delta: i32::try_from(offsets.end - offsets.start - 1).ok().filter(|delta| *delta >= 0)?,
        max_timestamp_ms: -1,
        producer: None,
        record_count: 0,
        attributes: Attributes::default(),
        base_timestamp_ms: -1,
    };
    let mut batch = [0; BATCH_HEADER_BYTES];
    header.write_over(&mut batch);
    Some(batch)
}
