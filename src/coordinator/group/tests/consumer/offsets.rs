use super::rig::*;

fn commit_as(rig: &mut Rig, kind: CommitKind, claim: Claim, partition: i32) -> ErrorCode {
    let request = CommitRequest { kind, claim, retention_ms: None, commits: vec![commit("t2", partition, 1)] };
    let codes = ready(rig.ask(|groups, group_id, now, reply| groups.commit_offsets(group_id, request, now, reply)));
    codes.map_or_else(|code| code, |codes| codes[0])
}

#[test]
fn older_epoch_commits_only_for_partitions_that_the_member_has_had_since() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut a, b) = rig.pair();
    let older = a.claim();
    rig.depart(&b, Intent::Leave);
    rig.settle([&mut a]);
    rig.restart();
    for kind in [CommitKind::Plain, CommitKind::Transactional] {
        assert_eq!(commit_as(&mut rig, kind, older.clone(), 0), ErrorCode::None);
        assert_eq!(commit_as(&mut rig, kind, older.clone(), 3), ErrorCode::StaleMemberEpoch);
        assert_eq!(commit_as(&mut rig, kind, a.claim(), 3), ErrorCode::None);
        assert_eq!(commit_as(&mut rig, kind, b.claim(), 3), ErrorCode::UnknownMemberId);
        let future = Claim { generation: Some(Generation(99)), ..a.claim() };
        assert_eq!(commit_as(&mut rig, kind, future, 0), ErrorCode::StaleMemberEpoch);
    }
    assert_eq!(commit_as(&mut rig, CommitKind::BeforeEpochs, a.claim(), 0), ErrorCode::UnsupportedVersion);
    let fetches = [older, a.claim(), Claim::default()].map(|claim| rig.groups.admit_fetch(&rig.group_id, &claim));
    assert_eq!(fetches, [Err(ErrorCode::StaleMemberEpoch), Ok(()), Ok(())]);
}

#[test]
fn outsider_commits_only_in_a_transaction_or_once_the_group_is_empty() {
    let mut rig = Rig::for_consumers(&[]);
    rig.pair();
    assert_eq!(commit_as(&mut rig, CommitKind::Plain, Claim::default(), 0), ErrorCode::UnknownMemberId);
    assert_eq!(commit_as(&mut rig, CommitKind::Transactional, Claim::default(), 0), ErrorCode::None);
    rig.advance(CONSUMER_SESSION);
    assert_eq!(commit_as(&mut rig, CommitKind::Plain, Claim::default(), 0), ErrorCode::None);
    assert_eq!(rig.listed(&[]), [("consumer", "Empty")]);
}

#[test]
fn offsets_of_a_topic_that_a_pattern_matches_cannot_be_deleted() {
    let mut rig = Rig::for_consumers(&[]);
    rig.settle([&mut Consumer::matching("a", "t2")]);
    let both = vec![("t2".into(), PartitionIndex(0)), ("t3".into(), PartitionIndex(0))];
    let codes = ready(rig.ask(|groups, group_id, _, reply| groups.delete_offsets(group_id, both, reply)));
    assert_eq!(codes, Ok(vec![ErrorCode::GroupSubscribedToTopic, ErrorCode::None]));
}

#[test]
fn empty_group_goes_with_its_offsets_on_request_or_a_retention_after_its_last_member() {
    for on_request in [true, false] {
        let mut rig = Rig::for_consumers(&[]);
        let delete = |rig: &mut Rig| ready(rig.ask(|groups, group_id, now, reply| groups.delete(group_id, now, reply)));
        let (a, _) = rig.pair();
        commit_as(&mut rig, CommitKind::Plain, a.claim(), 0);
        assert_eq!(delete(&mut rig), Err(ErrorCode::NonEmptyGroup));
        rig.advance(CONSUMER_SESSION);
        rig.advance(rig.config.offsets_retention - rig.config.offsets_retention_check_interval - TICK);
        rig.restart();
        rig.advance(rig.config.offsets_retention_check_interval);
        assert_eq!(rig.committed(), ["t2/0=1"]);
        match on_request {
            true => assert_eq!(delete(&mut rig), Ok(())),
            false => rig.advance(rig.config.offsets_retention_check_interval),
        }
        assert!(rig.listed(&[]).is_empty() && rig.committed().is_empty());
        let last: std::collections::BTreeMap<_, _> = rig.log.iter().cloned().collect();
        assert!(last.values().all(Option::is_none));
    }
}

#[test]
fn deleted_group_stays_deleted_when_compaction_has_left_its_offset_first() {
    let mut rig = Rig::for_consumers(&[]);
    let mut member = Consumer::new("a", &["t2"]);
    rig.accept(&mut member);
    let superseded = rig.log.len();
    assert_eq!(rig.commit_as(member.claim(), 7), ErrorCode::None);
    rig.depart(&member, Intent::Leave);
    ready(rig.ask(|groups, group_id, now, reply| groups.delete(group_id, now, reply))).unwrap();
    rig.log.drain(..superseded);
    rig.restart();
    assert_eq!(rig.listed(&[]), []);
}
