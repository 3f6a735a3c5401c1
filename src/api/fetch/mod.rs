//! Fetch: the session says what to read, the plan reads it, and the response carries the batches without a copy.

mod plan;
mod racks;
mod response;
mod sessions;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use kacrab_protocol::generated::FetchRequestData;
use plan::Plan;
pub(super) use sessions::Sessions;

use super::bounds::ELEMENT_BYTES;
use super::client::Terms;
use super::routing::TopicKey;
use super::{Broker, Hangup, Request, Response};
use crate::runtime::budget::Claim;
use crate::runtime::clock::Moment;
use crate::runtime::executor;
use crate::shard::Fetched;
use crate::storage::Records;
use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex};

pub const VERSIONS: RangeInclusive<i16> = 4..=18;
/// An isolation level.
pub(super) const READ_COMMITTED: i8 = 1;
const FIRST_VERSION_BY_ID: i16 = 13;
/// A long poll holds its connection's seat and its request's memory, and a client's hang-up can be stuck behind bytes
/// that we have not read. An early answer only makes a live client ask again.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// An empty response is kept back this long when there is no room for its long poll, or the client would spin.
const SHORT_WAIT: Duration = Duration::from_millis(100);

type PartitionKey = (TopicKey, PartitionIndex);
type Outcome = Result<Fetched, ErrorCode>;

/// Where and how a client reads one partition.
#[derive(Clone, Copy, Debug)]
struct Position {
    offset: Offset,
    max_bytes: usize,
    leader_epoch: Option<LeaderEpoch>,
    last_fetched_epoch: Option<LeaderEpoch>,
}

pub async fn handle(
    broker: &Broker,
    (access, allowance): Terms<'_>,
    mut request: Request,
    frame_claim: Claim,
) -> Result<Response, Hangup> {
    let (header, version) = (request.response_header(), request.version);
    // Its names are copied for the plan, and again for the response.
    let mut claim = broker.budgets.fetches.overdraw(2 * request.body.len()).await;
    let fetch = FetchRequestData::read(&mut request.body, version)?;
    let read_committed = fetch.isolation_level == READ_COMMITTED;
    let started = Moment::read();
    let mut reply =
        response::Builder { header, version, started, read_committed, allowance, redirects: BTreeMap::new() };
    // As in Kafka, a client that is past its quota gets an empty response, and no new session.
    let is_throttled = allowance.owes_for_fetches();
    if is_throttled && fetch.session_epoch <= 0 {
        return Ok(reply.build(broker, ErrorCode::None, None, Vec::new(), claim));
    }
    let begun = broker.sessions.borrow_mut().begin(&fetch, version >= FIRST_VERSION_BY_ID, started);
    let (session, positions) = match begun {
        Ok(begun) => begun,
        Err(code) => return Ok(reply.build(broker, code, None, Vec::new(), claim)),
    };
    if is_throttled {
        return Ok(reply.build(broker, ErrorCode::None, session, Vec::new(), claim));
    }
    claim.grow(positions.len() * ELEMENT_BYTES);
    reply.redirects = racks::redirects(broker, fetch.rack_id.as_str(), &positions);
    // A client that is sent to a follower should go there at once.
    let min_bytes = if reply.redirects.is_empty() { size(fetch.min_bytes) } else { 0 };
    let max_bytes = size(fetch.max_bytes).min(broker.config.fetch_max_bytes).min(allowance.max_fetch_bytes());
    let plan = Plan { broker, access, version, positions: &positions, max_bytes, read_committed };
    let max_wait = Duration::from_millis(size(fetch.max_wait_ms) as u64).min(LONGEST_WAIT);
    drop((fetch, request, frame_claim));
    let may_poll = broker.budgets.may_poll();
    let outcomes = plan.read_or_wait(min_bytes.min(max_bytes), if may_poll { max_wait } else { Duration::ZERO }).await;
    // Fetches that waited together would otherwise each take all that their quota had saved up.
    if allowance.owes_for_fetches() {
        return Ok(reply.build(broker, ErrorCode::None, session, Vec::new(), claim));
    }
    let outcomes = if plan.has_room_for(&outcomes) { outcomes } else { Box::pin(plan.shrink(outcomes)).await };
    let is_idle = |outcome: &Outcome| outcome.as_ref().is_ok_and(|fetched| fetched.records.size_bytes() == 0);
    let is_early = !may_poll && min_bytes > 0 && outcomes.iter().all(is_idle);
    let mut answers: Vec<_> = positions.into_iter().map(|(key, _)| key).zip(outcomes).collect();
    for (_, outcome) in answers.iter_mut().filter(|(key, _)| reply.redirects.contains_key(key)) {
        outcome.iter_mut().for_each(|fetched| fetched.records = Records::default());
    }
    if let Some(session) = session {
        broker.sessions.borrow_mut().finish(session, &mut answers, |key| reply.redirects.contains_key(key));
    }
    let response = reply.build(broker, ErrorCode::None, session, answers, claim);
    if is_early {
        executor::sleep(max_wait.min(SHORT_WAIT)).await;
    }
    Ok(response)
}

fn size(on_the_wire: i32) -> usize {
    on_the_wire.max(0) as usize
}
