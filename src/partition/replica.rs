//! One replica of a partition: its Raft group, and the state that its entries build.

use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::epochs::Epochs;
use super::producers::{Producers, Verdict};
use super::state::{Ledger, State};
use crate::replication::{Env, Group, GroupState, LogEvent, Members, Wanted};
use crate::runtime::clock::Now;
use crate::storage::{EntryId, LogName, RecoveredLog, Span, Store, Vote};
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
    /// After a call that changes it, call [`Self::advance`].
    pub group: Group,
    producers: Producers,
    epochs: Epochs,
    /// Appended batches, gathered so that one entry carries all that a round has of this partition.
    unproposed: SmallVec<[Span; 1]>,
}

impl Partition {
    /// `founders` is set if the replica is one of the partition's first.
    pub fn create(store: &mut Store, replica: ReplicaId, name: LogName, founders: Option<Members>) -> Self {
        let state = State { group: GroupState::first(founders), ledger: Ledger::default() };
        store.create(replica, name, &state.encode());
        Self::at_checkpoint(store, replica, state, Vote::default(), EntryId::default())
            .expect("the controller's replicas make a valid group")
    }

    pub fn recover(store: &mut Store, log: RecoveredLog) -> Result<Self, UnreadableState> {
        let folder = store.log(log.replica).name().folder();
        let unreadable = |cause: &str| UnreadableState { folder: folder.clone(), cause: cause.into() };
        let state = State::decode(&log.state).map_err(|cause| unreadable(&cause))?;
        let partition = Self::at_checkpoint(store, log.replica, state, log.vote, log.applied);
        let (mut partition, mut events) =
            (partition.ok_or_else(|| unreadable("its members or its term are impossible"))?, Vec::new());
        for step in log.steps {
            partition
                .group
                .restore(step, store, &mut events)
                .ok_or_else(|| unreadable("an entry after it is malformed"))?;
            partition.follow_log(&mut events, store);
        }
        Ok(partition)
    }

    fn at_checkpoint(store: &Store, replica: ReplicaId, state: State, vote: Vote, applied: EntryId) -> Option<Self> {
        let group = Group::new(store, replica, state.group, vote, applied)?;
        Some(Self {
            group,
            producers: Producers::restore(state.ledger.producers),
            epochs: state.ledger.epochs,
            unproposed: SmallVec::new(),
        })
    }

    pub fn replica(&self) -> ReplicaId {
        self.group.replica()
    }

    /// Where the first open transaction begins, or else the high watermark.
    pub fn last_stable_offset(&self, store: &Store) -> Offset {
        store.log(self.replica()).high_watermark()
    }

    /// The epoch in which this replica leads and serves.
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        self.group.leading_term().map(epoch_of)
    }

    /// The same, unless it takes no writes just now.
    pub fn writing_epoch(&self) -> Option<LeaderEpoch> {
        self.leader_epoch().filter(|_| !self.group.is_handing_over() && !self.group.awaits_controller())
    }

    /// The current epoch, if this replica may answer a client that believes in that one or names none.
    pub fn check_epoch(&self, believed: Option<LeaderEpoch>, follower_will_do: bool) -> Result<LeaderEpoch, ErrorCode> {
        let epoch = epoch_of(self.group.term());
        match believed {
            _ if self.leader_epoch().is_none() && !(follower_will_do && self.group.is_following()) => {
                Err(ErrorCode::NotLeaderOrFollower)
            }
            Some(believed) if believed < epoch => Err(ErrorCode::FencedLeaderEpoch),
            Some(believed) if believed > epoch => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(epoch),
        }
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.epoch_at(offset).or(self.leader_epoch())
    }

    pub fn end_of_epoch(&self, store: &Store, asked: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_of(asked, epoch_of(self.group.term()), store.log(self.replica()).high_watermark())
    }

    /// Whether its sequence check would keep a later batch of this producer behind this one.
    pub fn knows_producer_of(&self, batch: &ValidBatch, rules: AppendRules, now: Now) -> bool {
        let (header, expired_ms) = (batch.header(), expired_ms(now, rules.producer_expiration));
        let is_known =
            |stamp| self.producers.check(stamp, header.last_offset_delta, expired_ms) != Ok(Verdict::Unknown);
        header.producer.is_none_or(|stamp| stamp.first_sequence > 0 && is_known(stamp))
    }

    /// Gives a batch its offsets, or finds those that it got before.
    pub fn append(
        &mut self,
        store: &mut Store,
        batch: &ValidBatch,
        rules: AppendRules,
        now: Now,
    ) -> Result<Appended, Refusal> {
        let epoch = self.writing_epoch().ok_or_else(|| Refusal::new(ErrorCode::NotLeaderOrFollower, ""))?;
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
        let span = store.append(self.replica(), batch, epoch, rules.segment_bytes, now);
        if !self.unproposed.last_mut().is_some_and(|last| last.absorb(span)) {
            self.unproposed.push(span);
        }
        let base_offset = span.next_offset() + -records;
        self.epochs.record(epoch, base_offset);
        self.producers.record(&header.at(base_offset), now.wall_ms);
        Ok(Appended { base_offset, next_offset: span.next_offset(), log_append_time_ms })
    }

    /// Proposes what was appended. [`Self::advance`] must follow.
    pub fn propose(&mut self) {
        self.unproposed.drain(..).for_each(|span| self.group.propose(span));
    }

    /// Journals, sends and applies what is due. Returns how many bytes of batches that made readable.
    pub fn advance(&mut self, env: &mut Env<'_>) -> u64 {
        if !self.group.is_leader() {
            // The group has cut them off the log.
            self.unproposed.clear();
        }
        let size_bytes = self.group.advance(env);
        if size_bytes > 0 || !env.around.events.is_empty() {
            self.follow_log(&mut env.around.events, env.store);
        }
        size_bytes
    }

    /// Producers and epochs come from the batches, or from a leader that has had them all.
    fn follow_log(&mut self, events: &mut Vec<LogEvent>, store: &Store) {
        for event in events.drain(..) {
            match event {
                LogEvent::Appended { batch, time_ms } => {
                    self.producers.record(&batch, time_ms);
                    batch.leader_epoch.into_iter().for_each(|epoch| self.epochs.record(epoch, batch.base_offset));
                }
                LogEvent::Truncated(end) => {
                    self.producers.truncate(end);
                    self.epochs.truncate(end);
                }
                LogEvent::Reset => self.install(Ledger::default()),
                LogEvent::Installed(ledger) => match Ledger::decode(&ledger) {
                    Some(ledger) => self.install(ledger),
                    None => {
                        tracing::error!("replica {} cannot read the producers that its leader sent", self.replica())
                    }
                },
            }
        }
        self.producers.commit(store.log(self.replica()).high_watermark());
    }

    fn install(&mut self, ledger: Ledger) {
        (self.producers, self.epochs) = (Producers::restore(ledger.producers), ledger.epochs);
    }

    /// Sends a follower the batches that were read for it, and with the last of them the ledger.
    pub fn ship(&mut self, wanted: Wanted, batches: Option<Bytes>, env: &mut Env<'_>) {
        let high_watermark = env.store.log(self.replica()).high_watermark();
        let ledger = || ledger(&mut self.producers, &self.epochs, high_watermark, i64::MIN).encode();
        self.group.ship(wanted, batches, ledger, env);
    }

    /// Hands the store this replica's state as of its last applied entry.
    pub fn checkpoint(&mut self, producer_expiration: Duration, env: &mut Env<'_>) {
        let high_watermark = env.store.log(self.replica()).high_watermark();
        let ledger =
            ledger(&mut self.producers, &self.epochs, high_watermark, expired_ms(env.now, producer_expiration));
        let (group, needed) = self.group.checkpoint(env);
        env.store.checkpoint(self.replica(), self.group.applied(), State { group, ledger }.encode(), needed);
    }
}

/// Forgets the producers that last wrote at or before `expired_ms`.
fn ledger(producers: &mut Producers, epochs: &Epochs, high_watermark: Offset, expired_ms: i64) -> Ledger {
    let mut epochs = epochs.clone();
    epochs.truncate(high_watermark);
    Ledger { epochs, producers: producers.checkpoint(expired_ms) }
}

pub fn epoch_of(term: Term) -> LeaderEpoch {
    LeaderEpoch(i32::try_from(term.0).expect("terms are checked on receipt and at recovery"))
}

fn expired_ms(now: Now, expiration: Duration) -> i64 {
    now.wall_ms.saturating_sub(expiration.as_millis() as i64)
}
