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
    /// Is told what was found and, if that is not enough, of later commits.
    pub watch: Option<Arc<Watch>>,
}

#[derive(Clone, Debug)]
pub struct Fetched {
    pub high_watermark: Offset,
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
    reply: Reply<Outcomes>,
}

impl Fetching {
    fn query(&self, want: &Want) -> Query {
        let max_bytes = want.max_bytes.min(self.fetch.max_bytes.saturating_sub(self.found_bytes));
        Query { seek: Seek::Offset(want.offset), max_bytes, at_least_one: self.found_bytes == 0, in_memory: false }
    }

    fn push(&mut self, outcome: Result<Fetched, ErrorCode>) {
        if let Ok(Fetched { records, .. }) = &outcome {
            let want = &self.fetch.wants[self.outcomes.len()];
            self.is_full |= records.more && self.query(want).max_bytes < want.max_bytes;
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
                && want.offset > self.store.log(want.replica).high_watermark()
                && self.position(want, &fetch).map_or_else(
                    |code| code == ErrorCode::OffsetOutOfRange,
                    |fetched| fetched.diverging_epoch.is_some(),
                )
        };
        let doubtful: Vec<_> = fetch.wants.iter().filter(is_doubtful).map(|want| want.replica).collect();
        let fetching =
            Fetching { outcomes: Vec::with_capacity(fetch.wants.len()), fetch, found_bytes: 0, is_full: false, reply };
        if doubtful.is_empty() {
            self.continue_fetch(fetching);
        } else {
            self.when_confirmed(doubtful, now, |shard, _| shard.continue_fetch(fetching));
        }
    }

    fn continue_fetch(&mut self, mut fetching: Fetching) {
        while let Some(want) = fetching.fetch.wants.get(fetching.outcomes.len()) {
            let mut outcome = self.position(want, &fetching.fetch);
            if let Ok(fetched) = &mut outcome
                && fetched.diverging_epoch.is_none()
                && want.offset < fetched.high_watermark
            {
                match (!fetching.is_full).then(|| self.store.read(want.replica, fetching.query(want))) {
                    None => fetched.records.more = true,
                    Some(Read::Done(records)) => fetched.records = records,
                    Some(Read::Pending(id)) => return self.await_lookup(id, Reader::Fetch(fetching)),
                }
            }
            fetching.push(outcome);
        }
        if let Some(watch) = &fetching.fetch.watch {
            self.watch(watch, &fetching);
        }
        fetching.reply.send(fetching.outcomes);
    }

    pub(super) fn resume_fetch(&mut self, mut fetching: Fetching, read: Result<Records, StorageError>) {
        let want = fetching.fetch.wants[fetching.outcomes.len()];
        let outcome = self.position(&want, &fetching.fetch).and_then(|fetched| {
            let mut records = read.map_err(|error| self.read_failed(&error))?;
            // Batches may have committed during the read, and nothing else would tell the watch of them.
            records.more |= fetching.fetch.watch.is_some();
            Ok(Fetched { records, ..fetched })
        });
        fetching.push(outcome);
        if !fetching.reply.is_abandoned() {
            self.continue_fetch(fetching);
        }
    }

    /// The partition's offsets, without records, if the client may read where it asks.
    fn position(&self, want: &Want, fetch: &Fetch) -> Result<Fetched, ErrorCode> {
        let partition = &self.replicas.get(want.replica).ok_or(ErrorCode::NotLeaderOrFollower)?.partition;
        partition.check_epoch(want.leader_epoch, fetch.follower_will_do)?;
        let (log, leads) = (self.store.log(want.replica), partition.leader_epoch().is_some());
        if !leads && want.offset > log.high_watermark() {
            return Err(ErrorCode::OffsetNotAvailable);
        }
        let mut diverging_epoch = None;
        if let Some(last_fetched) = want.last_fetched_epoch.filter(|_| leads) {
            let (epoch, end) = partition.end_of_epoch(&self.store, last_fetched).ok_or(ErrorCode::OffsetOutOfRange)?;
            // A follower may have applied, and served, batches of this epoch that the leader is still flushing.
            let end = if Some(epoch) == partition.leader_epoch() { log.end_offset() } else { end };
            diverging_epoch = (epoch < last_fetched || end < want.offset).then_some((epoch, end));
        }
        if want.offset < log.start_offset() || (want.offset > log.end_offset() && diverging_epoch.is_none()) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        let (high_watermark, log_start_offset) = (log.high_watermark(), log.start_offset());
        Ok(Fetched { high_watermark, log_start_offset, diverging_epoch, records: Records::default() })
    }

    fn watch(&mut self, watch: &Arc<Watch>, fetching: &Fetching) {
        watch.count(fetching.found_bytes as u64);
        for (want, outcome) in fetching.fetch.wants.iter().zip(&fetching.outcomes) {
            if watch.is_finished() {
                return;
            }
            match (outcome, self.replicas.get_mut(want.replica)) {
                (Ok(fetched), Some(hosted))
                    if !fetched.records.more
                        && fetched.diverging_epoch.is_none()
                        && fetched.high_watermark == self.store.log(want.replica).high_watermark() =>
                {
                    hosted.watchers.add(watch);
                }
                _ => watch.finish(),
            }
        }
    }
}
