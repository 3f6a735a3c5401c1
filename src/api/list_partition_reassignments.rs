//! ListPartitionReassignments, which `kafka-topics --describe` needs. Replicas stay where they were placed, so the
//! list is empty; as on Kafka, a topic that does not exist is no error.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{ListPartitionReassignmentsRequestData, ListPartitionReassignmentsResponseData};

use super::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    _context: &Context,
    _request: ListPartitionReassignmentsRequestData,
) -> ListPartitionReassignmentsResponseData {
    ListPartitionReassignmentsResponseData::default()
}
