//! A checkpoint's steps for aborted ranges: whole blocks go to their files before its record, and files that no longer
//! count are removed after it.

use std::collections::VecDeque;
use std::path::Path;

use super::block::{self, Home};
use super::{Aborted, Filed, file_of};
use crate::runtime::disk::DiskOp;
use crate::storage::log::Log;
use crate::wire::{Offset, ReplicaId};

pub struct Filing {
    replica: ReplicaId,
    ranges_per_block: usize,
    /// The checkpoint is of the log up to here.
    end: Offset,
    ops: VecDeque<DiskOp>,
    /// The file as it is once the operations are done, and how many ranges it then has taken from memory.
    outcome: Option<(Filed, usize)>,
}

impl Filing {
    /// When a checkpoint begins.
    pub fn new(replica: ReplicaId, log: &mut Log, ranges_per_block: usize) -> Self {
        log.aborted.forget_before(log.start_offset());
        log.aborted.shed();
        Self { replica, ranges_per_block, end: log.high_watermark, ops: VecDeque::new(), outcome: None }
    }

    /// The next operation before the checkpoint's record. The last one must have succeeded.
    pub fn write_step(&mut self, log: &mut Log, root: &Path) -> Option<DiskOp> {
        if self.ops.is_empty() {
            if let Some((filed, count)) = self.outcome.take() {
                log.aborted.files.pop_if(|last| last.segment == filed.segment);
                log.aborted.files.push(filed);
                log.aborted.recent.drain(..count);
                log.aborted.recent.shrink_to_fit();
            }
            self.outcome = self.plan_file(log, root);
        }
        self.ops.pop_front()
    }

    /// Queues the operations for the oldest blocks in memory that share a file.
    fn plan_file(&mut self, log: &Log, root: &Path) -> Option<(Filed, usize)> {
        let (aborted, last_file) = (&log.aborted, log.aborted.files.last());
        // Compaction may have merged the last file's segment into an earlier one.
        let segment_of = |marker_offset| {
            let holder = log.segments[..log.segments.partition_point(|held| held.base_offset <= marker_offset)].last();
            holder.map(|holder| holder.base_offset).max(last_file.map(|file| file.segment))
        };
        let blocks = aborted.recent[..aborted.count_before(self.end)].chunks_exact(self.ranges_per_block);
        let first = *blocks.clone().next()?.first()?;
        // The last checkpoint may still count on a doomed file. The next one files these ranges.
        let segment = segment_of(first.marker_offset).filter(|segment| !aborted.doomed.contains(segment))?;
        let new = Filed { segment, block_count: 0, first_offset: first.first_offset, last: first };
        let mut filed = last_file.copied().filter(|file| file.segment == segment).unwrap_or(new);
        let (start, mut bytes) = (Home { replica: self.replica, segment, number: filed.block_count }, Vec::new());
        for ranges in blocks.take_while(|ranges| segment_of(ranges[0].marker_offset) == Some(segment)) {
            block::write(Home { number: filed.block_count, ..start }, ranges, &mut bytes);
            filed.first_offset = ranges.iter().map(|range| range.first_offset).fold(filed.first_offset, Offset::min);
            (filed.block_count, filed.last) = (filed.block_count + 1, ranges[ranges.len() - 1]);
        }
        let (folder, is_new) = (log.folder(root), start.number == 0);
        let file = file_of(&folder, segment);
        self.ops.extend(is_new.then(|| DiskOp::Create(file.clone())));
        self.ops.push_back(DiskOp::Write { file: file.clone(), position: start.position(), parts: vec![bytes.into()] });
        self.ops.push_back(DiskOp::Sync(file));
        self.ops.extend(is_new.then_some(DiskOp::SyncFolder(folder)));
        Some((filed, (filed.block_count - start.number) as usize * self.ranges_per_block))
    }

    /// What the checkpoint's record holds.
    pub fn recorded(&self, log: &Log) -> Aborted {
        let aborted = &log.aborted;
        let recent = aborted.recent[..aborted.count_before(self.end)].to_vec();
        Aborted { recent, files: aborted.files.clone(), doomed: aborted.doomed.clone(), ..*aborted }
    }

    /// The next operation once the checkpoint's record is durable. An earlier run may have removed the file already.
    pub fn removal_step(&mut self, log: &mut Log, root: &Path) -> Option<DiskOp> {
        if !log.aborted.doomed.is_empty() {
            let (folder, doomed) = (log.folder(root), std::mem::take(&mut log.aborted.doomed));
            self.ops.extend(doomed.iter().map(|doomed| DiskOp::RemoveFile(file_of(&folder, *doomed).path().into())));
            self.ops.push_back(DiskOp::SyncFolder(folder));
        }
        self.ops.pop_front()
    }
}
