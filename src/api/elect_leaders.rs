//! ElectLeaders. A preferred election asks each leader to hand over, and waits until it has.
//!
//! There is no unclean election: a partition without a leader has no majority to elect one.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kacrab_protocol::generated::elect_leaders_request::{ElectLeadersRequestData, TopicPartitions};
use kacrab_protocol::generated::elect_leaders_response::{
    ElectLeadersResponseData, PartitionResult, ReplicaElectionResult,
};

use super::mentions::{self, READ_MAX_MENTIONS};
use super::{Context, access, topic_changes};
use crate::cluster::{Image, Operation, Topic, unknown_partition, unknown_topic};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

/// A request to hand over may be lost, or reach a node that no longer leads.
const ASK_INTERVAL_MS: i32 = 500;
const MAX_WAIT_MS: i32 = 10_000;

/// A handover that is to be made.
struct Election {
    topic: Arc<Topic>,
    partition: PartitionIndex,
    preferred: NodeId,
}

type Plan = Vec<(PartitionIndex, Result<Election, Refusal>)>;

pub async fn handle(context: &Context, request: ElectLeadersRequestData) -> ElectLeadersResponseData {
    let count = request.topic_partitions.iter().flatten().map(|topic| topic.partitions.len().max(1)).sum();
    let allowed = context.access.cluster(Operation::Alter).map_err(access::denied);
    if let Err(refusal) =
        allowed.and(mentions::check_count(count, READ_MAX_MENTIONS)).and(check_type(request.election_type))
    {
        return refuse(request, &refusal, context.version);
    }
    let (image, kind) = (context.image(), request.election_type);
    let plans: Vec<(_, Plan)> = match request.topic_partitions {
        Some(asked) => asked.into_iter().map(|asked| (asked.topic.clone(), plan_asked(&image, &asked, kind))).collect(),
        None => image.topics().map(|topic| (topic.name.to_string().into(), plan_all(&image, topic, kind))).collect(),
    };
    let elections = plans.iter().flat_map(|(_, plan)| plan).filter_map(|(_, election)| election.as_ref().ok());
    hold(context, elections.collect(), request.timeout_ms).await;

    let image = context.image();
    let conclude = |(index, election): (PartitionIndex, Result<Election, Refusal>)| {
        answer(index.0, &election.and_then(|election| election.outcome(&image)))
    };
    let results = plans.into_iter().map(|(topic, plan)| ReplicaElectionResult {
        topic,
        partition_result: plan.into_iter().map(conclude).collect(),
        ..Default::default()
    });
    ElectLeadersResponseData { replica_election_results: results.collect(), ..Default::default() }
}

fn check_type(kind: i8) -> Result<(), Refusal> {
    if matches!(kind, PREFERRED | UNCLEAN) {
        return Ok(());
    }
    let message = format!("election type {kind} is unknown; use {PREFERRED} for preferred or {UNCLEAN} for unclean");
    Err(Refusal::new(ErrorCode::InvalidRequest, message))
}

fn plan_asked(image: &Image, asked: &TopicPartitions, kind: i8) -> Plan {
    let name = asked.topic.as_str();
    let plan_one = |index| plan(image, image.topic(name).ok_or_else(|| unknown_topic(name))?, index, kind);
    asked.partitions.iter().copied().map(PartitionIndex).map(|index| (index, plan_one(index))).collect()
}

/// As on Kafka, the partitions that need no election are left out.
fn plan_all(image: &Image, topic: &Arc<Topic>, kind: i8) -> Plan {
    let all = topic.partitions().map(|(index, _)| (index, plan(image, topic, index, kind)));
    all.filter(|(_, plan)| !matches!(plan, Err(Refusal { code: ErrorCode::ElectionNotNeeded, .. }))).collect()
}

fn plan(image: &Image, topic: &Arc<Topic>, partition: PartitionIndex, kind: i8) -> Result<Election, Refusal> {
    let first = topic.assignment(partition).and_then(|assignment| assignment.replicas().first());
    let preferred = first.ok_or_else(|| unknown_partition(topic, partition))?.node;
    let is_in_sync = image.leadership(topic.id, partition).is_some_and(|led| led.isr.contains(&preferred));
    let not_needed = |message| Err(Refusal::new(ErrorCode::ElectionNotNeeded, message));
    match image.live_leader(topic.id, partition) {
        Some(_) if kind == UNCLEAN => not_needed("the partition has a leader"),
        None if kind == UNCLEAN => Err(Refusal::new(
            ErrorCode::EligibleLeadersNotAvailable,
            "Penstock elects a leader only by a majority of the replicas; start those that are down",
        )),
        Some((leader, _)) if leader == preferred => not_needed("the preferred replica already leads"),
        None => Err(not_available(preferred, "has no leader to take over from; start the replicas that are down")),
        Some(_) if !image.is_live(preferred) => Err(not_available(preferred, "is down; start it")),
        Some(_) if !is_in_sync => Err(not_available(preferred, "is not in sync; wait until it has caught up")),
        Some(_) => Ok(Election { topic: topic.clone(), partition, preferred }),
    }
}

async fn hold(context: &Context, mut open: Vec<&Election>, timeout_ms: i32) {
    let rounds = (timeout_ms.min(MAX_WAIT_MS) / ASK_INTERVAL_MS).max(1);
    for _ in 0..rounds {
        for election in &open {
            context.prefer_leader(&election.topic, election.partition).await;
        }
        let interval = Duration::from_millis(ASK_INTERVAL_MS as u64);
        if context.wait_for_image(interval, |image| open.iter().all(|election| election.is_over(image))).await {
            return;
        }
        let image = context.image();
        open.retain(|election| !election.is_over(&image));
    }
}

impl Election {
    fn is_won(&self, image: &Image) -> bool {
        image.live_leader(self.topic.id, self.partition).is_some_and(|(leader, _)| leader == self.preferred)
    }

    fn is_over(&self, image: &Image) -> bool {
        self.is_won(image) || !image.is_live(self.preferred) || image.topic_by_id(self.topic.id).is_none()
    }

    fn outcome(&self, image: &Image) -> Result<(), Refusal> {
        if self.is_won(image) {
            Ok(())
        } else {
            Err(not_available(self.preferred, "did not take over in time; try again"))
        }
    }
}

fn not_available(preferred: NodeId, problem: &str) -> Refusal {
    Refusal::new(ErrorCode::PreferredLeaderNotAvailable, format!("the preferred leader, broker {preferred}, {problem}"))
}

fn answer(partition_id: i32, result: &Result<(), Refusal>) -> PartitionResult {
    let (error_code, error_message) = topic_changes::error_fields(result);
    PartitionResult { partition_id, error_code, error_message, ..Default::default() }
}

/// Version 0 has no code for the request as a whole, so the first partitions carry it too.
fn refuse(request: ElectLeadersRequestData, refusal: &Refusal, version: i16) -> ElectLeadersResponseData {
    let (refused, mut room) = (Err(refusal.clone()), mentions::REFUSED_MAX_MENTIONS);
    let results = request.topic_partitions.into_iter().flatten().take(room).map(|asked| {
        let partition_result: Vec<_> = asked.partitions.iter().take(room).map(|&id| answer(id, &refused)).collect();
        room -= partition_result.len();
        ReplicaElectionResult { topic: asked.topic, partition_result, ..Default::default() }
    });
    let error_code = if version == 0 { ErrorCode::None } else { refusal.code }.code();
    ElectLeadersResponseData { error_code, replica_election_results: results.collect(), ..Default::default() }
}
