//! Broker keys in force for groups and transactions.

use super::{Table, boolean, int, list, long, short, string};
use crate::config::key::Allowed::OneOfInAnyCase;
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] =
    &[(Class::InForce, GROUPS), (Class::InForce, CONSUMER_PROTOCOL), (Class::InForce, TRANSACTIONS)];

const GROUPS: &[Key] = &[
    int("offsets.topic.num.partitions")
        .or("50")
        .min(1)
        .help("Partitions of `__consumer_offsets`, fixed when it is created."),
    short("offsets.topic.replication.factor")
        .or("3")
        .min(1)
        .help("Replicas of `__consumer_offsets`. The default is 1 when no quorum is configured."),
    int("offsets.topic.segment.bytes").or("104857600").min(1_048_576).help("`segment.bytes` of `__consumer_offsets`."),
    int("offset.metadata.max.bytes").or("4096").min(0).help("The longest text that may be committed with an offset."),
    int("group.initial.rebalance.delay.ms")
        .or("3000")
        .min(0)
        .help("How long an empty group waits for more members before its first rebalance."),
    int("group.min.session.timeout.ms").or("6000").min(0).help("The shortest session that a member may ask for."),
    int("group.max.session.timeout.ms").or("1800000").min(0).help("The longest session that a member may ask for."),
    int("group.max.size").or("2147483647").min(1).help("The most members in one group."),
    int("offsets.retention.minutes")
        .or("10080")
        .min(1)
        .help("How long committed offsets outlive the group's use of them."),
    long("offsets.retention.check.interval.ms").or("600000").min(1).help("How often expired offsets are removed."),
    list("group.coordinator.rebalance.protocols")
        .or("classic,consumer")
        .one_of(&["classic", "consumer", "share", "streams"])
        .help("The group protocols that are served. `classic` is required; `share` and `streams` draw a warning."),
];

/// Kafka's own classes. Any other is a plug-in, which cannot be loaded.
const ASSIGNORS: &[&str] = &[
    "uniform",
    "range",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor",
];

const CONSUMER_PROTOCOL: &[Key] = &[
    int("group.consumer.session.timeout.ms")
        .or("45000")
        .min(1)
        .help("For groups that do not set `consumer.session.timeout.ms`."),
    int("group.consumer.min.session.timeout.ms").or("45000").min(1).help("The lowest `consumer.session.timeout.ms`."),
    int("group.consumer.max.session.timeout.ms").or("60000").min(1).help("The highest `consumer.session.timeout.ms`."),
    int("group.consumer.heartbeat.interval.ms")
        .or("5000")
        .min(1)
        .help("For groups that do not set `consumer.heartbeat.interval.ms`."),
    int("group.consumer.min.heartbeat.interval.ms")
        .or("5000")
        .min(1)
        .help("The lowest `consumer.heartbeat.interval.ms`."),
    int("group.consumer.max.heartbeat.interval.ms")
        .or("15000")
        .min(1)
        .help("The highest `consumer.heartbeat.interval.ms`."),
    int("group.consumer.assignment.interval.ms")
        .or("1000")
        .min(0)
        .dynamic()
        .help("For groups that do not set `consumer.assignment.interval.ms`."),
    int("group.consumer.min.assignment.interval.ms")
        .or("0")
        .min(0)
        .help("The lowest `consumer.assignment.interval.ms`."),
    int("group.consumer.max.assignment.interval.ms")
        .or("15000")
        .min(0)
        .help("The highest `consumer.assignment.interval.ms`."),
    int("group.consumer.max.size")
        .or("2147483647")
        .min(1)
        .help("The most members in one group on the consumer protocol."),
    list("group.consumer.assignors")
        .or("uniform,range")
        .one_of(ASSIGNORS)
        .help("The assignors that members may ask for. The first is the default."),
    string("group.consumer.migration.policy")
        .or("bidirectional")
        .only(OneOfInAnyCase(&["disabled", "downgrade", "upgrade", "bidirectional"]))
        .help("Whether a group that has members may move from the classic protocol to the consumer one, and back."),
];

const TRANSACTIONS: &[Key] = &[
    int("transaction.max.timeout.ms")
        .or("900000")
        .min(1)
        .help("The longest `transaction.timeout.ms` that a producer may ask for."),
    int("transactional.id.expiration.ms")
        .or("604800000")
        .min(1)
        .help("How long an unused transactional id is remembered."),
    boolean("transaction.partition.verification.enable")
        .or("true")
        .dynamic()
        .help("Checks with the coordinator that a partition is in a transaction before its first write."),
    int("transaction.state.log.num.partitions")
        .or("50")
        .min(1)
        .help("Partitions of `__transaction_state`, fixed when it is created."),
    short("transaction.state.log.replication.factor")
        .or("3")
        .min(1)
        .help("Replicas of `__transaction_state`. The default is 1 when no quorum is configured."),
    int("transaction.state.log.min.isr")
        .or("2")
        .min(1)
        .help("`min.insync.replicas` of `__transaction_state`. The default is 1 when no quorum is configured."),
    int("transaction.state.log.segment.bytes")
        .or("104857600")
        .min(1_048_576)
        .help("`segment.bytes` of `__transaction_state`."),
];
