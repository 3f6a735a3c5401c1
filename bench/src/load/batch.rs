//! Builds record batches (format v2) at the cost of a copy and a checksum, and checks those that come back.

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::payload::draw_body;
use crate::workload::Shape;

const HEADER_BYTES: usize = 61;
/// The base offset and the length field, which that length does not count.
const PREFIX_BYTES: usize = 12;
const LENGTH_AT: usize = 8;
const CRC_AT: usize = 17;
const CHECKSUMMED_FROM: usize = 21;
const LAST_OFFSET_DELTA_AT: usize = 23;
const FIRST_TIMESTAMP_AT: usize = 27;
const PRODUCER_ID_AT: usize = 43;
const BASE_SEQUENCE_AT: usize = 53;
const RECORD_COUNT_AT: usize = 57;

const MAGIC: i8 = 2;
const NO_LEADER_EPOCH: i32 = -1;

/// How much random data is drawn ahead of the run. Drawing it for each batch would cost more than sending it.
const POOL_BYTES: usize = 1 << 20;

/// What tells a batch from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BatchId {
    pub producer_id: i64,
    pub base_sequence: i32,
}

/// Where the broker says a batch is.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Placed {
    pub id: BatchId,
    pub base_offset: i64,
    pub records: u32,
}

pub struct BatchFactory {
    /// The encoded records of as many batches.
    bodies: Vec<Bytes>,
    next_body: usize,
    records: i32,
    attributes: i16,
    arena: BytesMut,
}

impl BatchFactory {
    pub fn new(shape: &Shape) -> Result<Self> {
        let mut rng = fastrand::Rng::with_seed(0);
        let records = shape.records_per_batch.try_into()?;
        let body_count = POOL_BYTES.div_ceil(shape.records_per_batch * shape.record_bytes);
        let bodies = (0..body_count).map(|_| draw_body(shape, &mut rng)).collect::<Result<_>>()?;
        let attributes = shape.codec.map_or(0, |codec| codec as i16);
        Ok(Self { bodies, next_body: 0, records, attributes, arena: BytesMut::new() })
    }

    pub fn bytes_per_record(&self) -> f64 {
        let all_bytes: usize = self.bodies.iter().map(|body| HEADER_BYTES + body.len()).sum();
        all_bytes as f64 / self.bodies.len() as f64 / f64::from(self.records)
    }

    /// Makes room for this many batches, in the memory of the last ones if they have been dropped.
    pub fn reserve(&mut self, batches: usize) {
        self.arena.reserve(batches * (HEADER_BYTES + self.bodies[0].len()));
    }

    pub fn build(&mut self, id: BatchId, producer_epoch: i16, timestamp_ms: i64) -> Bytes {
        let body = &self.bodies[self.next_body];
        self.next_body = (self.next_body + 1) % self.bodies.len();
        let batch = &mut self.arena;
        batch.put_i64(0);
        batch.put_u32((HEADER_BYTES - PREFIX_BYTES + body.len()) as u32);
        batch.put_i32(NO_LEADER_EPOCH);
        batch.put_i8(MAGIC);
        batch.put_u32(0);
        batch.put_i16(self.attributes);
        batch.put_i32(self.records - 1);
        batch.put_i64(timestamp_ms);
        batch.put_i64(timestamp_ms);
        batch.put_i64(id.producer_id);
        batch.put_i16(producer_epoch);
        batch.put_i32(id.base_sequence);
        batch.put_i32(self.records);
        batch.put_slice(body);
        let crc = crc_fast::crc32_iscsi(&batch[CHECKSUMMED_FROM..]);
        batch[CRC_AT..CHECKSUMMED_FROM].copy_from_slice(&crc.to_be_bytes());
        batch.split().freeze()
    }
}

/// When the producer sent the whole batch that `fetched` begins with.
pub fn timestamp_ms(fetched: &[u8]) -> i64 {
    (&fetched[FIRST_TIMESTAMP_AT..]).get_i64()
}

/// Takes the next batch off fetched bytes. A fetch may end in part of a batch, which the next one returns whole.
pub fn take_fetched(fetched: &mut &[u8]) -> Result<Option<Placed>> {
    if fetched.len() < PREFIX_BYTES {
        return Ok(None);
    }
    let base_offset = (&fetched[..]).get_i64();
    let size_bytes = PREFIX_BYTES + (&fetched[LENGTH_AT..]).get_u32() as usize;
    ensure!(size_bytes >= HEADER_BYTES, "the batch at offset {base_offset} is shorter than a header");
    let Some(batch) = fetched.split_off(..size_bytes) else { return Ok(None) };
    let at = |position: usize| &batch[position..];
    ensure!(
        at(CRC_AT).get_u32() == crc_fast::crc32_iscsi(at(CHECKSUMMED_FROM)),
        "the batch at offset {base_offset} fails its checksum"
    );
    let records = at(RECORD_COUNT_AT).get_u32();
    ensure!(
        i64::from(records) == i64::from(at(LAST_OFFSET_DELTA_AT).get_i32()) + 1,
        "the batch at offset {base_offset} has gaps in its offsets"
    );
    let id = BatchId { producer_id: at(PRODUCER_ID_AT).get_i64(), base_sequence: at(BASE_SEQUENCE_AT).get_i32() };
    Ok(Some(Placed { id, base_offset, records }))
}

#[cfg(test)]
mod tests {
    use kacrab_protocol::record::RecordBatch;

    use super::*;
    use crate::workload::WORKLOADS;

    const ID: BatchId = BatchId { producer_id: 7, base_sequence: 256 };

    fn batch_of(shape: &Shape) -> Bytes {
        BatchFactory::new(shape).unwrap().build(ID, 3, 1_000)
    }

    #[test]
    fn uncompressed_batches_pass_an_independent_decoder() {
        for shape in WORKLOADS.iter().map(|workload| &workload.shape).filter(|shape| shape.codec.is_none()) {
            let mut bytes = batch_of(shape);
            let batch = RecordBatch::decode(&mut bytes).unwrap();
            assert!(bytes.is_empty());
            assert_eq!((batch.producer_id, batch.producer_epoch, batch.base_sequence), (7, 3, 256));
            assert_eq!((batch.first_timestamp, batch.max_timestamp), (1_000, 1_000));
            assert!(batch.records.iter().map(|record| record.offset_delta).eq(0..=batch.last_offset_delta));
            assert_eq!(batch.records.len(), shape.records_per_batch);
            assert!(batch.records.iter().all(|record| record.value.as_ref().unwrap().len() == shape.record_bytes));
        }
    }

    #[test]
    fn successive_batches_hold_different_bytes() {
        let mut factory = BatchFactory::new(&WORKLOADS[0].shape).unwrap();
        assert_ne!(factory.build(ID, 0, 0), factory.build(ID, 0, 0));
    }

    #[test]
    fn fetch_that_ends_inside_a_batch_yields_the_whole_ones() {
        let batch = batch_of(&WORKLOADS[0].shape);
        for partial_bytes in [0, 1, PREFIX_BYTES, HEADER_BYTES, batch.len() - 1] {
            let fetched = [&batch[..], &batch[..partial_bytes]].concat();
            let mut unread = &fetched[..];
            assert_eq!(take_fetched(&mut unread).unwrap(), Some(Placed { id: ID, base_offset: 0, records: 1 }));
            assert_eq!(take_fetched(&mut unread).unwrap(), None);
        }
    }

    #[test]
    fn flipped_bit_fails_the_checksum() {
        let mut batch = batch_of(&WORKLOADS[0].shape).to_vec();
        batch[500] ^= 1;
        assert!(take_fetched(&mut &batch[..]).unwrap_err().to_string().contains("checksum"));
    }
}
