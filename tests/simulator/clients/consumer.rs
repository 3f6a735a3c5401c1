//! Reads at random offsets within random limits, and waits at the ends of logs.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use penstock::shard::Watch;
use penstock::wire::{BatchHeader, Offset};

use super::Habits;
use super::connection::{Connection, Route};
use super::fetching::{Got, Wish, fetch, fetch_one};
use super::trimmer::list_start;
use crate::chance::Chance;
use crate::world::World;

const MAX_BYTES: usize = 256 << 10;
const LONGEST_WAIT: Duration = Duration::from_millis(10);

pub async fn run(mut habits: Habits) {
    loop {
        let connection = Connection::open(&habits.world).await;
        if !connection.routes.is_empty() {
            let mut routes = habits.random.pick_some(&connection.routes, 5);
            if habits.random.bool() {
                routes
                    .iter_mut()
                    .for_each(|route| *route = any_replica(&mut habits, &connection, *route).unwrap_or(*route));
            }
            let place = routes[0].place;
            routes.retain(|route| route.place == place);
            if habits.random.one_in(3) {
                long_poll(&mut habits, &connection, &routes).await;
            } else {
                let wishes: Vec<_> = routes.iter().map(|route| wish(&mut habits, *route, usize::MAX)).collect();
                fetch(&connection, &wishes, habits.random.magnitude(MAX_BYTES), None).await;
            }
        }
        habits.rest().await;
    }
}

fn any_replica(habits: &mut Habits, connection: &Connection, leader: Route) -> Option<Route> {
    let nodes: Vec<_> = connection.image.assignment(leader.partition.0, leader.partition.1)?.shown().collect();
    connection.route_on(habits.random.pick(&nodes), leader.partition, leader.epoch)
}

/// For an offset that is at most `most_lag` behind the end.
fn wish(habits: &mut Habits, route: Route, most_lag: usize) -> Wish {
    let end = habits.world.history.borrow_mut().log(route.partition).committed_end();
    let start = habits.world.history.borrow_mut().log(route.partition).start.known;
    let (random, most_lag) = (&mut habits.random, most_lag.min((end - start + 1).clamp(0, end.0) as usize));
    let lag = if random.bool() { random.usize(..=most_lag) } else { random.magnitude(most_lag) };
    Wish { route, offset: end + -(lag as i64), max_bytes: random.magnitude(MAX_BYTES) }
}

async fn long_poll(habits: &mut Habits, connection: &Connection, routes: &[Route]) -> Option<()> {
    let wishes: Vec<_> = routes.iter().map(|route| Wish { max_bytes: MAX_BYTES, ..wish(habits, *route, 3) }).collect();
    let min_bytes = 1 + habits.random.magnitude(20_000);
    let watch = Watch::new(min_bytes);
    let all = fetch(connection, &wishes, MAX_BYTES, Some(Arc::clone(&watch))).await?;
    let had_to_wait = !watch.is_finished();
    connection.world.sleep(habits.random.delay(LONGEST_WAIT)).await;

    let mut history = connection.world.history.borrow_mut();
    let mut available_bytes = 0;
    for (wish, got) in wishes.iter().zip(&all) {
        let later = history.log(wish.route.partition).batches_from(end_of(wish.offset, got));
        available_bytes += got.size_bytes() + later.map(|batch| batch.size_bytes).sum::<usize>();
    }
    if available_bytes >= min_bytes && connection.is_open(routes[0].place) && !connection.world.is_cluster() {
        assert!(watch.is_finished(), "{wishes:?} wait for {min_bytes} bytes, though {available_bytes} have committed");
        connection.world.tally.add("watches woken", had_to_wait.into());
    }
    watch.finish();
    Some(())
}

/// Reads every partition from its start to its high watermark, unless the node stops first.
pub async fn read_everything(world: Rc<World>) {
    let connection = Connection::open(&world).await;
    for route in &connection.routes {
        let Some(mut offset) = list_start(&connection, *route).await else { continue };
        let mut goal = None;
        while let Some(got) = fetch_one(&connection, *route, offset, MAX_BYTES).await {
            offset = end_of(offset, &got);
            if offset >= *goal.get_or_insert(got.high_watermark) {
                world.tally.count("logs read whole");
                break;
            }
        }
    }
}

fn end_of(asked: Offset, got: &Got) -> Offset {
    got.batches.last().map_or(asked, BatchHeader::next_offset)
}
