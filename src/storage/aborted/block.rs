//! The layout of one block of ranges: a format version, a count, the ranges, zeros, and a checksum.

use bytes::{Buf, BufMut};

use crate::runtime::chunk::BLOCK_BYTES;
use crate::wire::{AbortedRange, Offset, ProducerId, ReplicaId, crc32c, crc32c_append};

/// A name and a format version.
const HEADER: &[u8; 8] = b"PSABRT\x01\0";
const RANGE_BYTES: usize = 4 * 8;
const CHECKSUM_AT: usize = BLOCK_BYTES - 4;
pub const MAX_RANGES_PER_BLOCK: usize = (CHECKSUM_AT - HEADER.len() - 4) / RANGE_BYTES;

/// Where a block belongs. Its checksum covers this too, so it is good nowhere else.
#[derive(Clone, Copy)]
pub(super) struct Home {
    pub replica: ReplicaId,
    pub segment: Offset,
    pub number: u32,
}

impl Home {
    pub fn position(self) -> u64 {
        u64::from(self.number) * BLOCK_BYTES as u64
    }

    fn checksum(self, contents: &[u8]) -> [u8; 4] {
        let place = [self.replica.0.to_le_bytes(), self.segment.0.to_le_bytes(), self.position().to_le_bytes()];
        crc32c_append(crc32c(place.as_flattened()), contents).to_le_bytes()
    }
}

pub(super) fn write(home: Home, ranges: &[AbortedRange], output: &mut Vec<u8>) {
    assert!((1..=MAX_RANGES_PER_BLOCK).contains(&ranges.len()));
    let start = output.len();
    output.put_slice(HEADER);
    output.put_u32_le(ranges.len() as u32);
    for range in ranges {
        let fields = [range.producer_id.0, range.first_offset.0, range.marker_offset.0, range.stable_offset.0];
        fields.into_iter().for_each(|field| output.put_i64_le(field));
    }
    output.resize(start + CHECKSUM_AT, 0);
    output.extend(home.checksum(&output[start..]));
}

/// Reads the block at the front of `bytes`, which has at least one range. `None` if it is damaged.
pub(super) fn read(home: Home, bytes: &[u8]) -> Option<Vec<AbortedRange>> {
    let (contents, checksum) = bytes.get(..BLOCK_BYTES)?.split_at(CHECKSUM_AT);
    let mut fields = contents.strip_prefix(HEADER).filter(|_| checksum == home.checksum(contents))?;
    let count = Some(fields.get_u32_le() as usize).filter(|count| (1..=MAX_RANGES_PER_BLOCK).contains(count))?;
    let range = |mut fields: &[u8]| AbortedRange {
        producer_id: ProducerId(fields.get_i64_le()),
        first_offset: Offset(fields.get_i64_le()),
        marker_offset: Offset(fields.get_i64_le()),
        stable_offset: Offset(fields.get_i64_le()),
    };
    Some(fields.chunks_exact(RANGE_BYTES).take(count).map(range).collect())
}
