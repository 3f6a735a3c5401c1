//! What the runtime asks of a state machine, and what a handler gives back.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::cluster::Image;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;
use crate::wire::ProducerId;

/// The records of one step of a long job.
pub(super) const STEP_RECORDS: usize = 2_048;
/// Between two steps that have no commit to wait for.
pub(super) const STEP_PAUSE: Duration = Duration::from_millis(1);

/// State that is rebuilt from one partition's records.
pub trait StateMachine: 'static {
    type Record;
    /// Work outside the machine, which must not begin before the records that call for it have committed.
    type Effect;

    /// A record's key and value. No value is a tombstone.
    fn encode(record: &Self::Record) -> (Vec<u8>, Option<Vec<u8>>);

    /// `Ok(None)` for a kind of record that holds nothing for this machine.
    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Option<Self::Record>, UnreadableRecord>;

    /// The only way in which stored state changes: when a record is proposed, and again at each load.
    fn replay(&mut self, record: Self::Record);

    /// A record in a producer's transaction. It counts only if the producer's next marker commits.
    fn replay_pending(&mut self, _producer: ProducerId, _record: Self::Record) {}

    fn replay_marker(&mut self, _producer: ProducerId, _is_commit: bool) {}

    /// The metadata and the dynamic configuration: once just before [`Self::handle_loaded`], then at each change.
    fn handle_image(&mut self, _image: &Arc<Image>, _now: Now) -> Outcome<Self::Record, Self::Effect> {
        Outcome::default()
    }

    /// The whole log has been replayed, and requests follow.
    fn handle_loaded(&mut self, _now: Now) {}

    /// While this is false, requests wait and [`Self::handle_loaded`] is called again, so that it can go in steps.
    fn is_ready(&self) -> bool {
        true
    }

    /// When [`Self::handle_timeout`] is next due.
    fn poll_timeout(&self) -> Option<Moment> {
        None
    }

    fn handle_timeout(&mut self, _now: Now) -> Outcome<Self::Record, Self::Effect> {
        Outcome::default()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnreadableRecord(pub String);

/// What a handler decided. The records form one batch, and the replies and effects leave once it has committed.
#[must_use]
pub struct Outcome<R, E = Infallible> {
    pub records: Vec<R>,
    pub replies: Vec<Box<dyn FnOnce()>>,
    pub effects: Vec<E>,
    /// The producer and epoch in whose transaction the records are written. They are then replayed as pending.
    pub transaction: Option<(ProducerId, i16)>,
    /// See [`Self::divide`].
    pub is_divisible: bool,
}

impl<R, E> Default for Outcome<R, E> {
    fn default() -> Self {
        Self { records: Vec::new(), replies: Vec::new(), effects: Vec::new(), transaction: None, is_divisible: false }
    }
}

impl<R, E> Outcome<R, E> {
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

    pub fn effect(&mut self, effect: E) {
        self.effects.push(effect);
    }

    /// A job that a timer drives stops here and stays due. It is called again once these records have committed.
    pub fn is_full(&self) -> bool {
        self.records.len() >= STEP_RECORDS
    }

    /// Lets the records be written in several batches, so a crash may keep only the first of them. No other handler
    /// runs in between.
    pub fn divide(&mut self) {
        self.is_divisible = true;
    }
}
