//! Where a partition is known to start, and how far its start may have come.

use penstock::config::CleanupConfig;
use penstock::wire::Offset;

use super::log::LogHistory;

#[derive(Default)]
pub struct Start {
    /// A leader has said so, and no leader may ever list less.
    pub known: Offset,
    /// DeleteRecords has been asked for this much.
    pub asked: Offset,
    pub config: Option<CleanupConfig>,
    /// Of every batch that was ever sent to the partition.
    pub sent_bytes: usize,
}

impl LogHistory {
    /// Whether a request or the topic's retention allows the records below an offset to be gone by now.
    pub fn may_start_at(&self, start: Offset, wall_ms: i64) -> bool {
        let Start { asked, config, sent_bytes, .. } = self.start;
        let is_old = |retention_ms: i64| {
            self.batch_holding(start + -1).is_none_or(|batch| batch.max_timestamp_ms < wall_ms - retention_ms)
        };
        let leaves = |least_bytes: u64| {
            let gone = self.batches_from(Offset(0)).take_while(|batch| batch.next_offset() <= start);
            sent_bytes - gone.map(|batch| batch.size_bytes).sum::<usize>() >= least_bytes as usize
        };
        start <= asked
            || config.is_some_and(|config| {
                config.retention.is_some_and(|retention| is_old(retention.as_millis() as i64))
                    || config.retention_bytes.is_some_and(leaves)
            })
    }
}
