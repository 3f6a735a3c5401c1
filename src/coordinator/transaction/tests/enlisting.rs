use super::rig::Protocol::{First, Second};
use super::rig::{Rig, answered, denied, enlistment};
use crate::coordinator::Room;
use crate::coordinator::transaction::limits::{MAX_PARTITIONS, OPEN_RESERVE_BYTES, TABLE_MAX_BYTES};
use crate::coordinator::transaction::{Asker, Caller, Effect, Init, Producer};
use crate::peer::{CallId, Incarnation};
use crate::wire::{ErrorCode, NodeId, ProducerId, TopicId};

#[test]
fn verifying_and_adding_again_write_nothing() {
    let (mut rig, producer) = Rig::open();
    let before = rig.log.len();
    let verdicts = answered(rig.begin_enlist(enlistment(producer, false, [1, 2])));
    assert_eq!(verdicts, [Ok(()), Err(ErrorCode::TransactionAbortable)]);
    assert_eq!((rig.add(producer, [1, 0]), rig.log.len()), (Ok(()), before));
}

#[test]
fn late_call_of_either_protocol_opens_no_transaction() {
    for (protocol, code) in [(First, ErrorCode::TransactionAbortable), (Second, ErrorCode::ProducerFenced)] {
        let (mut rig, producer) = Rig::open();
        rig.commit(producer, protocol).unwrap();
        let late = rig.begin_enlist(enlistment(producer, protocol == Second, [0]));
        rig.write_markers();
        assert_eq!((answered(late), rig.state()), (vec![Err(code)], "CompleteCommit"));
    }
}

#[test]
fn stranger_is_told_apart_from_a_fenced_producer() {
    let (mut rig, producer) = Rig::open();
    assert_eq!(rig.add(producer.next(), [0]), Err(ErrorCode::ProducerFenced));
    let stranger = Producer { id: ProducerId(99), ..producer };
    assert_eq!(rig.add(stranger, [0]), Err(ErrorCode::InvalidProducerIdMapping));
    assert_eq!(Rig::new().add(producer, [0]), Err(ErrorCode::InvalidProducerIdMapping));
}

#[test]
fn shard_gets_only_a_successful_add_without_confirmation() {
    let (mut rig, producer) = Rig::open();
    let caller = Caller { node: NodeId(2), call: CallId { incarnation: Incarnation(1), shard: 0, number: 1 } };
    for (from, adds, expected) in [(producer, true, false), (producer, false, true), (producer.next(), true, true)] {
        rig.run(|machine, now| machine.enlist(enlistment(from, adds, [0]), Asker::Shard(caller), now));
        assert!(
            matches!(rig.effects.pop(), Some(Effect::Answer { needs_confirmation, .. }) if needs_confirmation == expected)
        );
    }
}

#[test]
fn transaction_at_its_limit_takes_no_more_partitions_and_can_commit() {
    let (mut rig, producer) = Rig::open();
    assert_eq!(rig.add(producer, 0..MAX_PARTITIONS as i32), Ok(()));
    assert_eq!(rig.add(producer, [0, MAX_PARTITIONS as i32]), Err(ErrorCode::PolicyViolation));
    rig.commit(producer, First).unwrap();
    assert_eq!(rig.write_markers().partitions.len(), MAX_PARTITIONS);
}

#[test]
fn full_table_refuses_new_ids_and_serves_those_that_it_has() {
    const ID_BYTES: usize = 32_000;
    let (mut rig, producer) = Rig::open();
    let mut init = |number: usize| {
        let init = Init { transactional_id: format!("{number:ID_BYTES$}").into(), ..rig.init_request(None) };
        answered(rig.ask(|machine, reply, now| machine.init_producer(init, reply, now)))
    };
    let room = (TABLE_MAX_BYTES - OPEN_RESERVE_BYTES) / ID_BYTES;
    assert!((0..room).all(|number| init(number).is_ok()));
    assert_eq!(init(room), denied(ErrorCode::PolicyViolation));
    assert!(init(0).is_ok());
    assert_eq!(rig.add(producer, 0..1000), Ok(()));
}

#[test]
fn coordinators_share_their_room_and_keep_a_quarter_for_the_ids_that_they_have() {
    let room = Room::new(400 << 10);
    let [mut old, mut greedy] = [Rig::new(), Rig::new()].map(|mut rig| {
        rig.machine.room = room.clone();
        rig
    });
    let init = |rig: &mut Rig, number: usize| {
        let init = Init { transactional_id: number.to_string().into(), ..rig.init_request(None) };
        answered(rig.ask(|machine, reply, now| machine.init_producer(init, reply, now)))
    };
    let producer = old.init(None).unwrap();
    assert!((0..1000).any(|number| init(&mut greedy, number).is_err()));
    assert_eq!(init(&mut old, 0), denied(ErrorCode::PolicyViolation));
    assert_eq!((old.add(producer, 0..700), old.add(producer, 0..900)), (Ok(()), Err(ErrorCode::PolicyViolation)));
    drop(greedy);
    assert!(init(&mut old, 0).is_ok());
}

#[test]
fn markers_name_no_topic_id_once_a_write_has_gone_to_a_new_topic_of_the_same_name() {
    for (protocol, adds) in [(First, false), (Second, true)] {
        let (mut rig, producer) = Rig::open();
        let mut write = enlistment(producer, adds, [0]);
        write.partitions[0].1 = TopicId(78);
        assert_eq!(answered(rig.begin_enlist(write)), [Ok(())]);
        rig.fail_over();
        rig.commit(producer, protocol).unwrap();
        let ids: Vec<_> = rig.write_markers().partitions.iter().map(|addressee| addressee.topic_id).collect();
        assert_eq!(ids, [None, None]);
    }
}
