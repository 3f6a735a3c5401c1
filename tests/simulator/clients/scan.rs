//! Reads a compacted partition from its start, as a `read_committed` consumer does.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use penstock::shard::{Fetch, Fetched, Want};
use penstock::wire::{self, ErrorCode, Marker, Offset, Record, StoredBatches};

use super::connection::{Connection, Route};
use crate::chance::Chance;

/// A range of a file is sent later than it is found, and its segment may be swapped meanwhile.
const LONGEST_SOCKET_DELAY: Duration = Duration::from_millis(3);

/// The log's start as it is afterwards, and the committed records from there to `end` at least. `None` after a
/// failure, or if the replica is behind.
pub async fn scan(
    connection: &Connection,
    route: Route,
    end: Offset,
    random: &mut Rng,
) -> Option<(Offset, Vec<Record>)> {
    let mut start = fetch(connection, route, end, 1).await?.log_start_offset;
    let (mut records, mut offset, mut stable_offset) = (Vec::<Record>::new(), start, end);
    while offset < stable_offset {
        let max_bytes = random.pick(&[1, 2000, 1 << 20, 1 << 20]);
        let fetched = fetch(connection, route, offset, max_bytes).await.filter(|it| it.last_stable_offset >= end)?;
        let mut bytes = Vec::new();
        if let Some(range) = fetched.records.file.clone() {
            connection.world.sleep(random.delay(LONGEST_SOCKET_DELAY)).await;
            connection.world.tally.add("reads cut off by a swap", range.file.is_retired().into());
            bytes = connection.read_range(&route, offset, Some(range).filter(|range| !range.file.is_retired())?)?;
        }
        fetched.records.memory.iter().for_each(|part| bytes.extend_from_slice(part));
        let batches = StoredBatches::parse(&bytes).unwrap_or_else(|| panic!("{route:?} gives nothing at {offset}"));
        take_committed(batches, &fetched, &mut offset, &mut records);
        (start, stable_offset) = (fetched.log_start_offset, fetched.last_stable_offset);
    }
    records.retain(|record| record.offset >= start);
    Some((start, records))
}

async fn fetch(connection: &Connection, route: Route, offset: Offset, max_bytes: usize) -> Option<Fetched> {
    let (replica, leader_epoch) = (route.replica, Some(route.epoch));
    let wants = vec![Want { replica, offset, max_bytes, leader_epoch, last_fetched_epoch: None }];
    let fetch = Fetch { wants, max_bytes, follower_will_do: route.is_follower, read_committed: true, watch: None };
    let outcome = connection.ask(route.place, |shard, reply, now| shard.fetch(fetch, reply, now)).await?.remove(0);
    let topic = connection.image.topic_by_id(route.partition.0)?;
    match outcome {
        Err(ErrorCode::OffsetOutOfRange) if topic.config.cleanup.deletes => None,
        outcome => outcome.map_err(|code| connection.check_refusal(&route, code)).ok(),
    }
}

fn take_committed(batches: StoredBatches<'_>, fetched: &Fetched, offset: &mut Offset, records: &mut Vec<Record>) {
    let (mut listed, mut aborting) = (fetched.records.aborted.clone(), BTreeSet::new());
    for (header, batch) in batches.iter() {
        assert!(
            header.base_offset >= *offset || (*offset == fetched.log_start_offset && header.next_offset() > *offset),
            "a fetch from {offset} gave {header:?}"
        );
        *offset = header.next_offset();
        aborting.extend(listed.extract_if(.., |range| range.first_offset < *offset).map(|range| range.producer_id));
        let held = wire::read_records(Bytes::copy_from_slice(batch)).expect("a fetch gives whole batches");
        match (Marker::read(&header, batch), header.producer) {
            (Some(marker), _) => {
                let was_listed = aborting.remove(&marker.producer_id);
                assert!(!(was_listed && marker.commits), "the commit at {} is listed as aborted", header.base_offset);
            }
            (None, Some(producer)) if header.is_transactional() && aborting.contains(&producer.id) => {}
            (None, _) => records.extend(held),
        }
    }
}
