//! The group coordinator.

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kacrab_protocol::generated::ConsumerProtocolSubscriptionData;
use penstock::config::Assignor;
use penstock::coordinator::StateMachine;
use penstock::coordinator::group::{
    ClassicTerms, CommittedOffset, ConsumerProfile, ConsumerRecord, Epoch, Generation, GroupEpoch, GroupId,
    GroupRecord, Groups, ListFilter, OffsetKey, Progress, Protocol, Stage, StoredGroup, StoredMember, StoredRebalance,
    Subscription, TargetEpoch,
};
use penstock::wire::insight::GroupQuestion;
use penstock::wire::{LeaderEpoch, Offset, PartitionIndex};

use super::metadata::{IMAGE, ORDERED, TOPIC};
use super::{Encoded, load_and_wait};
use crate::targets::Verdict;
use crate::targets::rig::NOW_MS;

const CLASSIC: &str = "classic";
const CONSUMER: &str = "billing";
const TIMEOUT: Duration = Duration::from_secs(45);

fn subscription() -> Bytes {
    let mut bytes = BytesMut::new();
    bytes.put_i16(1);
    let subscription = ConsumerProtocolSubscriptionData::default().with_topics(vec![TOPIC.to_owned().into()]);
    subscription.write(&mut bytes, 1).unwrap();
    bytes.freeze()
}

fn offset(group: &str, expires_at_ms: Option<i64>) -> GroupRecord {
    let key = OffsetKey { group_id: group.into(), topic: TOPIC.into(), partition: PartitionIndex(0) };
    let committed = CommittedOffset {
        offset: Offset(40),
        leader_epoch: Some(LeaderEpoch(2)),
        metadata: "note".into(),
        committed_at_ms: NOW_MS,
        expires_at_ms,
        topic_id: IMAGE.topic(TOPIC).map(|topic| topic.id),
    };
    GroupRecord::Offset(key, Some(committed))
}

fn classic_group() -> GroupRecord {
    let member = StoredMember {
        id: "one".into(),
        instance_id: Some("static".into()),
        client_id: "client".into(),
        client_host: "/10.0.0.1".into(),
        rebalance_timeout: TIMEOUT,
        session_timeout: TIMEOUT,
        subscription: subscription(),
        assignment: Bytes::from_static(b"share"),
    };
    let group = StoredGroup {
        protocol_type: Some("consumer".into()),
        generation: Generation(3),
        protocol: Some("range".into()),
        leader: Some("one".into()),
        state_changed_at_ms: NOW_MS,
        members: vec![StoredMember { id: "two".into(), instance_id: None, ..member.clone() }, member],
    };
    GroupRecord::ClassicGroup(CLASSIC.into(), Some(group))
}

fn consumer_group() -> Vec<ConsumerRecord> {
    let (topic, epoch) = (IMAGE.topic(TOPIC).unwrap().id, Epoch(3));
    let mut records = vec![
        ConsumerRecord::Epoch(Some(GroupEpoch { epoch, topics_hash: 9 })),
        ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch, assigned_at_ms: Some(NOW_MS) })),
    ];
    for (index, id) in [(0, "one"), (1, "two")] {
        let protocols = [Protocol { name: "range".into(), metadata: subscription() }].into();
        let pattern = (index == 0).then(|| "order-.*".into());
        let profile = ConsumerProfile {
            instance_id: Some(id.into()),
            subscription: Subscription { names: Arc::new([TOPIC.into()].into()), pattern },
            rebalance_timeout: TIMEOUT,
            assignor: Some(Assignor::Range),
            classic: (index == 1).then_some(ClassicTerms { session_timeout: TIMEOUT, protocols }),
            ..ConsumerProfile::default()
        };
        let partition = (topic, PartitionIndex(index));
        let progress = Progress {
            epoch: Some(epoch),
            previous_epoch: Epoch(2),
            stage: if index == 0 { Stage::Revoking } else { Stage::Stable },
            assigned: [(partition, epoch)].into(),
            revoking: (index == 0).then_some(((topic, PartitionIndex(2)), epoch)).into_iter().collect(),
        };
        records.extend([
            ConsumerRecord::Member(id.into(), Some(profile)),
            ConsumerRecord::Target(id.into(), Some([partition].into())),
            ConsumerRecord::Progress(id.into(), Some(progress)),
        ]);
    }
    records
}

pub fn log() -> Vec<Encoded> {
    let mut records = vec![classic_group(), offset(CLASSIC, Some(NOW_MS + 1000))];
    records.extend(consumer_group().into_iter().map(|record| GroupRecord::Consumer(CONSUMER.into(), record)));
    records.extend([offset(CONSUMER, None), GroupRecord::ClassicGroup("gone".into(), None)]);
    let json = r#"{"began_ms":1,"ending":"running","protocol":"classic","causes":[{"kind":"left"}],"cause_count":1,"moves":[]}"#;
    let gates =
        format!(r#"{{"{}":{{"withheld":[1,2],"unknown_from":9,"lifted":[2]}}}}"#, IMAGE.topic(ORDERED).unwrap().id.0);
    for group_id in [CLASSIC, CONSUMER].map(GroupId::from) {
        records.push(GroupRecord::Rebalance(
            group_id.clone(),
            3,
            Some(StoredRebalance { number: 3, json: json.into() }),
        ));
        records.push(GroupRecord::Gates(group_id, Some(serde_json::from_str(&gates).unwrap())));
    }
    records.iter().map(Groups::encode).collect()
}

pub fn load(records: Vec<GroupRecord>) -> Verdict {
    load_and_wait(&mut Groups::new(IMAGE.config().groups.clone(), 1), records, |groups, now| {
        groups.list(&ListFilter::new(&[], &[]));
        for group_id in [CLASSIC, CONSUMER].map(GroupId::from) {
            _ = (groups.describe(&group_id), groups.describe_consumer(&group_id));
            groups.fetch_offsets(&group_id, None);
            groups.inspect(&group_id, GroupQuestion { wants_history: true }, now);
        }
    });
    Ok(())
}
