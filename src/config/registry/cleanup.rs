//! Broker keys in force for retention, compaction and metadata snapshots.

use super::{Table, boolean, double, int, list, long};
use crate::config::key::Allowed::{Fraction, Positive};
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] = &[(Class::InForce, RETENTION), (Class::InForce, COMPACTION), (Class::InForce, SNAPSHOTS)];

const RETENTION: &[Key] = &[
    list("log.cleanup.policy")
        .or("delete")
        .one_of(&["compact", "delete"])
        .dynamic()
        .help("For topics that do not set `cleanup.policy`."),
    long("log.retention.bytes").or("-1").dynamic().help("For topics that do not set `retention.bytes`."),
    long("log.retention.ms").dynamic().help("For topics that do not set `retention.ms`."),
    int("log.retention.minutes").help("Read when `log.retention.ms` is not set."),
    int("log.retention.hours")
        .or("168")
        .help("Read when neither `log.retention.ms` nor `log.retention.minutes` is set."),
    long("log.retention.check.interval.ms")
        .or("300000")
        .min(1)
        .help("How often partitions are checked for segments to delete."),
    long("log.initial.task.delay.ms")
        .or("30000")
        .min(0)
        .hidden()
        .help("The wait between the start and the first retention check."),
    long("log.roll.ms").min(1).dynamic().help("For topics that do not set `segment.ms`."),
    int("log.roll.hours").or("168").min(1).help("Read when `log.roll.ms` is not set."),
    long("log.roll.jitter.ms").min(0).dynamic().help("For topics that do not set `segment.jitter.ms`."),
    int("log.roll.jitter.hours").or("0").min(0).help("Read when `log.roll.jitter.ms` is not set."),
];

const COMPACTION: &[Key] = &[
    boolean("log.cleaner.enable")
        .or("true")
        .help("With `false` no topic is compacted, and the internal ones grow without end."),
    long("log.cleaner.backoff.ms")
        .or("15000")
        .min(0)
        .dynamic()
        .help("The wait before looking again when no partition needs compaction."),
    double("log.cleaner.io.max.bytes.per.second")
        .or("1.7976931348623157E308")
        .only(Positive)
        .dynamic()
        .help("Caps what compaction reads and writes."),
    long("log.cleaner.delete.retention.ms")
        .or("86400000")
        .min(0)
        .dynamic()
        .help("For topics that do not set `delete.retention.ms`."),
    long("log.cleaner.min.compaction.lag.ms")
        .or("0")
        .min(0)
        .dynamic()
        .help("For topics that do not set `min.compaction.lag.ms`."),
    long("log.cleaner.max.compaction.lag.ms")
        .or("9223372036854775807")
        .min(1)
        .dynamic()
        .help("For topics that do not set `max.compaction.lag.ms`."),
    double("log.cleaner.min.cleanable.ratio")
        .or("0.5")
        .only(Fraction { max: 1.0 })
        .dynamic()
        .help("For topics that do not set `min.cleanable.dirty.ratio`."),
];

const SNAPSHOTS: &[Key] = &[
    long("metadata.log.max.record.bytes.between.snapshots")
        .or("20971520")
        .min(1)
        .help("The metadata log is snapshotted once it has grown by this much, and by the size of its last snapshot."),
    long("metadata.log.max.snapshot.interval.ms")
        .or("3600000")
        .min(0)
        .help("A metadata log that has grown at all is snapshotted after this long. 0 goes by size alone."),
];
