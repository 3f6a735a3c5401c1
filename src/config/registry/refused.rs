//! Broker keys whose promise cannot be kept: a value that is neither empty nor the default stops the start.

use super::{TIERED_STORAGE, Table, boolean, class, list, password, string};
use crate::config::key::{Class, Key};

pub const TABLES: &[Table] = &[
    (Class::Refused("Java plug-in classes"), PLUG_INS),
    (Class::Refused("delegation tokens"), &[password("delegation.token.secret.key")]),
    (TIERED_STORAGE, REMOTE_STORAGE),
    (Class::Refused("ZooKeeper"), ZOOKEEPER),
];

const PLUG_INS: &[Key] = &[
    class("alter.config.policy.class.name"),
    class("client.quota.callback.class"),
    class("create.topic.policy.class.name"),
    string("group.share.persister.class.name")
        .or("org.apache.kafka.server.share.persister.DefaultStatePersister")
        .hidden(),
    list("kafka.metrics.reporters").or(""),
    list("metric.reporters").or("org.apache.kafka.common.metrics.JmxReporter").dynamic(),
    class("principal.builder.class")
        .or("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
        .dynamic(),
    class("sasl.client.callback.handler.class"),
    class("sasl.login.class"),
    string("security.providers"),
    class("ssl.engine.factory.class"),
    string("ssl.provider"),
];

const REMOTE_STORAGE: &[Key] = &[boolean("remote.log.storage.system.enable").or("false")];

const ZOOKEEPER: &[Key] =
    &[string("zookeeper.connect").hidden(), boolean("zookeeper.metadata.migration.enable").or("false").hidden()];
