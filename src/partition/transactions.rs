//! A replica's part in transactions: which batches may join one, how one ends, and how far the log is stable.

use std::time::Duration;

use super::guard::{Guard, Pass};
use super::producer::ActiveProducer;
use super::producers::MAX_PRODUCERS;
use super::replica::expired_ms;
use super::{AppendRules, Appended, Partition};
use crate::runtime::clock::Now;
use crate::storage::Store;
use crate::wire::{ErrorCode, LeaderEpoch, Marker, MarkerWrite, Offset, ProducerId, Refusal};

/// A producer with an open transaction is never forgotten, so these must leave room in the table.
const MAX_OPEN_TRANSACTIONS: usize = MAX_PRODUCERS / 2;

impl Partition {
    /// All transactions that began before it have committed markers.
    pub fn last_stable_offset(&self, store: &Store) -> Offset {
        let log = store.log(self.replica());
        self.producers.unstable().stable_offset(log.high_watermark()).max(log.start_offset())
    }

    /// Take it before asking the coordinator. `None` if the transaction is open here, and so needs no check.
    pub fn guard(&self, producer: ProducerId, epoch: i16) -> Result<Option<Guard>, Refusal> {
        let (leader_epoch, known) = (self.epoch_for_write()?, self.producers.get(producer));
        known.map_or(Ok(()), |known| known.check_epoch(producer, epoch))?;
        Ok((!known.is_some_and(|known| known.is_open_in(epoch))).then(|| self.markers.guard(leader_epoch)))
    }

    /// Whether a transactional batch may be appended now. `CoordinatorNotAvailable` asks for another check.
    pub fn admit(&self, producer: ProducerId, epoch: i16, pass: Pass) -> Result<(), Refusal> {
        let Some(present) = self.guard(producer, epoch)? else { return Ok(()) };
        let holds = |guard: Guard| {
            guard.leader_epoch == present.leader_epoch && self.markers.is_unbroken(guard, producer, epoch)
        };
        let cause = if !pass.guard.is_some_and(holds) {
            "the transaction may have ended since its coordinator was asked".into()
        } else if self.producers.unstable().count() >= MAX_OPEN_TRANSACTIONS {
            format!("{MAX_OPEN_TRANSACTIONS} transactions are open in this partition")
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::CoordinatorNotAvailable, format!("{cause}; send the batch again")))
    }

    /// `None` if the log has this marker, or a later one of its producer, though perhaps not committed yet.
    pub fn append_marker(
        &mut self,
        store: &mut Store,
        write: MarkerWrite,
        rules: AppendRules,
        now: Now,
    ) -> Result<Option<Appended>, Refusal> {
        let (epoch, known) = (self.epoch_for_write()?, self.producers.get(write.marker.producer_id));
        if !known.map_or(Ok(true), |known| known.check_marker(write))? {
            return Ok(None);
        }
        let batch = write.marker.batch(now.wall_ms);
        let marker = Marker::read(batch.header(), batch.bytes());
        self.markers.note(write, now.moment);
        Ok(Some(self.append_checked(store, &batch, marker, epoch, rules, now)))
    }

    /// As of the log's end.
    pub fn active_producers(&self, expiration: Duration, now: Now) -> impl Iterator<Item = ActiveProducer> {
        let live = self.producers.iter().filter(move |(_, producer)| producer.is_live(expired_ms(now, expiration)));
        live.map(|(id, producer)| producer.describe(id))
    }

    pub(super) fn epoch_for_write(&self) -> Result<LeaderEpoch, Refusal> {
        self.writing_epoch().ok_or_else(|| Refusal::new(ErrorCode::NotLeaderOrFollower, ""))
    }
}
