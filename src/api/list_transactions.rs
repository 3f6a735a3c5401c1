//! ListTransactions: the transactional ids that this broker coordinates.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use async_lock::Semaphore;
use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::list_transactions_response::TransactionState;
use kacrab_protocol::generated::{ListTransactionsRequestData, ListTransactionsResponseData};

use super::Context;
use super::mentions::{self, READ_MAX_MENTIONS};
use super::transactions::{self, Role};
use crate::cluster::{Operation, TRANSACTIONS_TOPIC};
use crate::coordinator::Outcome;
use crate::coordinator::group::Pattern;
use crate::coordinator::transaction::{ListFilter, Listing, Transactions};
use crate::runtime::executor;
use crate::wire::{ErrorCode, PartitionIndex, ProducerId};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

/// Steps of a pattern's automaton for one request: a few seconds' worth.
const MATCHING_MAX_WORK: usize = 500_000_000;

/// Patterns are matched on a worker thread, and must leave the others for the disk.
static MATCHING: Semaphore = Semaphore::new(1);

pub async fn handle(context: &Context, request: ListTransactionsRequestData) -> ListTransactionsResponseData {
    match answer(context, request).await {
        Ok(response) => response,
        Err(code) => ListTransactionsResponseData { error_code: code.code(), ..Default::default() },
    }
}

async fn answer(
    context: &Context,
    request: ListTransactionsRequestData,
) -> Result<ListTransactionsResponseData, ErrorCode> {
    let mention_count = request.state_filters.len() + request.producer_id_filters.len();
    mentions::check_count(mention_count, READ_MAX_MENTIONS).map_err(|refusal| refusal.code)?;
    let states: BTreeSet<_> = request.state_filters.iter().map(KafkaString::as_str).collect();
    let producers = request.producer_id_filters.iter().copied().map(ProducerId).collect();
    let filter = ListFilter::new(&states, producers, Some(request.duration_filter).filter(|ms| *ms >= 0));
    let (mut listings, quietly) = (list(context, Arc::new(filter)).await, context.access.quietly());
    listings.retain(|listing| quietly.transaction(Operation::Describe, &listing.transactional_id).is_ok());
    if let Some(pattern) = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty()) {
        let _turn = MATCHING.acquire().await;
        let matching = context.broker.shard.disk.workers.run(move || Ok(keep_matches(listings, pattern.as_str())));
        listings = matching.await.or(Err(ErrorCode::CoordinatorNotAvailable))??;
    }
    let mut transaction_states = Vec::with_capacity(listings.len());
    for listing in listings {
        transaction_states.push(show(listing));
        executor::yield_if_needed().await;
    }
    let unknown = states.into_iter().filter(|name| !ListFilter::knows_state(name));
    let unknown_state_filters = unknown.map(|name| name.to_owned().into()).collect();
    Ok(ListTransactionsResponseData { unknown_state_filters, transaction_states, ..Default::default() })
}

/// A partition that is not led here is left out, since its leader lists it.
async fn list(context: &Context, filter: Arc<ListFilter>) -> Vec<Listing> {
    let (image, mut listings) = (context.image(), Vec::new());
    let Some(topic) = image.topic(TRANSACTIONS_TOPIC) else { return listings };
    for partition in (0..topic.partition_count()).map(PartitionIndex) {
        let filter = Arc::clone(&filter);
        let handler = move |all: &mut Transactions, reply, now| Outcome::answer(reply, all.list(&filter, now));
        listings.extend(
            transactions::ask_partition(context, Role::Observer, topic, partition, handler).await.unwrap_or_default(),
        );
        executor::yield_if_needed().await;
    }
    listings
}

/// The pattern must match the whole id.
fn keep_matches(listings: Vec<Listing>, pattern: &str) -> Result<Vec<Listing>, ErrorCode> {
    let mut pattern = Pattern::compile(pattern).map_err(|refusal| refusal.code)?;
    let (mut work, mut kept) = (MATCHING_MAX_WORK, Vec::new());
    for listing in listings {
        let is_match = pattern.matches(&listing.transactional_id, &mut work).filter(|_| work > 0);
        kept.extend(is_match.ok_or(ErrorCode::InvalidRegularExpression)?.then_some(listing));
    }
    Ok(kept)
}

fn show(listing: Listing) -> TransactionState {
    TransactionState {
        transactional_id: listing.transactional_id.to_string().into(),
        producer_id: listing.producer_id.0,
        transaction_state: KafkaString::from_static(listing.state),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str) -> Result<Vec<String>, ErrorCode> {
        let listing = |id: &str| Listing { transactional_id: id.into(), producer_id: ProducerId(1), state: "Empty" };
        let kept = keep_matches(["app", "app-1", "my-app", "café-1"].map(listing).into(), pattern)?;
        Ok(kept.iter().map(|listing| listing.transactional_id.to_string()).collect())
    }

    #[test]
    fn pattern_must_match_the_whole_id() {
        assert_eq!(matches("app").unwrap(), ["app"]);
        assert_eq!(matches(r"my|\w+-\d").unwrap(), ["app-1"]);
        assert_eq!(matches("café.*").unwrap(), ["café-1"]);
    }

    #[test]
    fn pattern_that_is_broken_or_huge_is_refused() {
        for pattern in ["(", "a)|(b", "(a{1000}){1000}"] {
            assert_eq!(matches(pattern), Err(ErrorCode::InvalidRegularExpression));
        }
    }
}
