//! The first stage of Produce: batches are validated, checked with their transaction's coordinator, and queued.

use std::time::Duration;

use async_lock::MutexGuard;
use bytes::Bytes;
use kacrab_protocol::generated::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kacrab_protocol::generated::{ProduceRequestData, ProduceResponseData, TopicProduceData};

use super::{PendingProduce, Place, refuse};
use crate::api::access::Access;
use crate::api::bounds::{ELEMENT_BYTES, TEXT_BYTES_PER_ELEMENT};
use crate::api::client::Terms;
use crate::api::routing::{Scatter, TopicKey, route};
use crate::api::transaction_check::{self, Transaction};
use crate::api::{Client, Hangup, Request};
use crate::cluster::{Image, Operation, QuotaKind, Topic};
use crate::partition::Pass;
use crate::runtime::budget::Claim;
use crate::runtime::clock::Now;
use crate::runtime::executor;
use crate::runtime::mesh::ShardId;
use crate::shard::{Append, Produce};
use crate::wire::{self, BatchHeader, BatchRefusal, ErrorCode, PartitionIndex, ProducerStamp, Refusal};

const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ADDS: i16 = 12;
const FIRST_VERSION_BY_ID: i16 = 13;

/// Kafka answers from memory, so even a timeout of 0 succeeds there. A flush needs some time.
const LEAST_TIMEOUT: Duration = Duration::from_secs(1);
/// Once a response has named this many faulty records, it names one for each batch.
const MAX_RECORD_ERRORS: usize = 1000;

/// A transactional batch that waits for its check.
struct Unchecked<'a> {
    topic: &'a Topic,
    partition: PartitionIndex,
    shard: ShardId,
    place: Place,
    append: Append,
}

/// One request on its way through validation.
struct Intake<'a> {
    client: &'a Client,
    access: &'a Access,
    image: &'a Image,
    version: i16,
    acks: i16,
    now: Now,
    /// How much recompression may still add, so that a request cannot grow without bound.
    growth_room_bytes: usize,
    /// Taken at the first topic that has a codec of its own.
    growing: Option<(MutexGuard<'a, ()>, Claim)>,
    record_errors: usize,
    appends: Scatter<Place, Append>,
    transactional_id: Option<&'a str>,
    may_transact: Result<(), ErrorCode>,
    /// That of the first transactional batch.
    transaction: Option<Transaction<'a>>,
    unchecked: Vec<Unchecked<'a>>,
}

pub async fn start(
    client: &Client,
    (access, allowance): Terms<'_>,
    mut request: Request,
    mut claim: Claim,
) -> Result<PendingProduce, Hangup> {
    let (broker, version, size_bytes) = (&client.broker, request.version, request.body.len());
    let ProduceRequestData { transactional_id, acks, timeout_ms, topic_data, .. } =
        ProduceRequestData::read(&mut request.body, version)?;
    claim.grow(topic_data.iter().map(count_elements).sum::<usize>() * ELEMENT_BYTES);
    let (image, growth_room_bytes) = (broker.shard.published.image(), broker.config.request_max_bytes);
    let mut intake = Intake {
        client,
        access,
        image: &image,
        version,
        acks,
        now: Now::read(),
        growth_room_bytes,
        growing: None,
        record_errors: 0,
        appends: Scatter::new(),
        transactional_id: transactional_id.as_ref().map(|id| id.as_str()),
        may_transact: transactional_id.iter().try_for_each(|id| access.transaction(Operation::Write, id.as_str())),
        transaction: None,
        unchecked: Vec::new(),
    };
    let (mut topics, mut responses) = (Vec::with_capacity(topic_data.len()), Vec::with_capacity(topic_data.len()));
    for data in topic_data {
        let key = TopicKey::new(version >= FIRST_VERSION_BY_ID, &data.name, data.topic_id);
        responses.push(intake.take_topic(topics.len() as u32, &key, data).await);
        topics.push(key);
    }
    let growth = intake.growing.take().map(|(_turn, claim)| claim);
    claim.grow(intake.record_errors * ELEMENT_BYTES);
    if let Some(transaction) = intake.transaction {
        // Boxed, or every connection would carry room for it.
        Box::pin(intake.check(transaction, &topics, &mut responses)).await;
    }
    let (connection, acks_all) = (client.id, acks == -1);
    let sending = intake.appends.send(broker, move |shard, appends, reply, now| {
        shard.produce(Produce { connection, acks_all, appends }, reply, now)
    });
    let outcomes = sending.await;
    let throttle_time_ms = allowance.settle(Some((QuotaKind::Produce, size_bytes)));
    let response = ProduceResponseData { responses, throttle_time_ms, ..ProduceResponseData::default() };
    let timeout = Duration::from_millis(timeout_ms.max(0) as u64).max(LEAST_TIMEOUT);
    let deadline = (acks != 0).then_some(intake.now.moment + timeout);
    Ok(PendingProduce {
        header: request.response_header(),
        version,
        started: intake.now.moment,
        deadline,
        response,
        topics,
        outcomes,
        claim,
        growth,
    })
}

fn count_elements(topic: &TopicProduceData) -> usize {
    let partitions = topic.partition_data.iter().map(|partition| 1 + partition._unknown_tagged_fields.len());
    1 + topic.name.len() / TEXT_BYTES_PER_ELEMENT + topic._unknown_tagged_fields.len() + partitions.sum::<usize>()
}

impl<'a> Intake<'a> {
    async fn take_topic(&mut self, number: u32, key: &TopicKey, data: TopicProduceData) -> TopicProduceResponse {
        let topic = self.may_transact.and_then(|()| key.find_for(self.image, self.access, Operation::Write));
        let count = data.partition_data.len();
        if topic.is_ok_and(|topic| topic.config.batch_rules.codec.is_some()) && self.growing.is_none() {
            // One at a time, or requests that had each grown a little could wait for each other.
            let budgets = &self.client.broker.budgets;
            self.growing = Some((budgets.growing.lock().await, budgets.growth.overdraw(0).await));
        }
        let mut partition_responses = Vec::with_capacity(count);
        for data in data.partition_data {
            let (partition, records) = (PartitionIndex(data.index), data.records.unwrap_or_default());
            let producer = BatchHeader::parse(&records).and_then(|header| header.producer);
            let mut response = PartitionProduceResponse {
                index: data.index,
                error_code: ErrorCode::RequestTimedOut.code(),
                base_offset: -1,
                ..PartitionProduceResponse::default()
            };
            let place = Place { topic: number, partition: partition_responses.len() as u32, producer };
            match topic.map_err(bare).and_then(|topic| Ok((topic, self.take_batch(key, topic, partition, records)?))) {
                Ok((topic, (shard, append))) if append.batch.header().is_transactional() => {
                    self.unchecked.push(Unchecked { topic, partition, shard, place, append });
                }
                Ok((_, (shard, append))) => {
                    self.appends.push(
                        shard,
                        place,
                        append,
                        count.div_ceil(self.client.broker.shard.sharding.shard_count.into()),
                    );
                }
                Err(refused) => {
                    self.refuse(key, producer, &mut response, *refused);
                }
            }
            partition_responses.push(response);
            executor::yield_if_needed().await;
        }
        // The name is copied, so that the frame is freed as soon as its batches are stored.
        let name = data.name.to_string().into();
        TopicProduceResponse { name, topic_id: data.topic_id, partition_responses, ..TopicProduceResponse::default() }
    }

    fn take_batch(
        &mut self,
        key: &TopicKey,
        topic: &Topic,
        partition: PartitionIndex,
        records: Bytes,
    ) -> Result<(ShardId, Append), Box<BatchRefusal>> {
        let broker = &self.client.broker;
        let (shard, replica) = route(broker, topic, partition).map_err(bare)?;
        if !(-1..=1).contains(&self.acks) {
            return Err(bare(ErrorCode::InvalidRequiredAcks));
        }
        if topic.is_internal() {
            return Err(explained(ErrorCode::InvalidTopicException, "only the broker writes to an internal topic"));
        }
        let sent_bytes = records.len();
        let batch = wire::validate(records, &topic.config.batch_rules, self.version, self.now.wall_ms)?;
        let header = batch.header();
        if let Some(stamp) = header.producer.filter(|_| header.is_transactional()) {
            self.join_transaction(stamp)?;
        }
        let growth_bytes = header.size_bytes.saturating_sub(sent_bytes);
        self.growth_room_bytes = self.growth_room_bytes.checked_sub(growth_bytes).ok_or_else(|| {
            explained(
                ErrorCode::MessageTooLarge,
                "in the topic's codec, the request's batches exceed socket.request.max.bytes",
            )
        })?;
        if let Some((_, claim)) = &mut self.growing {
            // The frame keeps the batch as it was sent.
            claim.grow(if header.size_bytes == sent_bytes { 0 } else { header.size_bytes });
        }
        broker.metrics.produced_records.inc_by(header.last_offset_delta as u64 + 1);
        broker.metrics.produced_bytes.inc_by(header.size_bytes as u64);
        let after_refusal = header
            .producer
            .and_then(|stamp| self.client.refused.borrow_mut().ahead_of(key, partition, stamp, self.now.moment));
        Ok((shard, Append { replica, batch, after_refusal, pass: Pass::default() }))
    }

    fn join_transaction(&mut self, stamp: ProducerStamp) -> Result<(), Box<BatchRefusal>> {
        let id = self.transactional_id.ok_or_else(|| {
            let message = "the batch belongs to a transaction, and the request names none; set transactional.id";
            explained(ErrorCode::TransactionalIdAuthorizationFailed, message)
        })?;
        let adds = self.version >= FIRST_VERSION_THAT_ADDS;
        let first = self.transaction.get_or_insert(Transaction { id, producer_id: stamp.id, epoch: stamp.epoch, adds });
        if (first.producer_id, first.epoch) != (stamp.id, stamp.epoch) {
            let message = "the request's transactional batches name more than one producer or epoch; send each apart";
            return Err(explained(ErrorCode::InvalidProducerIdMapping, message));
        }
        Ok(())
    }

    /// The connection's next request is not read meanwhile, so none of its batches overtakes these.
    async fn check(&mut self, transaction: Transaction<'_>, keys: &[TopicKey], responses: &mut [TopicProduceResponse]) {
        let partitions: Vec<_> = self.unchecked.iter().map(|batch| (batch.topic, batch.partition)).collect();
        let passes = transaction_check::check(&self.client.broker, transaction, &partitions).await;
        for (Unchecked { shard, place, append, .. }, pass) in
            std::mem::take(&mut self.unchecked).into_iter().zip(passes)
        {
            match pass {
                Ok(pass) => self.appends.push(shard, place, Append { pass, ..append }, 0),
                Err(code) => {
                    let response = &mut responses[place.topic as usize].partition_responses[place.partition as usize];
                    self.refuse(
                        &keys[place.topic as usize],
                        place.producer,
                        response,
                        *failed_check(code, self.version),
                    );
                }
            }
        }
    }

    fn refuse(
        &mut self,
        key: &TopicKey,
        producer: Option<ProducerStamp>,
        response: &mut PartitionProduceResponse,
        mut refused: BatchRefusal,
    ) {
        if let Some(stamp) = producer {
            let (partition, code) = (PartitionIndex(response.index), refused.refusal.code);
            self.client.refused.borrow_mut().note(key, partition, stamp, code, self.now.moment);
        }
        refused.record_errors.truncate(MAX_RECORD_ERRORS.saturating_sub(self.record_errors).max(1));
        refused.record_errors.shrink_to_fit();
        self.record_errors += refused.record_errors.len();
        refuse(response, refused);
    }
}

/// Not every client sends a batch again after a coordinator's errors, but all do after `NotEnoughReplicas`.
fn failed_check(code: ErrorCode, version: i16) -> Box<BatchRefusal> {
    match code {
        ErrorCode::ConcurrentTransactions if version >= FIRST_VERSION_THAT_ADDS => bare(code),
        ErrorCode::ConcurrentTransactions | ErrorCode::CoordinatorNotAvailable => explained(
            ErrorCode::NotEnoughReplicas,
            "the transaction's coordinator cannot check the batch just now; send it again",
        ),
        ErrorCode::TransactionAbortable => explained(
            if version >= FIRST_VERSION_WITH_ABORTABLE { code } else { ErrorCode::InvalidTxnState },
            "the partition is not in an open transaction of this producer, or that has no room for it; abort, and begin another",
        ),
        code => bare(code),
    }
}

fn bare(code: ErrorCode) -> Box<BatchRefusal> {
    explained(code, "")
}

fn explained(code: ErrorCode, message: &str) -> Box<BatchRefusal> {
    Box::new(BatchRefusal { refusal: Refusal::new(code, message), record_errors: Vec::new() })
}
