//! Every API that is advertised, from a user who has no ACL.

use bytes::BytesMut;
use kacrab_protocol::KafkaString;
use kacrab_protocol::frame::{RequestFrameSpec, encode_request_frame_body};
use kacrab_protocol::generated::*;

use super::authorizing;

/// Anyone may call these. The last two list only what the caller may see.
const OPEN: [ApiKey; 6] = [
    ApiKey::ApiVersions,
    ApiKey::SaslHandshake,
    ApiKey::SaslAuthenticate,
    ApiKey::DescribeCluster,
    ApiKey::ListGroups,
    ApiKey::ListTransactions,
];

fn name() -> KafkaString {
    KafkaString::from_static("x")
}

fn one<T: Default>(fill: impl FnOnce(&mut T)) -> Vec<T> {
    let mut item = T::default();
    fill(&mut item);
    vec![item]
}

macro_rules! probes {
    ($($key:ident $version:literal $request:ident $(|$it:ident| $fill:expr)?;)*) => {
        fn probe(key: ApiKey) -> (i16, BytesMut) {
            let mut body = BytesMut::new();
            match key {
                $(ApiKey::$key => {
                    one::<$request>(|_request| { $(let $it = _request; $fill;)? })[0].write(&mut body, $version).unwrap();
                    ($version, body)
                })*
                _ => panic!("{key:?} is served, and needs a probe here"),
            }
        }
    };
}

probes! {
    AddOffsetsToTxn 3 AddOffsetsToTxnRequestData;
    AddPartitionsToTxn 3 AddPartitionsToTxnRequestData;
    AlterClientQuotas 1 AlterClientQuotasRequestData;
    AlterConfigs 2 AlterConfigsRequestData |it| it.resources = one(|_| ());
    AlterPartitionReassignments 0 AlterPartitionReassignmentsRequestData;
    AlterReplicaLogDirs 2 AlterReplicaLogDirsRequestData;
    AlterUserScramCredentials 0 AlterUserScramCredentialsRequestData;
    ConsumerGroupDescribe 1 ConsumerGroupDescribeRequestData |it| it.group_ids = vec![name()];
    ConsumerGroupHeartbeat 1 ConsumerGroupHeartbeatRequestData;
    CreateAcls 3 CreateAclsRequestData;
    CreatePartitions 3 CreatePartitionsRequestData |it| it.topics = one(|_| ());
    CreateTopics 7 CreateTopicsRequestData |it| it.topics = one(|_| ());
    DeleteAcls 3 DeleteAclsRequestData;
    DeleteGroups 2 DeleteGroupsRequestData |it| it.groups_names = vec![name()];
    DeleteRecords 2 DeleteRecordsRequestData |it| it.topics = one(|_| ());
    DeleteTopics 5 DeleteTopicsRequestData |it| it.topic_names = vec![name()];
    DescribeAcls 3 DescribeAclsRequestData;
    DescribeClientQuotas 1 DescribeClientQuotasRequestData;
    DescribeConfigs 4 DescribeConfigsRequestData |it| it.resources = one(|_| ());
    DescribeGroups 5 DescribeGroupsRequestData |it| it.groups = vec![name()];
    DescribeLogDirs 4 DescribeLogDirsRequestData;
    DescribeProducers 0 DescribeProducersRequestData |it| it.topics = one(|_| ());
    DescribeQuorum 1 DescribeQuorumRequestData;
    DescribeTopicPartitions 0 DescribeTopicPartitionsRequestData |it| it.topics = one(|_| ());
    DescribeTransactions 0 DescribeTransactionsRequestData |it| it.transactional_ids = vec![name()];
    DescribeUserScramCredentials 0 DescribeUserScramCredentialsRequestData;
    ElectLeaders 2 ElectLeadersRequestData;
    EndTxn 5 EndTxnRequestData;
    Fetch 12 FetchRequestData |it| it.topics = one(|topic: &mut fetch_request::FetchTopic| topic.partitions = one(|_| ()));
    FindCoordinator 3 FindCoordinatorRequestData;
    Heartbeat 4 HeartbeatRequestData;
    IncrementalAlterConfigs 1 IncrementalAlterConfigsRequestData |it| it.resources = one(|_| ());
    InitProducerId 5 InitProducerIdRequestData |it| it.transactional_id = None;
    JoinGroup 9 JoinGroupRequestData;
    LeaveGroup 5 LeaveGroupRequestData;
    ListConfigResources 1 ListConfigResourcesRequestData;
    ListOffsets 7 ListOffsetsRequestData |it| it.topics = one(|_| ());
    ListPartitionReassignments 0 ListPartitionReassignmentsRequestData;
    Metadata 9 MetadataRequestData |it| it.topics = Some(one(|topic: &mut MetadataRequestTopic| topic.name = Some(name())));
    OffsetCommit 9 OffsetCommitRequestData;
    OffsetDelete 0 OffsetDeleteRequestData;
    OffsetFetch 7 OffsetFetchRequestData;
    OffsetForLeaderEpoch 4 OffsetForLeaderEpochRequestData |it| it.topics = one(|_| ());
    Produce 12 ProduceRequestData |it| (it.acks, it.topic_data) = (1, one(|_| ()));
    SyncGroup 4 SyncGroupRequestData;
    TxnOffsetCommit 4 TxnOffsetCommitRequestData;
    UnregisterBroker 0 UnregisterBrokerRequestData;
    WriteTxnMarkers 1 WriteTxnMarkersRequestData;
}

#[test]
fn every_api_asks_for_a_right_and_logs_the_refusal() {
    let broker = authorizing();
    let mut bob = broker.log_in("bob");
    let named =
        ApiVersionsRequestData::default().with_client_software_name(name()).with_client_software_version(name());
    let keys: Vec<_> = bob.call(&named).api_keys.iter().map(|api| ApiKey::from_i16(api.api_key).unwrap()).collect();
    assert!(keys.len() > OPEN.len());
    for api_key in keys.into_iter().filter(|key| !OPEN.contains(key)) {
        let (api_version, body) = probe(api_key);
        let spec = RequestFrameSpec { api_key, api_version, correlation_id: 0, client_id: "tests", capacity_hint: 0 };
        bob.send_bytes(&encode_request_frame_body(spec, &body).unwrap());
        assert!(bob.skips_a_response(), "{api_key:?}");
        assert_eq!(
            broker.count_in_log(&format!("refused {api_key:?} of \"User:bob\" from 127.0.0.1")),
            1,
            "{api_key:?}"
        );
    }
}
