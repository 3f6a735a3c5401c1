//! EndTxn: commits or aborts. The answer comes once the decision is durable, which may be before readers see it.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{EndTxnRequestData, EndTxnResponseData};

use super::{Context, transactions};
use crate::cluster::Operation;
use crate::coordinator::transaction::{End, Producer, Transactions};
use crate::wire::ProducerId;

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

const FIRST_WITH_FENCED: i16 = 2;
const FIRST_THAT_RAISES_THE_EPOCH: i16 = 5;

pub async fn handle(context: &Context, request: EndTxnRequestData) -> EndTxnResponseData {
    let (id, raises_epoch) = (request.transactional_id.as_str(), context.version >= FIRST_THAT_RAISES_THE_EPOCH);
    let producer = Producer { id: ProducerId(request.producer_id), epoch: request.producer_epoch };
    let handler = |fresh_id| {
        let end = End { transactional_id: id.into(), producer, commits: request.committed, raises_epoch, fresh_id };
        |all: &mut Transactions, reply, now| all.end(end, reply, now)
    };
    let granted = match context.access.transaction(Operation::Write, id) {
        Ok(()) => transactions::ask_for_epoch(context, id, handler).await,
        Err(code) => Err(code),
    };
    let error_code = transactions::error_code(&granted, context.version >= FIRST_WITH_FENCED);
    let (producer_id, producer_epoch) = transactions::producer_fields(granted.ok().filter(|_| raises_epoch));
    EndTxnResponseData { error_code, producer_id, producer_epoch, ..Default::default() }
}
