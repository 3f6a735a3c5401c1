//! A segment's sparse index, by offset and by time at once.
//!
//! Its file is a cache and is never flushed. Each entry has its own checksum, so a lost or damaged one only leaves
//! a longer stretch to scan, and the scan fills the gap.

use bytes::{Buf, BufMut, Bytes};

use super::lookup::Sought;
use super::segment::Cursor;
use crate::wire::{Offset, crc32c_append};

/// A name and a format version.
const HEADER: &[u8; 8] = b"PSINDX\x01\0";
const FIELDS_BYTES: usize = 3 * 8;
const ENTRY_BYTES: usize = FIELDS_BYTES + 4;

/// Fewer entries than this are not worth a write while their segment is open.
const WORTH_FILING: usize = 16;
/// Far more than a segment has. A file is read whole.
const MOST_FILED: u32 = 1 << 20;

#[derive(Default)]
pub(super) struct Index {
    /// Entries made since the last filing.
    recent: Vec<Cursor>,
    /// Entries read from the file or found by scans, while readers want them.
    loaded: Option<Vec<Cursor>>,
    filed_count: u32,
    last_position: u64,
}

/// Entries on their way to the file.
pub(super) struct Filing {
    pub position: u64,
    pub bytes: Bytes,
    pub count: usize,
}

impl Index {
    /// A file that is said to be larger than any can be is begun again.
    pub fn recovered(filed_count: u32) -> Self {
        Self { filed_count: if filed_count <= MOST_FILED { filed_count } else { 0 }, ..Self::default() }
    }

    pub fn filed_count(&self) -> u32 {
        self.filed_count
    }

    /// Call it with the start of each appended batch.
    pub fn note_appended(&mut self, cursor: Cursor, interval_bytes: u64) {
        if cursor.position >= self.last_position + interval_bytes {
            self.last_position = cursor.position;
            self.recent.push(cursor);
        }
    }

    /// Only entries for uncommitted batches can go, and those are never filed.
    pub fn truncate(&mut self, end: u64) {
        while self.recent.pop_if(|entry| entry.position >= end).is_some() {}
        self.last_position = self.last_position.min(end);
    }

    /// Call it with the start of each scanned batch.
    pub fn note_scanned(&mut self, cursor: Cursor, interval_bytes: u64) {
        let previous = self.boundary_before(cursor.position);
        if let Some(loaded) = self.loaded.as_mut().filter(|_| cursor.position >= previous + interval_bytes) {
            loaded.insert(loaded.partition_point(|entry| entry.position < cursor.position), cursor);
        }
    }

    /// The last entry from which a scan finds what is sought.
    pub fn floor(&self, sought: Sought) -> Option<Cursor> {
        self.last(|entry| entry.next_offset <= sought.from || entry.max_timestamp_ms < sought.timestamp_ms)
    }

    /// The last known batch boundary at or before a position.
    pub fn boundary_before(&self, position: u64) -> u64 {
        self.last(|entry| entry.position <= position).map_or(0, |entry| entry.position)
    }

    /// The last known batch boundary with only offsets below this one before it.
    pub fn boundary_below(&self, offset: Offset) -> u64 {
        self.last(|entry| entry.next_offset <= offset).map_or(0, |entry| entry.position)
    }

    /// The offset at the first known batch boundary at or after a position.
    pub fn offset_from(&self, position: u64) -> Option<Offset> {
        let first_of = |entries: &[Cursor]| {
            entries.get(entries.partition_point(|entry| entry.position < position)).map(|entry| entry.next_offset)
        };
        first_of(&self.recent).into_iter().chain(self.loaded.as_deref().and_then(first_of)).min()
    }

    fn last(&self, is_before: impl Fn(&Cursor) -> bool) -> Option<Cursor> {
        let last_of = |entries: &[Cursor]| entries[..entries.partition_point(&is_before)].last().copied();
        let candidates = [last_of(&self.recent), self.loaded.as_deref().and_then(last_of)];
        candidates.into_iter().flatten().max_by_key(|entry| entry.position)
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded.is_some()
    }

    pub fn file_bytes(&self) -> usize {
        if self.filed_count == 0 { 0 } else { HEADER.len() + self.filed_count as usize * ENTRY_BYTES }
    }

    /// `seed` ties the checksums to one segment of one replica.
    pub fn load(&mut self, contents: &[u8], seed: u32, end: u64) {
        let mut entries: Vec<Cursor> = Vec::new();
        for mut entry in contents.strip_prefix(HEADER).unwrap_or_default().chunks_exact(ENTRY_BYTES) {
            let crc = crc32c_append(seed, &entry[..FIELDS_BYTES]);
            let cursor = Cursor {
                next_offset: Offset(entry.get_i64_le()),
                position: entry.get_u64_le(),
                max_timestamp_ms: entry.get_i64_le(),
            };
            // Searches bisect by each of the three.
            let follows = |last: &Cursor| {
                last.position < cursor.position
                    && last.next_offset < cursor.next_offset
                    && last.max_timestamp_ms <= cursor.max_timestamp_ms
            };
            let in_order = entries.last().is_none_or(follows) && cursor.position < end;
            if crc == entry.get_u32_le() && in_order {
                entries.push(cursor);
            }
        }
        self.loaded = Some(entries);
    }

    pub fn unload(&mut self) {
        self.loaded = None;
    }

    /// The entries before `end`, if there are enough or this is their last chance.
    pub fn filing(&self, end: u64, last_chance: bool, seed: u32) -> Option<Filing> {
        let count = self.recent.partition_point(|entry| entry.position < end);
        if count < if last_chance { 1 } else { WORTH_FILING } {
            return None;
        }
        let mut bytes = if self.filed_count == 0 { HEADER.to_vec() } else { Vec::new() };
        for entry in &self.recent[..count] {
            bytes.put_i64_le(entry.next_offset.0);
            bytes.put_u64_le(entry.position);
            bytes.put_i64_le(entry.max_timestamp_ms);
            bytes.put_u32_le(crc32c_append(seed, &bytes[bytes.len() - FIELDS_BYTES..]));
        }
        Some(Filing { position: self.file_bytes() as u64, bytes: bytes.into(), count })
    }

    /// After a failure the file is begun again.
    pub fn finish_filing(&mut self, count: usize, succeeded: bool) {
        self.recent.drain(..count);
        self.recent.shrink_to_fit();
        self.filed_count = if succeeded { self.filed_count + count as u32 } else { 0 };
        self.unload();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cursor(number: i64) -> Cursor {
        Cursor { next_offset: Offset(10 * number), position: 100 * number as u64, max_timestamp_ms: 1000 * number }
    }

    fn filed() -> Vec<u8> {
        let mut index = Index::default();
        (0..5).for_each(|number| index.note_appended(cursor(number), 100));
        index.filing(1000, true, 7).unwrap().bytes.to_vec()
    }

    #[test]
    fn damaged_entry_leaves_a_gap_that_a_scan_fills() {
        let (mut contents, mut index) = (filed(), Index::recovered(4));
        contents[HEADER.len() + 2 * ENTRY_BYTES + 9] ^= 1;
        index.load(&contents, 7, 1000);
        assert_eq!(index.floor(Sought::offset(Offset(35))), Some(cursor(2)));
        assert_eq!(index.floor(Sought { from: Offset(0), timestamp_ms: 4001 }), Some(cursor(4)));
        index.note_scanned(cursor(3), 100);
        assert_eq!(index.floor(Sought::offset(Offset(35))), Some(cursor(3)));
        assert_eq!(index.floor(Sought { from: Offset(0), timestamp_ms: 3000 }), Some(cursor(2)));
    }

    #[test]
    fn entry_that_goes_back_in_offset_or_time_is_left_out() {
        for wrong in [Cursor { position: 300, ..cursor(2) }, Cursor { max_timestamp_ms: 0, ..cursor(3) }] {
            let mut index = Index::default();
            [cursor(2), wrong].into_iter().for_each(|entry| index.note_appended(entry, 100));
            let contents = index.filing(1000, true, 7).unwrap().bytes;
            index.load(&contents, 7, 1000);
            assert_eq!(index.loaded, Some(vec![cursor(2)]));
        }
    }

    #[test]
    fn impossible_count_of_entries_is_not_read() {
        assert_eq!(Index::recovered(u32::MAX).file_bytes(), 0);
    }

    #[test]
    fn another_segments_file_gives_no_entries() {
        let mut index = Index::recovered(4);
        index.load(&filed(), 8, 1000);
        assert_eq!(index.floor(Sought::offset(Offset(35))), None);
    }
}
