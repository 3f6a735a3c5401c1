//! The requests that the client sends, and the versions in which it can. None names a topic by its id.

use std::ops::RangeInclusive;

use bytes::{Bytes, BytesMut};
use kacrab_protocol::generated::{self, ApiKey};
use kacrab_protocol::{KafkaString, ProtocolError};

pub trait Request {
    const KEY: ApiKey;
    const VERSIONS: RangeInclusive<i16>;
    type Response;

    fn encode(&self, body: &mut BytesMut, version: i16) -> Result<(), ProtocolError>;
    fn decode(body: &mut Bytes, version: i16) -> Result<Self::Response, ProtocolError>;
}

/// A string for a request's field.
pub fn text(text: &str) -> KafkaString {
    text.to_owned().into()
}

macro_rules! requests {
    ($($key:ident $versions:expr, $request:ident => $response:ident;)*) => {$(
        impl Request for generated::$request {
            const KEY: ApiKey = ApiKey::$key;
            const VERSIONS: RangeInclusive<i16> = $versions;
            type Response = generated::$response;

            fn encode(&self, body: &mut BytesMut, version: i16) -> Result<(), ProtocolError> {
                self.write(body, version)
            }

            fn decode(body: &mut Bytes, version: i16) -> Result<Self::Response, ProtocolError> {
                generated::$response::read(body, version)
            }
        }
    )*};
}

// Kafka 3.0 serves the first version of each range, but has no ConsumerGroupDescribe.
requests! {
    AlterPartitionReassignments 0..=0,
        AlterPartitionReassignmentsRequestData => AlterPartitionReassignmentsResponseData;
    AlterUserScramCredentials 0..=0, AlterUserScramCredentialsRequestData => AlterUserScramCredentialsResponseData;
    ApiVersions 3..=3, ApiVersionsRequestData => ApiVersionsResponseData;
    ConsumerGroupDescribe 0..=1, ConsumerGroupDescribeRequestData => ConsumerGroupDescribeResponseData;
    CreateAcls 2..=3, CreateAclsRequestData => CreateAclsResponseData;
    CreatePartitions 2..=3, CreatePartitionsRequestData => CreatePartitionsResponseData;
    CreateTopics 5..=7, CreateTopicsRequestData => CreateTopicsResponseData;
    DeleteAcls 2..=3, DeleteAclsRequestData => DeleteAclsResponseData;
    DeleteGroups 2..=2, DeleteGroupsRequestData => DeleteGroupsResponseData;
    DeleteRecords 2..=2, DeleteRecordsRequestData => DeleteRecordsResponseData;
    DeleteTopics 4..=5, DeleteTopicsRequestData => DeleteTopicsResponseData;
    DescribeAcls 2..=3, DescribeAclsRequestData => DescribeAclsResponseData;
    DescribeCluster 0..=2, DescribeClusterRequestData => DescribeClusterResponseData;
    DescribeConfigs 4..=4, DescribeConfigsRequestData => DescribeConfigsResponseData;
    DescribeGroups 5..=5, DescribeGroupsRequestData => DescribeGroupsResponseData;
    DescribeLogDirs 2..=4, DescribeLogDirsRequestData => DescribeLogDirsResponseData;
    DescribeQuorum 0..=1, DescribeQuorumRequestData => DescribeQuorumResponseData;
    DescribeUserScramCredentials 0..=0,
        DescribeUserScramCredentialsRequestData => DescribeUserScramCredentialsResponseData;
    ElectLeaders 2..=2, ElectLeadersRequestData => ElectLeadersResponseData;
    Fetch 12..=12, FetchRequestData => FetchResponseData;
    FindCoordinator 4..=6, FindCoordinatorRequestData => FindCoordinatorResponseData;
    IncrementalAlterConfigs 1..=1, IncrementalAlterConfigsRequestData => IncrementalAlterConfigsResponseData;
    InitProducerId 2..=5, InitProducerIdRequestData => InitProducerIdResponseData;
    ListGroups 4..=5, ListGroupsRequestData => ListGroupsResponseData;
    ListOffsets 6..=7, ListOffsetsRequestData => ListOffsetsResponseData;
    ListPartitionReassignments 0..=0, ListPartitionReassignmentsRequestData => ListPartitionReassignmentsResponseData;
    Metadata 9..=12, MetadataRequestData => MetadataResponseData;
    OffsetCommit 8..=9, OffsetCommitRequestData => OffsetCommitResponseData;
    OffsetFetch 8..=9, OffsetFetchRequestData => OffsetFetchResponseData;
    Produce 9..=11, ProduceRequestData => ProduceResponseData;
}
