use super::*;
use crate::cluster::{
    Barrier, FormatLevels, Leaving, Operation, PatternKind, Permission, QuotaKind, QuotaName, ResourceKind, Rule,
};
use crate::config::BrokerConfig;
use crate::wire::crc32c;

fn one_of_each_kind() -> Vec<MetadataRecord> {
    let (id, from, name) = (TopicId(77), PartitionIndex(1), "order-events".to_owned());
    let (node, directory) = (NodeId(3), DirectoryId(8));
    let replica = Replica { id: ReplicaId(1024), node, directory };
    let set = ReplicaSet { replicas: vec![replica], witness: Some(replica) };
    let levels = FormatLevels { lowest: 1, highest: 2 };
    let overrides = Overrides::from([("retention.ms".into(), "5".into())]);
    let leaving = vec![Leaving { replica, is_witness: true }];
    let revision = Revision { least_epoch: None, epoch: 2, target: set.clone(), leaving, original: Some(vec![node]) };
    let reassignment = Reassignment { topic: id, partition: from, revision, removed: Vec::new() };
    let rule = Rule {
        principal: "User:alice".into(),
        host: "*".into(),
        operation: Operation::Write,
        permission: Permission::Allow,
    };
    let acl = Acl { kind: ResourceKind::Group, pattern: PatternKind::Prefixed, name: "billing".into(), rule };
    let credential = Credential { salt: vec![1], iterations: 4096, stored_key: vec![2], server_key: vec![3] };
    let mut rates = Rates::default();
    rates.set(QuotaKind::Fetch, Some(1000.0));
    vec![
        MetadataRecord::Founded(Founding {
            least_epoch: None,
            cluster_id: "a-long-cluster-id".into(),
            id: 4,
            voters: vec![replica],
        }),
        MetadataRecord::FormatLevelRaised(2),
        MetadataRecord::BrokerRegistered(Broker { levels, ..Broker::of(&BrokerConfig::default(), directory) }),
        MetadataRecord::BrokerUnregistered(node),
        MetadataRecord::BrokerReconfigured { node: Some(node), overrides: overrides.clone() },
        MetadataRecord::TopicReconfigured { topic: id, overrides: overrides.clone() },
        MetadataRecord::Reassigned(reassignment.clone()),
        MetadataRecord::Reassigned(Reassignment { removed: vec![ReplicaId(1030)], ..reassignment }),
        MetadataRecord::TopicCreated(TopicCreation {
            id,
            name: name.clone(),
            overrides,
            partitions: vec![set.clone()],
        }),
        MetadataRecord::TopicGrown(TopicGrowth { id, from, partitions: vec![set] }),
        MetadataRecord::TopicRemoved(TopicRemoval { id, name, replicas: vec![(from, replica)] }),
        MetadataRecord::ReplicaIdsTaken { below: ReplicaId(1025) },
        MetadataRecord::ProducerIdsReserved { below: ProducerId(1000) },
        MetadataRecord::GroupReconfigured {
            group: "billing".into(),
            overrides: Overrides::from([("a".into(), "5".into())]),
        },
        MetadataRecord::GroupReconfigured { group: "billing".into(), overrides: Overrides::new() },
        MetadataRecord::ReplicasRemoved { directory, replicas: vec![replica.id] },
        MetadataRecord::SnapshotBegan,
        MetadataRecord::SnapshotPart(Box::new(MetadataRecord::FormatLevelRaised(2))),
        MetadataRecord::SnapshotEnded { began: Offset(9) },
        MetadataRecord::AclAdded(acl.clone()),
        MetadataRecord::AclRemoved(acl),
        MetadataRecord::CredentialSet { user: "alice".into(), hash: ScramHash::Sha512, credential: Some(credential) },
        MetadataRecord::QuotaSet {
            entity: QuotaEntity { user: QuotaName::Named("alice".into()), client_id: QuotaName::Default },
            rates,
        },
        MetadataRecord::TopicSplit { topic: id, from: 3, to: 6 },
        MetadataRecord::BarriersSet(Barriers {
            topic: id,
            from: 3,
            parents: (0..)
                .map(PartitionIndex)
                .zip([Barrier::Unsettled, Barrier::At(Offset(9)), Barrier::Passed])
                .collect(),
        }),
    ]
}

#[test]
fn every_record_reads_back_as_written() {
    for record in one_of_each_kind() {
        let (key, value) = record.encode();
        assert_eq!(MetadataRecord::decode(&key, value.as_deref()).unwrap(), record);
    }
}

/// A failure here means that existing data folders would no longer be read.
#[test]
fn released_layouts_keep_their_bytes() {
    let checksum = |record: &MetadataRecord| {
        let (key, value) = record.encode();
        crc32c(&[key, value.unwrap_or_default()].concat())
    };
    let released = [
        367217596, 1316224294, 3185301295, 637557401, 122697011, 1150134793, 1531545471, 2262214253, 2601687992,
        768186039, 3509163032, 3563347693, 1303347968, 4261046916, 4268110808, 1681131011, 2636509926, 375827117,
        958943287, 440583071, 985449185, 2405141402, 3942338063, 3577358529, 3962111024,
    ];
    assert_eq!(one_of_each_kind().iter().map(checksum).collect::<Vec<_>>(), released);
}

#[test]
fn layout_of_a_newer_release_is_named() {
    let error = MetadataRecord::decode(&[key::CLUSTER], Some(&[200, 0, 0])).unwrap_err();
    assert!(matches!(error, BadMetadataRecord::UnknownLayout(200)), "{error}");
}

#[test]
fn value_under_another_key_and_missing_value_are_damage() {
    let (key, value) = MetadataRecord::ReplicaIdsTaken { below: ReplicaId(1) }.encode();
    for (key, value) in [(&[key::PRODUCER_IDS][..], value.as_deref()), (&key, None), (&key, Some(&[])), (&[], None)] {
        assert!(matches!(MetadataRecord::decode(key, value), Err(BadMetadataRecord::Damaged(_))));
    }
}

#[test]
fn part_within_a_part_is_damage() {
    let part = |record| MetadataRecord::SnapshotPart(Box::new(record));
    let (key, value) = part(part(MetadataRecord::FormatLevelRaised(2))).encode();
    assert!(matches!(MetadataRecord::decode(&key, value.as_deref()), Err(BadMetadataRecord::Damaged(_))));
}

#[test]
fn changed_value_is_refused_or_reads_as_a_whole_record() {
    let mut refused = 0;
    for (key, value) in one_of_each_kind().iter().map(MetadataRecord::encode) {
        let value = value.unwrap_or_default();
        for at in 0..value.len() {
            let mut flipped = value.clone();
            flipped[at] ^= 0xff;
            for changed in [&flipped[..], &value[..at]] {
                match MetadataRecord::decode(&key, Some(changed)) {
                    Ok(record) => assert_eq!(record.encode().0, key),
                    Err(_) => refused += 1,
                }
            }
        }
    }
    assert!(refused > 100);
}
