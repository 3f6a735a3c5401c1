//! Touches every part of a node whose disk is damaged. Any answer will do, so long as one comes.

use std::rc::Rc;

use fastrand::Rng;
use penstock::shard::{Append, Fetch, OffsetQuery, Produce, Sought, Want};
use penstock::wire::Offset;

use super::batches::Sizes;
use super::connection::{Connection, Route};
use crate::chance::Chance;
use crate::world::World;

const READS_PER_PARTITION: usize = 8;

pub async fn probe(world: Rc<World>, mut random: Rng) {
    let connection = Connection::open(&world).await;
    for route in &connection.routes {
        let batch = Sizes::random(&mut random).batch(b"probe", None, world.now().wall_ms, &mut random);
        let appends = vec![Append { replica: route.replica, batch, after_refusal: None, pass: Default::default() }];
        let produce = Produce { connection: connection.id, acks_all: true, appends };
        connection.ask(route.place, |shard, reply, now| shard.produce(produce, reply, now)).await;
        for _ in 0..READS_PER_PARTITION {
            read(&connection, route, &mut random).await;
        }
    }
}

async fn read(connection: &Connection, route: &Route, random: &mut Rng) {
    let (replica, max_bytes) = (route.replica, random.magnitude(1 << 20));
    let (offset, time_ms) = {
        let mut history = connection.world.history.borrow_mut();
        let log = history.log(route.partition);
        let offset = Offset(random.magnitude(log.committed_end().0 as usize) as i64);
        (offset, log.batch_holding(offset).map_or(0, |batch| batch.max_timestamp_ms))
    };
    let wants = vec![Want { replica, offset, max_bytes, leader_epoch: None, last_fetched_epoch: None }];
    let fetch = Fetch { wants, max_bytes, follower_will_do: false, read_committed: false, watch: None };
    let fetched = connection.ask(route.place, |shard, reply, now| shard.fetch(fetch, reply, now)).await;
    connection.world.tally.add("reads refused for damage", fetched.is_some_and(|all| all[0].is_err()).into());
    let queries =
        vec![OffsetQuery { replica, leader_epoch: None, sought: Sought::Time(time_ms), read_committed: false }];
    connection.ask(route.place, |shard, reply, now| shard.list_offsets(queries, reply, now)).await;
}
