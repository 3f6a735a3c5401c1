use bytes::{BufMut, BytesMut};
use kacrab_protocol::generated as kafka;
use kacrab_protocol::primitives::write_unsigned_varint;

use super::*;
use crate::api::table::APIS;

/// Writes a random request by its layout, and counts what it wrote.
struct Writer {
    version: i16,
    is_flexible: bool,
    random: fastrand::Rng,
    bytes: BytesMut,
    elements: usize,
}

impl Writer {
    fn structure(&mut self, fields: &[Field]) {
        fields.iter().for_each(|field| self.field(field));
        if self.is_flexible {
            let count = self.random.u8(..3);
            self.bytes.put_u8(count);
            (0..count).for_each(|tag| self.bytes.put_slice(&[100 + tag, 1, 0xFF]));
            self.elements += usize::from(count);
        }
    }

    fn field(&mut self, field: &Field) {
        match *field {
            Field::Fixed(size_bytes) => self.bytes.put_bytes(0x7F, size_bytes),
            Field::Text | Field::Blob => {
                let (is_text, size_bytes) = (matches!(field, Field::Text), self.random.usize(..200));
                self.length(size_bytes, if is_text { 2 } else { 4 });
                self.bytes.put_bytes(b'x', size_bytes);
                self.elements += usize::from(is_text && size_bytes >= TEXT_BYTES_PER_ELEMENT);
            }
            Field::Values(value) => (0..self.list_length()).for_each(|_| self.field(value)),
            Field::List(fields) => (0..self.list_length()).for_each(|_| self.structure(fields)),
            Field::Optional(_) if self.random.bool() => self.bytes.put_i8(-1),
            Field::Optional(fields) => {
                self.bytes.put_i8(1);
                self.structure(fields);
            }
            Field::Since(first, fields) if self.version >= first => fields.iter().for_each(|it| self.field(it)),
            Field::Until(last, fields) if self.version <= last => fields.iter().for_each(|it| self.field(it)),
            Field::Since(..) | Field::Until(..) => {}
        }
    }

    fn list_length(&mut self) -> usize {
        let length = self.random.usize(..4);
        self.length(length, 4);
        self.elements += length;
        length
    }

    fn length(&mut self, length: usize, plain_bytes: usize) {
        match self.is_flexible {
            true => write_unsigned_varint(&mut self.bytes, length as u32 + 1),
            false => self.bytes.put_uint(length as u64, plain_bytes),
        }
    }
}

fn header(key: ApiKey, version: i16) -> BytesMut {
    let mut frame = BytesMut::new();
    let header =
        kafka::RequestHeaderData { request_api_key: key as i16, request_api_version: version, ..Default::default() };
    header.write(&mut frame, request_header_version(key as i16, version)).unwrap();
    frame
}

macro_rules! decoders {
    ($($key:ident: $request:ident,)*) => {
        fn decode(key: ApiKey, version: i16, body: &mut Bytes) -> Result<(), ProtocolError> {
            match key {
                $(ApiKey::$key => kafka::$request::read(body, version).map(drop),)*
                _ => panic!("{key:?} is served, and needs a decoder here"),
            }
        }
    };
}

decoders! {
    AddOffsetsToTxn: AddOffsetsToTxnRequestData,
    AddPartitionsToTxn: AddPartitionsToTxnRequestData,
    AlterClientQuotas: AlterClientQuotasRequestData,
    AlterConfigs: AlterConfigsRequestData,
    AlterPartitionReassignments: AlterPartitionReassignmentsRequestData,
    AlterReplicaLogDirs: AlterReplicaLogDirsRequestData,
    AlterUserScramCredentials: AlterUserScramCredentialsRequestData,
    ApiVersions: ApiVersionsRequestData,
    ConsumerGroupDescribe: ConsumerGroupDescribeRequestData,
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequestData,
    CreateAcls: CreateAclsRequestData,
    CreatePartitions: CreatePartitionsRequestData,
    CreateTopics: CreateTopicsRequestData,
    DeleteAcls: DeleteAclsRequestData,
    DeleteGroups: DeleteGroupsRequestData,
    DeleteRecords: DeleteRecordsRequestData,
    DeleteTopics: DeleteTopicsRequestData,
    DescribeAcls: DescribeAclsRequestData,
    DescribeClientQuotas: DescribeClientQuotasRequestData,
    DescribeCluster: DescribeClusterRequestData,
    DescribeConfigs: DescribeConfigsRequestData,
    DescribeGroups: DescribeGroupsRequestData,
    DescribeLogDirs: DescribeLogDirsRequestData,
    DescribeProducers: DescribeProducersRequestData,
    DescribeQuorum: DescribeQuorumRequestData,
    DescribeTopicPartitions: DescribeTopicPartitionsRequestData,
    DescribeTransactions: DescribeTransactionsRequestData,
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequestData,
    ElectLeaders: ElectLeadersRequestData,
    EndTxn: EndTxnRequestData,
    Fetch: FetchRequestData,
    FindCoordinator: FindCoordinatorRequestData,
    Heartbeat: HeartbeatRequestData,
    IncrementalAlterConfigs: IncrementalAlterConfigsRequestData,
    InitProducerId: InitProducerIdRequestData,
    JoinGroup: JoinGroupRequestData,
    LeaveGroup: LeaveGroupRequestData,
    ListConfigResources: ListConfigResourcesRequestData,
    ListGroups: ListGroupsRequestData,
    ListOffsets: ListOffsetsRequestData,
    ListPartitionReassignments: ListPartitionReassignmentsRequestData,
    ListTransactions: ListTransactionsRequestData,
    Metadata: MetadataRequestData,
    OffsetCommit: OffsetCommitRequestData,
    OffsetDelete: OffsetDeleteRequestData,
    OffsetFetch: OffsetFetchRequestData,
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequestData,
    Produce: ProduceRequestData,
    SaslAuthenticate: SaslAuthenticateRequestData,
    SaslHandshake: SaslHandshakeRequestData,
    SyncGroup: SyncGroupRequestData,
    TxnOffsetCommit: TxnOffsetCommitRequestData,
    UnregisterBroker: UnregisterBrokerRequestData,
    WriteTxnMarkers: WriteTxnMarkersRequestData,
}

#[test]
fn every_layout_is_the_one_that_the_library_decodes_and_its_elements_are_counted_exactly() {
    let served = APIS.iter().flat_map(|api| api.versions.clone().map(|version| (api.key, version)));
    // Those versions of Produce are only advertised.
    for (key, version) in served.filter(|served| !matches!(served, (ApiKey::Produce, ..3))) {
        for seed in 0..20 {
            let (is_flexible, random) =
                (request_header_version(key as i16, version) >= 2, fastrand::Rng::with_seed(seed));
            let mut writer = Writer { version, is_flexible, random, bytes: header(key, version), elements: 0 };
            writer.structure(layouts::of(key).unwrap_or_else(|| panic!("{key:?} has no layout")));
            let (request, case) = (Request::parse(writer.bytes.freeze()).unwrap(), (key, version, seed));

            let mut body = request.body.clone();
            assert!(decode(key, version, &mut body).is_ok() && body.is_empty(), "{case:?}");
            assert_eq!(count_elements(&request, writer.elements).ok(), Some(writer.elements), "{case:?}");
            if let Some(too_low) = writer.elements.checked_sub(1) {
                assert!(matches!(count_elements(&request, too_low), Err(Hangup::TooMany { .. })), "{case:?}");
            }
        }
    }
}

#[test]
fn header_with_a_flood_of_tagged_fields_is_refused() {
    let parse = |count: u32| {
        let mut frame = header(ApiKey::Produce, 9);
        frame.truncate(frame.len() - 1);
        write_unsigned_varint(&mut frame, count);
        (0..count).flat_map(|tag| [tag, 0]).for_each(|number| write_unsigned_varint(&mut frame, number));
        Request::parse(frame.freeze())
    };
    assert!(parse(LEAST_ELEMENT_LIMIT as u32).is_ok());
    assert!(matches!(parse(LEAST_ELEMENT_LIMIT as u32 + 1), Err(Hangup::TooMany { .. })));
}

#[test]
fn frame_limit_depends_on_the_api() {
    let frame = Bytes::from(vec![0; (8 << 20) + 1]);
    assert!(matches!(check_frame(ApiKey::Metadata, 1, &frame), Err(Hangup::TooLarge { .. })));
    assert!(check_frame(ApiKey::SyncGroup, 1, &frame).is_ok());
}
