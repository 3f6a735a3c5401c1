//! Produce, in two stages: validated and queued in order, then answered once committed.

mod intake;
mod refused;

use std::ops::RangeInclusive;

pub(super) use intake::start;
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::ProduceResponseData;
use kacrab_protocol::generated::produce_response::{BatchIndexAndErrorMessage, NodeEndpoint, PartitionProduceResponse};
pub(super) use refused::Refused;

use super::frame::ResponseHeader;
use super::metrics::PRODUCE_ROW;
use super::routing::{Gather, TopicKey, leader_hint};
use super::{Client, Hangup, Response};
use crate::runtime::budget::Claim;
use crate::runtime::clock::{Moment, Now};
use crate::shard::Stored;
use crate::wire::{BatchRefusal, ErrorCode, PartitionIndex, ProducerStamp, Refusal};

/// Versions below 3 close the connection, as in Kafka. Older librdkafka stops compressing unless they are listed.
pub const VERSIONS: RangeInclusive<i16> = 0..=13;
const FIRST_VERSION_WITH_HINTS: i16 = 10;

/// Where a batch's outcome goes, and whose batch it is.
struct Place {
    topic: u32,
    partition: u32,
    producer: Option<ProducerStamp>,
}

pub struct PendingProduce {
    header: ResponseHeader,
    version: i16,
    started: Moment,
    /// `None` with acks=0, which gets no response.
    deadline: Option<Moment>,
    response: ProduceResponseData,
    topics: Vec<TopicKey>,
    outcomes: Gather<Place, Result<Stored, Refusal>>,
    /// For the request, whose batches the shards hold until they have answered.
    claim: Claim,
    growth: Option<Claim>,
}

impl PendingProduce {
    /// Waits until every batch has committed or was refused. It may be dropped and called again.
    pub async fn wait(&mut self, client: &Client) {
        let take = |place: Place, outcome: Result<Stored, Refusal>| {
            let response =
                &mut self.response.responses[place.topic as usize].partition_responses[place.partition as usize];
            match outcome {
                Ok(Stored { appended, log_start_offset }) => {
                    response.error_code = ErrorCode::None.code();
                    (response.base_offset, response.log_start_offset) = (appended.base_offset.0, log_start_offset.0);
                    response.log_append_time_ms = appended.log_append_time_ms.unwrap_or(-1);
                }
                Err(refusal) => {
                    // With the outcome unknown, or the topic gone, its shard cannot keep later batches back.
                    let is_ours =
                        matches!(refusal.code, ErrorCode::RequestTimedOut | ErrorCode::UnknownTopicOrPartition);
                    if let Some(stamp) = place.producer.filter(|_| is_ours) {
                        let (topic, partition) = (&self.topics[place.topic as usize], PartitionIndex(response.index));
                        client.refused.borrow_mut().note(topic, partition, stamp, refusal.code, Now::read().moment);
                    }
                    refuse(response, BatchRefusal { refusal, record_errors: Vec::new() });
                }
            }
        };
        self.outcomes.collect(take).await;
        self.name_leaders(client);
    }

    /// When the request's own timeout ends.
    pub fn deadline(&self) -> Option<Moment> {
        self.deadline
    }

    /// The response for a request whose deadline has passed. Its batches may yet be stored, so [`Self::wait`] must still
    /// run to its end.
    pub fn time_out(&mut self, client: &Client) -> Result<Response, Hangup> {
        const MESSAGE: &str = "the batch was not committed within the request's timeout, and may yet be";
        let partitions = self.response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
        for partition in partitions.filter(|partition| partition.error_code == ErrorCode::RequestTimedOut.code()) {
            partition.error_message.get_or_insert(KafkaString::from_static(MESSAGE));
        }
        self.name_leaders(client);
        self.count(client);
        let mut response = self.header.respond(|frame| self.response.write(frame, self.version))?;
        response.claims.push(self.claim.another(response.memory_bytes()));
        Ok(response)
    }

    fn count(&self, client: &Client) {
        let metrics = &client.broker.metrics;
        metrics.answered(PRODUCE_ROW, self.started);
        let partitions = self.response.responses.iter().flat_map(|topic| &topic.partition_responses);
        partitions.for_each(|partition| metrics.count_error(PRODUCE_ROW, partition.error_code));
    }

    /// So that a client can go straight to a new leader.
    fn name_leaders(&mut self, client: &Client) {
        let ProduceResponseData { responses, node_endpoints, .. } = &mut self.response;
        let partitions = self
            .topics
            .iter()
            .zip(responses)
            .flat_map(|(key, topic)| topic.partition_responses.iter_mut().map(move |partition| (key, partition)));
        for (key, response) in
            partitions.filter(|(_, response)| response.error_code != 0 && self.version >= FIRST_VERSION_WITH_HINTS)
        {
            let image = client.broker.shard.published.image();
            let Some((leader, epoch)) =
                leader_hint(&image, key, PartitionIndex(response.index), response.error_code.into())
            else {
                continue;
            };
            let Some((broker, address)) =
                image.broker(leader).and_then(|broker| Some((broker, broker.listener(&client.listener().name)?)))
            else {
                continue;
            };
            (response.current_leader.leader_id, response.current_leader.leader_epoch) = (leader.0, epoch.0);
            if node_endpoints.iter().all(|named| named.node_id != leader.0) {
                let (host, port, rack) =
                    (address.host.clone().into(), address.port.into(), broker.rack.clone().map(Into::into));
                node_endpoints.push(NodeEndpoint { node_id: leader.0, host, port, rack, ..NodeEndpoint::default() });
            }
        }
    }

    /// After [`Self::wait`]. With acks=0 there is none, and a closed connection is all that can report a refusal.
    pub fn into_response(self, client: &Client) -> Result<Option<Response>, Hangup> {
        self.count(client);
        drop(self.growth);
        if self.deadline.is_some() {
            let mut response = self.header.respond(|frame| self.response.write(frame, self.version))?;
            response.claims.push(self.claim);
            return Ok(Some(response));
        }
        let mut partitions = self.response.responses.iter().flat_map(|topic| &topic.partition_responses);
        if partitions.any(|partition| partition.error_code != ErrorCode::None.code()) {
            Err(Hangup::RefusedWithoutAcks)
        } else {
            Ok(None)
        }
    }
}

fn refuse(response: &mut PartitionProduceResponse, BatchRefusal { refusal, record_errors }: BatchRefusal) {
    let record_error = |(batch_index, message): (i32, String)| BatchIndexAndErrorMessage {
        batch_index,
        batch_index_error_message: Some(message.into()),
        ..BatchIndexAndErrorMessage::default()
    };
    response.error_code = refusal.code.code();
    response.error_message = (!refusal.message.is_empty()).then(|| refusal.message.into());
    response.record_errors = record_errors.into_iter().map(record_error).collect();
}
