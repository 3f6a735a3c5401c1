//! The state machine: its tables, its timers, and how records change it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;

use super::classic::{ClassicGroup, Step};
use super::codec;
use super::consumer::ConsumerGroup;
use super::consumers::Agenda;
use super::expiry::Sweep;
use super::gates::{Gatekeeper, Gates};
use super::history::History;
use super::ids::GroupId;
use super::limits::{MAX_GROUPS, TEXT_MAX_BYTES};
use super::metrics::GroupMetrics;
use super::offsets::Offsets;
use super::record::{GroupRecord, StoredGroup};
use crate::cluster::Image;
use crate::config::GroupConfig;
use crate::coordinator::{Charge, Deadlines, Outcome, Room, StateMachine, UnreadableRecord};
use crate::runtime::clock::{Moment, Now};
use crate::wire::{ErrorCode, ProducerId};

const RESUMED_PER_STEP: usize = 1_024;
/// About what a group takes with its first member or offset.
const NEW_GROUP_BYTES: usize = 8 << 10;

/// The groups whose ids hash to one partition of `__consumer_offsets`.
pub struct Groups {
    pub(super) config: GroupConfig,
    /// Known before the first request.
    pub(super) image: Option<Arc<Image>>,
    /// One that only commits offsets is an Empty classic group, as in Kafka.
    pub(super) classic: BTreeMap<GroupId, ClassicGroup>,
    /// No id is both here and among the classic groups.
    pub(super) consumer: BTreeMap<GroupId, ConsumerGroup>,
    pub(super) agenda: Agenda,
    pub(super) offsets: Offsets,
    offsets_charge: Charge,
    pub(super) history: History,
    pub(super) gates: Gates,
    pub(super) room: Room,
    pub(super) sweep: Sweep,
    /// Each classic group's earliest timer.
    deadlines: Deadlines<GroupId>,
    pub(super) random: fastrand::Rng,
    is_loaded: bool,
    /// Where the groups begin whose timers have yet to be started after the load.
    unresumed: Option<Bound<GroupId>>,
}

impl Groups {
    /// Member ids follow from the seed, so each load needs a new one.
    pub fn new(config: GroupConfig, seed: u64) -> Self {
        Self {
            config,
            image: None,
            classic: BTreeMap::new(),
            consumer: BTreeMap::new(),
            agenda: Agenda::new(),
            offsets: Offsets::default(),
            offsets_charge: Charge::default(),
            history: History::default(),
            gates: Gates::new(),
            room: Room::unlimited(),
            sweep: Sweep::default(),
            deadlines: Deadlines::new(),
            random: fastrand::Rng::with_seed(seed),
            is_loaded: false,
            unresumed: Some(Bound::Unbounded),
        }
    }

    /// Before the load.
    pub fn within(self, room: Room) -> Self {
        Self { room, ..self }
    }

    pub fn counting(mut self, metrics: GroupMetrics) -> Self {
        self.history.metrics = metrics;
        self
    }

    /// Whether a group with this id exists or may be created.
    pub(super) fn check_room_for(&self, group_id: &GroupId) -> Result<(), ErrorCode> {
        if group_id.as_str().len() > TEXT_MAX_BYTES {
            return Err(ErrorCode::InvalidGroupId);
        }
        let is_full = self.classic.len() + self.consumer.len() >= MAX_GROUPS;
        let fits = self.room.fits_new(NEW_GROUP_BYTES + group_id.as_str().len());
        if (fits && !is_full) || self.classic.contains_key(group_id) || self.consumer.contains_key(group_id) {
            return Ok(());
        }
        if is_full {
            tracing::warn!(
                "cannot create group {group_id:?}: its partition of __consumer_offsets has {MAX_GROUPS} groups; \
                 delete those that are no longer used"
            );
        } else {
            self.room.report_refusal(format_args!("group {group_id:?}"));
        }
        Err(ErrorCode::GroupMaxSizeReached)
    }

    /// The one way to change a classic group, which keeps its timers scheduled.
    ///
    /// An unknown id is given a blank group, which stays only if the change leaves something in it.
    pub(super) fn change_classic<T>(
        &mut self,
        group_id: &GroupId,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
        change: impl FnOnce(&mut ClassicGroup, &mut Step) -> T,
    ) -> T {
        let group = self.classic.entry(group_id.clone()).or_insert_with(|| ClassicGroup::new(group_id.clone()));
        let (config, room, image) = (&self.config, &self.room, self.image.as_deref());
        let gatekeeper = Gatekeeper { group_id, gates: &mut self.gates, offsets: &self.offsets, image, room, now };
        let result = change(group, &mut Step { now, config, room, random: &mut self.random, gatekeeper, outcome });
        self.history.follow((group_id, group), (image, room), now, outcome);
        group.pay(room);
        match group.poll_timeout() {
            Some(deadline) => self.deadlines.set(group_id.clone(), deadline),
            None => self.deadlines.cancel(group_id),
        }
        if group.is_blank() {
            self.classic.remove(group_id);
        }
        result
    }

    /// Nobody waits for an answer yet and no round can end, so there is no outcome.
    fn resume(&mut self, group_id: &GroupId, now: Now) {
        self.gates.schedule_review(group_id, now.moment);
        if self.consumer.contains_key(group_id) {
            // In a compacted log, the group's offsets may have come first.
            self.classic.remove(group_id);
            self.change_consumer(group_id, now, &mut Outcome::default(), ConsumerGroup::resume);
        } else {
            self.change_classic(group_id, now, &mut Outcome::default(), ClassicGroup::resume);
        }
    }

    fn pay_for_offsets(&mut self) {
        self.room.charge(&mut self.offsets_charge, self.offsets.size_bytes());
    }

    fn replay_classic(&mut self, group_id: GroupId, stored: Option<StoredGroup>) {
        match stored {
            // A running group writes a picture of itself. It knows more than the picture: who waits, and until when.
            Some(_) if self.is_loaded => {}
            Some(stored) => {
                self.classic.insert(group_id.clone(), ClassicGroup::restore(group_id, stored));
            }
            None => {
                self.classic.remove(&group_id);
                self.deadlines.cancel(&group_id);
            }
        }
    }
}

impl StateMachine for Groups {
    type Record = GroupRecord;
    type Effect = Infallible;

    fn encode(record: &GroupRecord) -> (Vec<u8>, Option<Vec<u8>>) {
        codec::encode(record).expect("what does not fit a record is refused before it is kept")
    }

    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Option<GroupRecord>, UnreadableRecord> {
        codec::decode(key, value).map_err(|error| UnreadableRecord(error.to_string()))
    }

    fn replay(&mut self, record: GroupRecord) {
        match record {
            GroupRecord::Offset(key, Some(committed)) => {
                self.note_offset_of(&key.group_id);
                self.offsets.insert(key, committed);
            }
            GroupRecord::Offset(key, None) => self.offsets.remove(&key),
            GroupRecord::ClassicGroup(group_id, stored) => self.replay_classic(group_id, stored),
            GroupRecord::Consumer(..) if self.is_loaded => {}
            GroupRecord::Consumer(group_id, record) => self.load_consumer(group_id, record),
            GroupRecord::Rebalance(group_id, slot, entry) => self.history.apply(group_id, slot, entry, &self.room),
            GroupRecord::Gates(group_id, gates) => self.gates.apply(group_id, gates, &self.room),
        }
        self.pay_for_offsets();
    }

    fn replay_pending(&mut self, producer: ProducerId, record: GroupRecord) {
        if let GroupRecord::Offset(key, Some(staged)) = record {
            self.note_offset_of(&key.group_id);
            self.offsets.stage(producer, key, staged);
            self.pay_for_offsets();
        }
    }

    fn replay_marker(&mut self, producer: ProducerId, is_commit: bool) {
        self.offsets.end_transaction(producer, is_commit);
        self.pay_for_offsets();
    }

    fn handle_image(&mut self, image: &Arc<Image>, _now: Now) -> Outcome<GroupRecord> {
        let outcome = self.forget_topics_removed_in(image);
        self.config = image.config().groups.clone();
        self.agenda.note_image(self.image.as_deref(), image);
        self.image = Some(Arc::clone(image));
        outcome
    }

    fn handle_loaded(&mut self, now: Now) {
        self.is_loaded = true;
        self.schedule_sweep(now);
        for _ in 0..RESUMED_PER_STEP {
            let Some(group_id) = self.unresumed.take().and_then(|from| self.first_group(from.as_ref()).cloned()) else {
                return;
            };
            self.resume(&group_id, now);
            self.unresumed = Some(Bound::Excluded(group_id));
        }
    }

    fn is_ready(&self) -> bool {
        self.unresumed.is_none()
    }

    fn poll_timeout(&self) -> Option<Moment> {
        [self.deadlines.earliest(), self.agenda.poll_timeout(), self.gates.poll_timeout(), self.sweep_timeout()]
            .into_iter()
            .flatten()
            .min()
    }

    fn handle_timeout(&mut self, now: Now) -> Outcome<GroupRecord> {
        let mut outcome = Outcome::default();
        while !outcome.is_full()
            && let Some(group_id) = self.deadlines.pop_due(now.moment)
        {
            self.change_classic(&group_id, now, &mut outcome, ClassicGroup::handle_timeout);
        }
        self.handle_consumer_timeouts(now, &mut outcome);
        self.review_gates(now, &mut outcome);
        self.sweep_if_due(now, &mut outcome);
        outcome
    }
}
