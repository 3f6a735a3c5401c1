//! The typed values that a broker runs on. A key is in force when it has a field here or in `TopicConfig`.

use std::path::PathBuf;
use std::time::Duration;

use super::cleanup::{CleanerConfig, SnapshotConfig};
use super::connections::ConnectionConfig;
use super::error::ConfigError;
use super::groups::GroupConfig;
use super::listeners::{self, Endpoint, Listener};
use super::logging::LogConfig;
use super::quorum::{self, Voter};
use super::quotas::QuotaConfig;
use super::registry::RACK_AWARE_SELECTOR;
use super::relations::check_together;
use super::security::SecurityConfig;
use super::topic::Overrides;
use super::transactions::TransactionConfig;
use super::values::Values;
use crate::wire::NodeId;

pub const MAX_SHARDS: u16 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerConfig {
    pub node_id: NodeId,
    /// From `CLUSTER_ID`.
    pub cluster_id: Option<String>,
    pub rack: Option<String>,
    pub is_broker: bool,
    pub is_controller: bool,
    /// Empty for a node that is a cluster by itself.
    pub quorum: Vec<Voter>,
    /// In the order of `listeners`. On a broker, at least one is not a controller's.
    pub listeners: Vec<Listener>,
    /// The name of one of `listeners`. `None` on a node that is only a controller.
    pub inter_broker_listener: Option<String>,
    pub security: SecurityConfig,
    pub quotas: QuotaConfig,
    pub replica_lag_max: Duration,
    /// `None` leaves leaders where they are.
    pub leader_rebalance_interval: Option<Duration>,
    pub rack_aware_fetch: bool,
    /// Never empty, and none is inside another.
    pub log_dirs: Vec<PathBuf>,
    /// For each shard. 0 turns the scrub off.
    pub scrub_bytes_per_second: u64,
    /// `None` leaves it to the number of cores.
    pub shards: Option<usize>,
    pub pin_cores: bool,
    pub log: LogConfig,
    /// `None` leaves it to the shard count and the host's memory.
    pub memory_bytes: Option<u64>,
    pub http_listener: Option<Endpoint>,
    /// In lower case: the names by which a browser may reach the console, besides addresses and `localhost`.
    pub http_hosts: Vec<String>,
    pub num_partitions: i32,
    pub default_replication_factor: i16,
    pub auto_create_topics: bool,
    pub delete_topics: bool,
    pub request_max_bytes: usize,
    pub fetch_max_bytes: usize,
    pub fetch_session_slots: usize,
    pub connections_max_idle: Option<Duration>,
    pub max_connections: usize,
    pub connections: ConnectionConfig,
    /// `None` leaves it to the kernel, which stops tuning a buffer once its size has been set.
    pub socket_send_buffer_bytes: Option<usize>,
    pub socket_receive_buffer_bytes: Option<usize>,
    pub listen_backlog: i32,
    pub producer_expiration: Duration,
    pub describe_partitions_limit: i32,
    pub retention_check_interval: Duration,
    /// Between the start and the first retention check.
    pub initial_task_delay: Duration,
    pub cleaner: CleanerConfig,
    pub snapshots: SnapshotConfig,
    pub groups: GroupConfig,
    pub transactions: TransactionConfig,
    pub values: Values,
}

impl BrokerConfig {
    pub(super) fn build(values: Values, cluster_id: Option<String>, host_name: &str) -> Result<Self, ConfigError> {
        check_together(&values)?;
        let positive = |name| values.optional::<usize>(name).filter(|number| *number > 0);
        let roles = quorum::roles(&values)?;
        let quorum = quorum::resolve(&values, roles)?;
        let listeners = listeners::resolve(&values, roles, host_name)?;
        let rebalance_interval = Duration::from_secs(values.typed("leader.imbalance.check.interval.seconds"));
        let log_dirs = log_dirs(&values)?;
        let inter_broker_listener = listeners::inter_broker(&values, &listeners)?;
        Ok(Self {
            node_id: NodeId(values.typed("node.id")),
            cluster_id,
            rack: values.optional("broker.rack"),
            is_broker: roles.is_broker,
            is_controller: roles.is_controller,
            quorum,
            security: SecurityConfig::build(&values, &listeners, inter_broker_listener.as_deref())?,
            quotas: QuotaConfig::build(&values),
            http_hosts: http_hosts(&values, &listeners)?,
            inter_broker_listener,
            listeners,
            replica_lag_max: values.duration("replica.lag.time.max.ms"),
            leader_rebalance_interval: values
                .typed::<bool>("auto.leader.rebalance.enable")
                .then_some(rebalance_interval),
            rack_aware_fetch: values.text("replica.selector.class") == Some(RACK_AWARE_SELECTOR),
            log_dirs,
            scrub_bytes_per_second: values.typed("penstock.scrub.bytes.per.second"),
            shards: values.optional("penstock.shards"),
            log: LogConfig::build(&values),
            pin_cores: values.typed("penstock.pin.cores"),
            memory_bytes: values.optional("penstock.memory"),
            http_listener: http_listener(&values)?,
            num_partitions: values.typed("num.partitions"),
            default_replication_factor: values.typed("default.replication.factor"),
            auto_create_topics: values.typed("auto.create.topics.enable"),
            delete_topics: values.typed("delete.topic.enable"),
            request_max_bytes: values.typed("socket.request.max.bytes"),
            fetch_max_bytes: values.typed("fetch.max.bytes"),
            fetch_session_slots: values.typed("max.incremental.fetch.session.cache.slots"),
            connections_max_idle: positive("connections.max.idle.ms").map(|ms| Duration::from_millis(ms as u64)),
            max_connections: values.typed("max.connections"),
            connections: ConnectionConfig::build(&values),
            socket_send_buffer_bytes: positive("socket.send.buffer.bytes"),
            socket_receive_buffer_bytes: positive("socket.receive.buffer.bytes"),
            listen_backlog: values.typed("socket.listen.backlog.size"),
            producer_expiration: values.duration("producer.id.expiration.ms"),
            describe_partitions_limit: values.typed("max.request.partition.size.limit"),
            retention_check_interval: values.duration("log.retention.check.interval.ms"),
            initial_task_delay: values.duration("log.initial.task.delay.ms"),
            cleaner: CleanerConfig::build(&values),
            snapshots: SnapshotConfig::build(&values),
            groups: GroupConfig::build(&values),
            transactions: TransactionConfig::build(&values),
            values,
        })
    }

    /// With this node's dynamic keys, and those of all brokers, laid over what it was started with.
    pub fn with_dynamic(&self, own: &Overrides, shared: &Overrides) -> Self {
        let values = self.values.with_dynamic(own, shared);
        Self {
            security: self.security.with_stores(&values),
            max_connections: values.typed("max.connections"),
            connections: ConnectionConfig::build(&values),
            producer_expiration: values.duration("producer.id.expiration.ms"),
            cleaner: CleanerConfig::build(&values),
            groups: GroupConfig::build(&values),
            transactions: TransactionConfig::build(&values),
            values,
            ..self.clone()
        }
    }

    /// Whether the node was started with a value for this key.
    pub fn is_set(&self, name: &str) -> bool {
        self.values.explicit(name).is_some()
    }
}

/// Only the names are compared. Two that a link makes one folder are found when it is locked.
fn log_dirs(values: &Values) -> Result<Vec<PathBuf>, ConfigError> {
    let name = if values.explicit("log.dirs").is_some() { "log.dirs" } else { "log.dir" };
    let folders = values.list(name);
    if folders.is_empty() {
        return Err(values.error(name, "there is nowhere to keep data; name a folder"));
    }
    let absolute = |folder: &str| std::path::absolute(folder).unwrap_or_else(|_| folder.into());
    let mut pairs = folders.iter().flat_map(|inner| folders.iter().map(move |outer| (inner, outer)));
    match pairs.find(|(inner, outer)| inner != outer && absolute(inner).starts_with(absolute(outer))) {
        Some((inner, outer)) => {
            Err(values.error(name, format!("{inner:?} is {outer:?} or lies inside it; name separate folders")))
        }
        None => Ok(folders.into_iter().map(PathBuf::from).collect()),
    }
}

fn http_listener(values: &Values) -> Result<Option<Endpoint>, ConfigError> {
    const NAME: &str = "penstock.http.listener";
    let invalid = || values.error(NAME, "not an address; write host:port, or leave it empty to turn HTTP off");
    values.text(NAME).map(|text| Endpoint::parse(text).ok_or_else(invalid)).transpose()
}

fn http_hosts(values: &Values, listeners: &[Listener]) -> Result<Vec<String>, ConfigError> {
    const NAME: &str = "penstock.http.allowed.hosts";
    let allowed = values.list(NAME);
    if allowed.iter().any(|name| !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))) {
        return Err(values.error(NAME, "not a list of host names; write each with no scheme, port or wildcard"));
    }
    let http = http_listener(values)?;
    let endpoints = listeners.iter().flat_map(|listener| [&listener.bind, &listener.advertised]).chain(&http);
    let names = endpoints.map(|endpoint| endpoint.host.as_str()).chain(allowed);
    Ok(names.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase).collect())
}
