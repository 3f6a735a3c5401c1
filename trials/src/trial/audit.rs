//! Judges rounds as they end. It holds two at most, so memory and disk use do not grow with a trial's length.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::judge::{Tally, judge};
use crate::load::{Round, Topic};
use crate::wait;

pub struct Audit<'a> {
    pub tally: Tally,
    scratch: &'a Path,
    previous: Option<Arc<Topic>>,
}

impl<'a> Audit<'a> {
    pub fn new(scratch: &'a Path) -> Self {
        Self { tally: Tally::default(), scratch, previous: None }
    }

    /// Stops a round's clients and judges its topic. The topic of the round before has now been through these faults
    /// at rest, so it is judged again, and then deleted.
    ///
    /// `course` is how the round went. Even after a bad one the history is judged, as far as it goes.
    pub fn close(&mut self, Round { topic, mut crew }: Round, course: Result<()>) -> Result<()> {
        let course = course.and(crew.stop());
        self.examine(&topic, course.and_then(|()| topic.read_back()))?;
        self.tally.add(&topic.history());
        if let Some(previous) = self.previous.replace(topic) {
            self.examine(&previous, previous.read_back())?;
            previous.delete()?;
        }
        Ok(())
    }

    fn examine(&self, topic: &Topic, course: Result<()>) -> Result<()> {
        wait::check_interrupt()?;
        let history = topic.history();
        let anomalies = judge(&history);
        let error = match course {
            Ok(()) if anomalies.is_empty() => return Ok(()),
            Ok(()) => anyhow!("topic {} has anomalies:{anomalies}", topic.name),
            Err(error) if anomalies.is_empty() => error,
            Err(error) => anyhow!("{error:#}\nand topic {} has anomalies:{anomalies}", topic.name),
        };
        if let Err(error) = fs::write(self.scratch.join(format!("{}.history", topic.name)), history.to_string()) {
            eprintln!("warning: cannot save the history: {error}");
        }
        Err(error)
    }
}
