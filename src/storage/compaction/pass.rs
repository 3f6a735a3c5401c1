//! One pass over one log: a survey of what is new, then each group of segments in order, rewritten and swapped in.
//!
//! The order is what keeps a deleted key deleted: a tombstone goes only in a later pass than the records before it.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::output::Output;
use super::pipeline::{Pipeline, Requests};
use super::plan::{Plan, Terms};
use super::sieve::Sieve;
use super::survey::Survey;
use super::swap::{Generation, Replacement};
use super::windows::Input;
use super::work::{Reading, Task, Work};
use crate::runtime::disk::{Access, DiskOp, FileRef};
use crate::storage::aborted::Search;
use crate::storage::io::DiskResult;
use crate::storage::log::Log;
use crate::storage::retention::millis;
use crate::storage::{Limits, StorageError};
use crate::wire::{AbortedRange, BatchRules, Offset, ReplicaId};

/// The share of a pass's memory that is for aborted transactions.
const ABORTED_SHARE: usize = 16;

/// Random, and known to no client.
#[derive(Clone, Copy)]
pub struct Secret {
    pub hash_key: [u8; 16],
    pub generation: u64,
}

enum Stage {
    /// With the result of its last read.
    FindingAborted(Box<Search>, Option<DiskResult>),
    Reading,
    /// No file is made until a checkpoint tells recovery to look for it.
    Announcing(Awaited),
    Cutting,
    Swapping(Option<Box<Replacement>>, Awaited),
    /// The operations are taken from the back.
    Tidying(Vec<DiskOp>),
}

/// A checkpoint that was asked for, with how many the log had completed when it began.
#[derive(Clone, Copy, Default)]
struct Awaited(Option<u64>);

impl Awaited {
    fn is_complete(self, log: &Log) -> bool {
        self.0.is_some_and(|count| log.checkpoint_count > count)
    }
}

#[derive(Debug)]
pub enum Outcome {
    /// It is cut short if its memory ran out, and the next is then due at once.
    Completed {
        is_cut_short: bool,
    },
    /// The log or its terms changed. What was swapped in stays.
    Abandoned,
    Failed(StorageError),
}

pub(super) struct Pass {
    replica: ReplicaId,
    pub pipeline: Pipeline,
    plan: Plan,
    goal_offset: Offset,
    secret: Secret,
    rules: BatchRules,
    tombstone_retention_ms: i64,
    folder: PathBuf,
    limits: Limits,
    stage: Stage,
    /// The segments that are to become one.
    group: Vec<Input>,
    /// The file that is being written, until the log has taken it.
    draft: Option<FileRef>,
    is_announced: bool,
    outcome: Option<Outcome>,
}

impl Pass {
    pub fn new(
        replica: ReplicaId,
        plan: Plan,
        terms: &Terms<'_>,
        secret: Secret,
        folder: PathBuf,
        limits: Limits,
    ) -> Self {
        Self {
            replica,
            pipeline: Pipeline::default(),
            stage: Stage::FindingAborted(Box::new(Search::new(replica, plan.dirty.clone())), None),
            goal_offset: plan.dirty.end,
            plan,
            secret,
            rules: terms.config.batch_rules.clone(),
            tombstone_retention_ms: millis(terms.config.cleanup.tombstone_retention),
            folder,
            limits,
            group: Vec::new(),
            draft: None,
            is_announced: false,
            outcome: None,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        Survey::size_bytes(&self.plan.dirty, self.limits.compaction_bytes) + 4 * self.limits.compaction_step_bytes
    }

    pub fn may_purge(&self) -> bool {
        self.plan.purge_below > Offset(0)
    }

    /// The first reason stands.
    pub fn end(&mut self, outcome: Outcome) {
        self.outcome.get_or_insert(outcome);
    }

    /// Whether a checkpoint that it waits for has completed.
    pub fn is_woken(&self, log: &Log) -> bool {
        matches!(&self.stage, Stage::Announcing(awaited) | Stage::Swapping(_, awaited) if awaited.is_complete(log))
            && self.pipeline.is_quiet()
    }

    /// Goes as far as it can. Without a log, the replica has been removed, and its folder goes with all in it.
    pub fn advance(&mut self, log: Option<&mut Log>, now_ms: i64, requests: &mut Requests) -> Option<Outcome> {
        let Some(log) = log else {
            self.draft.iter().for_each(FileRef::retire);
            return self.pipeline.release(requests).then_some(Outcome::Abandoned);
        };
        loop {
            let is_swapping = matches!(self.stage, Stage::Swapping(None, awaited) if !awaited.is_complete(log));
            if self.outcome.is_some() && !is_swapping {
                return if self.tidy(log, requests) { self.outcome.take() } else { None };
            }
            if !self.step(log, now_ms, requests) {
                return None;
            }
        }
    }

    /// Returns whether another step may be possible.
    fn step(&mut self, log: &mut Log, now_ms: i64, requests: &mut Requests) -> bool {
        match &mut self.stage {
            Stage::FindingAborted(..) if self.pipeline.is_quiet() => self.find_aborted(log, requests),
            Stage::Reading => {
                if !self.pipeline.pump(self.draft.as_ref(), self.limits.compaction_step_bytes, requests) {
                    return false;
                }
                self.finish_reading(log, now_ms, requests);
            }
            Stage::Announcing(awaited) if awaited.is_complete(log) => {
                self.is_announced = true;
                self.begin_rewrite(log, requests);
            }
            Stage::Cutting if self.pipeline.is_quiet() => self.offer_replacement(requests),
            Stage::Swapping(_, awaited) if awaited.is_complete(log) => self.next_group(log, now_ms, requests),
            _ => return false,
        }
        true
    }

    fn find_aborted(&mut self, log: &Log, requests: &mut Requests) {
        let Stage::FindingAborted(search, result) = &mut self.stage else { return };
        let (dirty, share_bytes) = (&mut self.plan.dirty, self.limits.compaction_bytes / ABORTED_SHARE);
        let root = self.folder.parent().expect("a log's folder is in the data folder");
        match search.step(log, root, result.take()) {
            Err(error) => self.end(Outcome::Failed(error)),
            Ok(_) if size_of_val(&search.found[..]) > share_bytes && dirty.end - dirty.start > 1 => {
                dirty.end = dirty.start + (dirty.end - dirty.start) / 2;
                **search = Search::new(self.replica, dirty.clone());
            }
            Ok(Some(op)) => self.pipeline.run(op, requests),
            Ok(None) => {
                let aborted = std::mem::take(&mut search.found);
                self.begin_survey(aborted, requests);
            }
        }
    }

    fn begin_survey(&mut self, aborted: Vec<AbortedRange>, requests: &mut Requests) {
        let (dirty, sieve, rules) = (self.plan.dirty.clone(), Sieve::new(self.plan.purge_below), self.rules.clone());
        let is_dirty = |input: &&Input| input.base_offset.max(dirty.start) < input.end.next_offset.min(dirty.end);
        self.pipeline.read(self.plan.inputs.iter().filter(is_dirty).cloned());
        let (max_bytes, key) = (self.limits.compaction_bytes, self.secret.hash_key);
        let prepare = move || Work::new(Survey::new(dirty, aborted, max_bytes, &key), sieve, rules);
        self.pipeline.compute(Task::prepare(prepare), requests);
        self.stage = Stage::Reading;
    }

    fn finish_reading(&mut self, log: &mut Log, now_ms: i64, requests: &mut Requests) {
        let work = self.pipeline.work();
        match (&work.reading, &self.draft) {
            (Reading::Survey, _) => {
                let end = work.survey.range.end;
                self.plan.inputs.retain(|input| input.base_offset < end);
                self.next_group(log, now_ms, requests);
            }
            (Reading::Trial { has_losses: false, .. }, _) => self.next_group(log, now_ms, requests),
            (Reading::Trial { from, .. }, _) => {
                work.sieve = from.clone();
                self.begin_rewrite(log, requests);
            }
            (Reading::Rewrite { output, .. }, draft) => {
                let (file, size_bytes) = (draft.clone().expect("a rewrite has its file"), output.end.position);
                self.pipeline.run(DiskOp::SetLength { file, size_bytes }, requests);
                self.stage = Stage::Cutting;
            }
        }
    }

    fn next_group(&mut self, log: &mut Log, now_ms: i64, requests: &mut Requests) {
        if self.plan.inputs.is_empty() {
            return self.complete(log, now_ms, requests);
        }
        self.group = self.plan.inputs.drain(..self.plan.merging.group_size(&self.plan.inputs)).collect();
        let [only] = &self.group[..] else { return self.begin_rewrite(log, requests) };
        let work = self.pipeline.work();
        work.reading = Reading::Trial { from: work.sieve.clone(), end_offset: only.end.next_offset, has_losses: false };
        self.pipeline.read([only.clone()]);
        self.stage = Stage::Reading;
    }

    fn begin_rewrite(&mut self, log: &mut Log, requests: &mut Requests) {
        if !self.is_announced {
            (log.compaction.is_untidy, requests.wants_checkpoint) = (true, true);
            self.stage = Stage::Announcing(Awaited::default());
            return;
        }
        let (base_offset, end_offset) = (self.group[0].base_offset, self.group[self.group.len() - 1].end.next_offset);
        let path = Generation(self.secret.generation).draft_path(&self.folder, base_offset);
        let draft = self.draft.insert(FileRef::new(path, Access::Segment));
        self.pipeline.work().reading = Reading::Rewrite { output: Output::new(base_offset, &self.limits), end_offset };
        self.pipeline.read(self.group.iter().cloned());
        self.pipeline.run(DiskOp::Create(draft.clone()), requests);
        self.stage = Stage::Reading;
    }

    fn offer_replacement(&mut self, requests: &mut Requests) {
        let work = self.pipeline.work();
        let Reading::Rewrite { output, .. } = std::mem::replace(&mut work.reading, Reading::Survey) else {
            unreachable!("only a rewrite is cut")
        };
        let replacement = Replacement {
            inputs: std::mem::take(&mut self.group),
            generation: Generation(self.secret.generation),
            clean_below: output.end.next_offset.min(work.survey.range.end),
            end: output.end,
            index: output.index,
        };
        requests.wants_checkpoint = true;
        self.stage = Stage::Swapping(Some(Box::new(replacement)), Awaited::default());
    }

    /// Gives the segment that the checkpoint is to take in, if one is ready and its inputs are still the log's.
    pub fn handle_checkpoint_begun(&mut self, log: &Log) -> Option<Box<Replacement>> {
        let (Stage::Announcing(awaited) | Stage::Swapping(_, awaited)) = &mut self.stage else { return None };
        awaited.0.get_or_insert(log.checkpoint_count);
        let Stage::Swapping(offered, _) = &mut self.stage else { return None };
        let replacement = offered.take()?;
        if self.outcome.is_some() || !replacement.fits() {
            self.end(Outcome::Abandoned);
            return None;
        }
        self.draft.take().iter().for_each(FileRef::retire);
        Some(replacement)
    }

    fn complete(&mut self, log: &mut Log, now_ms: i64, requests: &mut Requests) {
        let Work { survey, sieve, .. } = self.pipeline.work();
        let progress = &mut log.compaction;
        progress.note_pass(survey.range.end, self.tombstone_retention_ms, now_ms);
        progress.goal_offset = progress.goal_offset.max(self.goal_offset);
        progress.first_purgeable = sieve.first_purgeable.into_iter().chain(survey.first_tombstone).min();
        requests.wants_checkpoint = true;
        let is_cut_short = survey.range.end < self.goal_offset;
        self.end(Outcome::Completed { is_cut_short });
    }

    /// Returns whether nothing of the pass is left.
    fn tidy(&mut self, log: &mut Log, requests: &mut Requests) -> bool {
        if !self.pipeline.release(requests) {
            return false;
        }
        if !matches!(self.stage, Stage::Tidying(_)) {
            let removal = |draft: FileRef| {
                draft.retire();
                vec![DiskOp::SyncFolder(self.folder.clone()), DiskOp::RemoveFile(draft.path().to_owned())]
            };
            self.stage = Stage::Tidying(self.draft.take().map(removal).unwrap_or_default());
        }
        if let Stage::Tidying(ops) = &mut self.stage
            && let Some(op) = ops.pop()
        {
            self.pipeline.run(op, requests);
            return false;
        }
        requests.wants_checkpoint |= std::mem::take(&mut log.compaction.is_untidy);
        true
    }

    /// A draft that cannot be written is only given up. One that cannot be removed stops the shard, so that the next
    /// start removes it.
    pub fn handle_result(&mut self, result: DiskResult) -> Result<(), StorageError> {
        self.pipeline.handle_op_done();
        match (&mut self.stage, result) {
            (Stage::FindingAborted(_, awaited), result) => *awaited = Some(result),
            (Stage::Tidying(_), Err(error)) if error.cause.kind() != ErrorKind::NotFound => {
                return Err(error.into());
            }
            (_, Err(error)) => self.end(Outcome::Failed(error.into())),
            (_, Ok(_)) => {}
        }
        Ok(())
    }
}
