//! A partition in which every key comes twice, in random order, and what compaction must leave of it.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kacrab_protocol::record::RecordBatch;

use super::records;
use crate::client::{Connection, Topic};
use crate::workload::Shape;

const KEY_BYTES: usize = 16;

pub struct Keys {
    /// The key at each offset, and whether it comes for the last time.
    log: Vec<(u32, bool)>,
    records_per_batch: usize,
    value: Bytes,
}

impl Keys {
    pub fn draw(count: u32, shape: &Shape) -> Self {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut log: Vec<_> = (0..count).chain(0..count).map(|key| (key, false)).collect();
        rng.shuffle(&mut log);
        let mut is_seen = vec![false; count as usize];
        for (key, is_last) in &mut log {
            *is_last = std::mem::replace(&mut is_seen[*key as usize], true);
        }
        let mut value = vec![0; shape.record_bytes - KEY_BYTES];
        rng.fill(&mut value);
        Self { log, records_per_batch: shape.records_per_batch, value: value.into() }
    }

    /// Writes them to an empty partition. Returns the bytes that they take once they are compacted.
    pub fn write(&self, connection: &mut Connection, topic: &Topic) -> Result<u64> {
        let mut compacted_bytes = 0;
        for keys in self.log.chunks(self.records_per_batch) {
            let mut batch = records::batch_of(keys.iter().map(|&(key, _)| (Some(text(key)), self.value.clone())))?;
            records::write(connection, topic, &batch)?;
            batch.records.retain(|record| keys[record.offset_delta as usize].1);
            if !batch.records.is_empty() {
                compacted_bytes += batch.uncompressed_encoded_len()? as u64;
            }
        }
        Ok(compacted_bytes)
    }

    /// Writes one more record, with a key of its own, for a new segment to begin with.
    pub fn write_another(&self, connection: &mut Connection, topic: &Topic) -> Result<()> {
        records::write(connection, topic, &records::batch_of([(Some(text(u32::MAX)), self.value.clone())].into_iter())?)
    }

    /// Checks that the partition holds the last record of each key, at its offset, and no other.
    pub fn audit(&self, connection: &mut Connection, topic: &Topic) -> Result<()> {
        let end = self.log.len() as i64;
        let mut expected = (0..).zip(&self.log).filter(|(_, (_, is_last))| *is_last);
        let check = |batch: &RecordBatch| {
            for record in batch.records.iter().filter(|_| batch.base_offset < end) {
                let offset = batch.base_offset + i64::from(record.offset_delta);
                let (due, &(key, _)) = expected.next().with_context(|| format!("offset {offset} is one too many"))?;
                ensure!(offset == due, "offset {offset} came where {due} should");
                ensure!(
                    record.key == Some(text(key)) && record.value.as_ref() == Some(&self.value),
                    "the record at offset {offset} is not the one that was written"
                );
            }
            Ok(())
        };
        records::read(connection, topic, (0, end), check)?;
        ensure!(expected.next().is_none(), "the last records are missing");
        Ok(())
    }
}

fn text(key: u32) -> Bytes {
    format!("{key:0KEY_BYTES$}").into()
}
