//! Hands finished look-ups to whoever awaits them.

use std::fmt::Display;

use bytes::Bytes;

use super::barriers::Search;
use super::fetch::Fetching;
use super::offsets::Listing;
use super::time_search::TimeSearch;
use super::{Shard, ShardError};
use crate::replication::Wanted;
use crate::runtime::clock::Now;
use crate::storage::{LookupId, Query, Records, Seek, StorageError, Store};
use crate::wire::{BatchHeader, ErrorCode, NodeId, Offset, ReplicaId, StoredBatches};

const LOG_READ_BYTES: usize = 256 << 10;
/// Finished look-ups that one turn handles, since each may decompress a batch.
const LOOKUPS_PER_TURN: usize = 16;

/// Who awaits a look-up.
pub(super) enum Reader {
    Fetch(Fetching),
    Listing(Listing, TimeSearch),
    /// A coordinator, which is loading from this offset.
    Load(ReplicaId, Offset),
    /// A node that follows the metadata log.
    Metadata(ReplicaId, NodeId, Offset),
    Shipment(ReplicaId, Wanted),
    Barrier(Search),
}

impl Shard {
    pub(super) fn await_lookup(&mut self, id: LookupId, reader: Reader) {
        self.readers.insert(id, reader);
    }

    /// Returns whether more may have finished.
    pub(super) fn advance_lookups(&mut self, now: Now) -> Result<bool, ShardError> {
        for _ in 0..LOOKUPS_PER_TURN {
            let Some((id, read)) = self.stores.iter_mut().find_map(Store::poll_lookup) else { return Ok(false) };
            match self.readers.remove(&id).expect("every look-up has its reader") {
                Reader::Fetch(fetching) => self.resume_fetch(fetching, read),
                Reader::Listing(listing, search) => self.resume_listing(listing, search, read),
                Reader::Load(replica, from) => self.resume_load(replica, from, read, now)?,
                Reader::Metadata(replica, node, from) => self.resume_metadata(replica, node, from, read)?,
                Reader::Shipment(replica, wanted) => self.resume_shipment(replica, wanted, read, now),
                Reader::Barrier(search) => self.resume_search(search, read),
            }
        }
        Ok(true)
    }

    /// The code for a client whose read met a bad disk.
    pub(super) fn read_failed(&self, error: &dyn Display) -> ErrorCode {
        self.metrics.report_read_error(error);
        ErrorCode::KafkaStorageError
    }

    /// The batches of a [`log_read`] from `next`. No checksum covers a batch's offset, and a wrong one would make the
    /// replay skip records or never reach the end. Nothing removes batches from these logs, so a gap is damage.
    pub(super) fn batches_to_replay(
        &self,
        replica: ReplicaId,
        mut next: Offset,
        read: Result<Records, StorageError>,
    ) -> Result<Bytes, ShardError> {
        let (batches, mut position) = (read?.into_bytes(), 0);
        while let Some(batch) = batches.get(position..).and_then(BatchHeader::parse) {
            if batch.base_offset != next {
                let cause = format_args!("the batch at offset {next} claims offset {}", batch.base_offset);
                return Err(self.unreadable_log(replica, &cause));
            }
            (next, position) = (batch.next_offset(), position + batch.size_bytes);
        }
        if !batches.is_empty() && !StoredBatches::parse(&batches).is_some_and(StoredBatches::checksums_match) {
            return Err(self.unreadable_log(replica, &format_args!("a batch before offset {next} fails its checksum")));
        }
        Ok(batches)
    }

    /// A log that the broker itself replays cannot be read from this offset. If it is damaged, another replica takes over.
    /// Only the one copy of the metadata log is more than the node can do without.
    pub(super) fn replay_failed(
        &mut self,
        replica: ReplicaId,
        from: Offset,
        error: ShardError,
    ) -> Result<(), ShardError> {
        let has_peers = self.replicas.get(replica).is_some_and(|hosted| hosted.partition.group.has_peers());
        if self.metadata_replica == Some(replica) && !has_peers {
            return Err(error);
        }
        self.read_failed(&error);
        self.stores.of_mut(replica).suspect(replica, from);
        Ok(())
    }

    pub(super) fn unreadable_log(&self, replica: ReplicaId, cause: &dyn Display) -> ShardError {
        ShardError::Records { folder: self.stores.log(replica).name().folder(), cause: cause.to_string() }
    }
}

/// The next stretch of a log that the broker itself replays.
pub(super) fn log_read(offset: Offset) -> Query {
    Query { seek: Seek::Offset(offset), max_bytes: LOG_READ_BYTES, at_least_one: true, in_memory: true, until: None }
}
