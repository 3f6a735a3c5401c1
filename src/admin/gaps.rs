//! What a description could not find out.

use serde::Serialize;

use crate::client::Result;

const MAX_GAPS: usize = 20;

/// A line for each kind of thing that is missing, with its cause.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Gaps(pub Vec<String>);

impl Gaps {
    /// `what` completes "cannot get".
    pub fn note<T>(&mut self, what: &str, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(format!("cannot get {what}: {error}"))).ok()
    }

    pub fn extend(&mut self, others: Self) {
        others.0.into_iter().for_each(|line| self.add(line));
    }

    fn add(&mut self, line: String) {
        if self.0.len() < MAX_GAPS && !self.0.contains(&line) {
            self.0.push(line);
        }
    }
}
