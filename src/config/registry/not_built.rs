//! Broker keys that are checked and stored for a feature that is not built.

use super::{Table, UNCLEAN_ELECTION, boolean, int, list, short};
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] = &[
    (Class::NotBuilt("two-phase commit (KIP-939)"), &[boolean("transaction.two.phase.commit.enable").or("false")]),
    (UNCLEAN_ELECTION, &[boolean("unclean.leader.election.enable").or("false").dynamic()]),
    (Class::NotBuilt("way to add a voter"), &[boolean("controller.quorum.auto.join.enable").or("false")]),
    (Class::NotBuilt("cordoning of data folders"), &[list("cordoned.log.dirs").or("").dynamic()]),
    (Class::NotBuilt("support for share groups"), SHARE_GROUP_KEYS),
    (Class::NotBuilt("streams group protocol (KIP-1071)"), STREAMS_GROUP_KEYS),
    (Class::NotBuilt("quota on changes to topics"), QUOTA_KEYS),
];

const SHARE_GROUP_KEYS: &[Key] = &[
    int("group.share.assignment.interval.ms").or("1000").min(0).dynamic(),
    list("group.share.assignors")
        .or("simple")
        .one_of(&["simple", "org.apache.kafka.coordinator.group.assignor.SimpleAssignor"]),
    int("group.share.delivery.count.limit").or("5").between(2, 10),
    int("group.share.heartbeat.interval.ms").or("5000").min(1),
    int("group.share.initialize.retry.interval.ms").or("30000").min(1).hidden(),
    int("group.share.max.assignment.interval.ms").or("15000").min(0),
    int("group.share.max.delivery.count.limit").or("10").between(5, 25),
    int("group.share.max.heartbeat.interval.ms").or("15000").min(1),
    int("group.share.max.partition.max.record.locks").or("4000").between(2000, 10_000),
    int("group.share.max.record.lock.duration.ms").or("60000").between(30_000, 3_600_000),
    int("group.share.max.session.timeout.ms").or("60000").min(1),
    int("group.share.max.share.sessions").or("2000").min(1),
    int("group.share.max.size").or("200").between(1, 1000),
    int("group.share.min.assignment.interval.ms").or("0").min(0),
    int("group.share.min.delivery.count.limit").or("2").between(2, 5),
    int("group.share.min.heartbeat.interval.ms").or("5000").min(1),
    int("group.share.min.partition.max.record.locks").or("100").between(100, 2000),
    int("group.share.min.record.lock.duration.ms").or("15000").between(1000, 30_000),
    int("group.share.min.session.timeout.ms").or("45000").min(1),
    int("group.share.partition.max.record.locks").or("2000").between(100, 10_000),
    int("group.share.record.lock.duration.ms").or("30000").between(1000, 3_600_000),
    int("group.share.session.timeout.ms").or("45000").min(1),
    int("share.coordinator.cold.partition.snapshot.interval.ms").or("300000").min(1).hidden(),
    int("share.coordinator.snapshot.update.records.per.snapshot").or("500").between(0, 500),
    int("share.coordinator.state.topic.compression.codec").or("0"),
    short("share.coordinator.state.topic.min.isr").or("2").min(1),
    int("share.coordinator.state.topic.num.partitions").or("50").min(1),
    int("share.coordinator.state.topic.prune.interval.ms").or("300000").min(1).hidden(),
    short("share.coordinator.state.topic.replication.factor").or("3").min(1),
    int("share.coordinator.state.topic.segment.bytes").or("104857600").min(1),
    int("share.coordinator.write.timeout.ms").or("5000").min(1),
];

const STREAMS_GROUP_KEYS: &[Key] = &[
    int("group.streams.assignment.interval.ms").or("1000").min(0).dynamic(),
    int("group.streams.heartbeat.interval.ms").or("5000").min(1),
    int("group.streams.initial.rebalance.delay.ms").or("3000").min(0),
    int("group.streams.max.assignment.interval.ms").or("15000").min(0),
    int("group.streams.max.heartbeat.interval.ms").or("15000").min(1),
    int("group.streams.max.session.timeout.ms").or("60000").min(1),
    int("group.streams.max.size").or("2147483647").min(1),
    int("group.streams.max.standby.replicas").or("2").min(0),
    int("group.streams.min.assignment.interval.ms").or("0").min(0),
    int("group.streams.min.heartbeat.interval.ms").or("5000").min(1),
    int("group.streams.min.session.timeout.ms").or("45000").min(1),
    int("group.streams.num.standby.replicas").or("0").min(0),
    int("group.streams.session.timeout.ms").or("45000").min(1),
];

const QUOTA_KEYS: &[Key] =
    &[int("controller.quota.window.num").or("11").min(1), int("controller.quota.window.size.seconds").or("1").min(1)];
