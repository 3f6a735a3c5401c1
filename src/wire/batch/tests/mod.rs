//! A way to draft any batch, right or wrong, for the tests beside it.

mod properties;
mod reading;
mod refusals;
mod rewriting;
mod sifting;

use bytes::Bytes;

use super::header::Attributes;
use super::record::{Headers, RawRecord};
use super::*;
use crate::wire::{BatchRules, Codec, ErrorCode, LeaderEpoch, Offset, ProducerId, TimestampType, codec};

const NOW_MS: i64 = 1_700_000_000_000;
const STAMP: ProducerStamp = ProducerStamp { id: ProducerId(7), epoch: 2, first_sequence: 40 };
/// Two headers: `h` with a value, and `n` with none.
const HEADERS: &[u8] = b"\x04\x02h\x02v\x02n\x01";

#[derive(Clone)]
struct Draft {
    header: BatchHeader,
    payload: Vec<u8>,
}

impl Draft {
    /// Takes the records as they are, wrong deltas included.
    fn of(records: &[RawRecord]) -> Self {
        let mut payload = Vec::new();
        records.iter().for_each(|record| record.write(&mut payload));
        let latest_ms = records.iter().map(|record| record.timestamp_delta_ms).max().unwrap_or(0);
        let header = BatchHeader {
            base_offset: Offset(0),
            size_bytes: 0,
            leader_epoch: None,
            last_offset_delta: records.len() as i32 - 1,
            max_timestamp_ms: NOW_MS + latest_ms,
            producer: Some(STAMP),
            record_count: records.len() as i32,
            attributes: Attributes::default(),
            base_timestamp_ms: NOW_MS,
        };
        Self { header, payload }
    }

    /// One good record for each distance from `NOW_MS`.
    fn timed(deltas_ms: &[i64]) -> Self {
        let timed = |(&timestamp_delta_ms, index)| RawRecord { timestamp_delta_ms, ..record(index) };
        Self::of(&deltas_ms.iter().zip(0..).map(timed).collect::<Vec<_>>())
    }

    fn good() -> Self {
        Self::timed(&[10, 30, 20])
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn packed(mut self, codec: Codec) -> Self {
        let plain = std::mem::take(&mut self.payload);
        codec::compress(codec, &plain, &BatchRules::default(), &mut self.payload).unwrap();
        self.header.attributes = self.header.attributes.with(codec, self.header.attributes.timestamp_type());
        self
    }

    fn bytes(&self) -> Bytes {
        ValidBatch::seal(self.header, [&[0; BATCH_HEADER_BYTES], &self.payload[..]].concat()).bytes
    }
}

fn record(offset_delta: i32) -> RawRecord<'static> {
    RawRecord { timestamp_delta_ms: 0, offset_delta, key: Some(b"key"), value: Some(b"value"), headers: HEADERS }
}

fn offer(records: impl Into<Bytes>, rules: &BatchRules) -> Result<ValidBatch, Box<BatchRefusal>> {
    validate(records.into(), rules, 13, NOW_MS)
}

/// The batch as a partition would store it.
fn stored(batch: &ValidBatch, base_offset: i64) -> Bytes {
    [&batch.stamp(Offset(base_offset), LeaderEpoch(5))[..], &batch.bytes()[16..]].concat().into()
}
