//! Questions about offsets: by time, at a log's ends, and at the end of a leader epoch.

use super::Shard;
use super::reads::Reader;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::storage::{Query, Read, Records, Seek, StorageError};
use crate::wire::{self, ErrorCode, LeaderEpoch, Offset, ReplicaId};

#[derive(Clone, Copy, Debug)]
pub enum Sought {
    Earliest,
    Latest,
    MaxTimestamp,
    /// The first record at or after this time.
    Time(i64),
    /// An offset in tiered storage, of which there is none.
    Tiered,
}

#[derive(Clone, Copy, Debug)]
pub struct OffsetQuery {
    pub replica: ReplicaId,
    pub leader_epoch: Option<LeaderEpoch>,
    pub sought: Sought,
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
    AtTime(i64),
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
        Ok(query.asked.and_then(|asked| partition.end_of_epoch(&self.store, asked)))
    }

    pub fn list_offsets(&mut self, queries: Vec<OffsetQuery>, reply: Reply<Outcomes>, now: Now) {
        let replicas: Vec<_> = queries.iter().map(|query| query.replica).collect();
        let listing = Listing { outcomes: Vec::with_capacity(queries.len()), queries, reply };
        self.when_confirmed(replicas, now, |shard, _| shard.continue_listing(listing));
    }

    fn continue_listing(&mut self, mut listing: Listing) {
        while let Some(&query) = listing.queries.get(listing.outcomes.len()) {
            listing.outcomes.push(match self.answer(query) {
                Err(code) => Err(code),
                Ok(Answer::Known(listed)) => Ok(listed),
                Ok(Answer::AtTime(time_ms)) => {
                    let one_batch =
                        Query { seek: Seek::Time(time_ms), max_bytes: 0, at_least_one: true, in_memory: true };
                    match self.store.read(query.replica, one_batch) {
                        Read::Done(records) => self.find_in_batch(query, time_ms, Ok(records)),
                        Read::Pending(id) => return self.await_lookup(id, Reader::Listing(listing, time_ms)),
                    }
                }
            });
        }
        listing.reply.send(listing.outcomes);
    }

    pub(super) fn resume_listing(&mut self, mut listing: Listing, time_ms: i64, read: Result<Records, StorageError>) {
        listing.outcomes.push(self.find_in_batch(listing.queries[listing.outcomes.len()], time_ms, read));
        if !listing.reply.is_abandoned() {
            self.continue_listing(listing);
        }
    }

    fn answer(&self, query: OffsetQuery) -> Result<Answer, ErrorCode> {
        let (partition, epoch) = self.replicas.leader(query.replica, query.leader_epoch)?;
        let log = self.store.log(query.replica);
        let known = |offset, leader_epoch| Answer::Known(Some(Listed { offset, timestamp_ms: None, leader_epoch }));
        Ok(match query.sought {
            Sought::Earliest => known(log.start_offset(), partition.epoch_at(log.start_offset())),
            Sought::Latest => known(log.high_watermark(), Some(epoch)),
            Sought::MaxTimestamp => log.max_timestamp_ms().map_or(Answer::Known(None), Answer::AtTime),
            Sought::Time(time_ms) => Answer::AtTime(time_ms),
            Sought::Tiered => Answer::Known(None),
        })
    }

    fn find_in_batch(
        &self,
        query: OffsetQuery,
        time_ms: i64,
        read: Result<Records, StorageError>,
    ) -> Result<Option<Listed>, ErrorCode> {
        let (partition, _) = self.replicas.leader(query.replica, query.leader_epoch)?;
        let batch = read.map_err(|error| self.read_failed(&error))?.into_bytes();
        if batch.is_empty() {
            return Ok(None);
        }
        let found = wire::find_timestamp(&batch, time_ms).map_err(|refusal| refusal.code)?;
        Ok(found.map(|(offset, timestamp_ms)| Listed {
            offset,
            timestamp_ms: Some(timestamp_ms),
            leader_epoch: partition.epoch_at(offset),
        }))
    }
}
