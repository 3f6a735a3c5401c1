//! Forces partitions that have lost their majority onto the replicas in one stopped node's folders.

use std::collections::BTreeMap;

use super::ShardError;
use super::reads::log_read;
use crate::cluster::{Founding, MetadataRecord, Replica};
use crate::partition::{Partition, epoch_of};
use crate::runtime::clock::Now;
use crate::runtime::disk::BlockingDisk;
use crate::runtime::mesh::ShardId;
use crate::storage::{DataFolder, Identity, Limits, Read, Records, Store};
use crate::wire::{self, DirectoryId, NodeId, Offset, ReplicaId, Term, TopicId};

/// Nothing is served or cached, so this only sets the size of the journal file that is begun.
pub(super) const MEMORY_BYTES: usize = 64 << 20;

pub struct Choice {
    pub lost_nodes: Vec<NodeId>,
    /// Partitions by the names of their folders.
    pub folders: Vec<String>,
}

/// What one replica would carry on with.
pub struct Survivor {
    pub folder: String,
    pub is_metadata: bool,
    pub end_offset: Offset,
    pub last_term: Term,
    pub others: Vec<NodeId>,
}

/// For each shard of each folder, its store and its chosen replicas.
pub struct Rescue(Vec<(DirectoryId, Store, Chosen)>);

type Chosen = Vec<(Partition, Survivor)>;

impl Rescue {
    pub fn plan(
        disk: &mut dyn BlockingDisk,
        folders: &[DataFolder],
        choice: &Choice,
        now: Now,
    ) -> Result<Self, ShardError> {
        let mut shards = Vec::new();
        let journals =
            folders.iter().flat_map(|it| ShardId::all(it.sharding().shard_count.into()).map(move |shard| (it, shard)));
        for (folder, shard) in journals {
            let (mut store, logs) = Store::recover(disk, folder, shard, Limits::for_memory(MEMORY_BYTES), now.moment)?;
            let mut chosen = Vec::new();
            for log in logs {
                let partition = Partition::recover(&mut store, log)?;
                let (group, log) = (&partition.group, store.log(partition.replica()));
                let name = log.name();
                if !name.is_witness
                    && (group.is_lost_without(&choice.lost_nodes) || choice.folders.contains(&name.folder()))
                {
                    let survivor = Survivor {
                        folder: name.folder(),
                        is_metadata: name.topic_id == TopicId::METADATA,
                        end_offset: log.end_offset(),
                        last_term: group.last_term(),
                        others: group.other_nodes().collect(),
                    };
                    if survivor.is_metadata && !has_whole_metadata(disk, &mut store, partition.replica(), now)? {
                        return Err(ShardError::PartialSnapshot);
                    }
                    chosen.push((partition, survivor));
                }
            }
            shards.push((folder.identity().directory, store, chosen));
        }
        // A partition that was moving between two folders keeps the replica that has come furthest.
        let mut best = BTreeMap::new();
        for (partition, survivor) in shards.iter().flat_map(|(.., chosen)| chosen) {
            let rank = (survivor.last_term, survivor.end_offset, partition.replica());
            best.entry(survivor.folder.clone()).and_modify(|best| *best = rank.max(*best)).or_insert(rank);
        }
        for (.., chosen) in &mut shards {
            chosen.retain(|(partition, survivor)| best[&survivor.folder].2 == partition.replica());
        }
        Ok(Self(shards))
    }

    pub fn survivors(&self) -> impl Iterator<Item = &Survivor> {
        self.0.iter().flat_map(|(.., chosen)| chosen).map(|(_, survivor)| survivor)
    }

    pub fn carry_out(self, disk: &mut dyn BlockingDisk, folders: &[DataFolder], now: Now) -> Result<(), ShardError> {
        self.force(disk, folders[0].identity(), folders, now)
    }

    /// If the metadata log is forced, the founding in each of `folders` learns its new term.
    pub(super) fn force(
        self,
        disk: &mut dyn BlockingDisk,
        identity: &Identity,
        folders: &[DataFolder],
        now: Now,
    ) -> Result<(), ShardError> {
        for (directory, mut store, chosen) in self.0.into_iter().filter(|(.., chosen)| !chosen.is_empty()) {
            for (partition, survivor) in &chosen {
                let own = Replica { id: partition.replica(), node: identity.node_id, directory };
                let term = partition.group.force(own, &mut store, now);
                // Ahead of the journal: if the command is cut short here, there is no controller until it is run again.
                if let Some(founding) = identity.founding.clone().filter(|_| survivor.is_metadata) {
                    let founding = Founding { least_epoch: Some(epoch_of(term)), ..founding };
                    folders.iter().try_for_each(|folder| folder.store_founding(disk, &founding))?;
                }
            }
            store.settle_journal(disk)?;
        }
        Ok(())
    }
}

/// A log that starts with a snapshot is of no use without that snapshot's end, which a full copy may not have reached.
fn has_whole_metadata(
    disk: &mut dyn BlockingDisk,
    store: &mut Store,
    replica: ReplicaId,
    now: Now,
) -> Result<bool, ShardError> {
    let (start, folder) = (store.log(replica).start_offset(), store.log(replica).name().folder());
    if start == Offset(0) {
        return Ok(true);
    }
    let (mut next, last) = (start, MetadataRecord::SnapshotEnded { began: start }.encode());
    loop {
        let batches = read(disk, store, replica, next, now)?.into_bytes();
        let records = wire::read_records(batches)
            .map_err(|refusal| ShardError::Records { folder: folder.clone(), cause: refusal.message })?;
        let is_last = |record: &wire::Record| {
            (record.key.as_deref(), record.value.as_deref()) == (Some(&last.0[..]), last.1.as_deref())
        };
        match records.last().filter(|record| record.offset >= next) {
            _ if records.iter().any(is_last) => return Ok(true),
            Some(record) => next = record.offset + 1,
            None => return Ok(false),
        }
    }
}

fn read(
    disk: &mut dyn BlockingDisk,
    store: &mut Store,
    replica: ReplicaId,
    from: Offset,
    now: Now,
) -> Result<Records, ShardError> {
    if let Read::Done(records) = store.read(replica, log_read(from)) {
        return Ok(records);
    }
    loop {
        if let Some((_, records)) = store.poll_lookup() {
            return Ok(records?);
        }
        while let Some((ticket, op)) = store.poll_op() {
            store.handle_result(ticket, disk.run(op), now.moment)?;
        }
    }
}
