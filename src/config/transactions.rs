//! What the transaction coordinator runs on.

use std::time::Duration;

use super::broker::BrokerConfig;
use super::values::Values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionConfig {
    pub max_timeout: Duration,
    pub id_expiration: Duration,
    pub verifies_partitions: bool,
    pub log_partitions: i32,
    pub log_replication_factor: i16,
    pub log_min_isr: i32,
    pub log_segment_bytes: u64,
}

impl TransactionConfig {
    pub(super) fn build(values: &Values) -> Self {
        Self {
            max_timeout: values.duration("transaction.max.timeout.ms"),
            id_expiration: values.duration("transactional.id.expiration.ms"),
            verifies_partitions: values.typed("transaction.partition.verification.enable"),
            log_partitions: values.typed("transaction.state.log.num.partitions"),
            log_replication_factor: values.typed("transaction.state.log.replication.factor"),
            log_min_isr: values.typed("transaction.state.log.min.isr"),
            log_segment_bytes: values.typed("transaction.state.log.segment.bytes"),
        }
    }
}

impl Default for TransactionConfig {
    fn default() -> Self {
        BrokerConfig::default().transactions
    }
}
