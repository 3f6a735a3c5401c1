//! Broker keys in force for the node, its requests, replication and topics.

use super::{CODECS, RACK_AWARE_SELECTOR, Table, boolean, int, list, long, string};
use crate::config::MAX_SHARDS;
use crate::config::key::Allowed::{GzipLevel, OneOfInAnyCase, Size};
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] = &[
    (Class::InForce, NODE),
    (Class::InForce, PENSTOCK),
    (Class::InForce, REQUESTS),
    (Class::InForce, REPLICATION),
    (Class::InForce, TOPICS),
];

const NODE: &[Key] = &[
    int("node.id").or("1").min(0).help("This node's id."),
    int("broker.id").or("-1").min(-1).help("Another name for `node.id`. If both are set they must agree."),
    string("broker.rack").help("The broker's rack. A partition's replicas are spread over racks."),
    list("process.roles")
        .or("broker,controller")
        .one_of(&["broker", "controller"])
        .help("A broker holds partitions and serves clients. A controller holds the metadata log."),
    list("controller.quorum.voters")
        .or("")
        .help("`id@host:port` of every controller. With no quorum, the node is a cluster by itself."),
    list("controller.quorum.bootstrap.servers")
        .or("")
        .help("`host:port` of every controller. Read when there are no voters."),
    list("controller.listener.names")
        .help("The listeners that belong to the controller. They are not handed out to clients."),
    list("listeners")
        .or("PLAINTEXT://localhost:9092")
        .help("`NAME://host:port` for each socket. An empty host binds every interface, and port 0 takes a free port."),
    list("advertised.listeners")
        .help("The address that clients of each listener are given. Unset, it is the listener's own."),
    string("listener.security.protocol.map")
        .or("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT")
        .help("`NAME:PROTOCOL` for each listener."),
    list("log.dirs").help("The data folders, none inside another. It comes before `log.dir`."),
    list("log.dir").or("./penstock-data").help("The data folders, when `log.dirs` is not set."),
];

const PENSTOCK: &[Key] = &[
    int("penstock.shards").between(1, MAX_SHARDS as i64).help("How many shards run, each on a thread of its own. Unset, one for each core that the process may use."),
    boolean("penstock.pin.cores").or("true").help("Pins each shard to a core. Turn it off on a host that runs several brokers."),
    string("penstock.log.format").or("text").only(OneOfInAnyCase(&["text", "json"])).help("The form of the log on standard error: a line of text or a JSON object for each event."),
    string("penstock.log.level").or("info").only(OneOfInAnyCase(&["error", "warn", "info", "debug"])).help("The least severe events that are logged."),
    long("penstock.memory").only(Size { min_mebibytes: 64 }).help("Memory for caches and requests, taken as needed; `limits.md` has the overhead. Unset, 2 GiB a shard, or half of what the host or cgroup has if that is less."),
    long("penstock.scrub.bytes.per.second").or("8388608").only(Size { min_mebibytes: 0 }).help("How fast each shard reads its segments to check them. 0 turns the scrub off."),
    string("penstock.http.listener").or("127.0.0.1:9644").help("`host:port` for the console, health and metrics. Empty turns it off."),
    list("penstock.http.allowed.hosts")
        .help("Host names by which browsers may reach the console, besides addresses, `localhost` and the node's own names."),
];

const REQUESTS: &[Key] = &[
    int("socket.request.max.bytes").or("104857600").min(1).help("A larger request closes its connection."),
    int("fetch.max.bytes")
        .or("57671680")
        .min(1024)
        .help("Caps the records in one Fetch response. The first batch always fits."),
    int("max.incremental.fetch.session.cache.slots").or("1000").min(0).help("How many fetch sessions are kept."),
    long("connections.max.idle.ms")
        .or("600000")
        .help("Closes a connection that has been idle this long. 0 or less never does."),
    int("max.connections").or("2147483647").min(0).dynamic().help("The most client connections open at once."),
    int("max.connections.per.ip")
        .or("2147483647")
        .min(0)
        .dynamic()
        .help("The most client connections from one address. A further one is closed."),
    string("max.connections.per.ip.overrides")
        .or("")
        .dynamic()
        .help("`host:count` for each address or host name that has a limit of its own."),
    int("max.connection.creation.rate")
        .or("2147483647")
        .min(0)
        .dynamic()
        .help("New client connections a second. Further ones wait their turn."),
    int("socket.send.buffer.bytes")
        .or("-1")
        .min(-1)
        .help("`SO_SNDBUF` of client sockets. -1 or 0 lets the kernel tune it."),
    int("socket.receive.buffer.bytes")
        .or("-1")
        .min(-1)
        .help("`SO_RCVBUF` of client sockets. -1 or 0 lets the kernel tune it."),
    int("socket.listen.backlog.size")
        .or("50")
        .min(1)
        .help("Connections that may wait to be accepted on each listener."),
    int("producer.id.expiration.ms")
        .or("86400000")
        .min(1)
        .dynamic()
        .help("How long a partition remembers an idempotent producer that has stopped writing."),
    int("max.request.partition.size.limit")
        .or("2000")
        .min(1)
        .help("The most partitions in one DescribeTopicPartitions response."),
];

/// Kafka's own classes. Any other is a plug-in, which cannot be loaded.
const SELECTORS: &[&str] = &["", "org.apache.kafka.common.replica.LeaderSelector", RACK_AWARE_SELECTOR];

const REPLICATION: &[Key] = &[
    string("inter.broker.listener.name").help("The listener on which other nodes reach this broker. Unset, the one named PLAINTEXT."),
    int("min.insync.replicas").or("1").min(1).dynamic().help("For topics that do not set `min.insync.replicas`."),
    long("replica.lag.time.max.ms").or("30000").min(0).help("A follower that has been behind for this long leaves the ISR."),
    boolean("auto.leader.rebalance.enable").or("true").help("Hands each partition back to its first replica when that is in sync."),
    long("leader.imbalance.check.interval.seconds").or("300").between(1, i32::MAX as i64).help("How often leaders are handed back."),
    string("replica.selector.class").one_of(SELECTORS).help("`RackAwareReplicaSelector` sends a consumer to a replica in its `client.rack`. Otherwise the leader serves it."),
    long("leader.replication.throttled.rate").min(0).dynamic().hidden().help("Bytes a second that this broker's throttled leaders send to replicas that are catching up."),
    long("follower.replication.throttled.rate").min(0).dynamic().hidden().help("Bytes a second that this broker's throttled replicas are sent while they catch up."),
    long("replica.alter.log.dirs.io.max.bytes.per.second").min(0).dynamic().hidden().help("Bytes a second at which this broker moves replicas between its data folders."),
];

const TOPICS: &[Key] = &[
    int("num.partitions").or("1").min(1).help("Partitions of a topic that is created without a count."),
    int("default.replication.factor")
        .or("1")
        .between(1, 32_767)
        .help("Replicas of a topic that is created without a factor."),
    boolean("auto.create.topics.enable").or("true").help("Lets a Metadata request create a topic that is missing."),
    boolean("delete.topic.enable").or("true").help("Lets clients delete topics."),
    int("message.max.bytes").or("1048588").min(0).dynamic().help("For topics that do not set `max.message.bytes`."),
    string("compression.type")
        .or("producer")
        .one_of(CODECS)
        .dynamic()
        .help("For topics that do not set `compression.type`."),
    int("compression.gzip.level")
        .or("-1")
        .only(GzipLevel)
        .dynamic()
        .help("For topics that do not set `compression.gzip.level`."),
    int("compression.zstd.level")
        .or("3")
        .between(-131_072, 22)
        .dynamic()
        .help("For topics that do not set `compression.zstd.level`."),
    string("log.message.timestamp.type")
        .or("CreateTime")
        .one_of(&["CreateTime", "LogAppendTime"])
        .dynamic()
        .help("For topics that do not set `message.timestamp.type`."),
    long("log.message.timestamp.before.max.ms")
        .or("9223372036854775807")
        .min(0)
        .dynamic()
        .help("For topics that do not set `message.timestamp.before.max.ms`."),
    long("log.message.timestamp.after.max.ms")
        .or("3600000")
        .min(0)
        .dynamic()
        .help("For topics that do not set `message.timestamp.after.max.ms`."),
    int("log.segment.bytes")
        .or("1073741824")
        .min(1_048_576)
        .dynamic()
        .help("For topics that do not set `segment.bytes`."),
];
