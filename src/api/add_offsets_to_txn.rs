//! AddOffsetsToTxn: adds the partition of the offsets topic that holds a group to a transaction.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{AddOffsetsToTxnRequestData, AddOffsetsToTxnResponseData};

use super::{Context, topic_changes, transactions};
use crate::cluster::{OFFSETS_TOPIC, Operation, group_partition};
use crate::peer::Enlistment;
use crate::wire::{ErrorCode, ProducerId};

pub const VERSIONS: RangeInclusive<i16> = 0..=4;

const FIRST_WITH_FENCED: i16 = 2;

pub async fn handle(context: &Context, request: AddOffsetsToTxnRequestData) -> AddOffsetsToTxnResponseData {
    let error_code = transactions::error_code(&add(context, &request).await, context.version >= FIRST_WITH_FENCED);
    AddOffsetsToTxnResponseData { error_code, ..Default::default() }
}

async fn add(context: &Context, request: &AddOffsetsToTxnRequestData) -> Result<(), ErrorCode> {
    context.access.transaction(Operation::Write, request.transactional_id.as_str())?;
    context.access.group(Operation::Read, request.group_id.as_str())?;
    // A producer looks for the group's coordinator only after this request.
    if context.image().topic(OFFSETS_TOPIC).is_none() {
        topic_changes::auto_create(context, &[OFFSETS_TOPIC]).await.or(Err(ErrorCode::CoordinatorNotAvailable))?;
    }
    let topic = context.image().topic(OFFSETS_TOPIC).cloned().ok_or(ErrorCode::CoordinatorNotAvailable)?;
    let partition = group_partition(request.group_id.as_str(), topic.partition_count());
    let enlistment = Enlistment {
        transactional_id: request.transactional_id.to_string(),
        producer: ProducerId(request.producer_id),
        epoch: request.producer_epoch,
        adds: true,
        partitions: vec![(OFFSETS_TOPIC.into(), topic.id, partition)],
    };
    transactions::enlist(context, enlistment).await.into_iter().collect()
}
