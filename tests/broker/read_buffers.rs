//! The buffers that a connection's requests are read into: who pays for them, and what happens when there are none.

use std::thread;
use std::time::Duration;

use kacrab_protocol::generated::ProduceRequestData;

use crate::http::metric_with;
use crate::memory::{CONNECTION_BYTES, TOPIC, metadata_of, small_broker};
use crate::rig::requests::{batch, produce, produced, values};
use crate::rig::{Broker, numbered, wait_until};

const LARGE_BYTES: usize = 128 << 10;
const SMALL_BYTES: usize = 32 << 10;

#[track_caller]
fn wait_for_buffers_of(broker: &Broker, size_bytes: usize) {
    wait_until(&format!("read buffers of {size_bytes} bytes"), || {
        metric_with(broker, "penstock_budget_used_bytes", "\"arriving\"") as usize == size_bytes
    });
}

#[test]
fn idle_connections_keep_no_buffer() {
    const CLIENTS: usize = 400;
    let broker = small_broker();
    // Each fills most of a buffer, so that one which is kept is resident. Neither stores anything.
    let (write, question) =
        (produce("absent", 0, batch(&[vec![0; 120_000]])), metadata_of((0..4).map(|number| numbered(number, 30_000))));
    let visit = |number: usize| {
        let mut connection = broker.connect();
        match number % 2 {
            0 => assert!(produced(&connection.call(&write)).is_err()),
            _ => assert_eq!(connection.call(&question).topics.len(), 4),
        }
        connection
    };
    let _first = [0, 1].map(visit);
    let before_bytes = broker.peak_memory_bytes();
    let _idle: Vec<_> = (0..CLIENTS).map(visit).collect();
    let each_bytes = (broker.peak_memory_bytes() - before_bytes) / CLIENTS;
    println!("an idle connection took {} KiB", each_bytes >> 10);
    assert!(each_bytes <= CONNECTION_BYTES);
    wait_for_buffers_of(&broker, 0);
}

#[test]
fn small_write_pays_for_its_whole_buffer_until_it_is_answered() {
    let broker = small_broker();
    let mut connection = broker.connect();
    // Its response repeats the names, which is more than the kernel takes.
    let mut blocker = ProduceRequestData { topic_data: Vec::new(), ..produce(TOPIC, 0, batch(&["v"])) };
    blocker.topic_data.extend((0..40).flat_map(|at| produce(&numbered(at, 30_000), 0, batch(&["v"])).topic_data));
    let blocker_id = connection.send(&blocker);
    wait_until("the start of a response", || !connection.stays_silent());
    wait_for_buffers_of(&broker, 0);

    let id = connection.send(&produce(TOPIC, 0, batch(&["small"])));
    wait_until("the write", || values(&broker.connect().fetch(TOPIC, 0, 0)) == ["small"]);
    wait_for_buffers_of(&broker, LARGE_BYTES);

    // The pause has the next length arrive in two pieces. On a slow machine it may not, which changes no result.
    let next = connection.frame(&produce(TOPIC, 0, batch(&["next"])));
    connection.send_bytes(&next[..2]);
    thread::sleep(Duration::from_millis(50));
    connection.send_bytes(&next[2..]);
    wait_until("both writes", || values(&broker.connect().fetch(TOPIC, 0, 0)) == ["small", "next"]);

    connection.receive::<ProduceRequestData>(blocker_id);
    assert_eq!(produced(&connection.receive::<ProduceRequestData>(id)), Ok(0));
    assert_eq!(produced(&connection.receive::<ProduceRequestData>(id + 1)), Ok(1));
    wait_for_buffers_of(&broker, 0);
}

#[test]
fn pipelined_writes_keep_their_order_with_large_buffers_with_small_ones_and_with_none() {
    let broker = small_broker();
    let sizes = [10, 31_000, 200, 33_000, 5000, 130_000, 20, 140_000, 17_000];
    let sent: Vec<_> = sizes.into_iter().cycle().take(27).enumerate().map(|(at, size)| numbered(at, size)).collect();
    // With 64 MiB there are 8 large buffers, and then 16 small ones.
    for (round, (count, held_bytes)) in
        (0..).zip([(0, 0), (8, 8 * LARGE_BYTES), (24, 8 * LARGE_BYTES + 16 * SMALL_BYTES)])
    {
        wait_for_buffers_of(&broker, 0);
        let mut holders: Vec<_> = (0..count).map(|_| broker.connect()).collect();
        holders.iter_mut().for_each(|holder| holder.send_bytes(&[&1000u32.to_be_bytes()[..], &[0; 100]].concat()));
        wait_for_buffers_of(&broker, held_bytes);

        let mut connection = broker.connect();
        let frames: Vec<_> = sent.iter().map(|value| connection.frame(&produce(TOPIC, 0, batch(&[value])))).collect();
        frames.concat().chunks(7001).for_each(|piece| connection.send_bytes(piece));
        for (id, (offset, value)) in (1..).zip((round * sent.len() as i64..).zip(&sent)) {
            assert_eq!(produced(&connection.receive::<ProduceRequestData>(id)), Ok(offset));
            assert_eq!(&values(&broker.connect().fetch(TOPIC, 0, offset))[0], value);
        }
        wait_for_buffers_of(&broker, held_bytes);
    }
}
