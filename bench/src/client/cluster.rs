//! The calls before and after a load: nodes, topics, their leaders and end offsets, coordinators and producer ids.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use kacrab_protocol::generated::*;
use kacrab_protocol::{KafkaString, KafkaUuid};

use super::api::{Request, succeeded};
use super::{Backoff, Connection};

const TIMEOUT_MS: i32 = 30_000;
const DEFAULT_REPLICATION_FACTOR: i16 = -1;
const CONSUMER_REPLICA_ID: i32 = -1;
const LATEST_TIMESTAMP: i64 = -1;
const EARLIEST_TIMESTAMP: i64 = -2;
const FIRST_DELETE_TOPICS_VERSION_WITH_IDS: i16 = 6;
const GROUP_KEY_TYPE: i8 = 0;
const TRANSACTION_KEY_TYPE: i8 = 1;
const TRANSACTION_TIMEOUT_MS: i32 = 60_000;
const TOPIC_RESOURCE_TYPE: i8 = 2;
const METADATA_LOG_TOPIC: &str = "__cluster_metadata";

/// A cluster, reached through its bootstrap broker.
pub struct Cluster {
    bootstrap: Connection,
}

#[derive(Clone)]
pub struct Topic {
    pub name: KafkaString,
    pub id: KafkaUuid,
}

/// A broker, and the partitions that it leads.
pub struct Leader {
    pub address: String,
    pub partitions: Vec<i32>,
}

impl Cluster {
    pub fn connect(address: &str) -> Result<Self> {
        Ok(Self { bootstrap: Connection::open(address)? })
    }

    pub fn broker_count(&mut self) -> Result<usize> {
        Ok(self.bootstrap.call(&MetadataRequestData::default().with_topics(Some(Vec::new())))?.brokers.len())
    }

    pub fn wait_for_brokers(&mut self, count: usize) -> Result<()> {
        let backoff = Backoff::new();
        loop {
            let listed = self.broker_count()?;
            if listed == count {
                return Ok(());
            }
            backoff.pause(anyhow!("the metadata lists {listed} of {count} brokers"))?;
        }
    }

    /// The id of the active controller. Metadata's controller id will not do: Kafka puts any broker there.
    pub fn active_controller(&mut self) -> Result<i32> {
        let log = describe_quorum_request::TopicData::default()
            .with_topic_name(METADATA_LOG_TOPIC.to_owned().into())
            .with_partitions(vec![Default::default()]);
        let request = DescribeQuorumRequestData::default().with_topics(vec![log]);
        let response = call_until_ready(&mut self.bootstrap, &request, |response| {
            let of_partitions = response.topics.iter().flat_map(|topic| &topic.partitions).map(|one| one.error_code);
            first_error(of_partitions.chain([response.error_code]))
        })
        .context("cannot find the active controller")?;
        let quorum = response.topics.first().and_then(|topic| topic.partitions.first());
        Ok(quorum.context("the DescribeQuorum response leaves out the metadata log")?.leader_id)
    }

    /// Asks for the partitions to be led by their first replicas. Only the metadata tells whether they then are.
    pub fn prefer_leaders(&mut self, name: &KafkaString, partitions: Vec<i32>) -> Result<()> {
        let topic =
            elect_leaders_request::TopicPartitions::default().with_topic(name.clone()).with_partitions(partitions);
        let request =
            ElectLeadersRequestData::default().with_topic_partitions(Some(vec![topic])).with_timeout_ms(TIMEOUT_MS);
        call_until_ready(&mut self.bootstrap, &request, |response| response.error_code)
            .with_context(|| format!("cannot elect the preferred leaders of topic {name}"))?;
        Ok(())
    }

    pub fn create_topic(&mut self, name: &KafkaString, partitions: usize) -> Result<()> {
        let topic = CreatableTopic::default()
            .with_name(name.clone())
            .with_num_partitions(partitions.try_into()?)
            .with_replication_factor(DEFAULT_REPLICATION_FACTOR);
        let request = CreateTopicsRequestData::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        call_until_ready(&mut self.bootstrap, &request, |response| {
            first_error(response.topics.iter().map(|topic| topic.error_code))
        })
        .with_context(|| format!("cannot create topic {name}"))?;
        Ok(())
    }

    pub fn delete_topic(&mut self, name: &KafkaString) -> Result<()> {
        let mut request = DeleteTopicsRequestData::default().with_timeout_ms(TIMEOUT_MS);
        if self.bootstrap.version(ApiKey::DeleteTopics)? >= FIRST_DELETE_TOPICS_VERSION_WITH_IDS {
            request.topics.push(DeleteTopicState::default().with_name(Some(name.clone())));
        } else {
            request.topic_names.push(name.clone());
        }
        call_until_ready(&mut self.bootstrap, &request, |response| {
            first_error(response.responses.iter().map(|topic| topic.error_code))
        })
        .with_context(|| format!("cannot delete topic {name}"))?;
        Ok(())
    }

    /// Waits until each of the topic's partitions has a leader.
    pub fn locate(&mut self, name: &KafkaString, partitions: usize) -> Result<(Topic, Vec<Leader>)> {
        let metadata = self.describe(name)?;
        let topic = metadata.topics.first().context("the broker's metadata leaves out the topic")?;
        let mut listed: Vec<_> = topic.partitions.iter().map(|partition| partition.partition_index).collect();
        listed.sort_unstable();
        ensure!(listed.into_iter().eq(0..partitions.try_into()?), "topic {name} lacks its {partitions} partitions");
        Ok((Topic { name: name.clone(), id: topic.topic_id }, leaders(topic, &metadata.brokers)?))
    }

    /// Waits until the only broker serves each of the topic's partitions.
    pub fn locate_on_one_broker(&mut self, name: &KafkaString, partitions: usize) -> Result<(Topic, Leader)> {
        let (topic, leaders) = self.locate(name, partitions)?;
        let [leader] = leaders.try_into().map_err(|_| anyhow!("topic {name} has several leaders"))?;
        leader.end_offsets(&topic)?;
        Ok((topic, leader))
    }

    pub fn configure_topic(&mut self, name: &KafkaString, settings: &[(&str, &str)]) -> Result<()> {
        use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
        let set = |&(key, value): &(&str, &str)| {
            AlterableConfig::default().with_name(key.to_owned().into()).with_value(Some(value.to_owned().into()))
        };
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE_TYPE)
            .with_resource_name(name.clone())
            .with_configs(settings.iter().map(set).collect());
        let request = IncrementalAlterConfigsRequestData::default().with_resources(vec![resource]);
        call_until_ready(&mut self.bootstrap, &request, |response| {
            first_error(response.responses.iter().map(|resource| resource.error_code))
        })
        .with_context(|| format!("cannot set {settings:?} on topic {name}"))?;
        Ok(())
    }

    /// The size of the topic's partition 0 on the bootstrap broker.
    pub fn stored_bytes(&mut self, name: &KafkaString) -> Result<u64> {
        let wanted = DescribableLogDirTopic::default().with_topic(name.clone()).with_partitions(vec![0]);
        let response = self.bootstrap.call(&DescribeLogDirsRequestData::default().with_topics(Some(vec![wanted])))?;
        let topics = response.results.iter().flat_map(|folder| &folder.topics);
        let partition = topics.flat_map(|topic| &topic.partitions).next();
        Ok(partition.with_context(|| format!("the broker does not store topic {name}"))?.partition_size.try_into()?)
    }

    /// The topic's metadata, once each partition in it has a leader.
    pub fn describe(&mut self, name: &KafkaString) -> Result<MetadataResponseData> {
        call_until_ready(&mut self.bootstrap, &metadata_request(name), |response| {
            let of_partitions = response.topics.iter().flat_map(|topic| &topic.partitions).map(|one| one.error_code);
            first_error(response.topics.iter().map(|topic| topic.error_code).chain(of_partitions))
        })
        .with_context(|| format!("cannot find the leaders of topic {name}"))
    }

    /// A new producer id, and its epoch.
    pub fn init_producer(&mut self) -> Result<(i64, i16)> {
        self.ask_for_producer_id(&InitProducerIdRequestData::default().with_transaction_timeout_ms(i32::MAX))
    }

    /// Only for a single broker, which is every id's coordinator.
    pub fn init_transactional_producer(&mut self, transactional_id: &KafkaString) -> Result<(i64, i16)> {
        self.find_coordinator(TRANSACTION_KEY_TYPE, transactional_id)?;
        let request = InitProducerIdRequestData::default().with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS);
        self.ask_for_producer_id(&request.with_transactional_id(Some(transactional_id.clone())))
    }

    /// Waits until a single broker has created the topic of its groups and loaded all of it.
    pub fn wait_for_group_coordinators(&mut self) -> Result<()> {
        self.find_coordinator(GROUP_KEY_TYPE, &"any".to_owned().into())?;
        let name = "__consumer_offsets".to_owned().into();
        let partitions = self.describe(&name)?.topics.iter().map(|topic| topic.partitions.len()).sum();
        self.locate_on_one_broker(&name, partitions)?;
        call_until_ready(&mut self.bootstrap, &ListGroupsRequestData::default(), |response| response.error_code)
            .context("cannot list the groups")?;
        Ok(())
    }

    fn find_coordinator(&mut self, key_type: i8, key: &KafkaString) -> Result<()> {
        let request = FindCoordinatorRequestData::default().with_key_type(key_type);
        call_until_ready(&mut self.bootstrap, &request.with_coordinator_keys(vec![key.clone()]), |response| {
            first_error(response.coordinators.iter().map(|coordinator| coordinator.error_code))
        })
        .with_context(|| format!("cannot find the coordinator of {key}"))?;
        Ok(())
    }

    fn ask_for_producer_id(&mut self, request: &InitProducerIdRequestData) -> Result<(i64, i16)> {
        let response = call_until_ready(&mut self.bootstrap, request, |response| response.error_code)
            .context("cannot get a producer id")?;
        Ok((response.producer_id, response.producer_epoch))
    }
}

impl Leader {
    /// Each partition with its end offset. Waits until the broker has taken all of them up.
    pub fn end_offsets(&self, topic: &Topic) -> Result<Vec<(i32, i64)>> {
        self.offsets(topic, LATEST_TIMESTAMP)
    }

    pub fn start_offsets(&self, topic: &Topic) -> Result<Vec<(i32, i64)>> {
        self.offsets(topic, EARLIEST_TIMESTAMP)
    }

    fn offsets(&self, topic: &Topic, timestamp: i64) -> Result<Vec<(i32, i64)>> {
        let at_timestamp =
            |&index| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp);
        let wanted = ListOffsetsTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(self.partitions.iter().map(at_timestamp).collect());
        let request = ListOffsetsRequestData::default()
            .with_replica_id(CONSUMER_REPLICA_ID)
            .with_topics(vec![wanted])
            .with_timeout_ms(TIMEOUT_MS);
        let response = call_until_ready(&mut Connection::open(&self.address)?, &request, |response| {
            first_error(response.topics.iter().flat_map(|topic| &topic.partitions).map(|one| one.error_code))
        })
        .with_context(|| format!("cannot list the offsets of topic {}", topic.name))?;
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(partitions.map(|partition| (partition.partition_index, partition.offset)).collect())
    }
}

pub fn metadata_request(name: &KafkaString) -> MetadataRequestData {
    let wanted = MetadataRequestTopic::default().with_name(Some(name.clone()));
    MetadataRequestData::default().with_topics(Some(vec![wanted])).with_allow_auto_topic_creation(false)
}

fn leaders(topic: &MetadataResponseTopic, brokers: &[MetadataResponseBroker]) -> Result<Vec<Leader>> {
    let mut by_node = BTreeMap::<i32, Vec<i32>>::new();
    for partition in &topic.partitions {
        by_node.entry(partition.leader_id).or_default().push(partition.partition_index);
    }
    let resolve = |(node, partitions)| {
        let broker = brokers.iter().find(|broker| broker.node_id == node);
        let MetadataResponseBroker { host, port, .. } =
            broker.with_context(|| format!("the metadata names node {node} as a leader, but not its address"))?;
        let address = if host.as_str().contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Ok(Leader { address, partitions })
    };
    by_node.into_iter().map(resolve).collect()
}

/// Repeats a request while the error code that `error_code` picks from its response is one that passes with time.
fn call_until_ready<R: Request>(
    connection: &mut Connection,
    request: &R,
    error_code: impl Fn(&R::Response) -> i16,
) -> Result<R::Response> {
    let backoff = Backoff::new();
    loop {
        let response = connection.call(request)?;
        let error = ErrorCode::from(error_code(&response));
        if !error.is_retriable() {
            return succeeded(error.code()).map(|()| response);
        }
        backoff.pause(anyhow!("the broker answered {error:?}"))?;
    }
}

fn first_error(mut error_codes: impl Iterator<Item = i16>) -> i16 {
    error_codes.find(|&code| code != 0).unwrap_or(0)
}
