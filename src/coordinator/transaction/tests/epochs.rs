use super::rig::Protocol::{First, Second};
use super::rig::{Rig, TIMEOUT, answered, denied};
use crate::coordinator::transaction::{Denial, Init, Producer};
use crate::wire::ErrorCode;

const LAST_EPOCH: i16 = i16::MAX - 1;

#[test]
fn second_producer_aborts_the_open_transaction_and_fences_the_first() {
    let (mut rig, zombie) = Rig::open();
    let taking_over = rig.begin_init(None);
    let marker = rig.write_markers().write.marker;
    assert_eq!((marker.commits, marker.producer_epoch), (false, zombie.epoch + 1));
    let heir = answered(taking_over).unwrap();
    assert_eq!(heir, zombie.next().next());
    rig.add(heir, [0]).unwrap();
    let attempts = [rig.commit(zombie, First), rig.abort(zombie, Second), rig.init(Some(zombie))];
    assert_eq!((attempts, rig.state()), ([denied(ErrorCode::ProducerFenced); 3], "Ongoing"));
}

#[test]
fn zombie_one_epoch_behind_is_not_taken_for_a_retry() {
    let mut rig = Rig::new();
    let (zombie, heir) = (rig.init(None).unwrap(), rig.init(None).unwrap());
    rig.add(heir, [0]).unwrap();
    rig.commit(heir, First).unwrap();
    rig.write_markers();
    assert_eq!(rig.commit(zombie, Second), denied(ErrorCode::ProducerFenced));
}

#[test]
fn renewal_aborts_and_may_be_retried_across_a_failover_until_another_producer_comes() {
    let (mut rig, producer) = Rig::open();
    let renewing = rig.begin_init(Some(producer));
    assert!(!rig.write_markers().write.marker.commits);
    assert_eq!(answered(renewing), Ok(producer.next()));
    rig.fail_over();
    assert_eq!(rig.init(Some(producer)), Ok(producer.next()));
    rig.init(None).unwrap();
    assert_eq!(rig.init(Some(producer)), denied(ErrorCode::ProducerFenced));
}

#[test]
fn fresh_id_is_asked_for_only_when_it_is_needed() {
    let mut rig = Rig::new();
    let without = |rig: &mut Rig| {
        let init = Init { fresh_id: None, ..rig.init_request(None) };
        answered(rig.ask(|machine, reply, now| machine.init_producer(init, reply, now)))
    };
    assert_eq!((without(&mut rig), rig.log.len()), (Err(Denial::NeedsFreshId), 0));
    let first = rig.init(None).unwrap();
    assert_eq!(without(&mut rig), Ok(first.next()));
}

#[test]
fn bad_id_or_timeout_is_refused() {
    let mut rig = Rig::new();
    let (long_id, bad_timeout) = ("x".repeat(1 << 15), ErrorCode::InvalidTransactionTimeout);
    for (id, timeout_ms, code) in [
        ("", 1, ErrorCode::InvalidRequest),
        (&long_id, 1, ErrorCode::InvalidRequest),
        ("app", 0, bad_timeout),
        ("app", 900_001, bad_timeout),
    ] {
        let init = Init { transactional_id: id.into(), timeout_ms, ..rig.init_request(None) };
        assert_eq!(answered(rig.ask(|machine, reply, now| machine.init_producer(init, reply, now))), denied(code));
    }
}

#[test]
fn commit_in_the_last_epoch_marks_under_the_old_id_and_goes_on_under_a_new_one() {
    let (mut rig, old) = Rig::open_at(LAST_EPOCH);
    let new = rig.commit(old, Second).unwrap();
    assert!(new.id != old.id && new.epoch == 0);
    rig.fail_over();
    let marker = rig.write_markers().write.marker;
    assert_eq!((marker.producer_id, marker.producer_epoch), (old.id, i16::MAX));
    assert_eq!(rig.commit(old, Second), Ok(new));
    assert_eq!((rig.add(old, [0]), rig.add(new, [0])), (Err(ErrorCode::ProducerFenced), Ok(())));
}

#[test]
fn fencing_epoch_is_never_handed_out() {
    let recoveries: [fn(&mut Rig, Producer) -> _; 3] =
        [|rig, _| rig.init(None), |rig, old| rig.init(Some(old)), |rig, old| rig.abort(old, Second)];
    for recover in recoveries {
        let (mut rig, old) = Rig::open_at(LAST_EPOCH);
        rig.wait(TIMEOUT);
        assert_eq!(rig.write_markers().write.marker.producer_epoch, i16::MAX);
        assert_eq!(rig.add(old.next(), [0]), Err(ErrorCode::ProducerFenced));
        let new = recover(&mut rig, old).unwrap();
        assert!(new.id != old.id && new.epoch == 0);
        assert_eq!(rig.add(new, [0]), Ok(()));
    }
}

#[test]
fn renewal_of_the_last_epoch_may_be_retried() {
    let (mut rig, old) = Rig::open_at(LAST_EPOCH);
    rig.commit(old, First).unwrap();
    rig.write_markers();
    let new = rig.init(Some(old)).unwrap();
    assert!(new.id != old.id && new.epoch == 0);
    assert_eq!(rig.init(Some(old)), Ok(new));
}
