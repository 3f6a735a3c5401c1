use super::*;
use crate::cluster::{METADATA_TOPIC, OFFSETS_TOPIC};
use crate::wire::TopicId;

fn offsets_topic() -> NewTopic {
    let config = BrokerConfig::from_pairs(&[("offsets.topic.replication.factor", "3")]).unwrap();
    NewTopic::on_first_use(&config, OFFSETS_TOPIC.into())
}

pub(super) fn codes<T>(results: Vec<Result<T, Refusal>>) -> Vec<Option<ErrorCode>> {
    results.into_iter().map(|result| result.err().map(|refusal| refusal.code)).collect()
}

#[test]
fn topics_of_one_request_succeed_or_fail_on_their_own() {
    let mut rig = Rig::with_brokers(1);
    rig.create(spread("old.one", 1, 1)).unwrap();
    let overrides = Overrides::from([("retention.ms".into(), "soon".into())]);
    let (topics, wanted): (Vec<_>, Vec<_>) = [
        (spread("new.one", 2, 1), None),
        (spread("old.one", 1, 1), Some(ErrorCode::TopicAlreadyExists)),
        (spread("old_one", 1, 1), Some(ErrorCode::InvalidTopicException)),
        (spread("new_one", 1, 1), Some(ErrorCode::InvalidTopicException)),
        (spread("__consumer.offsets", 1, 1), Some(ErrorCode::InvalidTopicException)),
        (spread("a/b", 1, 1), Some(ErrorCode::InvalidTopicException)),
        (spread(METADATA_TOPIC, 1, 1), Some(ErrorCode::InvalidRequest)),
        (spread("a", 0, 1), Some(ErrorCode::InvalidPartitions)),
        (spread("b", -2, 1), Some(ErrorCode::InvalidPartitions)),
        (spread("c", 1, 0), Some(ErrorCode::InvalidReplicationFactor)),
        (spread("d", 1, 2), Some(ErrorCode::InvalidReplicationFactor)),
        (NewTopic { overrides, ..spread("e", 1, 1) }, Some(ErrorCode::InvalidConfig)),
    ]
    .into_iter()
    .unzip();
    assert_eq!(codes(rig.ask(CreateTopics { topics, is_dry_run: false })), wanted);
    assert_eq!(rig.controller.image.partition_count(), 3);
}

#[test]
fn removal_frees_a_name_and_its_look_alikes() {
    let mut rig = Rig::with_brokers(1);
    let created = rig.create(spread("a.b", 1, 1)).unwrap();
    assert_eq!(rig.remove("a.b").unwrap().id, created.id);
    assert_eq!(rig.remove("a.b"), Err(ErrorCode::UnknownTopicOrPartition));
    assert!(rig.create(spread("a_b", 1, 1)).is_ok());
}

#[test]
fn topic_meant_by_name_and_by_id_is_kept() {
    let mut rig = Rig::with_brokers(1);
    let (a, b) = (rig.create(spread("a", 1, 1)).unwrap().id, rig.create(spread("b", 1, 1)).unwrap().id);
    let references = [TopicRef::Name("a".into()), TopicRef::Id(a), TopicRef::Id(b), TopicRef::Id(TopicId(9))];
    let twice = Some(ErrorCode::InvalidRequest);
    let results = rig.ask(RemoveTopics(references.into()));
    assert_eq!(codes(results), [twice, twice, None, Some(ErrorCode::UnknownTopicId)]);
    assert_eq!(rig.controller.image.topics().map(|topic| topic.id).collect::<Vec<_>>(), [a]);
}

#[test]
fn dry_run_creates_nothing() {
    let mut rig = Rig::with_brokers(1);
    let results = rig.ask(CreateTopics { topics: vec![spread("a", 3, 1)], is_dry_run: true });
    assert_eq!(only(results).unwrap().partitions, 3);
    assert!(rig.create(spread("a", 1, 1)).is_ok());
}

#[test]
fn partitions_are_dealt_round_the_brokers_across_topics() {
    let mut rig = Rig::with_brokers(3);
    rig.create(spread("a", 2, 2)).unwrap();
    rig.create(spread("b", 1, 1)).unwrap();
    rig.grow("a", 4, None).unwrap();
    assert_eq!(rig.placed("a"), [[1, 2], [2, 3], [1, 3], [2, 1]]);
    assert_eq!(rig.placed("b"), [[3]]);
}

#[test]
fn assignment_is_followed() {
    let mut rig = Rig::with_brokers(3);
    rig.create(assigned(&[(1, &[1, 3]), (0, &[3, 2])])).unwrap();
    rig.grow("a", 3, Some(&[&[2, 1]])).unwrap();
    assert_eq!(rig.placed("a"), [[3, 2], [1, 3], [2, 1]]);
}

#[test]
fn assignment_that_cannot_be_followed_is_refused() {
    let bad: [&[(i32, &[i32])]; 6] =
        [&[(0, &[])], &[(0, &[4])], &[(0, &[1, 1])], &[(1, &[1])], &[(0, &[1]), (0, &[2])], &[(0, &[1]), (1, &[1, 2])]];
    for lists in bad {
        assert_eq!(Rig::with_brokers(3).create(assigned(lists)), Err(ErrorCode::InvalidReplicaAssignment), "{lists:?}");
    }
}

#[test]
fn topic_only_grows_and_keeps_its_replication_factor() {
    let mut rig = Rig::with_brokers(2);
    rig.create(spread("a", 2, 1)).unwrap();
    for count in [i32::MIN, 1, 2] {
        assert_eq!(rig.grow("a", count, None), Err(ErrorCode::InvalidPartitions));
    }
    assert_eq!(rig.grow("b", 3, None), Err(ErrorCode::UnknownTopicOrPartition));
    assert_eq!(rig.grow("a", 4, Some(&[&[1]])), Err(ErrorCode::InvalidReplicaAssignment));
    assert_eq!(rig.grow("a", 3, Some(&[&[1, 2]])), Err(ErrorCode::InvalidReplicaAssignment));
}

#[test]
fn request_that_is_too_large_is_refused_whole() {
    let mut rig = Rig::with_brokers(1);
    for count in [5001, i32::MAX] {
        let results =
            rig.ask(CreateTopics { topics: vec![spread("a", count, 1), spread("b", 5000, 1)], is_dry_run: false });
        assert_eq!(codes(results), [Some(ErrorCode::PolicyViolation); 2]);
    }
    rig.create(spread("a", 1, 1)).unwrap();
    assert_eq!(rig.grow("a", 10_002, None), Err(ErrorCode::PolicyViolation));
}

#[test]
fn longest_name_takes_only_the_partitions_whose_folders_can_be_named() {
    let (mut rig, name) = (Rig::with_brokers(1), "x".repeat(249));
    rig.create(spread(&name, 10_000, 1)).unwrap();
    for count in (20_000..=100_000).step_by(10_000) {
        rig.grow(&name, count, None).unwrap();
    }
    assert_eq!(rig.grow(&name, 100_001, None), Err(ErrorCode::InvalidPartitions));
}

#[test]
fn full_cluster_takes_only_the_offsets_topic_until_room_is_made() {
    let mut rig = Rig::with_brokers(1);
    for index in 0..CLUSTER_MAX_PARTITIONS / REQUEST_MAX_PARTITIONS {
        rig.create(spread(&format!("t{index}"), REQUEST_MAX_PARTITIONS as i32, 1)).unwrap();
    }
    assert_eq!(rig.create(spread("a", 1, 1)), Err(ErrorCode::PolicyViolation));
    assert_eq!(rig.grow("t0", 10_001, None), Err(ErrorCode::PolicyViolation));
    rig.create(offsets_topic()).unwrap();
    rig.remove("t0").unwrap();
    rig.create(spread("a", 1, 1)).unwrap();
}

#[test]
fn offsets_topic_is_compacted_fits_the_cluster_and_never_grows() {
    for (brokers, replication_factor) in [(1, 1), (5, 3)] {
        let mut rig = Rig::with_brokers(brokers);
        let created = rig.create(offsets_topic()).unwrap();
        assert_eq!((created.partitions, created.replication_factor), (50, replication_factor));
        assert_eq!(rig.controller.image.topic(OFFSETS_TOPIC).unwrap().overrides["cleanup.policy"], "compact");
        assert_eq!(rig.grow(OFFSETS_TOPIC, 51, None), Err(ErrorCode::InvalidRequest));
    }
}

#[test]
fn offsets_topic_waits_for_enough_live_brokers_unless_the_cluster_is_one_node() {
    let mut one_of_three = Rig::founded(&[1, 2, 3]);
    one_of_three.register(node(1)).unwrap();
    let mut one_down = Rig::with_brokers(3);
    one_down.set_live(&[1, 2]);
    for mut rig in [one_of_three, one_down, Rig::with_brokers(2)] {
        assert_eq!(rig.create(offsets_topic()), Err(ErrorCode::InvalidReplicationFactor));
    }
}

#[test]
fn keys_of_topics_and_registered_brokers_can_be_edited() {
    let mut rig = Rig::with_brokers(1);
    rig.create(spread("a", 1, 1)).unwrap();
    let topic = |name: &str| Resource::Topic(name.into());
    let resources = [topic("a"), topic("a"), topic("b"), Resource::Broker(None), Resource::Broker(Some(NodeId(2)))];
    let resources = Vec::from(resources.map(|resource| set_min_isr(resource, 2)));
    let wanted = [
        None,
        Some(ErrorCode::InvalidRequest),
        Some(ErrorCode::UnknownTopicOrPartition),
        None,
        Some(ErrorCode::BrokerIdNotRegistered),
    ];
    for (is_dry_run, in_force) in [(true, 1), (false, 2)] {
        assert_eq!(codes(rig.ask(Reconfigure { resources: resources.clone(), is_dry_run })), wanted);
        assert_eq!(rig.view.topic("a").unwrap().config.min_insync_replicas, in_force);
    }
}

#[test]
fn bytes_that_are_no_command_decide_nothing() {
    let mut rig = Rig::with_brokers(1);
    let whole = Register(node(2)).encode();
    for bytes in [&[][..], &[200, 1], &whole[..10]] {
        let Decision { records, reply } = rig.controller.execute(bytes, &rig.view, &progress());
        assert!(records.is_empty() && reply.is_empty() && Register::decode_answer(&reply).is_none());
    }
    assert_eq!(rig.ask(DescribeQuorum), progress());
}
