//! Batches that the broker or its command line writes.

use std::io;

use super::header::{Attributes, NO_SEQUENCE};
use super::record::{Header, RawRecord};
use super::{BATCH_HEADER_BYTES, BatchHeader, ProducerStamp, ValidBatch};
use crate::wire::{BatchRules, Codec, Offset, ProducerId, TimestampType, codec};

/// Gathers records that share one timestamp into a batch.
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
        self.push_encoded(key, value, RawRecord::NO_HEADERS);
    }

    pub fn push_with_headers(&mut self, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) {
        match headers {
            [] => self.push(key, value),
            _ => self.push_encoded(key, value, &Header::write_all(headers)),
        }
    }

    fn push_encoded(&mut self, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[u8]) {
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

    /// The last step before [`Self::finish`].
    pub fn compress(self, codec: Codec) -> io::Result<Self> {
        if codec == Codec::None {
            return Ok(self);
        }
        let mut batch = vec![0; BATCH_HEADER_BYTES];
        codec::compress(codec, &self.batch[BATCH_HEADER_BYTES..], &BatchRules::default(), &mut batch)?;
        Ok(Self { batch, attributes: self.attributes.with(codec, TimestampType::CreateTime), ..self })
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
