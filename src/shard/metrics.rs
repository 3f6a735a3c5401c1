//! What a shard counts. Its own core writes the values, and the HTTP thread reads them.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};

use super::stores::Stores;
use crate::coordinator::group::GroupMetrics;
use crate::coordinator::transaction::TransactionMetrics;
use crate::runtime::latencies::Latencies;
use crate::storage::Store;

#[derive(Clone)]
pub struct ShardMetrics {
    read_errors: Counter,
    pub(super) peer_errors: Counter,
    pub(super) elections_won: Counter,
    pub(super) catch_up_bytes: Counter,
    pub(super) journal_written_bytes: Counter,
    pub journal_flushes: Latencies,
    pub(super) follower_lag_seconds: Gauge<f64, AtomicU64>,
    pub(super) active_controller: Gauge,
    pub(super) compaction: CompactionMetrics,
    pub(super) disks: DiskMetrics,
    pub(super) groups: GroupMetrics,
    pub(super) transactions: TransactionMetrics,
    pub(super) held_back_partitions: Gauge,
    batches_journaled_bytes: Counter,
    batches_direct_bytes: Counter,
    replicas: Gauge,
    journal_files: Gauge,
    tail_cache_bytes: Gauge,
}

#[derive(Clone, Default)]
pub(super) struct CompactionMetrics {
    pub passes: Counter,
    pub failures: Counter,
    pub read_bytes: Counter,
    pub written_bytes: Counter,
    pub backlog: Gauge,
}

impl CompactionMetrics {
    fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { passes, failures, read_bytes, written_bytes, backlog } = metrics.clone();
        registry.register("passes", "Passes of compaction that were completed", passes);
        registry.register("failures", "Passes that met a failed disk or damaged data", failures);
        registry.register_with_unit("read", "What the passes that have ended read", Unit::Bytes, read_bytes);
        registry.register_with_unit("written", "What the passes that have ended wrote", Unit::Bytes, written_bytes);
        registry.register("backlog", "Replicas whose pass is due or under way", backlog);
        metrics
    }
}

#[derive(Clone, Default)]
pub(super) struct DiskMetrics {
    pub full: Gauge,
    pub offline: Gauge,
    pub damage_found: Counter,
    scrubbed_bytes: Counter,
}

impl DiskMetrics {
    fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { full, offline, damage_found, scrubbed_bytes } = metrics.clone();
        registry.register("full_folders", "Data folders in which the shard refuses writes for lack of space", full);
        registry.register("offline_folders", "Data folders that have failed, or could not be opened", offline);
        registry.register(
            "damage_found",
            "Damaged stretches of segments, and other damaged files of a log",
            damage_found,
        );
        registry.register_with_unit("scrubbed", "What the scrub has read back", Unit::Bytes, scrubbed_bytes);
        metrics
    }
}

impl ShardMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            read_errors: Counter::default(),
            peer_errors: Counter::default(),
            elections_won: Counter::default(),
            catch_up_bytes: Counter::default(),
            journal_written_bytes: Counter::default(),
            journal_flushes: Latencies::default(),
            follower_lag_seconds: Gauge::default(),
            active_controller: Gauge::default(),
            compaction: CompactionMetrics::register(registry.sub_registry_with_prefix("compaction")),
            disks: DiskMetrics::register(registry),
            groups: GroupMetrics::register(registry.sub_registry_with_prefix("group")),
            transactions: TransactionMetrics::register(registry.sub_registry_with_prefix("transaction")),
            held_back_partitions: Gauge::default(),
            batches_journaled_bytes: Counter::default(),
            batches_direct_bytes: Counter::default(),
            replicas: Gauge::default(),
            journal_files: Gauge::default(),
            tail_cache_bytes: Gauge::default(),
        };
        let Self {
            read_errors,
            peer_errors,
            elections_won,
            catch_up_bytes,
            journal_written_bytes,
            journal_flushes,
            follower_lag_seconds,
            active_controller,
            batches_journaled_bytes,
            batches_direct_bytes,
            replicas,
            journal_files,
            tail_cache_bytes,
            held_back_partitions,
            compaction: _,
            disks: _,
            groups: _,
            transactions: _,
        } = metrics.clone();
        registry.register("read_errors", "Reads that met a failed disk or damaged data", read_errors);
        registry.register_with_unit(
            "journal_written",
            "Journal rounds, with their padding",
            Unit::Bytes,
            journal_written_bytes,
        );
        registry.register_with_unit(
            "journal_flush",
            "Time to write and flush one round",
            Unit::Seconds,
            journal_flushes,
        );
        registry.register_with_unit(
            "follower_lag",
            "The longest that a live follower of a partition led here has been behind",
            Unit::Seconds,
            follower_lag_seconds,
        );
        registry.register("active_controller", "1 on the shard that runs the active controller", active_controller);
        registry.register(
            "peer_errors",
            "Messages from other nodes that were well-formed and made no sense",
            peer_errors,
        );
        registry.register("elections_won", "Times that a replica here became its partition's leader", elections_won);
        registry.register_with_unit(
            "catch_up",
            "Batches sent to replicas that were behind",
            Unit::Bytes,
            catch_up_bytes,
        );
        registry.register(
            "held_back_partitions",
            "Partitions led here in which a transaction has outlasted every timeout",
            held_back_partitions,
        );
        registry.register_with_unit(
            "batches_journaled",
            "Batches that went through the journal, and so are written twice",
            Unit::Bytes,
            batches_journaled_bytes,
        );
        registry.register_with_unit(
            "batches_direct",
            "Batches that went straight to their segment",
            Unit::Bytes,
            batches_direct_bytes,
        );
        registry.register("replicas", "Replicas on the shard, the metadata log's included", replicas);
        registry.register("journal_files", "Journal files that a restart would read", journal_files);
        registry.register_with_unit(
            "tail_cache",
            "Memory that holds the newest batches",
            Unit::Bytes,
            tail_cache_bytes,
        );
        metrics
    }

    /// Clients retry in a tight loop, so the log gets the 1st, 2nd, 4th and so on.
    pub fn report_read_error(&self, error: &dyn Display) {
        if (self.read_errors.inc() + 1).is_power_of_two() {
            tracing::error!("{error}");
        }
    }

    pub(super) fn observe(&self, stores: &Stores, replica_count: usize) {
        let sum = |count: fn(&Store) -> u64| stores.iter().map(count).sum::<u64>();
        self.batches_journaled_bytes.inner().store(sum(|store| store.bytes_by_path().journaled), Ordering::Relaxed);
        self.batches_direct_bytes.inner().store(sum(|store| store.bytes_by_path().direct), Ordering::Relaxed);
        self.disks.scrubbed_bytes.inner().store(sum(Store::scrubbed_bytes), Ordering::Relaxed);
        self.replicas.set(replica_count as i64);
        self.journal_files.set(sum(Store::journal_files) as i64);
        self.tail_cache_bytes.set(sum(|store| store.cached_bytes() as u64) as i64);
    }
}
