use std::time::Duration;

use super::rig::Protocol::{First, Second};
use super::rig::{ORDERS, Rig, answered, denied, enlistment};
use crate::coordinator::transaction::Addressee;
use crate::coordinator::transaction::limits::{MARKERS_MAX_WAIT, MAX_WAITING};
use crate::wire::{ErrorCode, PartitionIndex};

#[test]
fn decision_marks_every_partition_and_only_the_second_protocol_raises_the_epoch() {
    for (protocol, commits, state) in [(First, true, "CompleteCommit"), (Second, false, "CompleteAbort")] {
        let (mut rig, producer) = Rig::open();
        let next = answered(rig.begin_end(producer, protocol, commits)).unwrap();
        assert_eq!(next, if protocol == First { producer } else { producer.next() });
        let markers = rig.write_markers();
        let addressee = |partition| Addressee { topic: "orders".into(), topic_id: Some(ORDERS), partition };
        assert_eq!(markers.partitions, [0, 1].map(PartitionIndex).map(addressee));
        let (marker, raises_epoch) = (markers.write.marker, markers.write.raises_epoch);
        assert_eq!((marker.commits, marker.producer_epoch, raises_epoch), (commits, next.epoch, protocol == Second));
        rig.wait(Duration::from_secs(1));
        assert_eq!((rig.state(), rig.machine.describe("app").unwrap().topics), (state, vec![]));
    }
}

#[test]
fn retry_gets_the_same_answer_and_cannot_change_the_outcome_even_after_a_failover() {
    for protocol in [First, Second] {
        let (mut rig, producer) = Rig::open();
        let next = rig.commit(producer, protocol);
        let (retry, regret) = (rig.begin_end(producer, protocol, true), rig.begin_end(producer, protocol, false));
        rig.write_markers();
        assert_eq!((answered(retry), answered(regret)), (next, denied(ErrorCode::InvalidTxnState)));
        rig.fail_over();
        let before = rig.batch_count;
        assert_eq!(rig.commit(producer, protocol), next);
        assert_eq!(rig.effects, []);
        assert_eq!(rig.batch_count, before + 1, "a deposed coordinator must not be able to give this answer");
    }
}

#[test]
fn only_the_second_protocol_may_abort_nothing_and_neither_may_commit_it() {
    let mut rig = Rig::new();
    let producer = rig.init(None).unwrap();
    let refused = [rig.commit(producer, First), rig.commit(producer, Second), rig.abort(producer, First)];
    assert_eq!(refused, [denied(ErrorCode::InvalidTxnState); 3]);
    assert_eq!(rig.abort(producer, Second), Ok(producer.next()));
    assert_eq!(rig.write_markers().partitions, []);
}

#[test]
fn next_coordinator_sends_the_same_markers_in_its_own_epoch() {
    let (mut rig, producer) = Rig::open();
    rig.commit(producer, First).unwrap();
    let mut expected = rig.write_markers();
    rig.now = rig.now + Duration::from_secs(3600);
    rig.fail_over();
    expected.write.marker.coordinator_epoch += 1;
    assert_eq!(rig.write_markers(), expected);
}

#[test]
fn time_of_decision_rises_while_the_clock_stands_or_falls() {
    let (mut rig, producer) = Rig::open();
    let mut times = Vec::new();
    for jump_ms in [0, 0, -5000, 0] {
        rig.now.wall_ms += jump_ms;
        rig.commit(producer, First).unwrap();
        times.push(rig.write_markers().write.marker.decided_ms.unwrap());
        rig.add(producer, [0]).unwrap();
        rig.fail_over();
    }
    assert!(times.is_sorted_by(|earlier, later| earlier < later), "{times:?}");
}

#[test]
fn next_transaction_opens_in_the_batch_that_completes_the_last_whichever_comes_first() {
    for markers_come_first in [false, true] {
        let (mut rig, producer) = Rig::open();
        let next = rig.commit(producer, Second).unwrap();
        let before = rig.batch_count;
        markers_come_first.then(|| rig.write_markers());
        let mut adding = rig.begin_enlist(enlistment(next, true, [2]));
        if !markers_come_first {
            assert_eq!(adding.try_recv(), Ok(None));
            rig.write_markers();
        }
        assert_eq!((answered(adding), rig.batch_count - before), (vec![Ok(())], 1));
        assert_eq!(rig.machine.describe("app").unwrap().topics, [("orders".into(), vec![PartitionIndex(2)])]);
    }
}

#[test]
fn wait_for_markers_is_bounded_in_time_and_in_number() {
    let (mut rig, producer) = Rig::open();
    rig.commit(producer, First).unwrap();
    let waiting: Vec<_> = (0..MAX_WAITING).map(|_| rig.begin_enlist(enlistment(producer, true, [0]))).collect();
    assert_eq!(rig.add(producer, [0]), Err(ErrorCode::ConcurrentTransactions));
    rig.wait(MARKERS_MAX_WAIT);
    assert!(waiting.into_iter().all(|answer| answered(answer) == [Err(ErrorCode::ConcurrentTransactions)]));
    rig.wait(Duration::from_secs(3600));
    assert_eq!(rig.state(), "PrepareCommit");
    rig.write_markers();
    assert_eq!(rig.add(producer, [0]), Ok(()));
}
