//! Questions about offsets: by time, at a log's ends, and at the end of a leader epoch.

use std::ops::ControlFlow::{Break, Continue};

use super::Shard;
use super::reads::Reader;
use super::time_search::TimeSearch;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::storage::{Read, Records, StorageError};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, ReplicaId};

#[derive(Clone, Copy, Debug)]
pub enum Sought {
    Earliest,
    Latest,
    MaxTimestamp,
    /// The first record at or after this time.
    Time(i64),
    /// The first record that a consumer at this offset has not read.
    Unread(Offset),
    /// An offset in tiered storage, of which there is none.
    Tiered,
}

#[derive(Clone, Copy, Debug)]
pub struct OffsetQuery {
    pub replica: ReplicaId,
    pub leader_epoch: Option<LeaderEpoch>,
    pub sought: Sought,
    /// The log ends at the last stable offset.
    pub read_committed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listed {
    pub offset: Offset,
    pub timestamp_ms: Option<i64>,
    pub leader_epoch: Option<LeaderEpoch>,
}

#[derive(Clone, Copy, Debug)]
pub struct EpochQuery {
    pub replica: ReplicaId,
    pub leader_epoch: Option<LeaderEpoch>,
    pub asked: Option<LeaderEpoch>,
}

type EpochEnd = Result<Option<(LeaderEpoch, Offset)>, ErrorCode>;

/// One for each query, in their order.
type Outcomes = Vec<Result<Option<Listed>, ErrorCode>>;

pub(super) struct Listing {
    queries: Vec<OffsetQuery>,
    outcomes: Outcomes,
    reply: Reply<Outcomes>,
}

enum Answer {
    Known(Option<Listed>),
    Search(TimeSearch),
}

impl Shard {
    pub fn ends_of_epochs(&mut self, queries: Vec<EpochQuery>, reply: Reply<Vec<EpochEnd>>, now: Now) {
        let replicas: Vec<_> = queries.iter().map(|query| query.replica).collect();
        self.when_confirmed(replicas, now, |shard, _| {
            reply.send(queries.into_iter().map(|query| shard.end_of_epoch(query)).collect())
        });
    }

    fn end_of_epoch(&self, query: EpochQuery) -> EpochEnd {
        let (partition, _) = self.replicas.leader(query.replica, query.leader_epoch)?;
        Ok(query.asked.and_then(|asked| partition.end_of_epoch(self.stores.of(query.replica), asked)))
    }

    pub fn list_offsets(&mut self, queries: Vec<OffsetQuery>, reply: Reply<Outcomes>, now: Now) {
        let replicas: Vec<_> = queries.iter().map(|query| query.replica).collect();
        let listing = Listing { outcomes: Vec::with_capacity(queries.len()), queries, reply };
        self.when_confirmed(replicas, now, |shard, _| shard.continue_listing(listing, None));
    }

    /// `answer` is how far the next query has come.
    fn continue_listing(&mut self, mut listing: Listing, mut answer: Option<Result<Answer, ErrorCode>>) {
        while let Some(&query) = listing.queries.get(listing.outcomes.len()) {
            match answer.take().unwrap_or_else(|| self.answer(query)) {
                Err(code) => listing.outcomes.push(Err(code)),
                Ok(Answer::Known(listed)) => listing.outcomes.push(Ok(listed)),
                Ok(Answer::Search(search)) => {
                    match self.stores.of_mut(query.replica).read(query.replica, search.query()) {
                        Read::Done(records) => answer = Some(self.find_in_batch(query, search, Ok(records))),
                        Read::Pending(id) => return self.await_lookup(id, Reader::Listing(listing, search)),
                    }
                }
            }
        }
        listing.reply.send(listing.outcomes);
    }

    pub(super) fn resume_listing(&mut self, listing: Listing, search: TimeSearch, read: Result<Records, StorageError>) {
        let answer = self.find_in_batch(listing.queries[listing.outcomes.len()], search, read);
        if !listing.reply.is_abandoned() {
            self.continue_listing(listing, Some(answer));
        }
    }

    fn answer(&self, query: OffsetQuery) -> Result<Answer, ErrorCode> {
        let (partition, epoch) = self.replicas.leader(query.replica, query.leader_epoch)?;
        let log = self.stores.log(query.replica);
        let known = |offset, leader_epoch| Answer::Known(Some(Listed { offset, timestamp_ms: None, leader_epoch }));
        Ok(match query.sought {
            Sought::Earliest => known(log.start_offset(), partition.epoch_at(log.start_offset())),
            Sought::Latest if query.read_committed => {
                known(partition.last_stable_offset(self.stores.of(query.replica)), Some(epoch))
            }
            Sought::Latest => known(log.high_watermark(), Some(epoch)),
            Sought::MaxTimestamp => Answer::Search(TimeSearch::new(None, log.start_offset())),
            Sought::Time(time_ms) => Answer::Search(TimeSearch::new(Some(time_ms), log.start_offset())),
            Sought::Unread(from) if from >= log.high_watermark() => Answer::Known(None),
            Sought::Unread(from) => Answer::Search(TimeSearch::first_from(from.max(log.start_offset()))),
            Sought::Tiered => Answer::Known(None),
        })
    }

    fn find_in_batch(
        &self,
        query: OffsetQuery,
        search: TimeSearch,
        read: Result<Records, StorageError>,
    ) -> Result<Answer, ErrorCode> {
        let (partition, _) = self.replicas.leader(query.replica, query.leader_epoch)?;
        let batch = read.map_err(|error| self.read_failed(&error))?.into_bytes();
        let found = match search.take(&batch, self.stores.log(query.replica).start_offset()) {
            Ok(Break(found)) => found,
            Ok(Continue(search)) => return Ok(Answer::Search(search)),
            Err(refusal) => return Err(refusal.code),
        };
        let found = found.filter(|(offset, _)| {
            !query.read_committed || *offset < partition.last_stable_offset(self.stores.of(query.replica))
        });
        Ok(Answer::Known(found.map(|(offset, timestamp_ms)| Listed {
            offset,
            timestamp_ms: Some(timestamp_ms),
            leader_epoch: partition.epoch_at(offset),
        })))
    }
}
