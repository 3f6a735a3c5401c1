//! A bare socket that speaks one fixed version of each API.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kacrab_protocol::frame::{RequestFrameSpec, decode_response_envelope, encode_request_frame_body};
use kacrab_protocol::generated::{self, ApiKey};
use socket2::{Domain, Socket, Type};

use super::PATIENCE;

pub trait Request {
    const KEY: ApiKey;
    const VERSION: i16;
    type Response;

    fn encode(&self) -> BytesMut;
    fn decode(body: &mut Bytes) -> Self::Response;
}

macro_rules! requests {
    ($($key:ident $version:literal: $request:ident => $response:ident,)*) => {$(
        impl Request for generated::$request {
            const KEY: ApiKey = ApiKey::$key;
            const VERSION: i16 = $version;
            type Response = generated::$response;

            fn encode(&self) -> BytesMut {
                let mut body = BytesMut::new();
                self.write(&mut body, $version).unwrap();
                body
            }

            fn decode(body: &mut Bytes) -> Self::Response {
                generated::$response::read(body, $version).unwrap()
            }
        }
    )*};
}

// Versions that name a topic by its name, not by its id.
requests! {
    Produce 12: ProduceRequestData => ProduceResponseData,
    Fetch 12: FetchRequestData => FetchResponseData,
    ListOffsets 7: ListOffsetsRequestData => ListOffsetsResponseData,
    Metadata 12: MetadataRequestData => MetadataResponseData,
    OffsetCommit 9: OffsetCommitRequestData => OffsetCommitResponseData,
    OffsetFetch 7: OffsetFetchRequestData => OffsetFetchResponseData,
    AddOffsetsToTxn 4: AddOffsetsToTxnRequestData => AddOffsetsToTxnResponseData,
    TxnOffsetCommit 4: TxnOffsetCommitRequestData => TxnOffsetCommitResponseData,
    JoinGroup 3: JoinGroupRequestData => JoinGroupResponseData,
    SyncGroup 3: SyncGroupRequestData => SyncGroupResponseData,
    DescribeGroups 5: DescribeGroupsRequestData => DescribeGroupsResponseData,
    Heartbeat 3: HeartbeatRequestData => HeartbeatResponseData,
    FindCoordinator 3: FindCoordinatorRequestData => FindCoordinatorResponseData,
    DeleteRecords 2: DeleteRecordsRequestData => DeleteRecordsResponseData,
    DeleteTopics 5: DeleteTopicsRequestData => DeleteTopicsResponseData,
    DescribeProducers 0: DescribeProducersRequestData => DescribeProducersResponseData,
    WriteTxnMarkers 2: WriteTxnMarkersRequestData => WriteTxnMarkersResponseData,
    DescribeLogDirs 4: DescribeLogDirsRequestData => DescribeLogDirsResponseData,
    AlterReplicaLogDirs 2: AlterReplicaLogDirsRequestData => AlterReplicaLogDirsResponseData,
    DescribeQuorum 1: DescribeQuorumRequestData => DescribeQuorumResponseData,
    AddPartitionsToTxn 5: AddPartitionsToTxnRequestData => AddPartitionsToTxnResponseData,
    EndTxn 5: EndTxnRequestData => EndTxnResponseData,
    DescribeTransactions 0: DescribeTransactionsRequestData => DescribeTransactionsResponseData,
    ListTransactions 2: ListTransactionsRequestData => ListTransactionsResponseData,
    InitProducerId 5: InitProducerIdRequestData => InitProducerIdResponseData,
    SaslHandshake 1: SaslHandshakeRequestData => SaslHandshakeResponseData,
    SaslAuthenticate 2: SaslAuthenticateRequestData => SaslAuthenticateResponseData,
    CreateAcls 3: CreateAclsRequestData => CreateAclsResponseData,
    AlterClientQuotas 1: AlterClientQuotasRequestData => AlterClientQuotasResponseData,
    DescribeClientQuotas 1: DescribeClientQuotasRequestData => DescribeClientQuotasResponseData,
    ApiVersions 3: ApiVersionsRequestData => ApiVersionsResponseData,
    DescribeConfigs 4: DescribeConfigsRequestData => DescribeConfigsResponseData,
    ListConfigResources 1: ListConfigResourcesRequestData => ListConfigResourcesResponseData,
    IncrementalAlterConfigs 1: IncrementalAlterConfigsRequestData => IncrementalAlterConfigsResponseData,
}

pub struct Connection {
    stream: TcpStream,
    last_correlation_id: i32,
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        Self::over(TcpStream::connect(address)?)
    }

    /// `source` is one of this host's loopback addresses.
    pub fn open_from(source: Ipv4Addr, address: SocketAddr) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((source, 0)).into()).unwrap();
        socket.connect(&address.into()).unwrap();
        Self::over(socket.into()).unwrap()
    }

    fn over(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, last_correlation_id: 0 })
    }

    pub fn call<R: Request>(&mut self, request: &R) -> R::Response {
        let correlation_id = self.send(request);
        self.receive::<R>(correlation_id)
    }

    /// Returns the request's correlation id.
    pub fn send<R: Request>(&mut self, request: &R) -> i32 {
        let frame = self.frame(request);
        self.send_bytes(&frame);
        self.last_correlation_id
    }

    /// The request as `send` would write it, behind its length.
    pub fn frame<R: Request>(&mut self, request: &R) -> Vec<u8> {
        self.last_correlation_id += 1;
        let spec = RequestFrameSpec {
            api_key: R::KEY,
            api_version: R::VERSION,
            correlation_id: self.last_correlation_id,
            client_id: "tests",
            capacity_hint: 0,
        };
        encode_request_frame_body(spec, &request.encode()).unwrap().into()
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    /// Sends as much as the kernel takes without waiting.
    pub fn offer_bytes(&mut self, bytes: &[u8]) {
        self.stream.set_nonblocking(true).unwrap();
        assert!(self.stream.write(bytes).unwrap() > 0);
        self.stream.set_nonblocking(false).unwrap();
    }

    /// Reads the next response, which must answer `correlation_id`.
    pub fn receive<R: Request>(&mut self, correlation_id: i32) -> R::Response {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).expect("a response");
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame).expect("the rest of a response");
        let mut envelope = decode_response_envelope(R::KEY, R::VERSION, frame.into()).unwrap();
        assert_eq!(envelope.correlation_id, correlation_id, "responses are out of order");
        let response = R::decode(&mut envelope.body);
        assert!(envelope.body.is_empty(), "bytes follow the response");
        response
    }

    /// Reads the next response whole. False if the broker closes the connection first.
    pub fn skips_a_response(&mut self) -> bool {
        let mut length = [0; 4];
        let read = self.stream.read_exact(&mut length);
        let read = read.and_then(|()| self.stream.read_exact(&mut vec![0; u32::from_be_bytes(length) as usize]));
        assert!(!read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock), "no response came");
        read.is_ok()
    }

    /// Whether the broker neither answers nor closes for a moment. A slow machine can only make this true.
    pub fn stays_silent(&mut self) -> bool {
        self.stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let silent = self.stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.stream.set_read_timeout(Some(PATIENCE)).unwrap();
        silent
    }

    pub fn read_until_closed(&mut self) {
        if let Err(error) = io::copy(&mut self.stream, &mut io::sink()) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
    }

    /// Whether the broker closes the connection without another byte.
    pub fn gets_closed(&mut self) -> bool {
        self.stream.read(&mut [0]).map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |count| count == 0)
    }
}
