//! Answers a request other than Produce, Fetch and those of a login within the shard's budgets.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use kacrab_protocol::generated::ApiKey;

use super::{Client, Terms};
use crate::api::bounds::{self, ELEMENT_BYTES};
use crate::api::{Context, Hangup, Request, Response, table};
use crate::runtime::budget::Claim;
use crate::runtime::executor;

/// A connection has one such request at a time. Up to these sizes it needs no budget, so no other client holds it up.
const FREE_ELEMENTS: usize = 16;
const FREE_RESPONSE_BYTES: usize = 8 << 10;

/// How long a response that can be made again waits for others to leave.
const ROOM_PATIENCE: Duration = Duration::from_secs(5);

/// `frame_claim` pays for the request's frame.
pub(super) async fn answer(
    client: &Client,
    terms: Terms<'_>,
    request: Request,
    frame_claim: Claim,
) -> Result<Response, Hangup> {
    let budgets = &client.broker.budgets;
    let elements = bounds::count_elements(&request, budgets.element_limit)?;
    // A large request does not wait, since nothing pays for its frame by then.
    let repeat = (is_repeatable(request.key) && request.body.len() <= FREE_RESPONSE_BYTES).then(|| request.clone());
    let mut response = handle(client, terms, request, elements, Some(frame_claim)).await?;
    let size_bytes = response.memory_bytes();
    if size_bytes <= FREE_RESPONSE_BYTES {
        return Ok(response);
    }
    let mut claim = future::poll_once(budgets.answers.reserve(size_bytes)).await;
    if let Some(request) = repeat.filter(|_| claim.is_none()) {
        drop(response);
        claim = executor::timeout(ROOM_PATIENCE, budgets.answers.reserve(size_bytes)).await;
        response = handle(client, terms, request, elements, None).await?;
    }
    match claim {
        Some(mut claim) => {
            claim.resize(response.memory_bytes());
            response.claims.push(claim);
        }
        None => {
            budgets.answers.note_missed();
            response.is_unpaid = true;
        }
    }
    Ok(response)
}

async fn handle(
    client: &Client,
    terms: Terms<'_>,
    mut request: Request,
    elements: usize,
    frame_claim: Option<Claim>,
) -> Result<Response, Hangup> {
    let (budgets, key) = (&client.broker.budgets, request.key);
    let claim =
        if elements > FREE_ELEMENTS { Some(budgets.elements.overdraw(elements * ELEMENT_BYTES).await) } else { None };
    // After the claim, as in OffsetFetch, or each could wait for what the other holds.
    let _turn = if lists_state(key) { Some(budgets.listings.acquire().await) } else { None };
    let client_id = String::from_utf8_lossy(&std::mem::take(&mut request.client_id)).into_owned();
    let (broker, access) = (Rc::clone(&client.broker), terms.0.clone());
    let context = Context::new(broker, client.listener, request.version, client_id, access, [frame_claim, claim]);
    // Boxed, or every connection would carry room for the largest handler.
    Box::pin(table::answer(&context, terms.1, request)).await
}

/// These gather their responses from other shards, so many at once could each hold a copy of all that there is.
fn lists_state(key: ApiKey) -> bool {
    matches!(
        key,
        ApiKey::ConsumerGroupDescribe
            | ApiKey::DescribeGroups
            | ApiKey::DescribeLogDirs
            | ApiKey::DescribeProducers
            | ApiKey::DescribeTransactions
            | ApiKey::ListGroups
            | ApiKey::ListTransactions
    )
}

/// Whether a response that finds no room can be dropped, and made again when there is.
fn is_repeatable(key: ApiKey) -> bool {
    lists_state(key)
        || matches!(
            key,
            ApiKey::DescribeAcls
                | ApiKey::DescribeClientQuotas
                | ApiKey::DescribeUserScramCredentials
                | ApiKey::DescribeCluster
                | ApiKey::DescribeConfigs
                | ApiKey::DescribeQuorum
                | ApiKey::DescribeTopicPartitions
                | ApiKey::FindCoordinator
                | ApiKey::ListConfigResources
                | ApiKey::ListOffsets
                | ApiKey::ListPartitionReassignments
                | ApiKey::Metadata
                | ApiKey::OffsetFetch
                | ApiKey::OffsetForLeaderEpoch
        )
}
