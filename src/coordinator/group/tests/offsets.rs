use super::rig::*;

fn wanted(name: &str, id: Option<TopicId>, partitions: &[i32]) -> Option<Vec<WantedTopic>> {
    let partitions = partitions.iter().copied().map(PartitionIndex).collect();
    Some(vec![WantedTopic { name: name.into(), id, partitions }])
}

fn delete(rig: &mut Rig, topics: &[&str]) -> PartitionCodes {
    let partitions = topics.iter().map(|&topic| (topic.into(), PartitionIndex(0))).collect();
    ready(rig.ask(|groups, group_id, _, reply| groups.delete_offsets(group_id, partitions, reply)))
}

#[test]
fn fetch_answers_each_wanted_partition_once_and_only_for_the_same_topic() {
    let mut rig = Rig::new();
    rig.commit_as(Claim::default(), 5);
    let offsets = |wanted| -> Vec<_> {
        let partitions = rig.groups.fetch_offsets(&rig.group_id, wanted).remove(0).partitions;
        partitions.into_iter().map(|(index, found)| (index.0, found.map(|found| found.offset.0))).collect()
    };
    assert_eq!(offsets(wanted("t", None, &[1, 0, 0])), [(1, None), (0, Some(5))]);
    assert_eq!(offsets(wanted("t", Some(TopicId(1)), &[0])), [(0, Some(5))]);
    assert_eq!(offsets(wanted("t", Some(TopicId(9)), &[0])), [(0, None)]);
    assert_eq!(rig.groups.fetch_offsets(&"other".into(), None), []);
}

#[test]
fn oversized_metadata_fails_its_partition_alone() {
    let mut rig = Rig::with(|config| config.offset_metadata_max_bytes = 3);
    let commits =
        [(0, "abcd"), (1, "äöü")].map(|(index, text)| Commit { metadata: text.into(), ..commit("t", index, 5) });
    let codes = rig.commit(Claim::default(), commits.into());
    assert_eq!(codes, Ok(vec![ErrorCode::OffsetMetadataTooLarge, ErrorCode::None]));
    assert_eq!(rig.committed(), ["t/1=5"]);
}

#[test]
fn live_group_takes_commits_only_from_its_current_members() {
    let mut rig = Rig::new();
    let [mut first] = rig.form([Client::new()]);
    let stale = first.claim();
    assert_eq!(rig.commit_as(first.claim(), 1), ErrorCode::None);
    assert_eq!(rig.commit_as(Claim::default(), 90), ErrorCode::UnknownMemberId);
    assert_eq!(rig.commit_as(Claim { generation: None, ..first.claim() }, 91), ErrorCode::IllegalGeneration);

    let _held = rig.start_join(&mut Client::new());
    assert_eq!(rig.commit_as(first.claim(), 2), ErrorCode::None);
    rig.join(&mut first);
    assert_eq!(rig.commit_as(first.claim(), 92), ErrorCode::RebalanceInProgress);
    rig.assignment(&first).unwrap();
    assert_eq!(rig.commit_as(stale, 93), ErrorCode::IllegalGeneration);
    assert_eq!(rig.committed(), ["t/0=2"]);
}

#[test]
fn commit_with_a_generation_does_not_create_its_group() {
    let mut rig = Rig::new();
    let claim = Claim { generation: Some(Generation(1)), ..Claim::default() };
    assert_eq!(rig.commit_as(claim, 1), ErrorCode::GroupIdNotFound);
    assert_eq!(rig.describe(), None);
}

#[test]
fn commit_counts_as_a_heartbeat() {
    let mut rig = Rig::new();
    let [client] = rig.form([Client::new()]);
    rig.advance(SESSION - TICK);
    rig.commit_as(client.claim(), 1);
    rig.advance(SESSION - TICK);
    assert_eq!(rig.heartbeat(&client), Ok(()));
}

#[test]
fn commit_with_its_own_retention_reads_the_same_after_a_restart() {
    let mut rig = Rig::new();
    rig.advance(TICK);
    let request = CommitRequest {
        kind: CommitKind::BeforeEpochs,
        claim: Claim::default(),
        retention_ms: Some(500),
        commits: vec![commit("t", 0, 1)],
    };
    ready(rig.ask(|groups, group_id, now, reply| groups.commit_offsets(group_id, request, now, reply))).unwrap();
    let before = rig.groups.fetch_offsets(&rig.group_id, None);
    assert_eq!(before[0].partitions[0].1.as_ref().unwrap().expires_at_ms, Some(501));
    rig.restart();
    assert_eq!(rig.groups.fetch_offsets(&rig.group_id, None), before);
}

#[test]
fn deletion_spares_the_topics_that_members_subscribe_to() {
    let mut rig = Rig::new();
    assert_eq!(delete(&mut rig, &["read"]), Err(ErrorCode::GroupIdNotFound));
    rig.commit(Claim::default(), vec![commit("read", 0, 1), commit("old", 0, 2), commit("old", 1, 3)]).unwrap();
    // Version 99, one topic, no user data, and fields from the future.
    let [client] = rig.form([Client::new().with_metadata(&b"\0\x63\0\0\0\x01\0\x04read\xff\xff\xff\xffmore"[..])]);
    assert_eq!(delete(&mut rig, &["read", "old"]), Ok(vec![ErrorCode::GroupSubscribedToTopic, ErrorCode::None]));
    assert_eq!(rig.committed(), ["old/1=3", "read/0=1"]);
    rig.leave(&client);
    assert_eq!(delete(&mut rig, &["read"]), Ok(vec![ErrorCode::None]));
    assert_eq!(rig.committed(), ["old/1=3"]);
}

#[test]
fn deletion_is_refused_while_the_subscriptions_cannot_be_read() {
    let mut rig = Rig::new();
    let [garbled] = rig.form([Client::new()]);
    assert_eq!(delete(&mut rig, &["t"]), Ok(vec![ErrorCode::GroupSubscribedToTopic]));
    rig.leave(&garbled);
    let mut worker = Client::new();
    worker.request.protocol_type = "connect".into();
    rig.form([worker]);
    assert_eq!(delete(&mut rig, &["t"]), Err(ErrorCode::NonEmptyGroup));
}

#[test]
fn deleted_topic_is_forgotten_in_every_group_and_its_namesake_is_not() {
    let mut rig = Rig::new();
    let namesake = Commit { topic_id: TopicId(9), ..commit("t", 1, 2) };
    for group_id in ["a", "b"] {
        rig.group_id = group_id.into();
        rig.commit(Claim::default(), vec![commit("t", 0, 1), namesake.clone(), commit("u", 0, 3)]).unwrap();
    }
    let outcome = rig.groups.forget_topics(&[("t".into(), Some(TopicId(1)))].into());
    rig.apply(outcome);
    rig.restart();
    for group_id in ["a", "b"] {
        rig.group_id = group_id.into();
        assert_eq!(rig.committed(), ["t/1=2", "u/0=3"]);
    }
}
