//! One replica of a partition: its Raft group, and the state that its entries build.

use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::epochs::Epochs;
use super::guard::{Pass, RecentMarkers};
use super::producer::{Verdict, out_of_order};
use super::producers::Producers;
use super::state::{Ledger, State};
use crate::replication::{Env, Group, GroupState, LogEvent, Members, Wanted};
use crate::runtime::chunk;
use crate::runtime::clock::Now;
use crate::storage::{EntryId, LogName, RecoveredLog, Span, Store, Vote};
use crate::wire::{ErrorCode, LeaderEpoch, Marker, Offset, ProducerId, Refusal, ReplicaId, Term, ValidBatch};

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
    pub(super) producers: Producers,
    pub(super) markers: RecentMarkers,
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
            markers: RecentMarkers::default(),
            unproposed: SmallVec::new(),
        })
    }

    pub fn replica(&self) -> ReplicaId {
        self.group.replica()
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

    pub fn producer_count(&self) -> usize {
        self.producers.count()
    }

    /// One that has expired, and is not forgotten yet, counts too.
    pub fn prefetch_producer(&self, id: ProducerId) {
        self.producers.get(id).into_iter().for_each(chunk::prefetch);
    }

    pub fn has_producer(&self, id: ProducerId) -> bool {
        self.producers.get(id).is_some()
    }

    /// Forgets those that have been silent for so long, ahead of the next checkpoint.
    pub fn expire_producers(&mut self, expiration: Duration, now: Now) {
        self.producers.expire(expired_ms(now, expiration));
    }

    /// Whether its sequence check would keep a later batch of this producer behind this one.
    pub fn knows_producer_of(&self, batch: &ValidBatch, rules: AppendRules, now: Now) -> bool {
        let (header, expired_ms) = (batch.header(), expired_ms(now, rules.producer_expiration));
        let is_known = || self.producers.check(header, expired_ms) != Ok(Verdict::Unknown);
        header.producer.is_none_or(|stamp| stamp.first_sequence > 0 && is_known())
    }

    /// Gives a client's batch its offsets, or finds those that it got before.
    pub fn append_from_client(
        &mut self,
        store: &mut Store,
        batch: &ValidBatch,
        pass: Pass,
        rules: AppendRules,
        now: Now,
    ) -> Result<Appended, Refusal> {
        let header = batch.header();
        let Some(stamp) = header.producer else { return self.append(store, batch, rules, now) };
        let epoch = self.epoch_for_write()?;
        if header.is_transactional() {
            // Producers know no coordinator's error in this place, and send the batch again after this one.
            self.admit(stamp.id, stamp.epoch, pass).map_err(|refusal| match refusal.code {
                ErrorCode::CoordinatorNotAvailable => Refusal { code: ErrorCode::NotEnoughReplicas, ..refusal },
                _ => refusal,
            })?;
        }
        match (self.producers.check(header, expired_ms(now, rules.producer_expiration))?, rules.after_refusal) {
            (Verdict::Duplicate(first), _) => Ok(Appended {
                base_offset: first.base_offset,
                next_offset: header.at(first.base_offset).next_offset(),
                log_append_time_ms: batch.log_append_time_ms().map(|_| first.max_timestamp_ms),
            }),
            (Verdict::Unknown, Some(code)) => Err(Refusal::new(code, "an earlier batch must be sent again first")),
            (Verdict::Unknown, None) if pass.adds && stamp.first_sequence > 0 => Err(out_of_order(stamp, 0)),
            _ => Ok(self.append_checked(store, batch, None, epoch, rules, now)),
        }
    }

    /// For a batch without a sequence. If it is transactional, [`Self::admit`] must have passed it.
    pub fn append(
        &mut self,
        store: &mut Store,
        batch: &ValidBatch,
        rules: AppendRules,
        now: Now,
    ) -> Result<Appended, Refusal> {
        let epoch = self.epoch_for_write()?;
        Ok(self.append_checked(store, batch, None, epoch, rules, now))
    }

    pub(super) fn append_checked(
        &mut self,
        store: &mut Store,
        batch: &ValidBatch,
        marker: Option<Marker>,
        epoch: LeaderEpoch,
        rules: AppendRules,
        now: Now,
    ) -> Appended {
        let span = store.append(self.replica(), batch, epoch, rules.segment_bytes, now);
        if !self.unproposed.last_mut().is_some_and(|last| last.absorb(span)) {
            self.unproposed.push(span);
        }
        let base_offset = span.next_offset() + -(i64::from(batch.header().last_offset_delta) + 1);
        self.epochs.record(epoch, base_offset);
        self.producers.record(&batch.header().at(base_offset), marker, now.wall_ms);
        Appended { base_offset, next_offset: span.next_offset(), log_append_time_ms: batch.log_append_time_ms() }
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
    fn follow_log(&mut self, events: &mut Vec<LogEvent>, store: &mut Store) {
        for event in events.drain(..) {
            match event {
                LogEvent::Appended { batch, marker, time_ms } => {
                    self.producers.record(&batch, marker, time_ms);
                    batch.leader_epoch.into_iter().for_each(|epoch| self.epochs.record(epoch, batch.base_offset));
                }
                LogEvent::Truncated(end) => {
                    self.producers.truncate(end);
                    self.epochs.truncate(end);
                }
                LogEvent::Reset => self.install(Ledger::default()),
                LogEvent::Installed(ledger) => match Ledger::decode(&ledger) {
                    Some(ledger) => {
                        // The ledger has no aborted ranges, and the last shipment may have brought some.
                        self.commit(store);
                        self.install(ledger);
                    }
                    None => {
                        tracing::error!("replica {} cannot read the producers that its leader sent", self.replica())
                    }
                },
            }
        }
        self.commit(store);
    }

    fn commit(&mut self, store: &mut Store) {
        let replica = self.replica();
        self.producers.commit(store.log(replica).high_watermark(), |range| store.note_aborted(replica, range));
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
        self.markers.expire(env.now.moment);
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

pub(super) fn expired_ms(now: Now, expiration: Duration) -> i64 {
    now.wall_ms.saturating_sub(expiration.as_millis() as i64)
}
