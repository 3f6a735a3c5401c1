//! Keeps one read, one task and one write under way side by side, so it holds about four windows at most.

use bytes::Bytes;

use super::pass::Outcome;
use super::windows::{Input, Reader};
use super::work::{Reading, Task, Work, Worked};
use crate::runtime::disk::{DiskOp, FileRef};
use crate::storage::io::DiskResult;

/// What a pass asks for in one turn.
#[derive(Default)]
pub(super) struct Requests {
    /// Set by the caller: no read may start.
    pub is_throttled: bool,
    pub read: Option<DiskOp>,
    /// Any operation but a read of a window.
    pub op: Option<DiskOp>,
    pub task: Option<Task>,
    pub wants_checkpoint: bool,
}

#[derive(Default)]
pub(super) struct Pipeline {
    reader: Reader,
    /// Absent while a task has it.
    work: Option<Box<Work>>,
    is_computing: bool,
    has_op_out: bool,
    unwritten: Vec<Bytes>,
    write_position: u64,
}

impl Pipeline {
    pub fn is_quiet(&self) -> bool {
        !self.reader.is_reading() && !self.is_computing && !self.has_op_out
    }

    pub fn has_op_out(&self) -> bool {
        self.has_op_out
    }

    pub fn work(&mut self) -> &mut Work {
        self.work.as_mut().expect("a quiet pipeline has its work")
    }

    pub fn read(&mut self, inputs: impl IntoIterator<Item = Input>) {
        (self.reader, self.write_position) = (Reader::new(inputs), 0);
    }

    pub fn run(&mut self, op: DiskOp, requests: &mut Requests) {
        (self.has_op_out, requests.op) = (true, Some(op));
    }

    pub fn compute(&mut self, task: Task, requests: &mut Requests) {
        (self.is_computing, requests.task) = (true, Some(task));
    }

    /// Returns whether the reading is over, and all is quiet.
    pub fn pump(&mut self, draft: Option<&FileRef>, window_bytes: usize, requests: &mut Requests) -> bool {
        if let Some(Reading::Rewrite { output, .. }) = self.work.as_mut().map(|work| &mut work.reading) {
            self.unwritten.append(&mut output.take_blocks());
        }
        if let Some(file) = draft.filter(|_| !self.has_op_out && !self.unwritten.is_empty()).cloned() {
            let (position, parts) = (self.write_position, std::mem::take(&mut self.unwritten));
            self.write_position += parts.iter().map(|part| part.len() as u64).sum::<u64>();
            self.run(DiskOp::Write { file, position, parts }, requests);
        }
        if self.work.as_ref().is_some_and(|work| work.has_read_enough()) {
            self.reader.stop();
        }
        if self.work.is_some()
            && self.unwritten.is_empty()
            && let Some(window) = self.reader.take_window()
            && let Some(work) = self.work.take()
        {
            self.compute(Task::take(work, window), requests);
        }
        if !requests.is_throttled && self.reader.wants_to_read() {
            requests.read = self.reader.poll_op(window_bytes);
        }
        self.reader.is_at_end() && self.is_quiet()
    }

    /// Stops, and returns whether it holds nothing any more.
    pub fn release(&mut self, requests: &mut Requests) -> bool {
        self.reader.stop();
        if let Some(work) = self.work.take() {
            self.compute(Task::release(work), requests);
        }
        self.is_quiet()
    }

    pub fn handle_op_done(&mut self) {
        self.has_op_out = false;
    }

    pub fn handle_read(&mut self, result: DiskResult) -> Result<(), Outcome> {
        self.reader.handle_read(result)
    }

    pub fn handle_worked(&mut self, worked: Worked) -> Result<(), Outcome> {
        (self.is_computing, self.work) = (false, worked.work);
        worked.result.map_err(Outcome::Failed)
    }
}
