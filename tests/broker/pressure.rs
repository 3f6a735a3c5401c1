//! Clients that stall, vanish or ask for too much, against a broker with little memory.

use std::thread;
use std::time::{Duration, Instant};

use kacrab_protocol::generated::{
    DescribeGroupsRequestData, FetchRequestData, JoinGroupRequestData, JoinGroupRequestProtocol,
};

use crate::http::{metric, metric_with};
use crate::offsets::find_coordinator;
use crate::rig::requests::{batch, fetch, produce};
use crate::rig::{Broker, Connection, wait_for, wait_until};

/// Less than the 30 s after which the broker ends a long poll or gives up on a frame.
const SOON: Duration = Duration::from_secs(20);

fn small_broker() -> Broker {
    let mut broker = Broker::prepare();
    broker.set("penstock.shards", 1).set("penstock.memory", "64M").start();
    broker.create_topic("quiet", 1, &[]);
    broker.create_topic("busy", 1, &[("max.message.bytes", "20000000")]);
    broker
}

/// Connections that have each begun a frame.
fn stall(broker: &Broker, count: usize, size_bytes: u32, sent_bytes: usize) -> Vec<Connection> {
    let start = [&size_bytes.to_be_bytes()[..], &vec![0; sent_bytes]].concat();
    let mut connections: Vec<_> = (0..count).map(|_| broker.connect()).collect();
    connections.iter_mut().for_each(|connection| connection.offer_bytes(&start));
    assert!(connections.last_mut().unwrap().stays_silent());
    connections
}

fn long_poll() -> FetchRequestData {
    FetchRequestData { max_wait_ms: 600_000, min_bytes: 1, ..fetch("quiet", &[(0, 0)]) }
}

#[test]
fn hang_up_is_noticed_behind_a_long_poll_and_another_request() {
    let (broker, start) = (small_broker(), Instant::now());
    let mut connection = broker.connect();
    connection.send(&long_poll());
    connection.send(&fetch("quiet", &[(0, 0)]));
    assert!(connection.stays_silent());
    drop(connection);
    wait_until("the connection to end", || metric(&broker, "penstock_connections") == 0);
    assert!(start.elapsed() < SOON);
}

#[test]
fn requests_behind_long_polls_keep_no_memory_from_others() {
    let (broker, large) = (small_broker(), batch(&[vec![0; 1_000_000]]));
    let (mut pollers, start) = ((0..12).map(|_| broker.connect()).collect::<Vec<_>>(), Instant::now());
    for connection in &mut pollers {
        connection.send(&long_poll());
        let frame = connection.frame(&produce("busy", 0, large.clone()));
        connection.offer_bytes(&frame);
    }
    assert!(pollers[11].stays_silent());
    assert_eq!(broker.connect().produce("busy", 0, large), Ok(0));
    assert!(start.elapsed() < SOON);
}

#[test]
fn joins_that_wait_for_a_member_keep_neither_it_nor_writes_out() {
    const JOINS: usize = 40;
    let mut broker = small_broker();
    wait_for("the offsets topic", || find_coordinator(&broker, "g"));
    let join = JoinGroupRequestData {
        group_id: "g".to_owned().into(),
        session_timeout_ms: 300_000,
        rebalance_timeout_ms: 300_000,
        protocol_type: "other".to_owned().into(),
        protocols: vec![JoinGroupRequestProtocol::default().with_name("any".to_owned().into())],
        ..Default::default()
    };
    let mut first = broker.connect();
    let member_id = wait_for("a group", || Some(first.call(&join)).filter(|joined| joined.error_code == 0)).member_id;
    broker.watch_memory();
    let before_bytes = broker.peak_memory_bytes();

    // Together they are nine times the share of whole requests. The group keeps nothing of the padding.
    let padded_join = |_| {
        let mut member = broker.connect();
        let body = [&member.frame(&join)[4..], &vec![0; 1_900_000]].concat();
        member.send_bytes(&[&(body.len() as u32).to_be_bytes(), &body[..]].concat());
        member
    };
    let mut held: Vec<_> = (0..JOINS).map(padded_join).collect();
    wait_until("the joins to be taken", || {
        let describe = DescribeGroupsRequestData { groups: vec![join.group_id.clone()], ..Default::default() };
        first.call(&describe).groups[0].members.len() == JOINS + 1
    });
    wait_until("their memory", || metric_with(&broker, "penstock_budget_used_bytes", "\"requests\"") == 0.0);
    let grown_bytes = broker.peak_memory_bytes() - before_bytes;
    println!("held joins took {} MiB", grown_bytes >> 20);
    assert!(grown_bytes < JOINS * 1_900_000 * 3 / 4);
    assert_eq!(broker.connect().produce("busy", 0, batch(&[vec![0; 1_000_000]])), Ok(0));
    assert!(held[0].stays_silent());

    assert_eq!(first.call(&JoinGroupRequestData { member_id, ..join }).members.len(), JOINS + 1);
    assert!(held.iter_mut().all(|member| member.receive::<JoinGroupRequestData>(1).error_code == 0));
}

#[test]
fn frames_that_are_only_announced_hold_up_no_request_of_any_size() {
    let broker = small_broker();
    let _stalled = [100_000_000, 2_090_000, 500_000, 1000].map(|size_bytes| stall(&broker, 20, size_bytes, 10));
    let start = Instant::now();
    for (offset, size_bytes) in (0..).zip([10, 100_000, 1_000_000, 10_000_000]) {
        assert_eq!(broker.connect().produce("busy", 0, batch(&[vec![0; size_bytes]])), Ok(offset));
    }
    assert!(start.elapsed() < SOON);
}

#[test]
fn unfinished_frames_stay_within_their_share_and_whole_ones_pass_them() {
    let mut broker = small_broker();
    broker.watch_memory();
    let before_bytes = broker.peak_memory_bytes();
    let (stalled, start) = (stall(&broker, 400, 130_000, 129_000), Instant::now());
    assert_eq!(broker.connect().produce("busy", 0, batch(&[vec![0; 10_000]])), Ok(0));
    assert!(broker.peak_memory_bytes() - before_bytes < 32 << 20);
    assert!(start.elapsed() < SOON);
    drop(stalled);
    wait_until("the connections to end", || metric(&broker, "penstock_connections") == 0);
}

#[test]
fn large_frames_that_overfill_their_share_together_all_arrive() {
    let (broker, large) = (small_broker(), batch(&[vec![0; 3_000_000]]));
    thread::scope(|scope| {
        for _ in 0..12 {
            let (mut connection, large) = (broker.connect(), large.clone());
            scope.spawn(move || connection.produce("busy", 0, large).unwrap());
        }
    });
    assert_eq!(broker.connect().produce("busy", 0, batch(&["last"])), Ok(12));
}

#[test]
fn fetch_with_more_partitions_than_the_shard_has_memory_for_closes_its_connection() {
    let broker = small_broker();
    let mut connection = broker.connect();
    connection.send(&fetch("quiet", &vec![(0, 0); 16_384]));
    assert!(connection.gets_closed());
    broker.wait_for_line(&["Fetch", "16384 elements"]);
}
