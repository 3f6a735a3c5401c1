//! Looks offsets up by time, and asks for the ends of logs.

use penstock::shard::{Listed, OffsetQuery, Sought};
use penstock::wire::Offset;

use super::Habits;
use super::connection::{Connection, Route};
use super::fetching::fetch_one;
use super::trimmer::list_start;
use crate::chance::Chance;

pub async fn run(mut habits: Habits) {
    loop {
        let connection = Connection::open(&habits.world).await;
        if !connection.routes.is_empty() {
            let route = habits.random.pick(&connection.routes);
            let time = Sought::Time(near_some_batch(&mut habits, &route));
            let sought = habits.random.pick(&[
                time,
                time,
                time,
                Sought::MaxTimestamp,
                Sought::Earliest,
                Sought::Latest,
                Sought::Latest,
            ]);
            seek(&connection, route, sought).await;
        }
        habits.rest().await;
    }
}

fn near_some_batch(habits: &mut Habits, route: &Route) -> i64 {
    let mut history = habits.world.history.borrow_mut();
    let log = history.log(route.partition);
    let batch = log.batches_from(Offset(habits.random.i64(0..=log.committed_end().0))).next();
    batch.map_or(habits.world.now().wall_ms, |batch| batch.max_timestamp_ms) + habits.random.i64(-1..=1)
}

async fn seek(connection: &Connection, route: Route, sought: Sought) -> Option<()> {
    if matches!(sought, Sought::Earliest) {
        return list_start(connection, route).await.map(drop);
    }
    let known_start = connection.known_start(&route);
    let acknowledged_end = connection.world.history.borrow_mut().log(route.partition).acknowledged_end();
    let known_end = connection.visible_end(route.partition).max(acknowledged_end);
    let queries =
        vec![OffsetQuery { replica: route.replica, leader_epoch: Some(route.epoch), sought, read_committed: false }];
    let outcome =
        connection.ask(route.place, |shard, reply, now| shard.list_offsets(queries, reply, now)).await?.remove(0);
    let listed = outcome.map_err(|code| connection.check_refusal(&route, code)).ok()?;
    let (offset, found_ms) = (listed.map(|listed| listed.offset), listed.and_then(|listed| listed.timestamp_ms));
    let check_none_from = |time_ms, end| check_no_batch(connection, &route, time_ms, end);
    assert!(offset.is_none_or(|offset| offset >= known_start), "{listed:?} is below the start, {known_start}");
    match sought {
        Sought::Latest => assert!(offset >= Some(known_end), "{route:?} ends at {offset:?}, below {known_end}"),
        Sought::Time(time_ms) => {
            assert!(found_ms.is_none_or(|found_ms| found_ms >= time_ms), "{listed:?} is before {time_ms}");
            check_none_from(time_ms, offset.unwrap_or(known_end));
        }
        Sought::MaxTimestamp => {
            check_none_from(found_ms.map_or(i64::MIN, |found_ms| found_ms + 1), known_end);
            check_none_from(found_ms.unwrap_or(i64::MIN), offset.unwrap_or(known_end));
        }
        Sought::Earliest | Sought::Unread(_) | Sought::Tiered => unreachable!("it is not sought here"),
    }
    check_record(connection, route, listed.filter(|listed| listed.timestamp_ms.is_some())?).await
}

/// No batch before `end` may be from this time or later, unless it may have been deleted.
fn check_no_batch(connection: &Connection, route: &Route, time_ms: i64, end: Offset) {
    let mut history = connection.world.history.borrow_mut();
    let (log, wall_ms) = (history.log(route.partition), connection.world.latest_wall_ms());
    let earlier = log.batches_from(Offset(0)).take_while(|batch| batch.next_offset() <= end);
    let missed = earlier.filter(|batch| batch.max_timestamp_ms >= time_ms).last();
    let missed = missed.filter(|batch| !log.may_start_at(batch.next_offset(), wall_ms));
    assert!(missed.is_none(), "a search of {route:?} for {time_ms} passed over {missed:?}");
}

/// A batch's records share their timestamp, so the one that is found is its first that is not deleted.
async fn check_record(connection: &Connection, route: Route, listed: Listed) -> Option<()> {
    let batch = fetch_one(connection, route, listed.offset, 0).await?.batches[0];
    let offset = if connection.may_start_at(&route, listed.offset) { listed.offset } else { batch.base_offset };
    let timestamp_ms = Some(batch.max_timestamp_ms);
    assert_eq!(listed, Listed { offset, timestamp_ms, leader_epoch: batch.leader_epoch });
    connection.world.tally.count("offsets found by time");
    Some(())
}
