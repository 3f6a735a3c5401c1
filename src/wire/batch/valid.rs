//! The two outcomes of checking a batch.

use bytes::Bytes;

use super::header::{EPOCH_AT, LENGTH_AT, MAGIC_AT};
use super::record::RawRecord;
use super::{BATCH_HEADER_BYTES, BatchHeader};
use crate::wire::codec::{self, MAX_EXPANDED_BYTES};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, Refusal, TimestampType};

/// One batch that is fit to be stored as it is, once it has an offset and a leader epoch.
#[derive(Clone, Debug)]
pub struct ValidBatch {
    pub(super) header: BatchHeader,
    pub(super) bytes: Bytes,
}

impl ValidBatch {
    /// Completes `batch`, which is room for a header followed by the records that `header` describes.
    pub(super) fn seal(mut header: BatchHeader, mut batch: Vec<u8>) -> Self {
        header.size_bytes = batch.len();
        header.write_over(&mut batch);
        Self { header, bytes: batch.into() }
    }

    /// Its base offset is zero and its leader epoch means nothing: `stamp` supplies both.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The time that the broker gave every record, on a topic that uses the broker's clock.
    pub fn log_append_time_ms(&self) -> Option<i64> {
        let is_ours = self.header.attributes.timestamp_type() == TimestampType::LogAppendTime;
        is_ours.then_some(self.header.max_timestamp_ms)
    }

    /// Returns the size of its records without compression.
    pub fn for_each_key(&self, mut visit: impl FnMut(Option<&[u8]>)) -> usize {
        let Some(codec) = self.header.attributes.codec() else { return 0 };
        let walk = |mut payload: &[u8]| {
            let size_bytes = payload.len();
            while let Some(record) = RawRecord::take(&mut payload) {
                visit(record.key);
            }
            size_bytes
        };
        // It has been expanded once, so that cannot fail.
        codec::with_expanded(codec, &self.bytes[BATCH_HEADER_BYTES..], MAX_EXPANDED_BYTES, walk).unwrap_or(0)
    }

    /// The first 16 bytes with offset and epoch filled in. The owner stores these and then `bytes()[16..]`.
    pub fn stamp(&self, base_offset: Offset, epoch: LeaderEpoch) -> [u8; 16] {
        let mut front = [0; MAGIC_AT];
        front[..LENGTH_AT].copy_from_slice(&base_offset.0.to_be_bytes());
        front[LENGTH_AT..EPOCH_AT].copy_from_slice(&self.bytes[LENGTH_AT..EPOCH_AT]);
        front[EPOCH_AT..].copy_from_slice(&epoch.0.to_be_bytes());
        front
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchRefusal {
    pub refusal: Refusal,
    /// The first records at fault, by their index in the batch. Empty when the fault is the batch's own.
    pub record_errors: Vec<(i32, String)>,
}

impl BatchRefusal {
    #[cold]
    pub(super) fn whole(code: ErrorCode, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { refusal: Refusal::new(code, message), record_errors: Vec::new() })
    }

    #[cold]
    pub(super) fn invalid(message: impl Into<String>) -> Box<Self> {
        Self::whole(ErrorCode::InvalidRecord, message)
    }
}
