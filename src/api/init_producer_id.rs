//! InitProducerId, for idempotent producers. Each request gets a new id at epoch 0, also one that brings its old id.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{InitProducerIdRequestData, InitProducerIdResponseData};

use super::Context;
use crate::controller::NewProducerId;
use crate::wire::{ErrorCode, ProducerId};

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

pub async fn handle(context: &Context, request: InitProducerIdRequestData) -> InitProducerIdResponseData {
    match new_id(context, &request).await {
        Ok(id) => InitProducerIdResponseData { producer_id: id.0, producer_epoch: 0, ..Default::default() },
        Err(code) => InitProducerIdResponseData { error_code: code.code(), producer_epoch: -1, ..Default::default() },
    }
}

async fn new_id(context: &Context, request: &InitProducerIdRequestData) -> Result<ProducerId, ErrorCode> {
    if (request.producer_id == -1) != (request.producer_epoch == -1) {
        return Err(ErrorCode::InvalidRequest);
    }
    match &request.transactional_id {
        // Whatever went wrong, asking again is safe, and this is the code on which producers do so.
        None => context.ask_controller(NewProducerId).await.or(Err(ErrorCode::CoordinatorLoadInProgress)),
        Some(id) if id.is_empty() => Err(ErrorCode::InvalidRequest),
        // There is no transaction coordinator. This code stops Java's producer and librdkafka's alike.
        Some(_) => Err(ErrorCode::TransactionalIdAuthorizationFailed),
    }
}
