//! One shard's part of a Fetch request: its partitions are read in order, within the request's limit.

use std::sync::Arc;

use super::reads::Reader;
use super::{Shard, Watch};
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::storage::{Query, Read, Records, Seek, StorageError};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, ReplicaId};

#[derive(Clone, Copy, Debug)]
pub struct Want {
    pub replica: ReplicaId,
    pub offset: Offset,
    pub max_bytes: usize,
    pub leader_epoch: Option<LeaderEpoch>,
    /// The epoch of the last batch that the client has.
    pub last_fetched_epoch: Option<LeaderEpoch>,
}

pub struct Fetch {
    pub wants: Vec<Want>,
    pub max_bytes: usize,
    /// The client knows that a follower may answer it.
    pub follower_will_do: bool,
    /// Reads end at the last stable offset, and come with their aborted transactions.
    pub read_committed: bool,
    /// Is told what was found and, if that is not enough, of later commits.
    pub watch: Option<Arc<Watch>>,
}

#[derive(Clone, Debug)]
pub struct Fetched {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    /// The client has records that this log does not, from here on.
    pub diverging_epoch: Option<(LeaderEpoch, Offset)>,
    pub records: Records,
}

/// One for each want, in their order.
type Outcomes = Vec<Result<Fetched, ErrorCode>>;

pub(super) struct Fetching {
    fetch: Fetch,
    outcomes: Outcomes,
    found_bytes: usize,
    /// The request's own limit has cut a partition short, so the rest are not read.
    is_full: bool,
    /// The read in progress has yet to get its aborted transactions.
    lacks_aborted: bool,
    /// That of its log when it began.
    aborted_generation: u64,
    reply: Reply<Outcomes>,
}

impl Fetching {
    fn room_bytes(&self, want: &Want) -> usize {
        want.max_bytes.min(self.fetch.max_bytes.saturating_sub(self.found_bytes))
    }

    fn push(&mut self, outcome: Result<Fetched, ErrorCode>) {
        if let Ok(Fetched { records, .. }) = &outcome {
            let want = &self.fetch.wants[self.outcomes.len()];
            self.is_full |= records.more && self.room_bytes(want) < want.max_bytes;
            self.found_bytes += records.size_bytes();
        }
        self.outcomes.push(outcome);
    }
}

impl Shard {
    pub fn fetch(&mut self, fetch: Fetch, reply: Reply<Outcomes>, now: Now) {
        // A consumer that is told this moves to another offset, so only a leader that still is one may say it.
        let is_doubtful = |want: &&Want| {
            self.replicas.get(want.replica).is_some()
                && want.offset > self.stores.log(want.replica).high_watermark()
                && self.position(want, &fetch).map_or_else(
                    |code| code == ErrorCode::OffsetOutOfRange,
                    |fetched| fetched.diverging_epoch.is_some(),
                )
        };
        let doubtful: Vec<_> = fetch.wants.iter().filter(is_doubtful).map(|want| want.replica).collect();
        let fetching = Fetching {
            outcomes: Vec::with_capacity(fetch.wants.len()),
            fetch,
            found_bytes: 0,
            is_full: false,
            lacks_aborted: false,
            aborted_generation: 0,
            reply,
        };
        if doubtful.is_empty() {
            self.continue_fetch(fetching);
        } else {
            self.when_confirmed(doubtful, now, |shard, _| shard.continue_fetch(fetching));
        }
    }

    fn continue_fetch(&mut self, mut fetching: Fetching) {
        while let Some(&want) = fetching.fetch.wants.get(fetching.outcomes.len()) {
            let mut outcome = self.position(&want, &fetching.fetch);
            if let Ok(fetched) = &mut outcome
                && fetched.diverging_epoch.is_none()
                && let until = fetching.fetch.read_committed.then_some(fetched.last_stable_offset)
                && want.offset < until.unwrap_or(fetched.high_watermark)
            {
                match (!fetching.is_full).then(|| self.begin_read(&mut fetching, &want, until)) {
                    None => fetched.records.more = true,
                    Some(Ok(Read::Done(records))) => fetched.records = records,
                    Some(Ok(Read::Pending(id))) => return self.await_lookup(id, Reader::Fetch(fetching)),
                    Some(Err(error)) => outcome = Err(self.read_failed(&error)),
                }
            }
            fetching.push(outcome);
        }
        if let Some(watch) = &fetching.fetch.watch {
            self.watch(watch, &fetching);
        }
        fetching.reply.send(fetching.outcomes);
    }

    fn begin_read(
        &mut self,
        fetching: &mut Fetching,
        want: &Want,
        until: Option<Offset>,
    ) -> Result<Read, StorageError> {
        let (max_bytes, at_least_one) = (fetching.room_bytes(want), fetching.found_bytes == 0);
        let query = Query { seek: Seek::Offset(want.offset), max_bytes, at_least_one, in_memory: false, until };
        fetching.lacks_aborted = until.is_some();
        if fetching.lacks_aborted {
            fetching.aborted_generation = self.stores.of(want.replica).aborted_generation(want.replica);
        }
        match self.stores.of_mut(want.replica).read(want.replica, query) {
            Read::Done(records) => self.add_aborted(fetching, want, records),
            pending => Ok(pending),
        }
    }

    fn add_aborted(&mut self, fetching: &mut Fetching, want: &Want, records: Records) -> Result<Read, StorageError> {
        match std::mem::take(&mut fetching.lacks_aborted) {
            true => self.stores.of_mut(want.replica).list_aborted(want.replica, want.offset, records),
            false => Ok(Read::Done(records)),
        }
    }

    pub(super) fn resume_fetch(&mut self, mut fetching: Fetching, read: Result<Records, StorageError>) {
        let want = fetching.fetch.wants[fetching.outcomes.len()];
        match self.position(&want, &fetching.fetch) {
            Err(code) => fetching.push(Err(code)),
            // The records may be from before a compaction, and the list from after it. They are read again.
            Ok(_)
                if fetching.fetch.read_committed
                    && fetching.aborted_generation != self.stores.of(want.replica).aborted_generation(want.replica) => {
            }
            Ok(fetched) => match read.and_then(|records| self.add_aborted(&mut fetching, &want, records)) {
                Ok(Read::Pending(id)) => return self.await_lookup(id, Reader::Fetch(fetching)),
                Ok(Read::Done(mut records)) => {
                    // Batches may have committed during the read, and nothing else would tell the watch of them.
                    records.more |= fetching.fetch.watch.is_some();
                    fetching.push(Ok(Fetched { records, ..fetched }));
                }
                Err(error) => fetching.push(Err(self.read_failed(&error))),
            },
        }
        if !fetching.reply.is_abandoned() {
            self.continue_fetch(fetching);
        }
    }

    /// The partition's offsets, without records, if the client may read where it asks.
    fn position(&self, want: &Want, fetch: &Fetch) -> Result<Fetched, ErrorCode> {
        let partition = &self.replicas.get(want.replica).ok_or(ErrorCode::NotLeaderOrFollower)?.partition;
        partition.check_epoch(want.leader_epoch, fetch.follower_will_do)?;
        let (log, leads) = (self.stores.log(want.replica), partition.leader_epoch().is_some());
        if !leads && want.offset > log.high_watermark() {
            return Err(ErrorCode::OffsetNotAvailable);
        }
        let mut diverging_epoch = None;
        if let Some(last_fetched) = want.last_fetched_epoch.filter(|_| leads) {
            let (epoch, end) = partition
                .end_of_epoch(self.stores.of(want.replica), last_fetched)
                .ok_or(ErrorCode::OffsetOutOfRange)?;
            // A follower may have applied, and served, batches of this epoch that the leader is still flushing.
            let end = if Some(epoch) == partition.leader_epoch() { log.end_offset() } else { end };
            diverging_epoch = (epoch < last_fetched || end < want.offset).then_some((epoch, end));
        }
        if want.offset < log.start_offset() || (want.offset > log.end_offset() && diverging_epoch.is_none()) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        let (high_watermark, log_start_offset) = (log.high_watermark(), log.start_offset());
        let last_stable_offset = partition.last_stable_offset(self.stores.of(want.replica));
        Ok(Fetched {
            high_watermark,
            last_stable_offset,
            log_start_offset,
            diverging_epoch,
            records: Records::default(),
        })
    }

    fn watch(&mut self, watch: &Arc<Watch>, fetching: &Fetching) {
        watch.count(fetching.found_bytes as u64);
        for (want, outcome) in fetching.fetch.wants.iter().zip(&fetching.outcomes) {
            if watch.is_finished() {
                return;
            }
            match (outcome, self.replicas.get(want.replica)) {
                (Ok(fetched), Some(_))
                    if !fetched.records.more
                        && fetched.diverging_epoch.is_none()
                        && fetched.high_watermark == self.stores.log(want.replica).high_watermark() =>
                {
                    self.replicas.watch(want.replica, watch, fetching.fetch.read_committed, fetched.last_stable_offset);
                }
                _ => watch.finish(),
            }
        }
    }
}
