//! Fetch sessions: a client names only the partitions that changed, and hears only of those with news.
//!
//! They live on the connection's shard. A client that comes back on another is told to start anew, as after an eviction.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use kacrab_protocol::generated::FetchRequestData;

use super::{Outcome, PartitionKey, Position, size};
use crate::api::mentions::may_exist;
use crate::api::routing::TopicKey;
use crate::runtime::clock::Moment;
use crate::wire::{ErrorCode, LeaderEpoch, Offset, PartitionIndex};

const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

/// A session unused for this long gives its slot to a new one.
const STALE_AFTER: Duration = Duration::from_secs(120);

/// About what a partition costs in a session, with its share of the tree and of its topic's name.
const PARTITION_BYTES: usize = 256;

type Positions = Vec<(PartitionKey, Position)>;

struct Tracked {
    position: Position,
    /// The high watermark and log start that the client was last told.
    told: Option<(Offset, Offset)>,
}

struct Session {
    next_epoch: i32,
    by_id: bool,
    last_used: Moment,
    partitions: BTreeMap<PartitionKey, Tracked>,
    /// The last partition that returned records. Reading starts after it, so that none is starved.
    last_served: Option<PartitionKey>,
}

/// One request's use of a session.
#[derive(Clone, Copy)]
pub(super) struct SessionTurn {
    pub id: i32,
    is_incremental: bool,
}

pub struct Sessions {
    sessions: BTreeMap<i32, Session>,
    slots: usize,
    spare_partitions: usize,
    ids: fastrand::Rng,
}

impl Sessions {
    pub fn new(slots: usize, memory_bytes: usize, seed: u64) -> Self {
        Self {
            sessions: BTreeMap::new(),
            slots,
            spare_partitions: memory_bytes / PARTITION_BYTES,
            ids: fastrand::Rng::with_seed(seed),
        }
    }

    /// The partitions to read, in order. With no room for a new session, the fetch goes without one.
    pub(super) fn begin(
        &mut self,
        request: &FetchRequestData,
        by_id: bool,
        now: Moment,
    ) -> Result<(Option<SessionTurn>, Positions), ErrorCode> {
        let named = named_positions(request, by_id);
        let fits = by_id || request.topics.iter().all(|topic| may_exist(topic.topic.as_str()));
        if !matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH) {
            if !fits {
                self.take(request.session_id);
            }
            let positions = self.continue_session(request, by_id, named, now)?;
            return Ok((Some(SessionTurn { id: request.session_id, is_incremental: true }), positions));
        }
        self.take(request.session_id);
        let id = (fits && request.session_epoch == OPENING_EPOCH).then(|| self.open(&named, by_id, now)).flatten();
        Ok((id.map(|id| SessionTurn { id, is_incremental: false }), named))
    }

    fn open(&mut self, named: &Positions, by_id: bool, now: Moment) -> Option<i32> {
        while self.sessions.len() >= self.slots || named.len() > self.spare_partitions {
            let stale = self.sessions.iter().find(|(_, session)| now.since(session.last_used) >= STALE_AFTER)?;
            self.take(*stale.0);
        }
        let partitions =
            named.iter().map(|(key, position)| (key.clone(), Tracked { position: *position, told: None })).collect();
        let id = std::iter::repeat_with(|| self.ids.i32(1..)).find(|id| !self.sessions.contains_key(id))?;
        self.put(id, Session { next_epoch: 1, by_id, last_used: now, partitions, last_served: None }).then_some(id)
    }

    fn continue_session(
        &mut self,
        request: &FetchRequestData,
        by_id: bool,
        named: Positions,
        now: Moment,
    ) -> Result<Positions, ErrorCode> {
        match self.sessions.get(&request.session_id) {
            Some(session) if session.next_epoch != request.session_epoch => {
                return Err(ErrorCode::InvalidFetchSessionEpoch);
            }
            Some(session) if session.by_id != by_id => return Err(ErrorCode::FetchSessionTopicIdError),
            _ => {}
        }
        let mut session = self.take(request.session_id).ok_or(ErrorCode::FetchSessionIdNotFound)?;
        (session.next_epoch, session.last_used) = (session.next_epoch.checked_add(1).unwrap_or(1), now);
        for (key, position) in named {
            session.partitions.entry(key).or_insert(Tracked { position, told: None }).position = position;
        }
        for topic in &request.forgotten_topics_data {
            let key = TopicKey::new(by_id, &topic.topic, topic.topic_id);
            for partition in &topic.partitions {
                session.partitions.remove(&(key.clone(), PartitionIndex(*partition)));
            }
        }
        let positions = session.positions();
        self.put(request.session_id, session).then_some(positions).ok_or(ErrorCode::FetchSessionIdNotFound)
    }

    /// Notes what the client is about to be told, and leaves out of an incremental response what it knows already.
    pub(super) fn finish(
        &mut self,
        turn: SessionTurn,
        answers: &mut Vec<(PartitionKey, Outcome)>,
        is_redirected: impl Fn(&PartitionKey) -> bool,
    ) {
        let Some(session) = self.sessions.get_mut(&turn.id) else { return };
        answers.retain(|(key, outcome)| {
            let Some(tracked) = session.partitions.get_mut(key) else { return true };
            let ends = outcome.as_ref().ok().map(|fetched| (fetched.high_watermark, fetched.log_start_offset));
            let has_moved = std::mem::replace(&mut tracked.told, ends) != ends;
            let Ok(fetched) = outcome else { return true };
            let has_records = fetched.records.size_bytes() > 0;
            if has_records {
                session.last_served = Some(key.clone());
            }
            !turn.is_incremental || has_records || has_moved || fetched.diverging_epoch.is_some() || is_redirected(key)
        });
    }

    fn take(&mut self, id: i32) -> Option<Session> {
        self.sessions.remove(&id).inspect(|session| self.spare_partitions += session.partitions.len())
    }

    /// Returns whether it fitted.
    fn put(&mut self, id: i32, session: Session) -> bool {
        let Some(spare) = self.spare_partitions.checked_sub(session.partitions.len()) else { return false };
        self.spare_partitions = spare;
        self.sessions.insert(id, session);
        true
    }
}

impl Session {
    fn positions(&self) -> Positions {
        let after = self.last_served.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let rotated =
            self.partitions.range((after, Bound::Unbounded)).chain(&self.partitions).take(self.partitions.len());
        rotated.map(|(key, tracked)| (key.clone(), tracked.position)).collect()
    }
}

fn named_positions(request: &FetchRequestData, by_id: bool) -> Positions {
    let mut positions = Vec::new();
    for topic in &request.topics {
        let key = TopicKey::new(by_id, &topic.topic, topic.topic_id);
        positions.extend(topic.partitions.iter().map(|asked| {
            let position = Position {
                offset: Offset(asked.fetch_offset),
                max_bytes: size(asked.partition_max_bytes),
                leader_epoch: LeaderEpoch::from_wire(asked.current_leader_epoch),
                last_fetched_epoch: LeaderEpoch::from_wire(asked.last_fetched_epoch),
            };
            ((key.clone(), PartitionIndex(asked.partition)), position)
        }));
    }
    positions
}
