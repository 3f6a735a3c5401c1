//! One file for each Kafka API: request in, calls down, response out.
//!
//! It may use `shard` and the folders below. An API is served over its whole version range or not advertised, and
//! `table.rs` drives both dispatch and ApiVersions.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_configs;
mod alter_partition_reassignments;
mod api_versions;
mod authorized_operations;
mod bounds;
mod client;
mod config_changes;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod context;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod frame;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod mentions;
mod metadata;
mod metrics;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod partition_view;
mod produce;
mod routing;
mod sync_group;
mod table;
mod topic_changes;
mod transaction_check;
mod transactions;
mod txn_offset_commit;
mod unregister_broker;
mod write_txn_markers;

pub use client::{Broker, Client};
use context::Context;
pub use frame::{Hangup, Part, Request, Response};
pub use metrics::ApiMetrics;
pub use produce::PendingProduce;
