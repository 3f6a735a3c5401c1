//! All of a pass that takes a core's time. It leaves the reactor for each window, and comes back.

use super::output::Output;
use super::sieve::Sieve;
use super::survey::Survey;
use super::windows::{Splitter, Window};
use crate::storage::StorageError;
use crate::wire::{BatchRules, Offset, SiftBuffers, Sifted};

/// A computation for another thread. It does no I/O.
pub struct Task(Box<dyn FnOnce() -> Worked + Send>);

/// What a [`Task`] gave.
pub struct Worked {
    pub(super) work: Option<Box<Work>>,
    pub(super) result: Result<(), StorageError>,
}

impl Task {
    pub fn run(self) -> Worked {
        self.0()
    }

    /// Clearing a large table is itself too slow for a reactor.
    pub(super) fn prepare(make: impl FnOnce() -> Work + Send + 'static) -> Self {
        Self(Box::new(|| Worked { work: Some(Box::new(make())), result: Ok(()) }))
    }

    pub(super) fn take(mut work: Box<Work>, window: Window) -> Self {
        Self(Box::new(move || Worked { result: work.take(&window), work: Some(work) }))
    }

    /// And so is giving it back to the system.
    pub(super) fn release(work: Box<Work>) -> Self {
        Self(Box::new(|| {
            drop(work);
            Worked { work: None, result: Ok(()) }
        }))
    }
}

/// What is done with the next window.
pub(super) enum Reading {
    Survey,
    /// Finds out whether a segment would lose anything. `from` is the sieve as it was at the segment's start.
    Trial {
        from: Sieve,
        end_offset: Offset,
        has_losses: bool,
    },
    Rewrite {
        output: Output,
        end_offset: Offset,
    },
}

pub(super) struct Work {
    pub survey: Survey,
    pub sieve: Sieve,
    pub reading: Reading,
    rules: BatchRules,
    splitter: Splitter,
    buffers: SiftBuffers,
}

impl Work {
    pub fn new(survey: Survey, sieve: Sieve, rules: BatchRules) -> Self {
        let (splitter, buffers) = Default::default();
        Self { survey, sieve, reading: Reading::Survey, rules, splitter, buffers }
    }

    /// Whether the rest of the reading would change nothing.
    pub fn has_read_enough(&self) -> bool {
        match self.reading {
            Reading::Survey => self.splitter.next_offset() >= self.survey.range.end,
            Reading::Trial { has_losses, .. } => has_losses,
            Reading::Rewrite { .. } => false,
        }
    }

    /// A segment's last batch stays, empty if need be. So every offset of a segment leads a reader to a batch in it,
    /// and past it.
    fn take(&mut self, window: &Window) -> Result<(), StorageError> {
        let Self { survey, sieve, reading, rules, splitter, buffers } = self;
        splitter.split(window, |batch| {
            let header = batch.header();
            match reading {
                Reading::Survey => survey.take(batch)?,
                Reading::Trial { has_losses: true, .. } => {}
                Reading::Trial { end_offset, has_losses, .. } => {
                    let is_empty_end = header.record_count == 0 && header.next_offset() == *end_offset;
                    *has_losses = !is_empty_end && !matches!(sieve.take(batch, survey, rules, buffers)?, Sifted::Whole);
                }
                Reading::Rewrite { output, end_offset } => {
                    let is_last = header.next_offset() == *end_offset;
                    match sieve.take(batch, survey, rules, buffers)? {
                        Sifted::Whole => output.append(batch),
                        Sifted::Part(part) => output.append(part),
                        Sifted::Nothing if is_last => output.append(batch.emptied(buffers)),
                        Sifted::Nothing => {}
                    }
                    if is_last {
                        output.finish();
                    }
                }
            }
            Ok(())
        })
    }
}
