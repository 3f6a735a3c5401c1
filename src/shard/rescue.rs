//! Forces partitions that have lost their majority onto the replicas in one stopped node's folder.

use super::ShardError;
use super::reads::log_read;
use crate::cluster::{Founding, MetadataRecord, Replica};
use crate::partition::{Partition, epoch_of};
use crate::runtime::clock::Now;
use crate::runtime::disk::BlockingDisk;
use crate::runtime::mesh::ShardId;
use crate::storage::{DataFolder, Limits, Read, Records, Store};
use crate::wire::{self, NodeId, Offset, ReplicaId, Term, TopicId};

/// Nothing is served or cached, so this only sets the size of the journal file that is begun.
const MEMORY_BYTES: usize = 64 << 20;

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

/// For each shard, its store and its chosen replicas.
pub struct Rescue(Vec<(Store, Vec<(Partition, Survivor)>)>);

impl Rescue {
    pub fn plan(
        disk: &mut dyn BlockingDisk,
        folder: &DataFolder,
        choice: &Choice,
        now: Now,
    ) -> Result<Self, ShardError> {
        let mut shards = Vec::new();
        for shard in ShardId::all(folder.sharding().shard_count.into()) {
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
            shards.push((store, chosen));
        }
        Ok(Self(shards))
    }

    pub fn survivors(&self) -> impl Iterator<Item = &Survivor> {
        self.0.iter().flat_map(|(_, chosen)| chosen).map(|(_, survivor)| survivor)
    }

    pub fn carry_out(self, disk: &mut dyn BlockingDisk, folder: &DataFolder, now: Now) -> Result<(), ShardError> {
        let identity = folder.identity();
        for (mut store, chosen) in self.0.into_iter().filter(|(_, chosen)| !chosen.is_empty()) {
            for (partition, survivor) in &chosen {
                let own = Replica { id: partition.replica(), node: identity.node_id, directory: identity.directory };
                let term = partition.group.force(own, &mut store, now);
                // Ahead of the journal: if the command is cut short here, there is no controller until it is run again.
                if let Some(founding) = identity.founding.clone().filter(|_| survivor.is_metadata) {
                    folder.store_founding(disk, &Founding { least_epoch: Some(epoch_of(term)), ..founding })?;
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
