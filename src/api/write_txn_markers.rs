//! WriteTxnMarkers: how an administrator aborts a transaction in one partition. Coordinators use calls between nodes.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::write_txn_markers_request::WritableTxnMarker;
use kacrab_protocol::generated::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kacrab_protocol::generated::{WriteTxnMarkersRequestData, WriteTxnMarkersResponseData};

use super::Context;
use super::routing::{Scatter, route_by_name};
use crate::cluster::Operation;
use crate::wire::{ErrorCode, Marker, MarkerWrite, ProducerId};

pub const VERSIONS: RangeInclusive<i16> = 1..=2;

/// Markers are appended in one turn of their shard, and congestion does not hold them back.
const MAX_MARKERS: usize = 10_000;
/// The level of `transaction.version` from which each marker raises the epoch.
const FIRST_LEVEL_WITH_EPOCH_BUMP: i8 = 2;

pub async fn handle(context: &Context, request: WriteTxnMarkersRequestData) -> WriteTxnMarkersResponseData {
    let topics = request.markers.iter().flat_map(|marker| &marker.topics);
    let is_too_long = topics.map(|topic| topic.partition_indexes.len()).sum::<usize>() > MAX_MARKERS;
    let (image, mut writes, mut markers) = (context.image(), Scatter::new(), Vec::new());
    let allowed = context
        .access
        .quietly()
        .cluster(Operation::ClusterAction)
        .or_else(|_| context.access.cluster(Operation::Alter));
    for asked in request.markers {
        let write = allowed.and(if is_too_long { Err(ErrorCode::PolicyViolation) } else { marker_write(&asked) });
        let mut topics = Vec::with_capacity(asked.topics.len());
        for topic in asked.topics {
            let mut partitions = Vec::new();
            for partition_index in topic.partition_indexes {
                let routed = write.and_then(|write| {
                    Ok((write, route_by_name(&context.broker, &image, topic.name.as_str(), partition_index)?))
                });
                if let Ok((write, (shard, replica))) = routed {
                    writes.push(shard, (markers.len(), topics.len(), partitions.len()), (replica, write), 0);
                }
                let error_code = routed.err().unwrap_or(ErrorCode::RequestTimedOut).code();
                partitions.push(WritableTxnMarkerPartitionResult { partition_index, error_code, ..Default::default() });
            }
            topics.push(WritableTxnMarkerTopicResult { name: topic.name, partitions, ..Default::default() });
        }
        markers.push(WritableTxnMarkerResult { producer_id: asked.producer_id, topics, ..Default::default() });
    }

    let sending = writes.send(&context.broker, |shard, writes, reply, now| {
        shard.write_markers(writes, now, |_, outcomes, _| reply.send(outcomes))
    });
    let mut outcomes = sending.await;
    let collecting = outcomes.collect(|(marker, topic, partition), outcome| {
        markers[marker].topics[topic].partitions[partition].error_code =
            outcome.err().unwrap_or(ErrorCode::None).code();
    });
    collecting.await;
    WriteTxnMarkersResponseData { markers, ..Default::default() }
}

fn marker_write(asked: &WritableTxnMarker) -> Result<MarkerWrite, ErrorCode> {
    let marker = Marker {
        producer_id: ProducerId::from_wire(asked.producer_id).ok_or(ErrorCode::InvalidProducerIdMapping)?,
        producer_epoch: Some(asked.producer_epoch)
            .filter(|epoch| *epoch >= 0)
            .ok_or(ErrorCode::InvalidProducerEpoch)?,
        commits: asked.transaction_result,
        coordinator_epoch: asked.coordinator_epoch,
        decided_ms: None,
    };
    Ok(MarkerWrite { marker, raises_epoch: asked.transaction_version >= FIRST_LEVEL_WITH_EPOCH_BUMP })
}
