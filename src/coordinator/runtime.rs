//! Hosts one state machine on the leader of the partition that holds its records.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::load::Load;
use super::machine::{STEP_PAUSE, STEP_RECORDS};
use super::{Outcome, StateMachine, UnreadableRecord};
use crate::cluster::Image;
use crate::partition::{AppendRules, Partition};
use crate::runtime::clock::{Moment, Now};
use crate::storage::Store;
use crate::wire::{BatchBuilder, Offset, ProducerId};

type OutcomeOf<M> = Outcome<<M as StateMachine>::Record, <M as StateMachine>::Effect>;
pub type Handler<M> = Box<dyn FnOnce(&mut M, Now) -> OutcomeOf<M>>;
type PartitionHandler<M> = Box<dyn FnOnce(&mut M, &Partition, Now) -> OutcomeOf<M>>;

/// The partition under a coordinator.
pub struct Backing<'a> {
    pub partition: &'a mut Partition,
    pub store: &'a mut Store,
}

impl Backing<'_> {
    fn end_offset(&self) -> Offset {
        self.store.log(self.partition.replica()).end_offset()
    }
}

enum Phase<M: StateMachine> {
    Loading(Load),
    /// The machine is not ready yet, and takes its next step at this moment.
    Resuming(Moment),
    /// The records of a divisible outcome that are still to be written, and the rest of that outcome.
    Writing(std::vec::IntoIter<M::Record>, OutcomeOf<M>),
    Serving,
}

enum Release<E> {
    Reply(Box<dyn FnOnce()>),
    Effect(E),
}

/// Dropping it drops the replies that it holds, which tells their askers that it no longer coordinates.
pub struct Coordinator<M: StateMachine> {
    machine: M,
    phase: Phase<M>,
    segment_bytes: u64,
    /// Until it serves, requests wait here, one at most for each connection, rather than being told to come back.
    waiting: VecDeque<PartitionHandler<M>>,
    unseen_image: Option<Arc<Image>>,
    /// Each with the offset that must be committed before it leaves.
    held: VecDeque<(Offset, Release<M::Effect>)>,
    effects: VecDeque<M::Effect>,
    /// A long job takes its next step once this offset is committed, so that it never outruns the disk.
    step_end: Option<Offset>,
}

impl<M: StateMachine> Coordinator<M> {
    pub fn new(machine: M, log_start: Offset, segment_bytes: u64) -> Self {
        Self {
            machine,
            phase: Phase::Loading(Load::new(log_start)),
            segment_bytes,
            waiting: VecDeque::new(),
            unseen_image: None,
            held: VecDeque::new(),
            effects: VecDeque::new(),
            step_end: None,
        }
    }

    /// Where the next read for [`Self::load`] starts, until all is loaded.
    pub fn loading_at(&self) -> Option<Offset> {
        match &self.phase {
            Phase::Loading(load) => Some(load.next),
            _ => None,
        }
    }

    /// Replays whole batches, or takes none to mean that no committed batch follows. At the log's end it starts to
    /// serve. Only once the partition leads.
    pub fn load(&mut self, batches: Bytes, backing: &mut Backing<'_>, now: Now) -> Result<(), UnreadableRecord> {
        let Phase::Loading(load) = &mut self.phase else { return Ok(()) };
        let log = backing.store.log(backing.partition.replica());
        load.replay(&mut self.machine, batches, (log.start_offset(), log.high_watermark()))?;
        // After a hand-over that was given up, an earlier coordinator's records may still be on their way.
        if load.next >= log.end_offset() {
            self.phase = Phase::Serving;
            self.show_image(backing, now);
            self.resume(backing, now);
        }
        Ok(())
    }

    pub fn machine(&self) -> &M {
        &self.machine
    }

    pub fn run(&mut self, handler: Handler<M>, backing: &mut Backing<'_>, now: Now) {
        self.run_with_partition(|machine, _, now| handler(machine, now), backing, now);
    }

    /// The handler sees the partition just as its records will find it, however long it has had to wait.
    pub fn run_with_partition(
        &mut self,
        handler: impl FnOnce(&mut M, &Partition, Now) -> OutcomeOf<M> + 'static,
        backing: &mut Backing<'_>,
        now: Now,
    ) {
        if !self.is_serving() {
            return self.waiting.push_back(Box::new(handler));
        }
        let outcome = handler(&mut self.machine, backing.partition, now);
        self.carry_out(outcome, backing, now);
    }

    /// Call it when the coordinator is made, and whenever the metadata changes.
    pub fn handle_image(&mut self, image: &Arc<Image>, backing: &mut Backing<'_>, now: Now) {
        self.unseen_image = Some(Arc::clone(image));
        self.show_image(backing, now);
    }

    /// A marker has just been appended to the partition. A load will come to it by itself.
    pub fn handle_marker(&mut self, producer: ProducerId, is_commit: bool) {
        if self.loading_at().is_none() {
            self.machine.replay_marker(producer, is_commit);
        }
    }

    /// It may bring [`Self::poll_timeout`] forward.
    pub fn handle_committed(&mut self, high_watermark: Offset) {
        self.step_end.take_if(|end| *end <= high_watermark);
        while let Some((_, release)) = self.held.pop_front_if(|(offset, _)| *offset <= high_watermark) {
            match release {
                Release::Reply(reply) => reply(),
                Release::Effect(effect) => self.effects.push_back(effect),
            }
        }
    }

    pub fn has_effects(&self) -> bool {
        !self.effects.is_empty()
    }

    pub fn poll_effect(&mut self) -> Option<M::Effect> {
        self.effects.pop_front()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        match self.phase {
            _ if self.step_end.is_some() => None,
            Phase::Loading(_) => None,
            Phase::Resuming(due) => Some(due),
            Phase::Writing(..) => Some(Moment::default()),
            Phase::Serving => self.machine.poll_timeout(),
        }
    }

    pub fn handle_timeout(&mut self, backing: &mut Backing<'_>, now: Now) {
        match std::mem::replace(&mut self.phase, Phase::Serving) {
            loading @ Phase::Loading(_) => self.phase = loading,
            Phase::Resuming(_) => self.resume(backing, now),
            Phase::Writing(records, rest) => {
                self.write_step(records, rest, backing, now);
                self.serve_waiting(backing, now);
            }
            Phase::Serving => {
                let outcome = self.machine.handle_timeout(now);
                let is_full = outcome.is_full();
                self.carry_out(outcome, backing, now);
                if is_full {
                    self.step_end = Some(backing.end_offset());
                }
            }
        }
    }

    fn is_serving(&self) -> bool {
        matches!(self.phase, Phase::Serving)
    }

    fn resume(&mut self, backing: &mut Backing<'_>, now: Now) {
        self.machine.handle_loaded(now);
        if self.machine.is_ready() {
            self.serve_waiting(backing, now);
        } else {
            self.phase = Phase::Resuming(now.moment + STEP_PAUSE);
        }
    }

    fn show_image(&mut self, backing: &mut Backing<'_>, now: Now) {
        if self.is_serving()
            && let Some(image) = self.unseen_image.take()
        {
            let outcome = self.machine.handle_image(&image, now);
            self.carry_out(outcome, backing, now);
        }
    }

    fn serve_waiting(&mut self, backing: &mut Backing<'_>, now: Now) {
        self.show_image(backing, now);
        while self.is_serving()
            && let Some(handler) = self.waiting.pop_front()
        {
            let outcome = handler(&mut self.machine, backing.partition, now);
            self.carry_out(outcome, backing, now);
        }
    }

    fn carry_out(&mut self, mut outcome: OutcomeOf<M>, backing: &mut Backing<'_>, now: Now) {
        let records = std::mem::take(&mut outcome.records).into_iter();
        self.write_step(records, outcome, backing, now);
    }

    fn write_step(
        &mut self,
        mut records: std::vec::IntoIter<M::Record>,
        rest: OutcomeOf<M>,
        backing: &mut Backing<'_>,
        now: Now,
    ) {
        let step = records.by_ref().take(if rest.is_divisible { STEP_RECORDS } else { usize::MAX });
        self.append(step, rest.transaction, backing, now);
        if records.len() == 0 {
            return self.hold(rest, backing);
        }
        self.phase = Phase::Writing(records, rest);
        self.step_end = Some(backing.end_offset());
    }

    fn append(
        &mut self,
        records: impl Iterator<Item = M::Record>,
        transaction: Option<(ProducerId, i16)>,
        backing: &mut Backing<'_>,
        now: Now,
    ) {
        let mut builder = BatchBuilder::new(now.wall_ms);
        if let Some((producer, epoch)) = transaction {
            builder.transactional(producer, epoch);
        }
        for record in records {
            let (key, value) = M::encode(&record);
            builder.push(Some(&key), value.as_deref());
            match transaction {
                Some((producer, _)) => self.machine.replay_pending(producer, record),
                None => self.machine.replay(record),
            }
        }
        if let Some(batch) = builder.finish() {
            let rules = AppendRules {
                segment_bytes: self.segment_bytes,
                producer_expiration: Duration::ZERO,
                after_refusal: None,
            };
            backing
                .partition
                .append(backing.store, &batch, rules, now)
                .expect("a coordinator serves only while its partition leads");
        }
    }

    /// Even a read may show state that is not committed yet, so every reply waits for the log's end.
    fn hold(&mut self, outcome: OutcomeOf<M>, backing: &Backing<'_>) {
        let log = backing.store.log(backing.partition.replica());
        let replies = outcome.replies.into_iter().map(Release::Reply);
        let releases = replies.chain(outcome.effects.into_iter().map(Release::Effect));
        self.held.extend(releases.map(|release| (log.end_offset(), release)));
        self.handle_committed(log.high_watermark());
    }
}
