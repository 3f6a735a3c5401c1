//! Batches that already have their offsets, as they come from a journal or from another replica.

use super::header::checksum_matches;
use super::{BatchHeader, Marker};
use crate::wire::Offset;

/// One or more whole batches, back to back, whose offsets rise.
#[derive(Clone, Copy)]
pub struct StoredBatches<'a> {
    bytes: &'a [u8],
    base_offset: Offset,
    next_offset: Offset,
    has_gaps: bool,
}

impl<'a> StoredBatches<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let base_offset = BatchHeader::parse(bytes)?.base_offset;
        let (mut rest, mut next_offset, mut has_gaps) = (bytes, base_offset, false);
        while !rest.is_empty() {
            let header = BatchHeader::parse(rest).filter(|header| header.base_offset >= next_offset)?;
            has_gaps |= header.base_offset > next_offset;
            (rest, next_offset) = (rest.get(header.size_bytes..)?, header.next_offset());
        }
        Some(Self { bytes, base_offset, next_offset, has_gaps })
    }

    pub fn base_offset(self) -> Offset {
        self.base_offset
    }

    pub fn next_offset(self) -> Offset {
        self.next_offset
    }

    /// Whether an offset from this one to their end lies in none of them.
    pub fn skip_any_from(self, offset: Offset) -> bool {
        self.has_gaps || self.base_offset > offset
    }

    pub fn size_bytes(self) -> usize {
        self.bytes.len()
    }

    pub fn checksums_match(self) -> bool {
        self.iter().all(|(_, batch)| checksum_matches(batch))
    }

    /// What a replica's state follows from.
    pub fn headers(self) -> impl Iterator<Item = (BatchHeader, Option<Marker>)> {
        self.iter().map(|(header, batch)| (header, Marker::read(&header, batch)))
    }

    pub fn iter(self) -> impl Iterator<Item = (BatchHeader, &'a [u8])> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || {
            let header = BatchHeader::parse(rest)?;
            Some((header, rest.split_off(..header.size_bytes)?))
        })
    }
}
