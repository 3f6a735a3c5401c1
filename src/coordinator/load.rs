//! Replays a partition's log into a state machine, a stretch at a time. The log may be compacted, even meanwhile.

use bytes::Bytes;

use super::{StateMachine, UnreadableRecord};
use crate::wire::{self, BatchHeader, Offset};

pub(super) struct Load {
    pub next: Offset,
    /// The high watermark, as it was before the read from `next` began.
    committed: Offset,
}

impl Load {
    pub fn new(log_start: Offset) -> Self {
        Self { next: log_start, committed: log_start }
    }

    /// Takes what a read from `next` gave, and the log's bounds as they are now.
    pub fn replay<M: StateMachine>(
        &mut self,
        machine: &mut M,
        mut batches: Bytes,
        (log_start, high_watermark): (Offset, Offset),
    ) -> Result<(), UnreadableRecord> {
        if batches.is_empty() {
            // The rest is a gap. What has committed since the read began has yet to be read.
            self.next = self.next.max(self.committed);
        }
        while !batches.is_empty() {
            let header = self.check_next(&batches, high_watermark)?;
            replay_batch(machine, &header, batches.split_to(header.size_bytes), self.next)?;
            self.next = header.next_offset();
        }
        (self.next, self.committed) = (self.next.max(log_start), high_watermark);
        Ok(())
    }

    /// No checksum covers a batch's offset, and a wrong one would make the load skip records or never end.
    fn check_next(&self, batches: &[u8], high_watermark: Offset) -> Result<BatchHeader, UnreadableRecord> {
        let next = self.next;
        match BatchHeader::parse(batches).filter(|header| header.size_bytes <= batches.len()) {
            Some(header) if next < header.next_offset() && header.next_offset() <= high_watermark => Ok(header),
            Some(header) => {
                Err(UnreadableRecord(format!("the batch at offset {next} claims offset {}", header.base_offset)))
            }
            None => Err(UnreadableRecord(format!("there is no whole batch at offset {next}"))),
        }
    }
}

fn replay_batch<M: StateMachine>(
    machine: &mut M,
    header: &BatchHeader,
    batch: Bytes,
    from: Offset,
) -> Result<(), UnreadableRecord> {
    let producer = header.producer.filter(|_| header.is_transactional()).map(|stamp| stamp.id);
    let records = wire::read_records(batch).map_err(|refusal| UnreadableRecord(refusal.message))?;
    for record in records.into_iter().filter(|record| record.offset >= from) {
        let key = record.key.unwrap_or_default();
        if header.is_control() {
            // The key is a version and a type: 0 aborts and 1 commits.
            if let (Some(producer), [_, _, 0, kind @ (0 | 1), ..]) = (producer, &key[..]) {
                machine.replay_marker(producer, *kind == 1);
            }
        } else if let Some(record) = M::decode(key, record.value)? {
            match producer {
                Some(producer) => machine.replay_pending(producer, record),
                None => machine.replay(record),
            }
        }
    }
    Ok(())
}
