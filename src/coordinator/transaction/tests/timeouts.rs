use std::time::Duration;

use super::rig::Protocol::{First, Second};
use super::rig::{EXPIRATION, Rig, TIMEOUT, denied};
use crate::coordinator::StateMachine;
use crate::wire::ErrorCode;

const INSTANT: Duration = Duration::from_millis(1);

#[test]
fn timeout_counts_from_the_first_partition_through_a_failover() {
    let (mut rig, producer) = Rig::open();
    rig.wait(TIMEOUT / 2);
    rig.add(producer, [2]).unwrap();
    rig.fail_over();
    rig.wait(TIMEOUT / 2 - INSTANT);
    assert_eq!(rig.state(), "Ongoing");
    rig.wait(INSTANT);
    let markers = rig.write_markers();
    assert_eq!((markers.write.marker.commits, markers.partitions.len()), (false, 3));
}

#[test]
fn jump_of_the_wall_clock_aborts_nothing() {
    let (mut rig, producer) = Rig::open();
    rig.now.wall_ms += 3_600_000;
    rig.add(producer, [2]).unwrap();
    rig.wait(TIMEOUT - INSTANT);
    assert_eq!(rig.state(), "Ongoing");
}

#[test]
fn producer_that_timed_out_cannot_commit_but_can_go_on() {
    let (mut rig, producer) = Rig::open();
    rig.wait(TIMEOUT);
    rig.write_markers();
    assert_eq!(rig.commit(producer, First), denied(ErrorCode::ProducerFenced));
    assert_eq!(rig.commit(producer, Second), denied(ErrorCode::InvalidTxnState));
    assert_eq!([rig.abort(producer, Second), rig.init(Some(producer))], [Ok(producer.next()); 2]);
}

#[test]
fn idle_id_expires_with_a_tombstone_and_starts_afresh() {
    let mut rig = Rig::new();
    let old = rig.init(None).unwrap();
    rig.wait(EXPIRATION - INSTANT);
    rig.fail_over();
    assert_eq!(rig.state(), "Empty");
    rig.wait(INSTANT);
    assert_eq!(rig.log.last().unwrap().1, None);
    rig.fail_over();
    assert_eq!((rig.state(), rig.machine.poll_timeout()), ("unknown", None));
    assert_eq!(rig.add(old, [0]), Err(ErrorCode::InvalidProducerIdMapping));
    assert_ne!(rig.init(Some(old)).unwrap().id, old.id);
}
