//! Answers the console, this node's or another's, as if its user had connected to a client listener.
//!
//! It may use the rest of `server`. A request takes the ordinary way through `api`, so ACLs, quotas, budgets and the
//! audit log apply. Whichever node asks, one with no user is refused where a client would need a login.

mod door;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_lock::Semaphore;
use bytes::{Buf, Bytes, BytesMut};
use kacrab_protocol::generated::ApiKey;

use super::connection::Services;
use crate::api::{Client, Part, Request};
use crate::config::BrokerConfig;
use crate::peer::relay::{Door, Finding, Outcome, Purpose, RESPONSE_MAX_BYTES, RelayError, Visit};
use crate::runtime::budget::Claim;
use crate::runtime::disk::DiskOp;
use crate::runtime::executor;

const CONCURRENT_VISITS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(60);
/// Until the node is ready, its users and ACLs may be out of date.
const START_PATIENCE: Duration = Duration::from_secs(2);

/// All that the console may ask. It cannot write records, delete topics or groups, or change ACLs or users.
const ALLOWED: &[ApiKey] = &[
    ApiKey::ApiVersions,
    ApiKey::ConsumerGroupDescribe,
    ApiKey::CreatePartitions,
    ApiKey::CreateTopics,
    ApiKey::DescribeCluster,
    ApiKey::DescribeConfigs,
    ApiKey::DescribeGroups,
    ApiKey::DescribeLogDirs,
    ApiKey::DescribeQuorum,
    ApiKey::Fetch,
    ApiKey::FindCoordinator,
    ApiKey::IncrementalAlterConfigs,
    ApiKey::ListGroups,
    ApiKey::ListOffsets,
    ApiKey::ListPartitionReassignments,
    ApiKey::Metadata,
    ApiKey::OffsetCommit,
    ApiKey::OffsetFetch,
];

/// On one shard.
pub(super) async fn serve(services: Rc<Services>, config: Arc<BrokerConfig>) {
    let slots = Arc::new(Semaphore::new(CONCURRENT_VISITS));
    while let Some(visit) = services.transport.next_visit().await {
        let Some(slot) = slots.try_acquire_arc() else {
            services.transport.refuse_visit(&visit, RelayError::Busy);
            continue;
        };
        let (services, config) = (Rc::clone(&services), Arc::clone(&config));
        executor::spawn(async move {
            let answering = async {
                let mut claims = Vec::new();
                let (outcome, response) = answer(&services, &config, &visit, &mut claims).await?;
                services.transport.answer_visit(&visit, outcome, response).await;
                Ok(())
            };
            if let Err(error) = executor::timeout(PATIENCE, answering).await.unwrap_or(Err(RelayError::Silent)) {
                services.transport.refuse_visit(&visit, error);
            }
            drop(slot);
        });
        executor::yield_if_needed().await;
    }
}

/// `claims` gets what pays for the response.
async fn answer(services: &Services, config: &BrokerConfig, visit: &Visit, claims: &mut Vec<Claim>) -> Finding {
    // Every broker has the inter-broker listener, so its view of the cluster leaves none out.
    let listener = config.listeners.iter().position(|it| Some(&it.name) == config.inter_broker_listener.as_ref());
    let listener = listener.ok_or(RelayError::NotReady)?;
    executor::timeout(START_PATIENCE, services.broker.ready.wait()).await.ok_or(RelayError::NotReady)?;
    let user = match &visit.purpose {
        Purpose::Door => return Ok((Outcome::Door(door::of(config)), Bytes::new())),
        Purpose::Login { user } => {
            return Ok((door::log_in(&services.broker, config, visit, user.as_deref()).await?, Bytes::new()));
        }
        Purpose::Request { user: None } if door::of(config) != Door::Open => return Err(RelayError::NeedsLogin),
        Purpose::Request { user } => user.as_deref(),
    };
    let claim = services.budgets.reserve_whole(visit.payload.len()).await;
    let request = Request::parse(visit.payload.clone()).map_err(failed)?;
    if !ALLOWED.contains(&request.key()) {
        return Err(RelayError::Failed(format!("the console may not send {:?}", request.key())));
    }
    let client = Client::vouched_for(Rc::clone(&services.broker), listener, visit.host, user);
    let response = client.answer(request, claim).await.map_err(failed)?;
    if response.is_unpaid {
        return Err(RelayError::Busy);
    }
    claims.extend(response.claims);
    let mut frame = gather(services, &response.parts).await?;
    frame.advance(size_of::<u32>());
    Ok((Outcome::Answered { pause_ms: client.take_pause().map_or(0, |pause| pause.as_millis() as u64) }, frame))
}

async fn gather(services: &Services, parts: &[Part]) -> Result<Bytes, RelayError> {
    let size_of = |part: &Part| match part {
        Part::Memory(bytes) => bytes.len(),
        Part::File(range) => (range.bytes.end - range.bytes.start) as usize,
    };
    let size_bytes = parts.iter().map(size_of).sum();
    if size_bytes > RESPONSE_MAX_BYTES {
        return Err(RelayError::TooLarge);
    }
    if let [Part::Memory(whole)] = parts {
        return Ok(whole.clone());
    }
    let mut frame = BytesMut::with_capacity(size_bytes);
    for part in parts {
        match part {
            Part::Memory(bytes) => frame.extend_from_slice(bytes),
            Part::File(range) => {
                let (file, position) = (range.file.clone(), range.bytes.start);
                let read = services.disk.run(DiskOp::Read { file, position, size_bytes: size_of(part) }).await;
                frame.extend_from_slice(&read.map_err(failed)?.bytes);
            }
        }
        executor::yield_if_needed().await;
    }
    if frame.len() == size_bytes { Ok(frame.freeze()) } else { Err(failed("a segment is cut short")) }
}

fn failed(cause: impl ToString) -> RelayError {
    RelayError::Failed(cause.to_string())
}
