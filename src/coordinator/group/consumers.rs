//! The requests and timers of consumer groups, and the changes between a consumer group and a classic one.

use std::time::Duration;

use super::classic::ClassicGroup;
use super::consumer::{Beat, ConsumerGroup, ConsumerRecord, Heartbeat, Intent, Step};
use super::gates::Gatekeeper;
use super::groups::Groups;
use super::ids::GroupId;
use super::record::{GroupRecord, StoredGroup};
use crate::cluster::Image;
use crate::coordinator::Deadlines;
use crate::coordinator::Outcome;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, Refusal};

const PAUSE_BETWEEN_SCAN_STEPS: Duration = Duration::from_millis(1);

/// What the consumer groups have to do between requests.
pub struct Agenda {
    /// Each group's earliest timer.
    timers: Deadlines<GroupId>,
    /// The groups that are trying their patterns on the topics. They take turns.
    scans: Deadlines<GroupId>,
    topics_version: u64,
}

impl Agenda {
    pub fn new() -> Self {
        Self { timers: Deadlines::new(), scans: Deadlines::new(), topics_version: 0 }
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.timers.earliest().into_iter().chain(self.scans.earliest()).min()
    }

    pub fn note_image(&mut self, before: Option<&Image>, image: &Image) {
        self.topics_version +=
            u64::from(!before.is_some_and(|before| image.has_topics_of(before) && image.has_acls_of(before)));
    }

    fn update(&mut self, group_id: &GroupId, group: &ConsumerGroup, now: Now) {
        match group.poll_timeout() {
            Some(deadline) => self.timers.set(group_id.clone(), deadline),
            None => self.timers.cancel(group_id),
        }
        if !group.is_scanning() {
            self.scans.cancel(group_id);
        } else if !self.scans.contains(group_id) {
            self.scans.set(group_id.clone(), now.moment + PAUSE_BETWEEN_SCAN_STEPS);
        }
    }
}

impl Groups {
    pub fn consumer_heartbeat(
        &mut self,
        group_id: &GroupId,
        request: &Heartbeat,
        now: Now,
        reply: Reply<Result<Beat, Refusal>>,
    ) -> Outcome<GroupRecord> {
        let mut outcome = Outcome::default();
        let result = match self.change_consumer(group_id, now, &mut outcome, |it, step| it.heartbeat(request, step)) {
            Some(result) => result,
            None if request.intent == Intent::Join => self.found_consumer(group_id, request, now, &mut outcome),
            None => Err(Refusal::new(ErrorCode::GroupIdNotFound, "no consumer group has this id; join with epoch 0")),
        };
        outcome.reply(reply, result);
        outcome
    }

    /// The one way to change a consumer group, which keeps its timers scheduled. `None` if there is no such group.
    pub(super) fn change_consumer<T>(
        &mut self,
        group_id: &GroupId,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
        change: impl FnOnce(&mut ConsumerGroup, &mut Step) -> T,
    ) -> Option<T> {
        let (group, image) = (self.consumer.get_mut(group_id)?, self.image.as_deref()?);
        let (written, topics_version) = (outcome.records.len(), self.agenda.topics_version);
        let (config, room) = (&self.config, &self.room);
        let (gates, offsets, random) = (&mut self.gates, &self.offsets, &mut self.random);
        let gatekeeper = Gatekeeper { group_id, gates, offsets, image: Some(image), room, now };
        let mut step = Step { now, config, image, topics_version, room, random, gatekeeper, outcome };
        let result = change(group, &mut step);
        group.pay(room);
        let downgraded = (step.outcome.records.len() > written).then(|| group.downgraded(&step)).flatten();
        self.history.follow((group_id, group), (Some(image), room), now, outcome);
        self.agenda.update(group_id, group, now);
        if !group.is_stored() {
            self.consumer.remove(group_id);
        } else if let Some(stored) = downgraded {
            tracing::info!("group {group_id:?} has only classic members left, and becomes a classic group");
            self.make_classic(group_id, stored, now, outcome);
        }
        Some(result)
    }

    pub(super) fn make_classic(
        &mut self,
        group_id: &GroupId,
        stored: StoredGroup,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
    ) {
        let round = self.consumer.get_mut(group_id).and_then(|group| group.round.take());
        self.change_consumer(group_id, now, outcome, ConsumerGroup::erase);
        outcome.record(GroupRecord::ClassicGroup(group_id.clone(), Some(stored.clone())));
        let mut group = ClassicGroup::restore(group_id.clone(), stored);
        group.round = round;
        self.classic.insert(group_id.clone(), group);
        self.change_classic(group_id, now, outcome, ClassicGroup::resume);
    }

    /// Only at a load: a running group has applied its records as it wrote them.
    pub(super) fn load_consumer(&mut self, group_id: GroupId, record: ConsumerRecord) {
        if record == ConsumerRecord::Epoch(None) {
            self.consumer.remove(&group_id);
            // In a compacted log, the group's offsets may have come first, and made a classic group of this id.
            self.classic.remove(&group_id);
        } else if !record.is_tombstone() || self.consumer.contains_key(&group_id) {
            self.consumer.entry(group_id).or_insert_with_key(|id| ConsumerGroup::new(id.clone())).apply(record);
        }
    }

    /// Scans go one step a call, so that the shard serves others in between.
    pub(super) fn handle_consumer_timeouts(&mut self, now: Now, outcome: &mut Outcome<GroupRecord>) {
        while !outcome.is_full()
            && let Some(group_id) = self.agenda.timers.pop_due(now.moment)
        {
            self.change_consumer(&group_id, now, outcome, ConsumerGroup::handle_timeout);
        }
        if let Some(group_id) = self.agenda.scans.pop_due(now.moment) {
            self.change_consumer(&group_id, now, outcome, ConsumerGroup::scan);
        }
    }

    /// The group is built aside, and takes the place of a classic one only once its first member is in.
    fn found_consumer(
        &mut self,
        group_id: &GroupId,
        request: &Heartbeat,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
    ) -> Result<Beat, Refusal> {
        let message = "the coordinator has as many groups as it can hold; delete those that are no longer used";
        self.check_room_for(group_id).map_err(|code| Refusal::new(code, message))?;
        let image = self.image.as_deref().expect("the metadata comes before the first request");
        let (mut group, mut draft) = (ConsumerGroup::new(group_id.clone()), Outcome::default());
        let (config, topics_version, room) = (&self.config, self.agenda.topics_version, &self.room);
        let (gates, offsets, random) = (&mut self.gates, &self.offsets, &mut self.random);
        let gatekeeper = Gatekeeper { group_id, gates, offsets, image: Some(image), room, now };
        let mut step = Step { now, config, image, topics_version, room, random, gatekeeper, outcome: &mut draft };
        if let Some(classic) = self.classic.get(group_id).filter(|classic| !classic.roster().is_empty()) {
            group.adopt(classic, request.latest_image.as_deref(), &mut step)?;
        }
        let beat = group.heartbeat(request, &mut step)?;
        if self.classic.contains_key(group_id) {
            tracing::info!("classic group {group_id:?} becomes a consumer group");
            self.change_classic(group_id, now, outcome, ClassicGroup::disband);
        }
        outcome.records.extend(draft.records);
        self.history.follow((group_id, &mut group), (self.image.as_deref(), &self.room), now, outcome);
        group.pay(&self.room);
        self.agenda.update(group_id, &group, now);
        self.consumer.insert(group_id.clone(), group);
        Ok(beat)
    }
}
