//! Finds the partitions whose `read_committed` readers a transaction holds back for longer than any may last.

use std::collections::BTreeMap;

use super::Shard;
use crate::runtime::clock::{Moment, Now};
use crate::wire::{Offset, ReplicaId};

#[derive(Clone, Copy)]
struct Hold {
    stable_offset: Offset,
    since: Moment,
    is_overdue: bool,
}

/// The leaders whose last stable offset was behind their high watermark, in the last round of checks and in this one.
#[derive(Default)]
pub(super) struct Holds {
    before: BTreeMap<ReplicaId, Hold>,
    found: BTreeMap<ReplicaId, Hold>,
}

impl Shard {
    pub(super) fn check_hold(&mut self, replica: ReplicaId, now: Now) {
        let Some(hosted) = self.replicas.get(replica).filter(|it| it.partition.leader_epoch().is_some()) else {
            return;
        };
        let (log, stable_offset) =
            (self.stores.log(replica), hosted.partition.last_stable_offset(self.stores.of(replica)));
        if stable_offset >= log.high_watermark() {
            return;
        }
        let known = self.holds.before.get(&replica).filter(|hold| hold.stable_offset == stable_offset);
        let hold = known.copied().unwrap_or(Hold { stable_offset, since: now.moment, is_overdue: false });
        let is_overdue = now.moment.since(hold.since) > self.config.transactions.max_timeout;
        if is_overdue && !hold.is_overdue {
            tracing::warn!(
                "a transaction has held back the readers of {:?} at offset {stable_offset} for longer than \
                 \"transaction.max.timeout.ms\"; find it with kafka-transactions.sh describe-producers",
                log.name().folder()
            );
        }
        self.holds.found.insert(replica, Hold { is_overdue, ..hold });
    }

    /// Every replica has been checked once more.
    pub(super) fn count_holds(&mut self) {
        self.holds.before = std::mem::take(&mut self.holds.found);
        self.metrics.held_back_partitions.set(self.holds.before.values().filter(|hold| hold.is_overdue).count() as i64);
    }
}
