//! The expected bytes are what Kafka 4.3.1's own serializer gives for the same values.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::rig::*;
use crate::config::Assignor;

fn from_hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

/// Also checks that a key or value that is cut short is an error.
#[track_caller]
fn assert_format(record: GroupRecord, key: &str, value: Option<&str>) {
    let (key, value) = (from_hex(key), value.map(from_hex));
    assert_eq!(Groups::encode(&record), (key.clone(), value.clone()));
    let (key, value) = (Bytes::from(key), value.map(Bytes::from));
    assert_eq!(Groups::decode(key.clone(), value.clone()).unwrap(), Some(record));
    assert!((0..key.len()).all(|end| Groups::decode(key.slice(..end), value.clone()).is_err()));
    if let Some(value) = value {
        assert!((0..value.len()).all(|end| Groups::decode(key.clone(), Some(value.slice(..end))).is_err()));
    }
}

#[test]
fn committed_offsets_are_stored_as_kafka_stores_them() {
    let key = OffsetKey { group_id: "g".into(), topic: "t".into(), partition: PartitionIndex(3) };
    let check = |committed, value| {
        assert_format(GroupRecord::Offset(key.clone(), committed), "0001 000167 000174 00000003", value);
    };
    let usual = CommittedOffset {
        offset: Offset(42),
        leader_epoch: Some(LeaderEpoch(7)),
        metadata: "note".into(),
        committed_at_ms: 1000,
        expires_at_ms: None,
        topic_id: Some(TopicId(1 << 64 | 2)),
    };
    let expiring = CommittedOffset { leader_epoch: None, expires_at_ms: Some(2000), topic_id: None, ..usual.clone() };
    check(
        Some(usual),
        Some("0004 000000000000002a 00000007 056e6f7465 00000000000003e8 01 00 10 00000000000000010000000000000002"),
    );
    check(Some(expiring), Some("0001 000000000000002a 00046e6f7465 00000000000003e8 00000000000007d0"));
    check(None, None);
}

#[test]
fn groups_are_stored_as_kafka_stores_them() {
    let check = |group, value| assert_format(GroupRecord::ClassicGroup("g".into(), group), "0002 000167", value);
    let member = StoredMember {
        id: "m".into(),
        instance_id: Some("i".into()),
        client_id: "c".into(),
        client_host: "/h".into(),
        rebalance_timeout: REBALANCE,
        session_timeout: SESSION,
        subscription: vec![1, 2].into(),
        assignment: vec![3].into(),
    };
    let stable = StoredGroup {
        protocol_type: Some("consumer".into()),
        generation: Generation(5),
        protocol: Some("range".into()),
        leader: Some("m".into()),
        state_changed_at_ms: 1000,
        members: vec![member],
    };
    let empty =
        StoredGroup { generation: Generation(6), protocol: None, leader: None, members: vec![], ..stable.clone() };
    check(
        Some(stable),
        Some(
            "0003 0008636f6e73756d6572 00000005 000572616e6765 00016d 00000000000003e8 00000001 \
             00016d 000169 000163 00022f68 0000ea60 00002710 000000020102 0000000103",
        ),
    );
    check(Some(empty), Some("0003 0008636f6e73756d6572 00000006 ffff ffff 00000000000003e8 00000000"));
    check(None, None);
}

#[test]
fn unknown_kind_of_record_is_skipped_and_unknown_version_is_an_error() {
    assert_eq!(Groups::decode(from_hex("0063").into(), Some("anything".into())).unwrap(), None);
    let error = Groups::decode(from_hex("0002 000167").into(), Some(from_hex("0063").into())).unwrap_err();
    assert!(error.to_string().contains("version 99"));
}

#[test]
fn consumer_groups_are_stored_as_kafka_stores_them() {
    let check = |record, key, value| assert_format(GroupRecord::Consumer("g".into(), record), key, value);
    let partition = |index| (TopicId(1 << 64 | 2), PartitionIndex(index));
    let epoch = GroupEpoch { epoch: Epoch(7), topics_hash: 9 };
    check(ConsumerRecord::Epoch(Some(epoch)), "0003 000167", Some("0000 00000007 010008 0000000000000009"));
    let target = TargetEpoch { epoch: Epoch(7), assigned_at_ms: Some(1000) };
    check(ConsumerRecord::TargetEpoch(Some(target)), "0006 000167", Some("0000 00000007 010008 00000000000003e8"));
    check(
        ConsumerRecord::Target("m".into(), Some([partition(0), partition(3)].into())),
        "0007 000167 00016d",
        Some("0000 02 00000000000000010000000000000002 03 00000000 00000003 00 00"),
    );
    let progress = Progress {
        epoch: Some(Epoch(7)),
        previous_epoch: Epoch(6),
        stage: Stage::Revoking,
        assigned: [(partition(0), Epoch(5)), (partition(3), Epoch(7))].into(),
        revoking: [(partition(1), Epoch(4))].into(),
    };
    check(
        ConsumerRecord::Progress("m".into(), Some(progress)),
        "0008 000167 00016d",
        Some(
            "0000 00000007 00000006 01 \
             02 00000000000000010000000000000002 03 00000000 00000003 010009 03 00000005 00000007 \
             02 00000000000000010000000000000002 02 00000001 010005 02 00000004 00",
        ),
    );
    check(ConsumerRecord::Progress("m".into(), None), "0008 000167 00016d", None);
}

#[test]
fn members_of_consumer_groups_are_stored_as_kafka_stores_them() {
    let check = |profile, value| {
        let record = GroupRecord::Consumer("g".into(), ConsumerRecord::Member("m".into(), Some(profile)));
        assert_format(record, "0005 000167 00016d", Some(value));
    };
    let profile = ConsumerProfile {
        instance_id: Some("i".into()),
        rack: Some("r".into()),
        client_id: "c".into(),
        client_host: "h".into(),
        subscription: Subscription { names: Arc::new(["t".into(), "u".into()].into()), pattern: Some("p".into()) },
        rebalance_timeout: Duration::from_secs(1),
        assignor: Some(Assignor::Range),
        classic: None,
    };
    check(profile, "0000 0269 0272 0263 0268 03 0274 0275 0270 000003e8 0672616e6765 00");
    let protocols = [Protocol { name: "a".into(), metadata: "b".into() }].into();
    let classic = Some(ClassicTerms { session_timeout: Duration::from_secs(1), protocols });
    check(
        ConsumerProfile { classic, ..Default::default() },
        "0000 00 00 01 01 01 01 00000000 00 01000c 01 000003e8 02 0261 0262 00 00",
    );
}
