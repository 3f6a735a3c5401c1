//! A cluster in threads of this process. It serves one topic in its life, and keeps a batch only until it is read.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kacrab_protocol::generated::*;
use kacrab_protocol::version::{request_header_version, response_header_version};

/// The versions of an old broker. None has topic ids.
const VERSIONS: [(ApiKey, i16); 7] = [
    (ApiKey::Produce, 7),
    (ApiKey::Fetch, 11),
    (ApiKey::ListOffsets, 4),
    (ApiKey::Metadata, 8),
    (ApiKey::CreateTopics, 4),
    (ApiKey::DeleteTopics, 3),
    (ApiKey::InitProducerId, 1),
];
const RECORD_COUNT_AT: usize = 57;

/// What goes wrong with the first batch.
#[derive(Clone, Copy)]
pub enum Fault {
    Lose,
    Refuse,
}

pub struct Sink {
    pub addresses: Vec<SocketAddr>,
    state: Mutex<State>,
    appended: Condvar,
}

#[derive(Default)]
struct State {
    logs: Vec<Log>,
    producers: i64,
    fault: Option<Fault>,
}

#[derive(Clone, Default)]
struct Log {
    unread: VecDeque<(i64, Bytes)>,
    end_offset: i64,
}

impl Sink {
    pub fn start(nodes: usize, fault: Option<Fault>) -> Arc<Self> {
        let listeners: Vec<_> = (0..nodes).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let addresses = listeners.iter().map(|listener| listener.local_addr().unwrap()).collect();
        let sink = Arc::new(Self {
            addresses,
            state: Mutex::new(State { fault, ..State::default() }),
            appended: Condvar::new(),
        });
        for (node, listener) in (0..).zip(listeners) {
            let sink = Arc::clone(&sink);
            thread::spawn(move || {
                for socket in listener.incoming() {
                    let sink = Arc::clone(&sink);
                    thread::spawn(move || sink.serve(node, socket?));
                }
            });
        }
        sink
    }

    pub fn has_topic(&self) -> bool {
        !self.state.lock().unwrap().logs.is_empty()
    }

    fn serve(&self, node: i32, mut socket: TcpStream) -> std::io::Result<()> {
        socket.set_nodelay(true)?;
        let mut session = BTreeMap::new();
        loop {
            let mut length = [0; 4];
            socket.read_exact(&mut length)?;
            let mut frame = vec![0; u32::from_be_bytes(length) as usize];
            socket.read_exact(&mut frame)?;
            socket.write_all(&self.answer(node, frame.into(), &mut session).unwrap())?;
        }
    }

    fn answer(
        &self,
        node: i32,
        mut frame: Bytes,
        session: &mut BTreeMap<i32, i64>,
    ) -> kacrab_protocol::Result<BytesMut> {
        let (key, version) = ((&frame[..]).get_i16(), (&frame[2..]).get_i16());
        let body = &mut frame;
        let correlation_id = RequestHeaderData::read(body, request_header_version(key, version))?.correlation_id;
        let mut response = BytesMut::zeroed(4);
        let out = &mut response;
        ResponseHeaderData::default()
            .with_correlation_id(correlation_id)
            .write(out, response_header_version(key, version))?;
        match ApiKey::from_i16(key).unwrap() {
            ApiKey::ApiVersions => api_versions().write(out, version),
            ApiKey::CreateTopics => self.create(&CreateTopicsRequestData::read(body, version)?).write(out, version),
            ApiKey::DeleteTopics => self.delete().write(out, version),
            ApiKey::Metadata => self.metadata().write(out, version),
            ApiKey::InitProducerId => self.init_producer().write(out, version),
            ApiKey::ListOffsets => self.offsets(&ListOffsetsRequestData::read(body, version)?).write(out, version),
            ApiKey::Produce => self.produce(node, &ProduceRequestData::read(body, version)?).write(out, version),
            ApiKey::Fetch => self.fetch(node, &FetchRequestData::read(body, version)?, session).write(out, version),
            other => panic!("{other:?} is not advertised"),
        }?;
        let length = response.len() as u32 - 4;
        (&mut response[..]).put_u32(length);
        Ok(response)
    }

    fn leader(&self, partition: i32) -> i32 {
        partition % self.addresses.len() as i32
    }

    fn create(&self, request: &CreateTopicsRequestData) -> CreateTopicsResponseData {
        self.state.lock().unwrap().logs = vec![Log::default(); request.topics[0].num_partitions as usize];
        CreateTopicsResponseData::default().with_topics(vec![Default::default()])
    }

    fn delete(&self) -> DeleteTopicsResponseData {
        self.state.lock().unwrap().logs.clear();
        DeleteTopicsResponseData::default()
    }

    fn metadata(&self) -> MetadataResponseData {
        let broker = |(node, address): (i32, &SocketAddr)| {
            MetadataResponseBroker::default()
                .with_node_id(node)
                .with_host(address.ip().to_string().into())
                .with_port(address.port().into())
        };
        let partition =
            |index| MetadataResponsePartition::default().with_partition_index(index).with_leader_id(self.leader(index));
        let partitions = (0..self.state.lock().unwrap().logs.len() as i32).map(partition).collect();
        let topic = MetadataResponseTopic::default().with_name(Some(Default::default())).with_partitions(partitions);
        MetadataResponseData::default()
            .with_brokers((0..).zip(&self.addresses).map(broker).collect())
            .with_topics(vec![topic])
    }

    fn init_producer(&self) -> InitProducerIdResponseData {
        let mut state = self.state.lock().unwrap();
        state.producers += 1;
        InitProducerIdResponseData::default().with_producer_id(state.producers)
    }

    fn offsets(&self, request: &ListOffsetsRequestData) -> ListOffsetsResponseData {
        let state = self.state.lock().unwrap();
        let end = |wanted: &ListOffsetsPartition| {
            let offset = state.logs[wanted.partition_index as usize].end_offset;
            ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index).with_offset(offset)
        };
        let topic =
            ListOffsetsTopicResponse::default().with_partitions(request.topics[0].partitions.iter().map(end).collect());
        ListOffsetsResponseData::default().with_topics(vec![topic])
    }

    fn produce(&self, node: i32, request: &ProduceRequestData) -> ProduceResponseData {
        let mut state = self.state.lock().unwrap();
        let append = |data: &PartitionProduceData| {
            assert_eq!(self.leader(data.index), node);
            state.append(data.index, data.records.clone().unwrap()).with_index(data.index)
        };
        let answers = request.topic_data[0].partition_data.iter().map(append).collect();
        self.appended.notify_all();
        ProduceResponseData::default()
            .with_responses(vec![TopicProduceResponse::default().with_partition_responses(answers)])
    }

    fn fetch(&self, node: i32, request: &FetchRequestData, session: &mut BTreeMap<i32, i64>) -> FetchResponseData {
        for wanted in request.topics.iter().flat_map(|topic| &topic.partitions) {
            assert_eq!(self.leader(wanted.partition), node);
            session.insert(wanted.partition, wanted.fetch_offset);
        }
        let caught_up =
            |state: &mut State| session.iter().all(|(&partition, &offset)| state.end_offset(partition) <= offset);
        let max_wait = Duration::from_millis(request.max_wait_ms as u64);
        let (mut state, _) = self.appended.wait_timeout_while(self.state.lock().unwrap(), max_wait, caught_up).unwrap();
        let read = |&partition: &i32| {
            let records = state.logs.get_mut(partition as usize)?.take_unread()?;
            Some(fetch_response::PartitionData::default().with_partition_index(partition).with_records(Some(records)))
        };
        let topic = FetchableTopicResponse::default().with_partitions(session.keys().filter_map(read).collect());
        FetchResponseData::default().with_session_id(1).with_responses(vec![topic])
    }
}

impl State {
    fn end_offset(&self, partition: i32) -> i64 {
        self.logs.get(partition as usize).map_or(0, |log| log.end_offset)
    }

    fn append(&mut self, partition: i32, batch: Bytes) -> PartitionProduceResponse {
        let answer = PartitionProduceResponse::default();
        let Some(log) = self.logs.get_mut(partition as usize) else {
            return answer.with_error_code(ErrorCode::UnknownTopicOrPartition.code());
        };
        let base_offset = log.end_offset;
        log.end_offset += i64::from((&batch[RECORD_COUNT_AT..]).get_i32());
        match self.fault.take() {
            Some(Fault::Refuse) => return answer.with_error_code(ErrorCode::KafkaStorageError.code()),
            Some(Fault::Lose) => {}
            None => log.unread.push_back((base_offset, batch)),
        }
        answer.with_base_offset(base_offset)
    }
}

impl Log {
    fn take_unread(&mut self) -> Option<Bytes> {
        const MAX_BYTES: usize = 1 << 20;
        let mut records = BytesMut::new();
        while records.len() < MAX_BYTES
            && let Some((base_offset, batch)) = self.unread.pop_front()
        {
            records.put_i64(base_offset);
            records.put_slice(&batch[size_of::<i64>()..]);
        }
        (!records.is_empty()).then(|| records.freeze())
    }
}

fn api_versions() -> ApiVersionsResponseData {
    let api = |(key, version)| ApiVersion::default().with_api_key(key as i16).with_max_version(version);
    ApiVersionsResponseData::default().with_api_keys(VERSIONS.map(api).into())
}
