//! Topic keys. One that inherits from broker keys takes its default from them.

use super::{CODECS, TIERED_STORAGE, Table, UNCLEAN_ELECTION, boolean, double, int, list, long, string};
use crate::config::key::Allowed::{Fraction, GzipLevel, Replicas};
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] = &[
    (Class::InForce, IN_FORCE),
    (Class::InForce, CLEANUP),
    (TIERED_STORAGE, REMOTE_STORAGE),
    (UNCLEAN_ELECTION, UNCLEAN_ELECTION_KEYS),
    (Class::NoMeaning, NO_MEANING),
];

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

const IN_FORCE: &[Key] = &[
    int("max.message.bytes")
        .min(0)
        .inherits(&[("message.max.bytes", 1)])
        .help("The largest batch that is accepted, as stored."),
    string("compression.type")
        .one_of(CODECS)
        .inherits(&[("compression.type", 1)])
        .help("The codec of stored batches. `producer` keeps the one that they came in."),
    int("compression.gzip.level")
        .only(GzipLevel)
        .inherits(&[("compression.gzip.level", 1)])
        .help("The level at which the broker compresses with gzip. -1 is gzip's default."),
    int("compression.zstd.level")
        .between(-131_072, 22)
        .inherits(&[("compression.zstd.level", 1)])
        .help("The level at which the broker compresses with zstd."),
    string("message.timestamp.type")
        .one_of(&["CreateTime", "LogAppendTime"])
        .inherits(&[("log.message.timestamp.type", 1)])
        .help("Whether records keep the producer's time or are given the broker's."),
    long("message.timestamp.before.max.ms")
        .min(0)
        .inherits(&[("log.message.timestamp.before.max.ms", 1)])
        .help("How far a record's CreateTime may lie behind the broker's clock."),
    long("message.timestamp.after.max.ms")
        .min(0)
        .inherits(&[("log.message.timestamp.after.max.ms", 1)])
        .help("How far a record's CreateTime may lie ahead of the broker's clock."),
    int("segment.bytes")
        .min(1_048_576)
        .inherits(&[("log.segment.bytes", 1)])
        .help("The size at which a partition starts a new segment."),
    int("min.insync.replicas")
        .min(1)
        .inherits(&[("min.insync.replicas", 1)])
        .help("With fewer replicas in sync, writes with `acks=all` are refused."),
    boolean("penstock.ordered.growth")
        .or("false")
        .help("When the topic grows, a group reads a new partition only after what its keys had in the old one."),
    long("penstock.ordered.growth.settle.ms")
        .min(0)
        .or("600000")
        .help("How long producers are given to learn of such a growth. Keep it above their `metadata.max.age.ms`."),
    list("leader.replication.throttled.replicas")
        .or("")
        .only(Replicas)
        .help("The replicas that keep to `leader.replication.throttled.rate` when they lead."),
    list("follower.replication.throttled.replicas")
        .or("")
        .only(Replicas)
        .help("The replicas that keep to `follower.replication.throttled.rate` when they catch up."),
];

const REMOTE_STORAGE: &[Key] = &[
    long("local.retention.bytes").min(-2).inherits(&[("log.local.retention.bytes", 1)]),
    long("local.retention.ms").min(-2).inherits(&[("log.local.retention.ms", 1)]),
    boolean("remote.log.copy.disable").or("false"),
    boolean("remote.log.delete.on.disable").or("false"),
    boolean("remote.storage.enable").or("false"),
];

const UNCLEAN_ELECTION_KEYS: &[Key] =
    &[boolean("unclean.leader.election.enable").inherits(&[("unclean.leader.election.enable", 1)])];

const NO_MEANING: &[Key] = &[
    int("compression.lz4.level").between(1, 17).inherits(&[("compression.lz4.level", 1)]),
    long("file.delete.delay.ms").min(0).inherits(&[("log.segment.delete.delay.ms", 1)]),
    long("flush.messages").min(1).inherits(&[("log.flush.interval.messages", 1)]),
    long("flush.ms").min(0).inherits(&[("log.flush.interval.ms", 1), ("log.flush.scheduler.interval.ms", 1)]),
    int("index.interval.bytes").min(0).inherits(&[("log.index.interval.bytes", 1)]),
    int("internal.segment.bytes").hidden(),
    boolean("preallocate").inherits(&[("log.preallocate", 1)]),
    int("segment.index.bytes").min(4).inherits(&[("log.index.size.max.bytes", 1)]),
];

const CLEANUP: &[Key] = &[
    list("cleanup.policy")
        .one_of(&["compact", "delete"])
        .inherits(&[("log.cleanup.policy", 1)])
        .help("`delete` drops old segments, and `compact` keeps each key's last record. Empty keeps everything."),
    long("retention.ms")
        .min(-1)
        .inherits(&[("log.retention.ms", 1), ("log.retention.minutes", MINUTE_MS), ("log.retention.hours", HOUR_MS)])
        .help("A segment is deleted once its newest record is this old. -1 is no limit."),
    long("retention.bytes")
        .inherits(&[("log.retention.bytes", 1)])
        .help("Old segments are deleted while a partition would still hold this much. -1 is no limit."),
    long("segment.ms")
        .min(1)
        .inherits(&[("log.roll.ms", 1), ("log.roll.hours", HOUR_MS)])
        .help("The age at which a partition starts a new segment."),
    long("segment.jitter.ms")
        .min(0)
        .inherits(&[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", HOUR_MS)])
        .help("Up to this much is taken off `segment.ms`, so that partitions do not roll together."),
    long("delete.retention.ms")
        .min(0)
        .inherits(&[("log.cleaner.delete.retention.ms", 1)])
        .help("How long compaction keeps a tombstone."),
    long("min.compaction.lag.ms")
        .min(0)
        .inherits(&[("log.cleaner.min.compaction.lag.ms", 1)])
        .help("A younger record is not compacted."),
    long("max.compaction.lag.ms")
        .min(1)
        .inherits(&[("log.cleaner.max.compaction.lag.ms", 1)])
        .help("A record this old makes its partition due for compaction."),
    double("min.cleanable.dirty.ratio")
        .only(Fraction { max: 1.0 })
        .inherits(&[("log.cleaner.min.cleanable.ratio", 1)])
        .help("A partition is compacted once this share of it is new."),
];
