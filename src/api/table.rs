//! The APIs that are served, and on which listeners.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{self as messages, ApiKey};

use super::{Context, Hangup, Request, Response};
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
}

macro_rules! apis {
    (
        own_framing { $($own_key:ident, $own_listeners:ident => $own_module:ident;)* }
        generated { $($key:ident, $listeners:ident => $module:ident($request:ident);)* }
    ) => {
        pub(super) const APIS: &[Api] = &[
            $(Api { key: ApiKey::$own_key, versions: super::$own_module::VERSIONS, listeners: Listeners::$own_listeners },)*
            $(Api { key: ApiKey::$key, versions: super::$module::VERSIONS, listeners: Listeners::$listeners },)*
        ];

        /// Answers a request whose messages the protocol library reads and writes.
        pub(super) async fn answer(context: &Context, mut request: Request) -> Result<Response, Hangup> {
            let (header, version) = (request.response_header(), request.version);
            match request.key {
                $(ApiKey::$key => {
                    let decoded = messages::$request::read(&mut request.body, version)?;
                    let response = super::$module::handle(context, decoded).await;
                    header.respond(|frame| response.write(frame, version))
                })*
                _ => Err(request.unsupported()),
            }
        }
    };
}

apis! {
    own_framing {
        Produce, Broker => produce;
        Fetch, Broker => fetch;
        ApiVersions, All => api_versions;
    }
    generated {
        ListOffsets, Broker => list_offsets(ListOffsetsRequestData);
        Metadata, Broker => metadata(MetadataRequestData);
        OffsetCommit, Broker => offset_commit(OffsetCommitRequestData);
        OffsetFetch, Broker => offset_fetch(OffsetFetchRequestData);
        FindCoordinator, Broker => find_coordinator(FindCoordinatorRequestData);
        JoinGroup, Broker => join_group(JoinGroupRequestData);
        Heartbeat, Broker => heartbeat(HeartbeatRequestData);
        LeaveGroup, Broker => leave_group(LeaveGroupRequestData);
        SyncGroup, Broker => sync_group(SyncGroupRequestData);
        DescribeGroups, Broker => describe_groups(DescribeGroupsRequestData);
        ListGroups, Broker => list_groups(ListGroupsRequestData);
        CreateTopics, All => create_topics(CreateTopicsRequestData);
        DeleteTopics, All => delete_topics(DeleteTopicsRequestData);
        DeleteRecords, Broker => delete_records(DeleteRecordsRequestData);
        InitProducerId, Broker => init_producer_id(InitProducerIdRequestData);
        OffsetForLeaderEpoch, Broker => offset_for_leader_epoch(OffsetForLeaderEpochRequestData);
        AddPartitionsToTxn, Broker => add_partitions_to_txn(AddPartitionsToTxnRequestData);
        AddOffsetsToTxn, Broker => add_offsets_to_txn(AddOffsetsToTxnRequestData);
        EndTxn, Broker => end_txn(EndTxnRequestData);
        WriteTxnMarkers, Broker => write_txn_markers(WriteTxnMarkersRequestData);
        TxnOffsetCommit, Broker => txn_offset_commit(TxnOffsetCommitRequestData);
        AlterReplicaLogDirs, Broker => alter_replica_log_dirs(AlterReplicaLogDirsRequestData);
        DescribeLogDirs, Broker => describe_log_dirs(DescribeLogDirsRequestData);
        DescribeConfigs, All => describe_configs(DescribeConfigsRequestData);
        AlterConfigs, All => alter_configs(AlterConfigsRequestData);
        ListConfigResources, Broker => list_config_resources(ListConfigResourcesRequestData);
        CreatePartitions, All => create_partitions(CreatePartitionsRequestData);
        DeleteGroups, Broker => delete_groups(DeleteGroupsRequestData);
        ElectLeaders, All => elect_leaders(ElectLeadersRequestData);
        IncrementalAlterConfigs, All => incremental_alter_configs(IncrementalAlterConfigsRequestData);
        AlterPartitionReassignments, All => alter_partition_reassignments(AlterPartitionReassignmentsRequestData);
        ListPartitionReassignments, All => list_partition_reassignments(ListPartitionReassignmentsRequestData);
        OffsetDelete, Broker => offset_delete(OffsetDeleteRequestData);
        DescribeQuorum, All => describe_quorum(DescribeQuorumRequestData);
        DescribeCluster, All => describe_cluster(DescribeClusterRequestData);
        DescribeProducers, Broker => describe_producers(DescribeProducersRequestData);
        UnregisterBroker, All => unregister_broker(UnregisterBrokerRequestData);
        DescribeTransactions, Broker => describe_transactions(DescribeTransactionsRequestData);
        ListTransactions, Broker => list_transactions(ListTransactionsRequestData);
        ConsumerGroupHeartbeat, Broker => consumer_group_heartbeat(ConsumerGroupHeartbeatRequestData);
        ConsumerGroupDescribe, Broker => consumer_group_describe(ConsumerGroupDescribeRequestData);
        DescribeTopicPartitions, Broker => describe_topic_partitions(DescribeTopicPartitionsRequestData);
    }
}

impl Api {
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
            vec![(api.key as i16).to_string(), format!("{:?}", api.key), versions, listeners.into()]
        };
        let mut apis: Vec<_> = APIS.iter().collect();
        apis.sort_by_key(|api| api.key as i16);
        check_section(
            "compatibility.md",
            "apis",
            &table(&["Key", "API", "Versions", "Listeners"], apis.into_iter().map(row)),
        );

        let features =
            FEATURES.map(|(name, level, meaning)| vec![format!("`{name}`"), level.to_string(), meaning.into()]);
        check_section("compatibility.md", "features", &table(&["Feature", "Level", "Meaning"], features));
    }
}
