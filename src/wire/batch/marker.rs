//! The control batch that ends a transaction in one partition.

use rkyv::{Archive, Deserialize, Serialize};

use super::header::{Attributes, NO_SEQUENCE};
use super::record::RawRecord;
use super::{BATCH_HEADER_BYTES, BatchHeader, ProducerStamp, ValidBatch};
use crate::wire::{Offset, ProducerId};

/// A key is a version and a kind; a value is a version and the coordinator's epoch.
const ABORT_KEY: [u8; 4] = [0, 0, 0, 0];
const COMMIT_KEY: [u8; 4] = [0, 0, 0, 1];
/// Compaction has put the time of the batch's removal in place of its base timestamp.
const DELETE_HORIZON: u16 = 0x40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Marker {
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    pub commits: bool,
    pub coordinator_epoch: i32,
    /// When the coordinator decided. It rises with each of a producer's transactions, and so tells a repeated marker
    /// from the next, which nothing else does while the epoch stays. An administrator's marker has none.
    ///
    /// It is stored as the batch's base timestamp. Clients see only the sum of that and the record's delta.
    pub decided_ms: Option<i64>,
}

/// A marker on its way to a partition's leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct MarkerWrite {
    pub marker: Marker,
    /// Its epoch is above that of the transaction that it ends, and may be the next one's.
    pub raises_epoch: bool,
}

/// The stretch of a log that one aborted transaction spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct AbortedRange {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    pub marker_offset: Offset,
    /// The last stable offset just after the marker. No transaction that ends later begins before it.
    pub stable_offset: Offset,
}

impl Marker {
    pub fn batch(&self, now_ms: i64) -> ValidBatch {
        let base_timestamp_ms = self.decided_ms.unwrap_or(0);
        let value = [&[0, 0][..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut batch = vec![0; BATCH_HEADER_BYTES];
        let record = RawRecord {
            timestamp_delta_ms: now_ms.wrapping_sub(base_timestamp_ms),
            offset_delta: 0,
            key: Some(if self.commits { &COMMIT_KEY } else { &ABORT_KEY }),
            value: Some(&value),
            headers: RawRecord::NO_HEADERS,
        };
        record.write(&mut batch);
        let header = BatchHeader {
            base_offset: Offset(0),
            size_bytes: batch.len(),
            leader_epoch: None,
            last_offset_delta: 0,
            max_timestamp_ms: now_ms,
            producer: Some(ProducerStamp {
                id: self.producer_id,
                epoch: self.producer_epoch,
                first_sequence: NO_SEQUENCE,
            }),
            record_count: 1,
            attributes: Attributes(Attributes::TRANSACTIONAL | Attributes::CONTROL),
            base_timestamp_ms,
        };
        ValidBatch::seal(header, batch)
    }

    /// `batch` starts with `header`. `None` for data, and for a control batch that compaction has emptied.
    #[inline]
    pub fn read(header: &BatchHeader, batch: &[u8]) -> Option<Self> {
        let stamp = header.producer.filter(|_| header.is_control())?;
        let record = RawRecord::take(&mut batch.get(BATCH_HEADER_BYTES..header.size_bytes)?)?;
        let key = record.key.filter(|key| *key == ABORT_KEY || *key == COMMIT_KEY)?;
        Some(Self {
            producer_id: stamp.id,
            producer_epoch: stamp.epoch,
            commits: key == COMMIT_KEY,
            coordinator_epoch: i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?),
            decided_ms: Some(header.base_timestamp_ms).filter(|ms| *ms != 0 && !header.attributes.has(DELETE_HORIZON)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{BatchBuilder, read_records};

    #[test]
    fn marker_reads_back_and_shows_clients_the_time_of_its_append() {
        for (commits, decided_ms) in [(true, Some(900)), (false, Some(1100)), (false, None)] {
            let marker =
                Marker { producer_id: ProducerId(7), producer_epoch: 3, commits, coordinator_epoch: 258, decided_ms };
            let batch = marker.batch(1000);
            assert_eq!(Marker::read(batch.header(), batch.bytes()), Some(marker));
            let record = read_records(batch.bytes().clone()).unwrap().remove(0);
            assert_eq!(record.timestamp_ms, 1000);
            assert_eq!(record.key.unwrap(), [0, 0, 0, u8::from(commits)][..]);
            assert_eq!(record.value.unwrap(), [0, 0, 0, 0, 1, 2][..]);
        }
    }

    #[test]
    fn data_that_looks_like_a_marker_is_none() {
        let mut builder = BatchBuilder::new(0);
        builder.transactional(ProducerId(7), 3);
        builder.push(Some(&COMMIT_KEY), Some(&[0; 6]));
        let batch = builder.finish().unwrap();
        assert!(batch.header().is_transactional());
        assert_eq!(Marker::read(batch.header(), batch.bytes()), None);
    }
}
