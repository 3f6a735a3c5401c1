//! The health of a cluster. It needs one broker that answers, and no controller.

use std::collections::BTreeMap;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::describe_quorum_request::{PartitionData, TopicData};
use kacrab_protocol::generated::{DescribeClusterRequestData, DescribeQuorumRequestData};
use serde::Serialize;

use super::sizes::{Folder, Sizes};
use super::{Gaps, moves};
use crate::client::{Broker, Client, Metadata, Node, Result, TopicPartition, check, is_denied, text, unanswered};
use crate::cluster::METADATA_TOPIC;
use crate::wire::{ErrorCode, NodeId, Offset};

const FIRST_WITH_FENCED_BROKERS: i16 = 2;
/// A voter that the active controller has not heard for this long is down.
const VOTER_SILENCE_MS: i64 = 10_000;

#[derive(Clone, Debug, Serialize)]
pub struct ClusterStatus {
    pub cluster_id: Option<String>,
    /// Whether `problems` is empty.
    pub is_healthy: bool,
    pub problems: Vec<String>,
    pub brokers: Vec<BrokerStatus>,
    /// `None` if there is no active controller, the user may not ask, or the cluster runs on ZooKeeper.
    pub quorum: Option<Quorum>,
    /// These count only the topics that the user may describe.
    pub topics: usize,
    pub partitions: usize,
    pub leaderless: Vec<TopicPartition>,
    pub under_replicated: Vec<TopicPartition>,
    /// How many partitions are being reassigned.
    pub moving: Option<usize>,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BrokerStatus {
    pub id: NodeId,
    pub is_up: bool,
    /// Kafka before 4.0 gives no address for a broker that is down.
    pub host: Option<String>,
    pub port: Option<u16>,
    pub rack: Option<String>,
    pub leaders: usize,
    pub replicas: usize,
    pub size_bytes: Option<u64>,
    pub folders: Vec<Folder>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Quorum {
    /// The active controller.
    pub leader: Option<NodeId>,
    pub epoch: i32,
    pub high_watermark: Offset,
    pub voters: Vec<Voter>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Voter {
    pub id: NodeId,
    pub is_up: bool,
    /// In records of the metadata log.
    pub lag: Option<i64>,
}

pub async fn status(client: &Client) -> Result<ClusterStatus> {
    let (metadata, client, mut gaps) = (client.metadata(None).await?, client.briefly(), Gaps::default());
    let (sizes, registered, quorum, moving) = tokio::join!(
        Sizes::gather(&client, &metadata, None, &mut gaps),
        registered(&client),
        quorum(&client),
        moves::in_progress(&client),
    );
    let brokers = brokers(&metadata, gaps.note("the brokers that are down", registered).unwrap_or_default(), sizes);
    let keys = |is_wanted: fn(&crate::client::Partition) -> bool| {
        metadata.partitions().filter(|(_, it)| is_wanted(it)).map(|(key, _)| key).collect::<Vec<_>>()
    };
    let (leaderless, under_replicated) = (keys(|it| it.leader.is_none()), keys(|it| it.is_under_replicated()));

    let mut problems: Vec<_> = brokers.iter().flat_map(BrokerStatus::problems).collect();
    if quorum.as_ref().is_err_and(|error| !is_denied(error) && error.code != ErrorCode::UnsupportedVersion) {
        problems.push("no controller answers".into());
    }
    let silent = quorum.iter().flat_map(|quorum| &quorum.voters).filter(|voter| !voter.is_up);
    let unnamed = silent.filter(|voter| brokers.iter().all(|broker| broker.id != voter.id || broker.is_up));
    problems.extend(unnamed.map(|voter| format!("controller {} is down", voter.id)));
    for (keys, trouble) in [(&leaderless, "without a leader"), (&under_replicated, "under-replicated")] {
        match keys.len() {
            0 => {}
            1 => problems.push(format!("1 partition is {trouble}")),
            count => problems.push(format!("{count} partitions are {trouble}")),
        }
    }
    Ok(ClusterStatus {
        cluster_id: metadata.cluster_id.clone(),
        is_healthy: problems.is_empty(),
        problems,
        brokers,
        quorum: gaps.note("the quorum", quorum),
        topics: metadata.topics.len(),
        partitions: metadata.topics.iter().map(|topic| topic.partitions.len()).sum(),
        leaderless,
        under_replicated,
        moving: gaps.note("reassignments", moving).map(|moves| moves.len()),
        gaps,
    })
}

impl BrokerStatus {
    fn problems(&self) -> impl Iterator<Item = String> {
        let offline = self.folders.iter().filter(|folder| folder.error.is_some());
        let offline = offline.map(|folder| format!("folder {:?} of broker {} is offline", folder.path, self.id));
        (!self.is_up).then(|| format!("broker {} is down", self.id)).into_iter().chain(offline)
    }
}

fn brokers(metadata: &Metadata, registered: Vec<Broker>, sizes: Sizes) -> Vec<BrokerStatus> {
    let mut brokers = BTreeMap::<NodeId, BrokerStatus>::new();
    for Broker { id, host, port, rack } in registered.into_iter().chain(metadata.brokers.iter().cloned()) {
        let is_up = metadata.brokers.iter().any(|live| live.id == id);
        brokers.insert(id, BrokerStatus { is_up, host: Some(host), port: Some(port), rack, ..Default::default() });
    }
    for partition in metadata.topics.iter().flat_map(|topic| &topic.partitions) {
        partition.replicas.iter().for_each(|id| brokers.entry(*id).or_default().replicas += 1);
        partition.leader.iter().for_each(|id| brokers.entry(*id).or_default().leaders += 1);
    }
    for (id, folders) in sizes.0 {
        let broker = brokers.entry(id).or_default();
        broker.size_bytes = Some(folders.iter().flat_map(|folder| folder.replicas.values()).sum());
        broker.folders = folders;
    }
    brokers.into_iter().map(|(id, broker)| BrokerStatus { id, ..broker }).collect()
}

/// With those that are down, where the cluster can list them.
pub async fn registered(client: &Client) -> Result<Vec<Broker>> {
    let include_fenced_brokers =
        client.version::<DescribeClusterRequestData>(Node::Any).await? >= FIRST_WITH_FENCED_BROKERS;
    let response =
        client.ask(Node::Any, &DescribeClusterRequestData { include_fenced_brokers, ..Default::default() }).await?;
    check(response.error_code, response.error_message.as_ref())?;
    let brokers = response.brokers.iter().map(|it| Broker {
        rack: it.rack.as_ref().map(KafkaString::to_string),
        ..Broker::at(it.broker_id, &it.host, it.port)
    });
    Ok(brokers.collect())
}

async fn quorum(client: &Client) -> Result<Quorum> {
    let topic = TopicData {
        topic_name: text(METADATA_TOPIC),
        partitions: vec![PartitionData::default()],
        ..Default::default()
    };
    let response =
        client.ask(Node::Any, &DescribeQuorumRequestData { topics: vec![topic], ..Default::default() }).await?;
    check(response.error_code, response.error_message.as_ref())?;
    let log = response.topics.first().and_then(|topic| topic.partitions.first()).ok_or_else(unanswered)?;
    check(log.error_code, log.error_message.as_ref())?;
    // The active controller gives its present time as that of its own last fetch.
    let now_ms = log.current_voters.iter().map(|voter| voter.last_fetch_timestamp).max().unwrap_or(-1);
    let voters = log.current_voters.iter().map(|voter| Voter {
        id: NodeId(voter.replica_id),
        is_up: now_ms.saturating_sub(voter.last_fetch_timestamp) < VOTER_SILENCE_MS,
        lag: Offset::from_wire(voter.log_end_offset).map(|end| (log.high_watermark - end.0).max(0)),
    });
    Ok(Quorum {
        leader: NodeId::from_wire(log.leader_id),
        epoch: log.leader_epoch,
        high_watermark: Offset(log.high_watermark),
        voters: voters.collect(),
    })
}
