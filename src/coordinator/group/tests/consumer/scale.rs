use super::rig::*;

#[test]
fn thousand_members_that_join_at_once_cost_a_few_records_each_and_then_none() {
    let mut rig = Rig::for_consumers(&[]);
    let names: Vec<_> = (10..60).map(|id| format!("t{id}")).collect();
    names.iter().for_each(|name| rig.add_partitions(name, 100));
    let mut members: Vec<_> = (0..1000).map(|id| Consumer::new(&id.to_string(), &names)).collect();
    for _ in 0..4 {
        members.iter_mut().for_each(|member| rig.accept(member));
        rig.advance(INTERVAL);
    }
    assert!(members.iter().all(|member| member.assigned.len() == 5));
    assert_eq!(
        members.iter().flat_map(|member| &member.assigned).collect::<std::collections::BTreeSet<_>>().len(),
        5000
    );
    let written = rig.log.len();
    assert!(written < 7 * members.len(), "{written}");
    assert!(members.iter().all(|member| rig.send(&brief(&member.full)).unwrap().assignment.is_none()));
    assert_eq!((rig.log.len(), rig.group().state), (written, ConsumerState::Stable));
}

#[test]
fn patterns_go_through_many_topics_in_steps_and_take_turns() {
    let mut rig = Rig::for_consumers(&[]);
    let mut image = rig.image();
    (100_000..120_000).for_each(|id| drop(image.apply(&more_partitions(&image, &format!("t{id}"), 1))));
    rig.show(image);
    let (mut costly, mut cheap) = (Consumer::matching("a", "(.?){500}[0-4].{5}x"), Consumer::matching("b", "t1..999"));
    rig.accept(&mut costly);
    rig.group_id = "h".into();
    rig.accept(&mut cheap);
    let mut steps = 0;
    while cheap.assigned.is_empty() {
        rig.advance(TICK);
        rig.accept(&mut cheap);
        steps += 1;
        assert!(steps < 20);
    }
    assert!(steps > 3 && cheap.assigned.len() == 20);

    rig.restart();
    let written = rig.log.len();
    rig.accept(&mut cheap);
    assert_eq!((cheap.assigned.len(), rig.log.len()), (20, written));
}
