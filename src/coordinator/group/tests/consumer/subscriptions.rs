use super::rig::*;
use crate::coordinator::group::limits::{CONSUMERS_MAX_BYTES, MAX_PATTERNS};

#[test]
fn members_follow_topics_that_come_grow_and_go() {
    for mut member in [Consumer::new("a", &["t3"]), Consumer::matching("a", "t[3-9]")] {
        let mut rig = Rig::for_consumers(&[]);
        assert_eq!(rig.settle([&mut member]), [0]);
        rig.add_partitions("t3", 2);
        assert_eq!(rig.settle([&mut member]), [2]);
        rig.add_partitions("t3", 1);
        rig.restart();
        assert_eq!(rig.settle([&mut member]), [3]);
        rig.change_metadata(removal("t3"));
        assert_eq!(rig.settle([&mut member]), [0]);
    }
}

#[test]
fn restart_and_other_topics_change_nothing_and_write_nothing() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut a, mut b) = (Consumer::new("a", &["t2"]), Consumer::matching("b", "t2+"));
    rig.settle([&mut a, &mut b]);
    let before = (rig.group(), rig.log.len());
    rig.restart();
    rig.add_partitions("t3", 1);
    assert_eq!(rig.settle([&mut a, &mut b]), [2, 2]);
    assert_eq!((rig.group(), rig.log.len()), before);
}

#[test]
fn member_that_unsubscribes_is_told_to_let_go_before_the_next_assignment() {
    let mut rig = Rig::for_consumers(&[]);
    let mut member = Consumer::new("a", &["t2"]);
    rig.accept(&mut member);
    member.full.names = Some(Default::default());
    rig.accept(&mut member);
    assert_eq!((member.assigned.len(), rig.group().state), (0, ConsumerState::Assigning));
}

#[test]
fn empty_pattern_ends_the_subscription_and_a_broken_one_changes_nothing() {
    let mut rig = Rig::for_consumers(&[]);
    assert_eq!(rig.beat(&mut Consumer::matching("a", "(")), Err(ErrorCode::InvalidRegularExpression));
    assert!(rig.log.is_empty() && rig.listed(&[]).is_empty());
    let mut member = Consumer::matching("a", "t.");
    rig.settle([&mut member]);
    member.full.pattern = Some("[".into());
    assert_eq!(rig.beat(&mut member), Err(ErrorCode::InvalidRegularExpression));
    member.full.pattern = None;
    assert_eq!(rig.settle([&mut member]), [4]);
    member.full.pattern = Some("".into());
    assert_eq!(rig.settle([&mut member]), [0]);
}

#[test]
fn group_has_room_for_only_so_many_patterns() {
    let mut rig = Rig::for_consumers(&[]);
    let mut join =
        |id: usize, pattern: usize| rig.beat(&mut Consumer::matching(&id.to_string(), &pattern.to_string())).err();
    assert!((0..MAX_PATTERNS).all(|id| join(id, id).is_none()));
    assert_eq!([join(100, 100), join(101, 0)], [Some(ErrorCode::GroupMaxSizeReached), None]);
}

#[test]
fn group_has_room_for_only_so_many_bytes_of_subscriptions() {
    let mut rig = Rig::for_consumers(&[]);
    let names: Vec<_> = (0..CONSUMERS_MAX_BYTES / 60_000 + 1).map(|number| format!("{number:030000}")).collect();
    let (mut a, mut b) = (Consumer::new("a", &names), Consumer::new("b", &names));
    rig.beat(&mut a).unwrap();
    assert_eq!(rig.beat(&mut b), Err(ErrorCode::GroupMaxSizeReached));
    rig.depart(&a, Intent::Leave);
    rig.beat(&mut b).unwrap();
}
