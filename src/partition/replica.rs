//! One replica of a partition: its Raft group, and the state that its entries build.

use std::time::Duration;

use smallvec::SmallVec;

use super::epochs::Epochs;
use super::producers::{Producers, Verdict};
use super::state::State;
use crate::replication::{Group, RaftError, ReadyNumber, Restored};
use crate::runtime::clock::Now;
use crate::storage::{LogName, RecoveredLog, Span, Store};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, Refusal, ReplicaId, Term, ValidBatch};

#[derive(Debug, thiserror::Error)]
#[error("cannot use the checkpoint of {folder:?}: {cause}")]
pub struct UnreadableState {
    folder: String,
    cause: String,
}

#[derive(Clone, Copy)]
pub struct AppendRules {
    pub segment_bytes: u64,
    pub producer_expiration: Duration,
    /// An earlier batch of this producer was refused with this error, and may come again. If the producer is unknown
    /// here, no sequence check could keep this batch behind it.
    pub after_refusal: Option<ErrorCode>,
}

/// Where a batch is. It may be acknowledged once the high watermark has reached `next_offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub next_offset: Offset,
    pub log_append_time_ms: Option<i64>,
}

pub struct Partition {
    group: Group,
    producers: Producers,
    epochs: Epochs,
    /// Appended batches, gathered so that one entry carries all that a round has of this partition.
    unproposed: SmallVec<[Span; 1]>,
}

impl Partition {
    /// A new replica that is its group's only voter, and stands for election.
    pub fn create(store: &mut Store, replica: ReplicaId, name: LogName) -> Self {
        let state = State { voters: vec![replica], ..State::default() };
        store.create(replica, name, &state.encode());
        Self::start(replica, state, Restored::default()).expect("a sole voter is a valid group")
    }

    pub fn recover(store: &Store, log: RecoveredLog) -> Result<Self, UnreadableState> {
        let unreadable = |cause| UnreadableState { folder: store.log(log.replica).name().folder(), cause };
        let state = State::decode(&log.state).map_err(unreadable)?;
        if state.voters != [log.replica] || log.vote.term < log.applied.term || log.vote.term.0 >= i32::MAX as u64 {
            return Err(unreadable("its voters or its term are impossible".into()));
        }
        let entries = log.entries.iter().map(|entry| (entry.id, entry.span)).collect();
        let restored = Restored { vote: log.vote, applied: log.applied, entries };
        let mut partition = Self::start(log.replica, state, restored).map_err(|error| unreadable(error.to_string()))?;
        for entry in &log.entries {
            entry.batches.iter().for_each(|batch| partition.producers.record(batch, entry.time_ms));
        }
        Ok(partition)
    }

    fn start(replica: ReplicaId, state: State, restored: Restored) -> Result<Self, RaftError> {
        let mut group = Group::new(replica, state.voters, restored)?;
        group.campaign()?;
        Ok(Self {
            group,
            producers: Producers::restore(state.producers),
            epochs: state.epochs,
            unproposed: SmallVec::new(),
        })
    }

    pub fn remove(self, store: &mut Store) {
        store.remove(self.replica(), self.unproposed.iter().map(Span::size_bytes).sum());
    }

    pub fn replica(&self) -> ReplicaId {
        self.group.replica()
    }

    /// The epoch in which this replica leads and serves.
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        self.group.leading_term().map(epoch_of)
    }

    /// The leader epoch, unless the client believes in another.
    pub fn check_leader(&self, believed: Option<LeaderEpoch>) -> Result<LeaderEpoch, ErrorCode> {
        match (self.leader_epoch(), believed) {
            (None, _) => Err(ErrorCode::NotLeaderOrFollower),
            (Some(epoch), Some(believed)) if believed < epoch => Err(ErrorCode::FencedLeaderEpoch),
            (Some(epoch), Some(believed)) if believed > epoch => Err(ErrorCode::UnknownLeaderEpoch),
            (Some(epoch), _) => Ok(epoch),
        }
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.epoch_at(offset)
    }

    pub fn end_of_epoch(&self, store: &Store, asked: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_of(asked, store.log(self.replica()).high_watermark())
    }

    /// Gives a batch its offsets, or finds those that it got before.
    pub fn append(
        &mut self,
        store: &mut Store,
        batch: &ValidBatch,
        rules: AppendRules,
        now: Now,
    ) -> Result<Appended, Refusal> {
        let epoch =
            self.check_leader(None).map_err(|code| Refusal::new(code, "this broker does not lead the partition"))?;
        let (header, log_append_time_ms) = (batch.header(), batch.log_append_time_ms());
        let records = i64::from(header.last_offset_delta) + 1;
        if let Some(stamp) = header.producer {
            let verdict =
                self.producers.check(stamp, header.last_offset_delta, expired_ms(now, rules.producer_expiration))?;
            match (verdict, rules.after_refusal) {
                (Verdict::Duplicate(first), _) => {
                    let log_append_time_ms = log_append_time_ms.map(|_| first.max_timestamp_ms);
                    return Ok(Appended {
                        base_offset: first.base_offset,
                        next_offset: first.base_offset + records,
                        log_append_time_ms,
                    });
                }
                (Verdict::Unknown, Some(code)) => {
                    return Err(Refusal::new(code, "an earlier batch must be sent again first"));
                }
                _ => {}
            }
        }
        let span = store.append(self.replica(), batch, epoch, rules.segment_bytes, now.moment);
        if !self.unproposed.last_mut().is_some_and(|last| last.absorb(span)) {
            self.unproposed.push(span);
        }
        let base_offset = span.next_offset() + -records;
        self.producers.record(&header.at(base_offset), now.wall_ms);
        Ok(Appended { base_offset, next_offset: span.next_offset(), log_append_time_ms })
    }

    /// Proposes and journals what was appended. Give the number to [`Self::handle_durable`] after the pending round.
    pub fn journal(&mut self, store: &mut Store, now: Now) -> Option<ReadyNumber> {
        self.unproposed.drain(..).for_each(|span| self.group.propose(span));
        self.group.journal(store, now.wall_ms)
    }

    pub fn handle_durable(&mut self, number: ReadyNumber) {
        self.group.handle_durable(number);
    }

    /// Applies the entries that have committed, and returns how many bytes of batches that made readable.
    pub fn apply(&mut self, store: &mut Store) -> u64 {
        let (replica, mut size_bytes) = (self.replica(), 0);
        while let Some((id, body)) = self.group.poll_committed() {
            match body {
                Some(span) => {
                    store.commit(replica, span);
                    self.producers.commit(span.next_offset());
                    size_bytes += span.size_bytes();
                }
                None => self.epochs.begin(epoch_of(id.term), store.log(replica).high_watermark()),
            }
        }
        size_bytes
    }

    /// Hands the store this replica's state as of its last applied entry.
    pub fn checkpoint(&mut self, store: &mut Store, producer_expiration: Duration, now: Now) {
        let producers = self.producers.checkpoint(expired_ms(now, producer_expiration));
        let state = State { voters: self.group.voters().to_vec(), epochs: self.epochs.clone(), producers };
        store.checkpoint(self.replica(), self.group.applied(), state.encode());
    }
}

fn epoch_of(term: Term) -> LeaderEpoch {
    LeaderEpoch(i32::try_from(term.0).expect("terms rise by one an election, and are checked at recovery"))
}

fn expired_ms(now: Now, expiration: Duration) -> i64 {
    now.wall_ms.saturating_sub(expiration.as_millis() as i64)
}
