//! A Produce request's own timeout.

use kacrab_protocol::generated::ProduceRequestData;
use penstock::wire::{ErrorCode, ProducerId, ProducerStamp};
use rustix::process::Signal;

use crate::configs::alter;
use crate::rig::requests::{produce, produced, stamped_batch, values};
use crate::rig::{Cluster, wait_for};

#[test]
fn write_that_outlasts_its_timeout_is_answered_so_and_its_retry_is_stored_once() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic("slow", 1, 3);
    let leader = cluster.settled("slow")[0].leader_id;
    let (mut connection, follower) = (cluster.node(leader).connect(), leader % 3 + 1);
    alter(&mut connection, (2, "slow"), &[("min.insync.replicas", Some("3"))]).unwrap();
    let write = |first_sequence, value, timeout_ms| {
        let batch = stamped_batch(ProducerStamp { id: ProducerId(7), epoch: 0, first_sequence }, &[value]);
        ProduceRequestData { timeout_ms, ..produce("slow", 0, batch) }
    };
    // It leaves the connection's timer set for much later.
    assert_eq!(produced(&connection.call(&write(0, "first", 600_000))), Ok(0));

    // Its silence takes five seconds to notice, and until then the write waits for it.
    cluster.node(follower).signal(Signal::STOP);
    let response = connection.call(&write(1, "second", 0));
    cluster.node(follower).signal(Signal::CONT);
    assert_eq!(produced(&response), Err(ErrorCode::RequestTimedOut));
    let message = response.responses[0].partition_responses[0].error_message.as_ref().unwrap();
    assert!(message.as_str().contains("request's timeout"), "{message}");

    assert_eq!(wait_for("the retry", || produced(&connection.call(&write(1, "second", 600_000))).ok()), 1);
    assert_eq!(values(&connection.fetch("slow", 0, 0)), ["first", "second"]);
}
