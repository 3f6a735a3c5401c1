use kacrab_protocol::KafkaUuid;
use kacrab_protocol::generated::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchResponseData, FetchableTopicResponse, LeaderIdAndEpoch, PartitionData,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::wire::ProducerId;

type Topic = (String, Option<TopicId>, Vec<FetchedPartition>);

fn error() -> impl Strategy<Value = ErrorCode> {
    prop::sample::select(&[ErrorCode::None, ErrorCode::OffsetOutOfRange, ErrorCode::UnknownServerError][..])
}

fn aborted_range((producer, first): (i64, i64)) -> AbortedRange {
    let (producer_id, first_offset) = (ProducerId(producer), Offset(first));
    AbortedRange { producer_id, first_offset, marker_offset: first_offset + 1, stable_offset: first_offset + 2 }
}

prop_compose! {
    fn partition()(
        index in any::<i32>(),
        error in error(),
        offsets in prop::array::uniform3(option::of((0..i64::MAX).prop_map(Offset))),
        aborted in option::of(vec((0..i64::MAX, 0..i64::MAX).prop_map(aborted_range), 0..3)),
        diverging in option::of((0..i32::MAX, 0..i64::MAX)),
        leader in option::of((0..i32::MAX, 0..i32::MAX)),
        records_bytes in prop_oneof![0..3usize, 120..135usize, 16_380..16_390usize],
    ) -> FetchedPartition {
        FetchedPartition {
            partition: PartitionIndex(index),
            error,
            high_watermark: offsets[0],
            last_stable_offset: offsets[1],
            log_start_offset: offsets[2],
            aborted,
            diverging_epoch: diverging.map(|(epoch, offset)| (LeaderEpoch(epoch), Offset(offset))),
            current_leader: leader.map(|(node, epoch)| (NodeId(node), LeaderEpoch(epoch))),
            preferred_replica: leader.map(|(node, _)| NodeId(node / 2)),
            records_bytes,
        }
    }
}

fn topic() -> impl Strategy<Value = Topic> {
    ("[a-zé.]{0,200}", option::of(any::<u128>().prop_map(TopicId)), vec(partition(), 0..4))
}

fn records_of(partition: &FetchedPartition) -> Bytes {
    vec![partition.partition.0 as u8; partition.records_bytes].into()
}

fn ours_with_gaps_filled(version: i16, error: ErrorCode, session_id: i32, topics: &[Topic]) -> Vec<u8> {
    let mut encoder = FetchEncoder::new(version, error, session_id, topics.len());
    let mut gaps = Vec::new();
    for (name, id, partitions) in topics {
        encoder.topic(name, *id, partitions.len());
        gaps.extend(partitions.iter().map(|partition| (encoder.partition(partition), records_of(partition))));
    }
    let (body, mut whole, mut sent) = (encoder.finish(0), Vec::new(), 0);
    for (position, records) in gaps {
        whole.put_slice(&body[sent..position]);
        whole.put_slice(&records);
        sent = position;
    }
    whole.put_slice(&body[sent..]);
    whole
}

fn generated_partition(partition: &FetchedPartition, version: i16) -> PartitionData {
    let diverging_epoch = partition.diverging_epoch.map(|(epoch, offset)| EpochEndOffset {
        epoch: epoch.0,
        end_offset: offset.0,
        ..Default::default()
    });
    let current_leader = partition.current_leader.map(|(node, epoch)| LeaderIdAndEpoch {
        leader_id: node.0,
        leader_epoch: epoch.0,
        ..Default::default()
    });
    let aborted = |range: &AbortedRange| AbortedTransaction {
        producer_id: range.producer_id.0,
        first_offset: range.first_offset.0,
        ..Default::default()
    };
    PartitionData {
        partition_index: partition.partition.0,
        error_code: partition.error.code(),
        high_watermark: Offset::to_wire(partition.high_watermark),
        last_stable_offset: Offset::to_wire(partition.last_stable_offset),
        log_start_offset: Offset::to_wire(partition.log_start_offset),
        diverging_epoch: diverging_epoch.unwrap_or_default(),
        current_leader: current_leader.unwrap_or_default(),
        preferred_read_replica: NodeId::to_wire(partition.preferred_replica.filter(|_| version >= 11)),
        aborted_transactions: partition.aborted.as_ref().map(|ranges| ranges.iter().map(aborted).collect()),
        records: Some(records_of(partition)),
        ..Default::default()
    }
}

fn generated(version: i16, error: ErrorCode, session_id: i32, topics: &[Topic]) -> Vec<u8> {
    let responses = topics.iter().map(|(name, id, partitions)| FetchableTopicResponse {
        topic: name.clone().into(),
        topic_id: id.map_or(KafkaUuid::ZERO, TopicId::to_wire),
        partitions: partitions.iter().map(|partition| generated_partition(partition, version)).collect(),
        ..Default::default()
    });
    let response = FetchResponseData {
        error_code: error.code(),
        session_id: if version >= 7 { session_id } else { 0 },
        responses: responses.collect(),
        ..Default::default()
    };
    let mut body = BytesMut::new();
    response.write(&mut body, version).unwrap();
    body.into()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn body_with_its_records_equals_the_generated_encoding(
        error in error(),
        session_id in any::<i32>(),
        topics in vec(topic(), 0..4),
    ) {
        for version in 4..=18 {
            let ours = ours_with_gaps_filled(version, error, session_id, &topics);
            prop_assert!(ours == generated(version, error, session_id, &topics), "version {version}");
        }
    }
}
