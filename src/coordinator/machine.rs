//! What the runtime asks of a state machine, and what a handler gives back.

use bytes::Bytes;

use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;

/// State that is rebuilt from one partition's records.
pub trait StateMachine {
    type Record;

    /// A record's key and value. No value is a tombstone.
    fn encode(record: &Self::Record) -> (Vec<u8>, Option<Vec<u8>>);

    /// `Ok(None)` for a kind of record that holds nothing for this machine.
    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Option<Self::Record>, UnreadableRecord>;

    /// The only way in which stored state changes: when a record is proposed, and again at each load.
    fn replay(&mut self, record: Self::Record);

    /// The whole log has been replayed, and requests follow.
    fn handle_loaded(&mut self, _now: Now) {}

    /// When [`Self::handle_timeout`] is next due.
    fn poll_timeout(&self) -> Option<Moment> {
        None
    }

    fn handle_timeout(&mut self, _now: Now) -> Outcome<Self::Record> {
        Outcome::default()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnreadableRecord(pub String);

/// What a handler decided. The records form one batch, and the replies leave once it has committed.
#[must_use]
pub struct Outcome<R> {
    pub records: Vec<R>,
    pub replies: Vec<Box<dyn FnOnce()>>,
}

impl<R> Default for Outcome<R> {
    fn default() -> Self {
        Self { records: Vec::new(), replies: Vec::new() }
    }
}

impl<R> Outcome<R> {
    /// One reply and no record.
    pub fn answer<T: 'static>(reply: Reply<T>, value: T) -> Self {
        let mut outcome = Self::default();
        outcome.reply(reply, value);
        outcome
    }

    pub fn record(&mut self, record: R) {
        self.records.push(record);
    }

    pub fn reply<T: 'static>(&mut self, reply: Reply<T>, value: T) {
        self.replies.push(Box::new(move || reply.send(value)));
    }
}
