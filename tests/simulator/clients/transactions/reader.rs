//! A `read_committed` reader. Like a real one, it filters each answer by that answer's own list of aborted transactions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use penstock::coordinator::Outcome;
use penstock::coordinator::group::{Groups, WantedTopic};
use penstock::runtime::disk::{BlockingDisk, DiskOp};
use penstock::shard::{Fetch, Fetched, OffsetQuery, Sought, Want, Watch};
use penstock::wire::{self, AbortedRange, ErrorCode, Marker, MarkerWrite, Offset, PartitionIndex, StoredBatches};

use super::{COMPACTED, KEPT, NAMES, TRIMMED, coordinator, routes, topic_of, topics};
use crate::chance::Chance;
use crate::clients::Habits;
use crate::clients::connection::{Connection, Route};
use crate::history::{TransactionNumber, Written};
use crate::node::Life;
use crate::world::World;

const MAX_BYTES: usize = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_millis(10);

pub async fn run(mut habits: Habits) {
    loop {
        let connection = Connection::open(&habits.world).await;
        match habits.random.choice(routes(&connection)) {
            Some(_) if habits.random.one_in(5) => _ = check_offset(&connection, habits.random.pick(&NAMES)).await,
            Some(leader) => _ = read_somewhere(&mut habits, &connection, leader).await,
            None => {}
        }
        habits.rest().await;
    }
}

/// For a world whose transactions have had the time to time out. Every replica must be readable to its end.
pub async fn check_all_has_ended(world: Rc<World>, life: Life) {
    let connection = Connection::through(&world, life);
    for (topic, index) in topics(&connection).flat_map(|topic| topic.partitions().map(move |(index, _)| (topic, index)))
    {
        let leader = connection.leader_of(topic, index).expect("every partition has a leader");
        let start = list(&connection, leader, Sought::Earliest).await.expect("a leader at rest answers");
        for route in replicas(&connection, leader) {
            let mut offset = start;
            loop {
                let (fetched, end) =
                    read(&connection, route, offset, MAX_BYTES, None).await.expect("a replica at rest answers");
                assert_eq!(fetched.last_stable_offset, fetched.high_watermark, "a transaction hangs in {route:?}");
                if std::mem::replace(&mut offset, end) == end {
                    break;
                }
            }
            world.tally.count("transactional logs read whole");
        }
    }
    for name in NAMES.into_iter().filter(|name| !world.history.borrow().transactions.staged_by(name).is_empty()) {
        check_offset(&connection, name).await.unwrap_or_else(|| panic!("an offset of {name} is still unstable"));
    }
}

fn replicas(connection: &Connection, leader: Route) -> Vec<Route> {
    let nodes =
        connection.image.assignment(leader.partition.0, leader.partition.1).into_iter().flat_map(|it| it.shown());
    nodes.filter_map(|node| connection.route_on(node, leader.partition, leader.epoch)).collect()
}

async fn read_somewhere(habits: &mut Habits, connection: &Connection, leader: Route) -> Option<()> {
    let start = list(connection, leader, Sought::Earliest).await?;
    let stable = list(connection, leader, Sought::Latest).await?;
    let random = &mut habits.random;
    let (route, most_lag) = (random.choice(replicas(connection, leader))?, (stable - start).max(0) as usize);
    let mut offset =
        stable + -(if random.bool() { random.usize(..=most_lag) } else { random.magnitude(most_lag) } as i64);
    for _ in 0..random.usize(1..4) {
        let watch = Watch::new(1);
        let (fetched, end) = read(connection, route, offset, random.magnitude(MAX_BYTES), Some(&watch)).await?;
        if std::mem::replace(&mut offset, end) == end && !connection.world.is_cluster() {
            connection.world.sleep(random.delay(LONGEST_WAIT)).await;
            let was_woken = watch.is_finished();
            let has_moved = list(connection, route, Sought::Latest).await? > fetched.last_stable_offset;
            let is_trimmed = &*topic_of(connection, &route).name == TRIMMED;
            assert!(has_moved || !was_woken || is_trimmed, "a poll of {route:?} was woken with nothing to read");
            assert!(!has_moved || watch.is_finished() || is_trimmed, "a poll of {route:?} sleeps through a marker");
            connection.world.tally.add("read_committed polls woken", was_woken.into());
        }
        watch.finish();
        if random.one_in(5) {
            repeat_markers(connection, leader, &receive(connection, route, &fetched)?).await?;
        }
    }
    Some(())
}

/// As copies of a coordinator's calls that come very late. They must change nothing.
async fn repeat_markers(connection: &Connection, leader: Route, batches: &[u8]) -> Option<()> {
    let markers = StoredBatches::parse(batches)?.headers().filter_map(|(_, marker)| marker);
    let write = |marker| (leader.replica, MarkerWrite { marker, raises_epoch: false });
    let writes: Vec<_> = markers.filter(|marker| marker.decided_ms.is_some()).map(write).collect();
    connection.world.tally.add("markers sent again", writes.len() as u64);
    let asking = connection
        .ask(leader.place, |shard, reply, now| shard.write_markers(writes, now, |_, outcomes, _| reply.send(outcomes)));
    for code in
        asking.await?.into_iter().filter_map(Result::err).filter(|code| *code != ErrorCode::InvalidProducerEpoch)
    {
        connection.check_refusal(&leader, code);
    }
    Some(())
}

async fn list(connection: &Connection, route: Route, sought: Sought) -> Option<Offset> {
    let queries = vec![OffsetQuery { replica: route.replica, leader_epoch: None, sought, read_committed: true }];
    let asking = connection.ask(route.place, |shard, reply, now| shard.list_offsets(queries, reply, now));
    let listed = asking.await?.remove(0).map_err(|code| connection.check_refusal(&route, code)).ok()?;
    Some(listed.expect("every log has its ends").offset)
}

/// Also gives the offset to go on from.
async fn read(
    connection: &Connection,
    route: Route,
    offset: Offset,
    max_bytes: usize,
    watch: Option<&Arc<Watch>>,
) -> Option<(Fetched, Offset)> {
    let wants = vec![Want { replica: route.replica, offset, max_bytes, leader_epoch: None, last_fetched_epoch: None }];
    let fetch = Fetch { wants, max_bytes, follower_will_do: true, read_committed: true, watch: watch.cloned() };
    let (world, topic) = (&connection.world, &*topic_of(connection, &route).name);
    let fetched = match connection.ask(route.place, |shard, reply, now| shard.fetch(fetch, reply, now)).await?.remove(0)
    {
        Err(ErrorCode::OffsetOutOfRange) if topic == TRIMMED => return None,
        outcome => outcome.map_err(|code| connection.check_refusal(&route, code)).ok()?,
    };
    let bytes = receive(connection, route, &fetched)?;
    let Some(batches) = StoredBatches::parse(&bytes) else {
        assert!(
            bytes.is_empty() && offset >= fetched.last_stable_offset,
            "{route:?} is stuck at {offset}: {fetched:?}"
        );
        return Some((fetched, offset));
    };
    let end = batches.next_offset();
    assert!(offset < end && end <= fetched.last_stable_offset, "{route:?} gave {offset}..{end} with {fetched:?}");
    let overlaps =
        |range: &AbortedRange| range.marker_offset >= offset && Some(range.first_offset) < fetched.records.end_offset;
    let is_tight = fetched.records.end_offset == Some(end) || topic == COMPACTED;
    assert!(
        is_tight && fetched.records.aborted.iter().all(overlaps),
        "{route:?} lists too much for {offset}..{end}: {fetched:?}"
    );
    let shown = filter(batches, &fetched.records.aborted).split_off(&offset);
    let settled =
        world.history.borrow_mut().transactions.note_read((route.partition, topic == COMPACTED), offset..end, &shown);
    world.tally.add("doubts settled by readers", settled);
    world.tally.add("committed records read", shown.len() as u64);
    world.tally.add("aborted ranges read", fetched.records.aborted.len() as u64);
    world.tally.add("read_committed fetches from followers", route.is_follower.into());
    let has_gaps =
        batches.iter().map(|(batch, _)| i64::from(batch.record_count)).sum::<i64>() < end - batches.base_offset();
    world.tally.add("read_committed fetches of compacted batches", has_gaps.into());
    Some((fetched, end))
}

/// `None` if the connection would break.
fn receive(connection: &Connection, route: Route, fetched: &Fetched) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(range) = &fetched.records.file {
        (connection.is_open(route.place) && !range.file.is_retired()).then_some(())?;
        let size_bytes = (range.bytes.end - range.bytes.start) as usize;
        let read = DiskOp::Read { file: range.file.clone(), position: range.bytes.start, size_bytes };
        bytes = connection.world.node(route.place.0.node).disk.run(read).ok()?.bytes.into();
    }
    fetched.records.memory.iter().for_each(|part| bytes.extend_from_slice(part));
    Some(bytes)
}

/// A producer's batches are dropped from the start of its listed transaction until its next abort marker.
fn filter(batches: StoredBatches<'_>, listed: &[AbortedRange]) -> BTreeMap<Offset, Written> {
    let (mut ahead, mut aborting, mut shown) = (listed.to_vec(), BTreeSet::new(), BTreeMap::new());
    for (header, batch) in batches.iter() {
        let begun = ahead.extract_if(.., |range| range.first_offset < header.next_offset());
        aborting.extend(begun.map(|range| range.producer_id));
        if let Some(marker) = Marker::read(&header, batch).filter(|marker| !marker.commits) {
            aborting.remove(&marker.producer_id);
        } else if !header.is_control() && header.producer.is_none_or(|stamp| !aborting.contains(&stamp.id)) {
            for record in wire::read_records(Bytes::copy_from_slice(batch)).expect("the batch is whole") {
                let number = usize::from_be_bytes(*record.value.unwrap().first_chunk().unwrap());
                shown.insert(
                    record.offset,
                    Written { transaction: TransactionNumber(number), key: record.key.unwrap()[0] },
                );
            }
        }
    }
    shown
}

/// An OffsetFetch with `require_stable`. `None` unless it gives an offset, or says that there is none.
async fn check_offset(connection: &Connection, group: &'static str) -> Option<()> {
    let (world, id) = (&connection.world, Some(connection.image.topic(KEPT)?.id));
    let staged = world.history.borrow().transactions.staged_by(group);
    let route = coordinator::of_group(connection, group).await.ok()?;
    let wanted = vec![WantedTopic { name: KEPT.into(), id, partitions: vec![PartitionIndex(0)] }];
    let asking = connection.ask(route.place, move |shard, reply, now| {
        shard.when_confirmed([route.replica], now, move |shard, now| {
            let fetch =
                move |groups: &mut Groups, _| Outcome::answer(reply, groups.fetch_offsets(&group.into(), Some(wanted)));
            shard.coordinate(route.replica, Box::new(fetch), now);
        });
    });
    let topic = Some(asking.await?.remove(0)).filter(|topic| topic.unstable.is_empty())?;
    let found = topic.partitions[0].1.as_ref().map(|committed| TransactionNumber(committed.offset.0 as usize));
    world.history.borrow_mut().transactions.note_stable_offset(group, &staged, found);
    world.tally.add("stable offsets read", found.is_some().into());
    Some(())
}
