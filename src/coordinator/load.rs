//! Replays a partition's log into a state machine, a stretch at a time. The log may be compacted, even meanwhile.

use bytes::Bytes;

use super::{StateMachine, UnreadableRecord};
use crate::wire::{self, BatchHeader, Marker, Offset};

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
    let marker = Marker::read(header, &batch);
    let records = wire::read_records(batch).map_err(|refusal| UnreadableRecord(refusal.message))?;
    if header.is_control() {
        marker.into_iter().for_each(|marker| machine.replay_marker(marker.producer_id, marker.commits));
        return Ok(());
    }
    for record in records.into_iter().filter(|record| record.offset >= from) {
        match (M::decode(record.key.unwrap_or_default(), record.value)?, producer) {
            (Some(record), Some(producer)) => machine.replay_pending(producer, record),
            (Some(record), None) => machine.replay(record),
            (None, _) => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::wire::{BatchBuilder, LeaderEpoch, ProducerId, ValidBatch};

    /// Keeps what it is told, as text.
    #[derive(Default)]
    struct Listener(Vec<String>);

    impl StateMachine for Listener {
        type Record = String;
        type Effect = Infallible;

        fn encode(record: &String) -> (Vec<u8>, Option<Vec<u8>>) {
            (record.clone().into(), None)
        }

        fn decode(key: Bytes, _: Option<Bytes>) -> Result<Option<String>, UnreadableRecord> {
            Ok(String::from_utf8(key.into()).ok())
        }

        fn replay(&mut self, record: String) {
            self.0.push(record);
        }

        fn replay_pending(&mut self, producer: ProducerId, record: String) {
            self.0.push(format!("{record} by {producer}"));
        }

        fn replay_marker(&mut self, producer: ProducerId, is_commit: bool) {
            self.0.push(format!("{producer} commits: {is_commit}"));
        }
    }

    fn batch(keys: &[&str], producer: Option<ProducerId>) -> ValidBatch {
        let mut builder = BatchBuilder::new(0);
        producer.into_iter().for_each(|producer| builder.transactional(producer, 0));
        keys.iter().for_each(|key| builder.push(Some(key.as_bytes()), None));
        builder.finish().unwrap()
    }

    fn stored(batches: &[(i64, ValidBatch)]) -> Bytes {
        let place = |(offset, batch): &(i64, ValidBatch)| {
            [&batch.stamp(Offset(*offset), LeaderEpoch(0))[..], &batch.bytes()[16..]].concat()
        };
        batches.iter().flat_map(place).collect()
    }

    #[test]
    fn records_and_markers_are_replayed_in_order_across_gaps() {
        let (mut load, mut listener, producer_id) = (Load::new(Offset(1)), Listener::default(), ProducerId(7));
        let marker = Marker { producer_id, producer_epoch: 0, commits: true, coordinator_epoch: 0, decided_ms: None };
        let batches = [
            (0, batch(&["before the start", "a"], None)),
            (10, batch(&["b"], Some(producer_id))),
            (20, marker.batch(0)),
            (21, Marker { commits: false, ..marker }.batch(0)),
        ];
        load.replay(&mut listener, stored(&batches), (Offset(1), Offset(30))).unwrap();
        assert_eq!(listener.0, ["a", "b by 7", "7 commits: true", "7 commits: false"]);
        assert_eq!(load.next, Offset(22));
    }

    #[test]
    fn empty_read_skips_only_what_was_committed_before_it_began() {
        let mut load = Load::new(Offset(0));
        load.replay(&mut Listener::default(), stored(&[(0, batch(&["a"], None))]), (Offset(0), Offset(5))).unwrap();
        load.replay(&mut Listener::default(), Bytes::new(), (Offset(0), Offset(9))).unwrap();
        assert_eq!(load.next, Offset(5));
    }

    #[test]
    fn load_follows_a_log_start_that_overtakes_it() {
        let mut load = Load::new(Offset(0));
        load.replay(&mut Listener::default(), stored(&[(0, batch(&["a"], None))]), (Offset(4), Offset(5))).unwrap();
        assert_eq!(load.next, Offset(4));
    }

    #[test]
    fn batch_at_an_impossible_offset_is_damage() {
        for offset in [2, 9] {
            let (batches, mut load) = (stored(&[(offset, batch(&["a"], None))]), Load::new(Offset(3)));
            let error = load.replay(&mut Listener::default(), batches, (Offset(0), Offset(9))).unwrap_err();
            assert_eq!(error.0, format!("the batch at offset 3 claims offset {offset}"));
        }
    }
}
