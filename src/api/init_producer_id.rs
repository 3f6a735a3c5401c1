//! InitProducerId. Without a transactional id, each request gets a new id at epoch 0, also one that brings its old id.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{InitProducerIdRequestData, InitProducerIdResponseData};

use super::{Context, transactions};
use crate::cluster::Operation;
use crate::coordinator::transaction::{Init, Producer, Transactions};
use crate::wire::{ErrorCode, ProducerId};

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

const FIRST_WITH_FENCED: i16 = 4;

pub async fn handle(context: &Context, request: InitProducerIdRequestData) -> InitProducerIdResponseData {
    let granted = grant(context, &request).await;
    let error_code = transactions::error_code(&granted, context.version >= FIRST_WITH_FENCED);
    let (producer_id, producer_epoch) = transactions::producer_fields(granted.ok());
    InitProducerIdResponseData { error_code, producer_id, producer_epoch, ..Default::default() }
}

async fn grant(context: &Context, request: &InitProducerIdRequestData) -> Result<Producer, ErrorCode> {
    match &request.transactional_id {
        Some(id) => context.access.transaction(Operation::Write, id.as_str())?,
        None if context.access.may_write_some_topic().await => {}
        None => context.access.cluster(Operation::IdempotentWrite)?,
    }
    let current = match (request.producer_id, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        (id, epoch) => Some(Producer { id: ProducerId(id), epoch }),
    };
    let id = match &request.transactional_id {
        None => return Ok(Producer { id: transactions::new_producer_id(context).await?, epoch: 0 }),
        Some(id) if id.is_empty() => return Err(ErrorCode::InvalidRequest),
        Some(id) => id.as_str(),
    };
    let handler = |fresh_id| {
        let init = Init { transactional_id: id.into(), timeout_ms: request.transaction_timeout_ms, current, fresh_id };
        |all: &mut Transactions, reply, now| all.init_producer(init, reply, now)
    };
    transactions::ask_for_epoch(context, id, handler).await
}
