use super::rig::*;
use crate::cluster::MetadataRecord;
use crate::config::Assignor;

/// `a` has all four partitions and has just been told to give two to `b`.
fn revoking(rig: &mut Rig) -> (Consumer, Consumer) {
    let (mut a, mut b) = (Consumer::new("a", &["t2"]), Consumer::new("b", &["t2"]));
    rig.settle([&mut a]);
    rig.beat(&mut b).unwrap();
    rig.beat(&mut a).unwrap();
    assert_eq!((a.assigned.len(), b.assigned.len()), (2, 0));
    (a, b)
}

#[test]
fn partition_moves_only_once_its_owner_has_let_go_even_across_a_restart() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut a, mut b) = revoking(&mut rig);
    rig.restart();
    rig.send(&brief(&a.full)).unwrap();
    rig.beat(&mut a).unwrap();
    assert_eq!((rig.beat(&mut b).unwrap().interval, b.assigned.len()), (Duration::from_secs(1), 0));
    assert_eq!(rig.group().state, ConsumerState::Reconciling);
    rig.accept(&mut a);
    assert_eq!((rig.beat(&mut b).unwrap().interval, b.assigned.len()), (Duration::from_secs(5), 2));
    assert!(a.assigned.is_disjoint(&b.assigned));
}

#[test]
fn member_that_does_not_let_go_is_removed_at_its_rebalance_timeout() {
    for restarts in [false, true] {
        let mut rig = Rig::for_consumers(&[]);
        let (mut a, mut b) = revoking(&mut rig);
        if restarts {
            rig.restart();
        }
        for _ in 0..REBALANCE.as_secs() {
            rig.beat(&mut a).unwrap();
            rig.accept(&mut b);
            rig.advance(Duration::from_secs(1));
        }
        assert_eq!(rig.beat(&mut a), Err(ErrorCode::UnknownMemberId));
        assert_eq!(rig.settle([&mut b]), [4]);
    }
}

#[test]
fn silent_member_is_removed_at_the_session_timeout_of_its_group() {
    let mut rig = Rig::for_consumers(&[]);
    let overrides = [("consumer.session.timeout.ms".into(), "50000".into())].into();
    rig.change_metadata(MetadataRecord::GroupReconfigured { group: "g".into(), overrides });
    let (mut a, _) = rig.pair();
    rig.advance(Duration::from_secs(50) - TICK);
    rig.beat(&mut a).unwrap();
    assert_eq!(rig.group().members.len(), 2);
    rig.advance(TICK);
    assert_eq!(rig.settle([&mut a]), [4]);
}

#[test]
fn member_that_missed_replies_is_told_again_unless_it_owns_what_is_not_its_own() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut a, b) = rig.pair();
    rig.depart(&b, Intent::Leave);
    let missed = rig.send(&a.full).unwrap();
    rig.add_partitions("t2", 1);
    rig.advance(INTERVAL);
    assert_eq!(rig.send(&a.full).map(|beat| (beat.epoch, beat.assignment)), Ok((missed.epoch, missed.assignment)));
    for owned in [None, Some(partitions("t2", &[4]))] {
        assert_eq!(rig.send(&Heartbeat { owned, ..a.full.clone() }), Err(ErrorCode::FencedMemberEpoch));
    }
    assert_eq!(rig.settle([&mut a]), [5]);
}

#[test]
fn heartbeat_that_was_overtaken_does_not_count_as_letting_go() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut a, b) = rig.pair();
    let overtaken = a.full.clone();
    rig.depart(&b, Intent::Leave);
    rig.settle([&mut a]);
    let mut c = Consumer::new("c", &["t2"]);
    rig.beat(&mut c).unwrap();
    rig.beat(&mut a).unwrap();
    rig.send(&overtaken).unwrap();
    rig.beat(&mut c).unwrap();
    assert_eq!(c.assigned.len(), 0);
}

#[test]
fn static_member_gets_its_partitions_back_in_a_full_group_and_fences_its_predecessor() {
    let mut rig = Rig::for_consumers(&[("group.consumer.max.size", "2")]);
    let (_, mut old) = rig.pair();
    let (epoch, mut new) = (rig.group().epoch, Consumer::new("c", &["t2"]).instance("pod"));
    assert_eq!(rig.beat(&mut new), Err(ErrorCode::UnreleasedInstanceId));
    rig.depart(&old, Intent::Pause);
    rig.restart();
    assert_eq!(rig.beat(&mut old), Err(ErrorCode::FencedMemberEpoch));
    assert_eq!(rig.beat(&mut Consumer::new("d", &["t2"])), Err(ErrorCode::GroupMaxSizeReached));
    let lost = rig.send(&new.full);
    assert_eq!(rig.beat(&mut new), lost);
    assert_eq!((&new.assigned, rig.group().epoch), (&old.assigned, epoch));
    assert_eq!(rig.beat(&mut old), Err(ErrorCode::FencedInstanceId));
}

#[test]
fn static_member_that_stays_away_is_removed_by_its_session_or_by_an_administrator() {
    for by_administrator in [false, true] {
        let mut rig = Rig::for_consumers(&[]);
        let (mut a, b) = rig.pair();
        rig.depart(&b, Intent::Pause);
        if by_administrator {
            let leaver = Leaver { member_id: None, instance_id: Some("pod".into()), reason: None };
            assert_eq!(rig.remove(&[leaver.clone(), leaver]), [ErrorCode::None, ErrorCode::UnknownMemberId]);
        } else {
            rig.advance(CONSUMER_SESSION - TICK);
            rig.accept(&mut a);
            assert_eq!(a.assigned.len(), 2);
        }
        assert_eq!(rig.settle([&mut a]), [4]);
    }
}

#[test]
fn member_without_an_id_is_given_one() {
    let mut rig = Rig::for_consumers(&[]);
    let nameless = Heartbeat { member_id: None, ..join_request("", &["t2"]) };
    let ids = [(); 2].map(|()| rig.send(&nameless).unwrap().member_id);
    assert!(ids[0] != ids[1] && ids[0].as_str().len() == 22);
}

#[test]
fn assignor_that_most_members_ask_for_takes_over() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut a, mut b) = rig.pair();
    assert_eq!((rig.group().assignor, &b.assigned), (Assignor::Uniform, &partitions("t2", &[2, 3])));
    a.full.assignor = Some(Assignor::Range);
    rig.settle([&mut a, &mut b]);
    assert_eq!((rig.group().assignor, &b.assigned), (Assignor::Range, &partitions("t2", &[0, 1])));
}
