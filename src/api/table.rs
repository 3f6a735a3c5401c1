//! The APIs that are served, on which listeners, and under which ACLs.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{self as messages, ApiKey};

use super::client::Allowance;
use super::{Context, Hangup, Request, Response};
use crate::cluster::{Operation, ResourceKind};
use crate::config::Listener;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listeners {
    Broker,
    /// A controller's too.
    All,
}

pub(super) struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    listeners: Listeners,
    /// Every right that its handler may ask for. A test build stops at any other.
    pub needs: &'static [Right],
}

type Right = (Operation, ResourceKind);

/// A row does not compile without the rights that its handler asks for, or the word `anyone`. The test
/// `every_api_asks_for_a_right_and_logs_the_refusal` shows that the handler does ask.
macro_rules! needs {
    (anyone) => {
        &[]
    };
    ([$($operation:ident $kind:ident),+]) => {
        &[$((Operation::$operation, ResourceKind::$kind)),+]
    };
}

/// A few responses have no field for it.
macro_rules! set_throttle_time {
    ($response:ident, $allowance:ident) => {
        $response.throttle_time_ms = $allowance.settle(None)
    };
    ($response:ident, $allowance:ident, unthrottled) => {
        let _ = (&mut $response, $allowance.settle(None));
    };
}

macro_rules! apis {
    (
        own_framing { $($own_key:ident, $own_listeners:ident => $own_module:ident, $own_needs:tt;)* }
        generated { $($key:ident, $listeners:ident => $module:ident($request:ident) $($flag:ident)?, $needs:tt;)* }
    ) => {
        pub(super) const APIS: &[Api] = &[
            $(Api::new(ApiKey::$own_key, super::$own_module::VERSIONS, Listeners::$own_listeners, needs!($own_needs)),)*
            $(Api::new(ApiKey::$key, super::$module::VERSIONS, Listeners::$listeners, needs!($needs)),)*
        ];

        /// Answers a request whose messages the protocol library reads and writes.
        pub(super) async fn answer(
            context: &Context,
            allowance: &Allowance,
            mut request: Request,
        ) -> Result<Response, Hangup> {
            let (header, version) = (request.response_header(), request.version);
            match request.key {
                $(ApiKey::$key => {
                    // Even an empty rest would keep the frame alive.
                    let decoded = messages::$request::read(&mut std::mem::take(&mut request.body), version)?;
                    let mut response = super::$module::handle(context, decoded).await;
                    set_throttle_time!(response, allowance $(, $flag)?);
                    header.respond(|frame| response.write(frame, version))
                })*
                _ => Err(request.unsupported()),
            }
        }
    };
}

apis! {
    own_framing {
        Produce, Broker => produce, [Write Topic, Write TransactionalId];
        Fetch, Broker => fetch, [Read Topic];
        ApiVersions, All => api_versions, anyone;
        SaslHandshake, All => sasl_handshake, anyone;
        SaslAuthenticate, All => sasl_authenticate, anyone;
    }
    generated {
        ListOffsets, Broker => list_offsets(ListOffsetsRequestData), [Describe Topic, Read Topic];
        Metadata, Broker => metadata(MetadataRequestData), [Describe Topic, Create Topic, Create Cluster];
        OffsetCommit, Broker => offset_commit(OffsetCommitRequestData), [Read Group, Read Topic];
        OffsetFetch, Broker => offset_fetch(OffsetFetchRequestData), [Describe Group, Describe Topic];
        FindCoordinator, Broker => find_coordinator(FindCoordinatorRequestData),
            [Describe Group, Describe TransactionalId];
        JoinGroup, Broker => join_group(JoinGroupRequestData), [Read Group];
        Heartbeat, Broker => heartbeat(HeartbeatRequestData), [Read Group];
        LeaveGroup, Broker => leave_group(LeaveGroupRequestData), [Read Group];
        SyncGroup, Broker => sync_group(SyncGroupRequestData), [Read Group];
        DescribeGroups, Broker => describe_groups(DescribeGroupsRequestData), [Describe Group, Describe Topic];
        ListGroups, Broker => list_groups(ListGroupsRequestData), [Describe Group, Describe Cluster];
        CreateTopics, All => create_topics(CreateTopicsRequestData),
            [Create Topic, Create Cluster, DescribeConfigs Topic];
        DeleteTopics, All => delete_topics(DeleteTopicsRequestData),
            [Delete Topic, Delete Cluster, Describe Topic];
        DeleteRecords, Broker => delete_records(DeleteRecordsRequestData), [Delete Topic];
        InitProducerId, Broker => init_producer_id(InitProducerIdRequestData),
            [Write TransactionalId, Write Topic, IdempotentWrite Cluster];
        OffsetForLeaderEpoch, Broker => offset_for_leader_epoch(OffsetForLeaderEpochRequestData),
            [Describe Topic, ClusterAction Cluster];
        AddPartitionsToTxn, Broker => add_partitions_to_txn(AddPartitionsToTxnRequestData),
            [Write TransactionalId, Write Topic, ClusterAction Cluster];
        AddOffsetsToTxn, Broker => add_offsets_to_txn(AddOffsetsToTxnRequestData),
            [Write TransactionalId, Read Group];
        EndTxn, Broker => end_txn(EndTxnRequestData), [Write TransactionalId];
        WriteTxnMarkers, Broker => write_txn_markers(WriteTxnMarkersRequestData) unthrottled,
            [Alter Cluster, ClusterAction Cluster];
        TxnOffsetCommit, Broker => txn_offset_commit(TxnOffsetCommitRequestData),
            [Write TransactionalId, Read Group, Read Topic];
        AlterReplicaLogDirs, Broker => alter_replica_log_dirs(AlterReplicaLogDirsRequestData), [Alter Cluster];
        DescribeLogDirs, Broker => describe_log_dirs(DescribeLogDirsRequestData), [Describe Cluster];
        DescribeConfigs, All => describe_configs(DescribeConfigsRequestData),
            [DescribeConfigs Topic, DescribeConfigs Group, DescribeConfigs Cluster];
        AlterConfigs, All => alter_configs(AlterConfigsRequestData),
            [AlterConfigs Topic, AlterConfigs Group, AlterConfigs Cluster];
        ListConfigResources, Broker => list_config_resources(ListConfigResourcesRequestData),
            [DescribeConfigs Cluster];
        CreatePartitions, All => create_partitions(CreatePartitionsRequestData), [Alter Topic];
        DeleteGroups, Broker => delete_groups(DeleteGroupsRequestData), [Delete Group];
        ElectLeaders, All => elect_leaders(ElectLeadersRequestData), [Alter Cluster];
        IncrementalAlterConfigs, All => incremental_alter_configs(IncrementalAlterConfigsRequestData),
            [AlterConfigs Topic, AlterConfigs Group, AlterConfigs Cluster];
        AlterPartitionReassignments, All => alter_partition_reassignments(AlterPartitionReassignmentsRequestData),
            [Alter Cluster];
        ListPartitionReassignments, All => list_partition_reassignments(ListPartitionReassignmentsRequestData),
            [Describe Cluster];
        OffsetDelete, Broker => offset_delete(OffsetDeleteRequestData), [Delete Group, Read Topic];
        DescribeQuorum, All => describe_quorum(DescribeQuorumRequestData) unthrottled, [Describe Cluster];
        DescribeCluster, All => describe_cluster(DescribeClusterRequestData), [Alter Cluster, Describe Cluster];
        DescribeProducers, Broker => describe_producers(DescribeProducersRequestData), [Read Topic];
        UnregisterBroker, All => unregister_broker(UnregisterBrokerRequestData), [Alter Cluster];
        DescribeTransactions, Broker => describe_transactions(DescribeTransactionsRequestData),
            [Describe TransactionalId, Describe Topic];
        ListTransactions, Broker => list_transactions(ListTransactionsRequestData), [Describe TransactionalId];
        ConsumerGroupHeartbeat, Broker => consumer_group_heartbeat(ConsumerGroupHeartbeatRequestData),
            [Read Group, Describe Topic];
        ConsumerGroupDescribe, Broker => consumer_group_describe(ConsumerGroupDescribeRequestData),
            [Describe Group, Describe Topic];
        DescribeTopicPartitions, Broker => describe_topic_partitions(DescribeTopicPartitionsRequestData),
            [Describe Topic];
        DescribeAcls, All => describe_acls(DescribeAclsRequestData), [Describe Cluster];
        CreateAcls, All => create_acls(CreateAclsRequestData), [Alter Cluster];
        DeleteAcls, All => delete_acls(DeleteAclsRequestData), [Alter Cluster];
        DescribeClientQuotas, Broker => describe_client_quotas(DescribeClientQuotasRequestData),
            [DescribeConfigs Cluster];
        AlterClientQuotas, All => alter_client_quotas(AlterClientQuotasRequestData), [AlterConfigs Cluster];
        DescribeUserScramCredentials, Broker => describe_user_scram_credentials(DescribeUserScramCredentialsRequestData),
            [Describe Cluster];
        AlterUserScramCredentials, All => alter_user_scram_credentials(AlterUserScramCredentialsRequestData),
            [Alter Cluster];
    }
}

impl Api {
    const fn new(key: ApiKey, versions: RangeInclusive<i16>, listeners: Listeners, needs: &'static [Right]) -> Self {
        Self { key, versions, listeners, needs }
    }

    pub fn is_on(&self, listener: &Listener) -> bool {
        self.listeners == Listeners::All || !listener.is_controller
    }
}

/// The request's row in [`APIS`]. ApiVersions is answered at any version, so that a client can learn which to use.
pub(super) fn row(request: &Request, listener: &Listener) -> Result<usize, Hangup> {
    let serves =
        |api: &Api| api.is_on(listener) && (api.versions.contains(&request.version) || api.key == ApiKey::ApiVersions);
    APIS.iter().position(|api| api.key == request.key && serves(api)).ok_or_else(|| request.unsupported())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::api_versions::FEATURES;
    use crate::manual::{check_section, table};

    #[test]
    fn manual_lists_the_apis_and_features() {
        let row = |api: &Api| {
            let (first, last) = (api.versions.start(), api.versions.end());
            let versions = if first == last { first.to_string() } else { format!("{first}-{last}") };
            let listeners = if api.listeners == Listeners::All { "broker, controller" } else { "broker" };
            let needs: Vec<_> =
                api.needs.iter().map(|(operation, kind)| format!("{operation:?} on {kind:?}")).collect();
            vec![(api.key as i16).to_string(), format!("{:?}", api.key), versions, listeners.into(), needs.join(", ")]
        };
        let mut apis: Vec<_> = APIS.iter().collect();
        apis.sort_by_key(|api| api.key as i16);
        check_section(
            "compatibility.md",
            "apis",
            &table(&["Key", "API", "Versions", "Listeners", "ACLs that it checks"], apis.into_iter().map(row)),
        );

        let features =
            FEATURES.map(|(name, level, meaning)| vec![format!("`{name}`"), level.to_string(), meaning.into()]);
        check_section("compatibility.md", "features", &table(&["Feature", "Level", "Meaning"], features));
    }
}
