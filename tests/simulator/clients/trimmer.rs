//! Deletes the oldest records of logs, by request and through their topics' retention.

use std::rc::Rc;

use fastrand::Rng;
use penstock::config::Overrides;
use penstock::shard::{Deletion, OffsetQuery, Sought};
use penstock::wire::Offset;

use super::Habits;
use super::connection::{Connection, Route};
use crate::chance::Chance;
use crate::node::Life;
use crate::world::World;

/// For a new topic. Half keep all their records.
pub fn retention(world: &World, random: &mut Rng) -> Overrides {
    let time_ms = if world.is_cluster() { 2000 } else { 50 };
    let choices = [
        ("retention.ms", time_ms),
        ("retention.bytes", random.pick(&[0, 5000, 50_000])),
        ("segment.ms", time_ms / 4),
        ("segment.jitter.ms", time_ms / 8),
    ];
    let chosen = if random.bool() { random.pick_some(&choices, choices.len()) } else { Vec::new() };
    let unlimited = ("retention.ms", -1);
    [unlimited].into_iter().chain(chosen).map(|(name, value)| (name.into(), value.to_string())).collect()
}

pub async fn run(mut habits: Habits) {
    loop {
        let connection = Connection::open(&habits.world).await;
        if !connection.routes.is_empty() {
            let route = habits.random.pick(&connection.routes);
            let end = habits.world.history.borrow_mut().log(route.partition).acknowledged_end();
            delete(&connection, route, end + -(habits.random.magnitude(end.0 as usize) as i64)).await;
        }
        habits.rest().await;
    }
}

async fn delete(connection: &Connection, route: Route, before: Offset) -> Option<()> {
    let known = {
        let mut history = connection.world.history.borrow_mut();
        let start = &mut history.log(route.partition).start;
        start.asked = start.asked.max(before);
        start.known
    };
    let deletions = vec![Deletion { replica: route.replica, before: Some(before) }];
    let asking = connection.ask(route.place, |shard, reply, now| shard.delete_records(deletions, reply, now));
    let start = asking.await?.remove(0).map_err(|code| connection.check_refusal(&route, code)).ok()?;
    note_start(connection, &route, known.max(before), start);
    connection.world.tally.add("deletions of records", (start > known).into());
    Some(())
}

/// Asks a partition's leader where it starts.
pub async fn list_start(connection: &Connection, route: Route) -> Option<Offset> {
    let known = connection.known_start(&route);
    let queries = vec![OffsetQuery {
        replica: route.replica,
        leader_epoch: Some(route.epoch),
        sought: Sought::Earliest,
        read_committed: false,
    }];
    let asking = connection.ask(route.place, |shard, reply, now| shard.list_offsets(queries, reply, now));
    let listed = asking.await?.remove(0).map_err(|code| connection.check_refusal(&route, code)).ok()?;
    let start = listed.expect("every log has a start").offset;
    note_start(connection, &route, known, start);
    Some(start)
}

/// For a cluster at rest, whose logs must then be found to start just there.
pub async fn list_every_start(world: Rc<World>, life: Life) {
    let connection = Connection::through(&world, life);
    for route in &connection.routes {
        list_start(&connection, *route).await.expect("a cluster at rest answers");
    }
}

fn note_start(connection: &Connection, route: &Route, least: Offset, start: Offset) {
    assert!(start >= least, "the start of {route:?} went back from {least} to {start}");
    assert!(connection.may_start_at(route, start), "{route:?} starts at {start} for no reason");
    let mut history = connection.world.history.borrow_mut();
    let known = &mut history.log(route.partition).start;
    connection.world.tally.add("starts moved by retention", (start > known.known.max(known.asked)).into());
    known.known = known.known.max(start);
}
