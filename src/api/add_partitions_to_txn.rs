//! AddPartitionsToTxn. From version 4 a request carries several transactions, and may only verify.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use kacrab_protocol::generated::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kacrab_protocol::generated::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kacrab_protocol::generated::{AddPartitionsToTxnRequestData, AddPartitionsToTxnResponseData};

use super::mentions::{self, READ_MAX_MENTIONS};
use super::{Context, transactions};
use crate::cluster::{Image, OFFSETS_TOPIC, Operation, is_internal_topic};
use crate::coordinator::transaction::Verdicts;
use crate::peer::Enlistment;
use crate::runtime::executor;
use crate::wire::{ErrorCode, PartitionIndex, ProducerId, TopicId};

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

const FIRST_WITH_FENCED: i16 = 2;
const FIRST_WITH_MANY: i16 = 4;
const FIRST_WITH_ABORTABLE: i16 = 5;

/// Each partition once.
type Asked<'a> = BTreeMap<&'a str, BTreeSet<PartitionIndex>>;

pub async fn handle(context: &Context, request: AddPartitionsToTxnRequestData) -> AddPartitionsToTxnResponseData {
    if context.version < FIRST_WITH_MANY {
        let only = AddPartitionsToTxnTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            topics: request.v3_and_below_topics,
            ..Default::default()
        };
        let results_by_topic_v3_and_below = answer(context, only).await.topic_results;
        return AddPartitionsToTxnResponseData { results_by_topic_v3_and_below, ..Default::default() };
    }
    if let Err(code) = context.access.cluster(Operation::ClusterAction) {
        return AddPartitionsToTxnResponseData { error_code: code.code(), ..Default::default() };
    }
    let mention_count = request.transactions.iter().map(|transaction| 1 + count_mentions(&transaction.topics)).sum();
    if let Err(refusal) = mentions::check_count(mention_count, READ_MAX_MENTIONS) {
        return AddPartitionsToTxnResponseData { error_code: refusal.code.code(), ..Default::default() };
    }
    let mut results_by_transaction = Vec::new();
    for transaction in request.transactions {
        results_by_transaction.push(answer(context, transaction).await);
        executor::yield_if_needed().await;
    }
    AddPartitionsToTxnResponseData { results_by_transaction, ..Default::default() }
}

fn count_mentions(topics: &[AddPartitionsToTxnTopic]) -> usize {
    topics.iter().map(|topic| topic.partitions.len().max(1)).sum()
}

async fn answer(context: &Context, mut transaction: AddPartitionsToTxnTransaction) -> AddPartitionsToTxnResult {
    let mut topics = std::mem::take(&mut transaction.topics);
    let length = mentions::check_count(count_mentions(&topics), READ_MAX_MENTIONS);
    if length.is_err() {
        // One partition is enough to carry the refusal.
        topics.truncate(1);
        topics.iter_mut().for_each(|topic| topic.partitions.truncate(1));
    }
    let mut asked = Asked::new();
    for topic in &topics {
        asked.entry(topic.name.as_str()).or_default().extend(topic.partitions.iter().copied().map(PartitionIndex));
    }
    let verdicts = match length {
        Ok(()) => decide(context, &transaction, &asked).await,
        Err(refusal) => vec![Err(refusal.code)],
    };
    let mut codes = verdicts.into_iter().map(|verdict| error_code(verdict, context.version));
    let show_topic = |(name, indexes): (&str, BTreeSet<PartitionIndex>)| AddPartitionsToTxnTopicResult {
        name: name.to_owned().into(),
        results_by_partition: indexes.into_iter().zip(&mut codes).map(show_partition).collect(),
        ..Default::default()
    };
    let topic_results = asked.into_iter().map(show_topic).collect();
    AddPartitionsToTxnResult { transactional_id: transaction.transactional_id, topic_results, ..Default::default() }
}

/// One partition that cannot be added stops all.
async fn decide(context: &Context, transaction: &AddPartitionsToTxnTransaction, asked: &Asked<'_>) -> Verdicts {
    let partitions = || asked.iter().flat_map(|(name, indexes)| indexes.iter().map(move |index| (*name, *index)));
    let (image, is_of_a_broker) = (context.image(), context.version >= FIRST_WITH_MANY);
    if !is_of_a_broker
        && let Err(code) = context.access.transaction(Operation::Write, transaction.transactional_id.as_str())
    {
        return vec![Err(code); partitions().count()];
    }
    let mut checked = Vec::new();
    for (name, indexes) in asked {
        let allowed = if is_of_a_broker { Ok(()) } else { context.access.topic(Operation::Write, name) };
        checked.extend(indexes.iter().map(|index| allowed.and_then(|()| check(&image, name, *index, context.version))));
    }
    if checked.iter().any(Result::is_err) {
        return checked.into_iter().map(|verdict| verdict.and(Err(ErrorCode::OperationNotAttempted))).collect();
    }
    let named = partitions().zip(checked.into_iter().flatten()).map(|((name, index), id)| (name.to_owned(), id, index));
    let enlistment = Enlistment {
        transactional_id: transaction.transactional_id.to_string(),
        producer: ProducerId(transaction.producer_id),
        epoch: transaction.producer_epoch,
        adds: !transaction.verify_only,
        partitions: named.collect(),
    };
    transactions::enlist(context, enlistment).await
}

/// The later versions are a broker's, which may name the offsets topic.
fn check(image: &Image, name: &str, partition: PartitionIndex, version: i16) -> Result<TopicId, ErrorCode> {
    if is_internal_topic(name) && (version < FIRST_WITH_MANY || name != OFFSETS_TOPIC) {
        return Err(ErrorCode::TopicAuthorizationFailed);
    }
    let topic = image.topic(name).filter(|topic| topic.assignment(partition).is_some());
    topic.map(|topic| topic.id).ok_or(ErrorCode::UnknownTopicOrPartition)
}

fn error_code(verdict: Result<(), ErrorCode>, version: i16) -> i16 {
    match verdict {
        Err(ErrorCode::TransactionAbortable) if version < FIRST_WITH_ABORTABLE => ErrorCode::InvalidTxnState.code(),
        verdict => transactions::error_code(&verdict, version >= FIRST_WITH_FENCED),
    }
}

fn show_partition((partition, partition_error_code): (PartitionIndex, i16)) -> AddPartitionsToTxnPartitionResult {
    AddPartitionsToTxnPartitionResult { partition_index: partition.0, partition_error_code, ..Default::default() }
}
