//! Batches that the broker writes itself.

use super::header::{Attributes, NO_SEQUENCE};
use super::record::RawRecord;
use super::{BATCH_HEADER_BYTES, BatchHeader, ProducerStamp, ValidBatch};
use crate::wire::{Offset, ProducerId};

/// Gathers records that share one timestamp into an uncompressed batch.
#[derive(Debug)]
pub struct BatchBuilder {
    batch: Vec<u8>,
    record_count: i32,
    timestamp_ms: i64,
    producer: Option<ProducerStamp>,
    attributes: Attributes,
}

impl BatchBuilder {
    pub fn new(timestamp_ms: i64) -> Self {
        Self {
            batch: vec![0; BATCH_HEADER_BYTES],
            record_count: 0,
            timestamp_ms,
            producer: None,
            attributes: Attributes::default(),
        }
    }

    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        let headers = RawRecord::NO_HEADERS;
        RawRecord { timestamp_delta_ms: 0, offset_delta: self.record_count, key, value, headers }
            .write(&mut self.batch);
        self.record_count += 1;
    }

    pub fn producer(&mut self, stamp: ProducerStamp) {
        self.producer = Some(stamp);
    }

    /// Makes the records part of a producer's transaction. They have no sequence, unless [`Self::producer`] follows.
    pub fn transactional(&mut self, id: ProducerId, epoch: i16) {
        self.producer = Some(ProducerStamp { id, epoch, first_sequence: NO_SEQUENCE });
        self.attributes = Attributes(Attributes::TRANSACTIONAL);
    }

    /// `None` if no record was pushed: an empty batch has no offset range.
    pub fn finish(self) -> Option<ValidBatch> {
        let header = BatchHeader {
            base_offset: Offset(0),
            size_bytes: self.batch.len(),
            leader_epoch: None,
            last_offset_delta: self.record_count - 1,
            max_timestamp_ms: self.timestamp_ms,
            producer: self.producer,
            record_count: self.record_count,
            attributes: self.attributes,
            base_timestamp_ms: self.timestamp_ms,
        };
        (self.record_count > 0).then(|| ValidBatch::seal(header, self.batch))
    }
}
