//! Taking records out of a stored batch. Those that stay keep their bytes, and the batch keeps its range of offsets.

use super::header::{Attributes, NO_TIMESTAMP};
use super::read::{Walk, damaged, intact_header};
use super::{BATCH_HEADER_BYTES, BatchHeader};
use crate::wire::codec::{self, MAX_EXPANDED_BYTES};
use crate::wire::{BatchRules, Codec, Offset, Refusal};

/// What compaction needs to know of a record.
#[derive(Clone, Copy, Debug)]
pub struct Keyed<'a> {
    pub offset: Offset,
    pub key: Option<&'a [u8]>,
    pub is_tombstone: bool,
}

/// One stored batch whose checksum matches.
#[derive(Clone, Copy, Debug)]
pub struct IntactBatch<'a> {
    header: BatchHeader,
    bytes: &'a [u8],
}

/// What is left of a batch.
#[derive(Debug)]
pub enum Sifted<'a> {
    Whole,
    Part(IntactBatch<'a>),
    Nothing,
}

/// Memory that one batch after another is rebuilt in.
#[derive(Default)]
pub struct SiftBuffers {
    kept: Vec<u8>,
    batch: Vec<u8>,
}

impl<'a> IntactBatch<'a> {
    /// A length above this is damage.
    pub const MAX_BYTES: usize = 2 * MAX_EXPANDED_BYTES;

    /// The batch at the front of `bytes`.
    pub fn check(bytes: &'a [u8]) -> Result<Self, Refusal> {
        intact_header(bytes).map(|header| Self { header, bytes: &bytes[..header.size_bytes] })
    }

    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn visit(&self, mut visit: impl FnMut(Keyed<'_>)) -> Result<(), Refusal> {
        self.with_records(|payload| self.walk(payload, |record, _, _| visit(record)))
    }

    /// Asks about each record, in order. A part is compressed as the whole was, at the level that `rules` set.
    pub fn sift<'b>(
        &self,
        rules: &BatchRules,
        buffers: &'b mut SiftBuffers,
        mut keep: impl FnMut(Keyed<'_>) -> bool,
    ) -> Result<Sifted<'b>, Refusal> {
        let mut header = BatchHeader { record_count: 0, max_timestamp_ms: i64::MIN, ..self.header };
        let SiftBuffers { kept, batch } = buffers;
        kept.clear();
        self.with_records(|payload| {
            // Records are copied a run at a time, so a batch that loses none is not copied at all.
            let (mut run_start, mut position) = (0, 0);
            self.walk(payload, |record, timestamp_ms, size_bytes| {
                if keep(record) {
                    header.record_count += 1;
                    header.max_timestamp_ms = header.max_timestamp_ms.max(timestamp_ms);
                } else {
                    kept.extend_from_slice(&payload[run_start..position]);
                    run_start = position + size_bytes;
                }
                position += size_bytes;
            })?;
            kept.extend_from_slice(if run_start > 0 { &payload[run_start..] } else { &[] });
            Ok(())
        })?;
        if header.record_count == 0 {
            return Ok(Sifted::Nothing);
        }
        if header.record_count == self.header.record_count {
            return Ok(Sifted::Whole);
        }
        batch.clear();
        batch.resize(BATCH_HEADER_BYTES, 0);
        codec::compress(self.codec()?, kept, rules, batch).map_err(|error| damaged(&header, error))?;
        Ok(Sifted::Part(IntactBatch::seal(header, batch)))
    }

    /// A batch with the same offsets and no records, which takes a reader past them. It has no producer, so it
    /// neither opens nor ends a transaction.
    pub fn emptied<'b>(&self, buffers: &'b mut SiftBuffers) -> IntactBatch<'b> {
        let header = BatchHeader {
            max_timestamp_ms: NO_TIMESTAMP,
            base_timestamp_ms: NO_TIMESTAMP,
            producer: None,
            record_count: 0,
            attributes: Attributes::default(),
            ..self.header
        };
        buffers.batch.resize(BATCH_HEADER_BYTES, 0);
        IntactBatch::seal(header, &mut buffers.batch)
    }

    fn seal(mut header: BatchHeader, bytes: &'a mut [u8]) -> Self {
        header.size_bytes = bytes.len();
        header.write_over(bytes);
        Self { header, bytes }
    }

    fn codec(&self) -> Result<Codec, Refusal> {
        self.header.attributes.codec().ok_or_else(|| damaged(&self.header, "it names an unknown codec"))
    }

    fn with_records(&self, read: impl FnOnce(&[u8]) -> Result<(), Refusal>) -> Result<(), Refusal> {
        codec::with_expanded(self.codec()?, &self.bytes[BATCH_HEADER_BYTES..], MAX_EXPANDED_BYTES, read)
            .map_err(|error| damaged(&self.header, error))?
    }

    /// Gives each record with its timestamp and its size.
    #[inline]
    fn walk(&self, payload: &[u8], mut each: impl FnMut(Keyed<'_>, i64, usize)) -> Result<(), Refusal> {
        let mut walk = Walk::new(payload, &self.header);
        while let before_bytes = walk.unread_bytes()
            && let Some((offset, timestamp_ms, raw)) = walk.take()?
        {
            let record = Keyed { offset, key: raw.key, is_tombstone: raw.value.is_none() };
            each(record, timestamp_ms, before_bytes - walk.unread_bytes());
        }
        Ok(())
    }
}
