//! What the group coordinator runs on, and a group's own keys laid over it.

use std::time::Duration;

use super::broker::BrokerConfig;
use super::topic::Overrides;
use super::values::Values;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub offsets_partitions: i32,
    pub offsets_replication_factor: i16,
    pub offsets_segment_bytes: u64,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention: Duration,
    pub offsets_retention_check_interval: Duration,
    pub initial_rebalance_delay: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub max_size: usize,
    pub consumer: ConsumerGroupConfig,
}

/// For groups on the consumer protocol (KIP-848).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerGroupConfig {
    pub is_enabled: bool,
    /// For a group that has no keys of its own.
    pub timing: ConsumerTiming,
    pub max_size: usize,
    /// Never empty. The first is the default.
    pub assignors: Vec<Assignor>,
    pub migration: MigrationPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConsumerTiming {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    /// The least time between two computations of a group's target assignment.
    pub assignment_interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    Uniform,
    Range,
}

/// Whether a group that has members may move from the classic protocol to the consumer one, and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MigrationPolicy {
    pub may_upgrade: bool,
    pub may_downgrade: bool,
}

/// A group's key, and the broker keys that give its default and its bounds.
pub(super) struct Bounded {
    pub own: &'static str,
    pub default: &'static str,
    pub min: &'static str,
    pub max: &'static str,
}

macro_rules! bounded {
    ($name:literal) => {
        Bounded {
            own: concat!("consumer.", $name),
            default: concat!("group.consumer.", $name),
            min: concat!("group.consumer.min.", $name),
            max: concat!("group.consumer.max.", $name),
        }
    };
}

pub(super) const SESSION_TIMEOUT: Bounded = bounded!("session.timeout.ms");
pub(super) const HEARTBEAT_INTERVAL: Bounded = bounded!("heartbeat.interval.ms");
const ASSIGNMENT_INTERVAL: Bounded = bounded!("assignment.interval.ms");
pub(super) const BOUNDED: [Bounded; 3] = [SESSION_TIMEOUT, HEARTBEAT_INTERVAL, ASSIGNMENT_INTERVAL];

impl Bounded {
    /// The value was checked against the controller's bounds, and this node's may differ.
    fn resolve(&self, values: &Values, overrides: &Overrides) -> Duration {
        let own = overrides.get(self.own).and_then(|text| text.parse().ok()).map(Duration::from_millis);
        own.unwrap_or_else(|| values.duration(self.default))
            .max(values.duration(self.min))
            .min(values.duration(self.max))
    }
}

impl ConsumerTiming {
    pub fn resolve(broker: &BrokerConfig, overrides: &Overrides) -> Self {
        let usual = broker.groups.consumer.timing;
        let own = Self::build(&broker.values, overrides);
        // Members would time out between two heartbeats.
        if own.heartbeat_interval >= own.session_timeout {
            return Self { assignment_interval: own.assignment_interval, ..usual };
        }
        own
    }

    pub(super) fn build(values: &Values, overrides: &Overrides) -> Self {
        let [session_timeout, heartbeat_interval, assignment_interval] =
            BOUNDED.map(|time| time.resolve(values, overrides));
        Self { session_timeout, heartbeat_interval, assignment_interval }
    }
}

impl Assignor {
    /// As members name it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    fn of_key(item: &str) -> Self {
        if item == "range" || item.ends_with(".RangeAssignor") { Self::Range } else { Self::Uniform }
    }
}

impl ConsumerGroupConfig {
    fn build(values: &Values) -> Self {
        let policy = values.text("group.consumer.migration.policy");
        let allows = |direction| policy == Some(direction) || policy == Some("bidirectional");
        Self {
            is_enabled: values.list("group.coordinator.rebalance.protocols").contains(&"consumer"),
            timing: ConsumerTiming::build(values, &Overrides::new()),
            max_size: values.typed("group.consumer.max.size"),
            assignors: values.list("group.consumer.assignors").into_iter().map(Assignor::of_key).collect(),
            migration: MigrationPolicy { may_upgrade: allows("upgrade"), may_downgrade: allows("downgrade") },
        }
    }
}

impl GroupConfig {
    pub(super) fn build(values: &Values) -> Self {
        Self {
            offsets_partitions: values.typed("offsets.topic.num.partitions"),
            offsets_replication_factor: values.typed("offsets.topic.replication.factor"),
            offsets_segment_bytes: values.typed("offsets.topic.segment.bytes"),
            offset_metadata_max_bytes: values.typed("offset.metadata.max.bytes"),
            offsets_retention: Duration::from_secs(60 * values.typed::<u64>("offsets.retention.minutes")),
            offsets_retention_check_interval: values.duration("offsets.retention.check.interval.ms"),
            initial_rebalance_delay: values.duration("group.initial.rebalance.delay.ms"),
            min_session_timeout: values.duration("group.min.session.timeout.ms"),
            max_session_timeout: values.duration("group.max.session.timeout.ms"),
            max_size: values.typed("group.max.size"),
            consumer: ConsumerGroupConfig::build(values),
        }
    }
}

impl Default for GroupConfig {
    fn default() -> Self {
        BrokerConfig::default().groups
    }
}
