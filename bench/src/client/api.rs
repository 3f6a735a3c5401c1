//! Pairs each request with its key and response, and picks the version to speak.

use std::fmt;

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use kacrab_protocol::generated::*;
use kacrab_protocol::version::{ApiVersionRange, resolve_api_version};

pub trait Request {
    const KEY: ApiKey;
    type Response;

    fn size_bytes(&self, version: i16) -> kacrab_protocol::Result<usize>;
    fn encode(&self, frame: &mut BytesMut, version: i16) -> kacrab_protocol::Result<()>;
    fn decode_response(body: &mut Bytes, version: i16) -> kacrab_protocol::Result<Self::Response>;
}

macro_rules! requests {
    ($($key:ident: $request:ty => $response:ty,)*) => {$(
        impl Request for $request {
            const KEY: ApiKey = ApiKey::$key;
            type Response = $response;

            fn size_bytes(&self, version: i16) -> kacrab_protocol::Result<usize> {
                self.encoded_len(version)
            }

            fn encode(&self, frame: &mut BytesMut, version: i16) -> kacrab_protocol::Result<()> {
                self.write(frame, version)
            }

            fn decode_response(body: &mut Bytes, version: i16) -> kacrab_protocol::Result<$response> {
                <$response>::read(body, version)
            }
        }
    )*};
}

requests! {
    ApiVersions: ApiVersionsRequestData => ApiVersionsResponseData,
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequestData => ConsumerGroupHeartbeatResponseData,
    CreateAcls: CreateAclsRequestData => CreateAclsResponseData,
    DescribeAcls: DescribeAclsRequestData => DescribeAclsResponseData,
    CreateTopics: CreateTopicsRequestData => CreateTopicsResponseData,
    DeleteTopics: DeleteTopicsRequestData => DeleteTopicsResponseData,
    DescribeLogDirs: DescribeLogDirsRequestData => DescribeLogDirsResponseData,
    DescribeQuorum: DescribeQuorumRequestData => DescribeQuorumResponseData,
    ElectLeaders: ElectLeadersRequestData => ElectLeadersResponseData,
    EndTxn: EndTxnRequestData => EndTxnResponseData,
    Fetch: FetchRequestData => FetchResponseData,
    FindCoordinator: FindCoordinatorRequestData => FindCoordinatorResponseData,
    Heartbeat: HeartbeatRequestData => HeartbeatResponseData,
    IncrementalAlterConfigs: IncrementalAlterConfigsRequestData => IncrementalAlterConfigsResponseData,
    InitProducerId: InitProducerIdRequestData => InitProducerIdResponseData,
    JoinGroup: JoinGroupRequestData => JoinGroupResponseData,
    LeaveGroup: LeaveGroupRequestData => LeaveGroupResponseData,
    ListGroups: ListGroupsRequestData => ListGroupsResponseData,
    ListOffsets: ListOffsetsRequestData => ListOffsetsResponseData,
    Metadata: MetadataRequestData => MetadataResponseData,
    Produce: ProduceRequestData => ProduceResponseData,
    SyncGroup: SyncGroupRequestData => SyncGroupResponseData,
}

/// What one broker advertises.
#[derive(Default)]
pub struct Versions(pub Vec<ApiVersion>);

impl Versions {
    /// The newest version of `key` that both sides know.
    pub fn of(&self, key: ApiKey) -> Result<i16> {
        if key == ApiKey::ApiVersions {
            return Ok(0);
        }
        self.0
            .iter()
            .find(|api| api.api_key == key as i16)
            .map(|api| ApiVersionRange { min_version: api.min_version, max_version: api.max_version })
            .and_then(|range| resolve_api_version(key as i16, range))
            .with_context(|| format!("the broker serves no version of {key:?} that Kafka 4.3 has"))
    }
}

/// An error code in a response.
#[derive(Debug)]
pub struct Refusal(pub ErrorCode);

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the broker answered {:?}", self.0)
    }
}

impl std::error::Error for Refusal {}

/// Turns a response's error code into an error.
pub fn succeeded(error_code: i16) -> Result<()> {
    ensure!(error_code == 0, Refusal(ErrorCode::from(error_code)));
    Ok(())
}
