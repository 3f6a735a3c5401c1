//! A write that its coordinator has vouched for, and that reaches its partition only after the transaction's marker.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use penstock::wire::{BatchBuilder, PartitionIndex, ProducerStamp};

use super::NAMES;
use super::session::{self, Session};
use crate::clients::connection::Connection;
use crate::world::World;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Ample for a check, and for an abort with its marker.
const STEP: Duration = Duration::from_secs(1);

/// In the first protocol, where the marker leaves the epoch as it is. It needs a calm cluster.
pub async fn write_behind_the_marker(world: Rc<World>, topic: &str) {
    let (connection, producer) = loop {
        let connection = Connection::open(&world).await;
        match session::init(&connection, NAMES[0], TIMEOUT, None).await {
            Ok(producer) => break (connection, producer),
            Err(_) => world.sleep(STEP).await,
        }
    };
    let session = Session { name: NAMES[0], adds: false, producer };
    let route = connection.image.topic(topic).and_then(|topic| connection.leader_of(topic, PartitionIndex(0)));
    let route = route.expect("the partition is led");
    let mut builder = BatchBuilder::new(world.now().wall_ms);
    builder.transactional(producer.id, producer.epoch);
    builder.producer(ProducerStamp { id: producer.id, epoch: producer.epoch, first_sequence: 0 });
    builder.push(None, Some(b"late"));
    session.add(&connection, route).await.expect("the transaction begins");
    let writing = session.write(&connection, route, builder.finish().expect("it has a record"), 2 * STEP);
    let aborting = async {
        world.sleep(STEP).await;
        session.end(&connection, false).await.expect("the transaction is aborted")
    };
    let (written, _) = future::zip(writing, aborting).await;
    let is_open = session.is_open(&connection, route).await;
    assert_eq!(is_open, Some(false), "a transaction hangs, after a write that ended with {written:?}");
}
