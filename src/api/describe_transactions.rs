//! DescribeTransactions: the state of the transactional ids that are named.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::describe_transactions_response::{TopicData, TransactionState};
use kacrab_protocol::generated::{DescribeTransactionsRequestData, DescribeTransactionsResponseData};

use super::Context;
use super::mentions::{self, READ_MAX_MENTIONS};
use super::transactions::{self, Role};
use crate::cluster::Operation;
use crate::coordinator::Outcome;
use crate::coordinator::transaction::{Description, TransactionalId, Transactions};
use crate::runtime::executor;
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    context: &Context,
    mut request: DescribeTransactionsRequestData,
) -> DescribeTransactionsResponseData {
    let length = mentions::check_length(&mut request.transactional_ids, READ_MAX_MENTIONS);
    let mut transaction_states = Vec::new();
    for (id, _) in mentions::distinct(&request.transactional_ids, KafkaString::as_str) {
        let described = match &length {
            Ok(()) => describe(context, id.as_str()).await,
            Err(refusal) => Err(refusal.code),
        };
        transaction_states.push(TransactionState { transactional_id: id.clone(), ..show(described) });
        executor::yield_if_needed().await;
    }
    DescribeTransactionsResponseData { transaction_states, ..Default::default() }
}

async fn describe(context: &Context, id: &str) -> Result<Description, ErrorCode> {
    context.access.transaction(Operation::Describe, id)?;
    let owned = TransactionalId::from(id);
    let handler = move |all: &mut Transactions, reply, _| Outcome::answer(reply, all.describe(&owned));
    let mut description = transactions::ask(context, Role::Observer, id, handler).await??;
    description.topics.retain(|(name, _)| context.access.quietly().topic(Operation::Describe, name).is_ok());
    Ok(description)
}

fn show(described: Result<Description, ErrorCode>) -> TransactionState {
    let description = match described {
        Ok(description) => description,
        Err(code) => return TransactionState { error_code: code.code(), ..Default::default() },
    };
    let topics = description.topics.into_iter().map(|(name, partitions)| TopicData {
        topic: name.to_string().into(),
        partitions: partitions.into_iter().map(|partition| partition.0).collect(),
        ..Default::default()
    });
    TransactionState {
        transaction_state: KafkaString::from_static(description.state),
        transaction_timeout_ms: description.timeout_ms,
        transaction_start_time_ms: description.started_ms.unwrap_or(-1),
        producer_id: description.producer.id.0,
        producer_epoch: description.producer.epoch,
        topics: topics.collect(),
        ..Default::default()
    }
}
