//! A group's keys. One that inherits from a broker key takes its default from it.

use super::{Table, boolean, int, string};
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] = &[
    (Class::InForce, CONSUMER),
    (Class::Refused("share groups"), SHARE),
    (Class::Refused("the streams group protocol"), STREAMS),
];

const CONSUMER: &[Key] = &[
    int("consumer.session.timeout.ms")
        .min(1)
        .inherits(&[("group.consumer.session.timeout.ms", 1)])
        .help("A member that is silent for this long is removed."),
    int("consumer.heartbeat.interval.ms")
        .min(1)
        .inherits(&[("group.consumer.heartbeat.interval.ms", 1)])
        .help("How often members are told to send a heartbeat."),
    int("consumer.assignment.interval.ms")
        .min(0)
        .inherits(&[("group.consumer.assignment.interval.ms", 1)])
        .help("The least time between two computations of the group's assignment."),
];

const SHARE: &[Key] = &[
    int("share.assignment.interval.ms").min(0).inherits(&[("group.share.assignment.interval.ms", 1)]),
    string("share.auto.offset.reset").or("latest"),
    int("share.delivery.count.limit").min(2).inherits(&[("group.share.delivery.count.limit", 1)]),
    int("share.heartbeat.interval.ms").min(1).inherits(&[("group.share.heartbeat.interval.ms", 1)]),
    string("share.isolation.level").or("read_uncommitted").one_of(&["read_committed", "read_uncommitted"]),
    int("share.partition.max.record.locks").min(100).inherits(&[("group.share.partition.max.record.locks", 1)]),
    int("share.record.lock.duration.ms").min(1000).inherits(&[("group.share.record.lock.duration.ms", 1)]),
    boolean("share.renew.acknowledge.enable").or("true"),
    int("share.session.timeout.ms").min(1).inherits(&[("group.share.session.timeout.ms", 1)]),
];

const STREAMS: &[Key] = &[
    int("streams.assignment.interval.ms").min(0).inherits(&[("group.streams.assignment.interval.ms", 1)]),
    int("streams.heartbeat.interval.ms").min(1).inherits(&[("group.streams.heartbeat.interval.ms", 1)]),
    int("streams.initial.rebalance.delay.ms").min(0).inherits(&[("group.streams.initial.rebalance.delay.ms", 1)]),
    int("streams.num.standby.replicas").min(0).inherits(&[("group.streams.num.standby.replicas", 1)]),
    int("streams.session.timeout.ms").min(1).inherits(&[("group.streams.session.timeout.ms", 1)]),
];
