//! A consumer group's state and timers, and how members come and go.

use std::time::Duration;

use super::members::Members;
use super::pattern::{Matcher, Pattern, SCAN_BYTES};
use super::record::{ConsumerProfile, ConsumerRecord, Epoch, GroupEpoch, Progress, Stage, TargetEpoch};
use super::target::Pace;
use crate::cluster::Image;
use crate::config::{ConsumerTiming, GroupConfig};
use crate::coordinator::group::gates::Gatekeeper;
use crate::coordinator::group::history::Round;
use crate::coordinator::group::ids::{GroupId, MemberId};
use crate::coordinator::group::limits::{CONSUMERS_MAX_BYTES, MAX_MEMBERS, MAX_PATTERNS};
use crate::coordinator::group::record::GroupRecord;
use crate::coordinator::{Charge, Deadlines, Outcome, Room};
use crate::runtime::clock::{Moment, Now};
use crate::wire::insight::CauseKind;
use crate::wire::{ErrorCode, Refusal};

const FIRST_EPOCH: GroupEpoch = GroupEpoch { epoch: Epoch::FIRST, topics_hash: 0 };
const FIRST_TARGET: TargetEpoch = TargetEpoch { epoch: Epoch::FIRST, assigned_at_ms: None };

// What each takes in memory beside its texts. A partition is in a target, in a member's progress and in an index.
const GROUP_BYTES: usize = 8 << 10;
const MEMBER_BYTES: usize = 1536;
pub(super) const PARTITION_BYTES: usize = 160;

/// What a group is lent while it handles one request or timeout.
pub struct Step<'a> {
    pub now: Now,
    pub config: &'a GroupConfig,
    pub image: &'a Image,
    /// Differs whenever the image has other topics or partitions.
    pub topics_version: u64,
    pub room: &'a Room,
    pub random: &'a mut fastrand::Rng,
    pub gatekeeper: Gatekeeper<'a>,
    pub outcome: &'a mut Outcome<GroupRecord>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Session(MemberId),
    /// The end of the wait for a member to revoke or, if it is a classic one, to join again or to sync.
    Rebalance(MemberId),
}

pub struct ConsumerGroup {
    pub(super) id: GroupId,
    pub(super) current: GroupEpoch,
    pub(super) target: TargetEpoch,
    pub(super) members: Members,
    pub(super) timers: Deadlines<Timer>,
    pub(super) pace: Pace,
    pub round: Option<Box<Round>>,
    is_stored: bool,
    charge: Charge,
}

impl ConsumerGroup {
    pub fn new(id: GroupId) -> Self {
        Self {
            id,
            current: FIRST_EPOCH,
            target: FIRST_TARGET,
            members: Members::default(),
            timers: Deadlines::new(),
            pace: Pace::default(),
            round: None,
            is_stored: false,
            charge: Charge::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// When the last member left, unless there are members.
    pub fn emptied_at_ms(&self) -> Option<i64> {
        self.is_empty().then(|| self.target.assigned_at_ms.unwrap_or(0))
    }

    /// Whether the log has the group.
    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    /// Call it after each change.
    pub fn pay(&mut self, room: &Room) {
        let members = &self.members;
        let members_bytes =
            members.len() * MEMBER_BYTES + members.size_bytes() + members.target_count() * PARTITION_BYTES;
        let matchers_bytes: usize = members.matchers.values().map(Matcher::size_bytes).sum();
        room.charge(&mut self.charge, GROUP_BYTES + self.id.as_str().len() + members_bytes + matchers_bytes);
    }

    /// The only way in which stored state changes: as a record is decided on, and again at each load.
    pub fn apply(&mut self, record: ConsumerRecord) {
        match record {
            ConsumerRecord::Epoch(epoch) => {
                (self.is_stored, self.current) = (epoch.is_some(), epoch.unwrap_or(FIRST_EPOCH))
            }
            ConsumerRecord::Member(id, profile) => self.members.set_profile(id, profile),
            ConsumerRecord::TargetEpoch(target) => self.target = target.unwrap_or(FIRST_TARGET),
            ConsumerRecord::Target(id, target) => self.members.set_target(id, target),
            ConsumerRecord::Progress(id, progress) => self.members.set_progress(id, progress),
        }
    }

    /// Gives each member a whole session in which to find this coordinator, and a whole rebalance timeout.
    pub fn resume(&mut self, step: &mut Step) {
        for id in self.member_ids() {
            self.extend_session(&id, step);
            if self.members.progress(&id).stage == Stage::Revoking {
                self.start_rebalance_timer(&id, step);
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        self.timers.earliest()
    }

    pub fn handle_timeout(&mut self, step: &mut Step) {
        while !step.outcome.is_full()
            && let Some(timer) = self.timers.pop_due(step.now.moment)
        {
            let (id, cause, reason) = match timer {
                Timer::Session(id) => (id, CauseKind::SessionTimedOut, "its session timed out"),
                Timer::Rebalance(id) => {
                    (id, CauseKind::MissedRejoin, "it did not follow a rebalance within its rebalance timeout")
                }
            };
            tracing::info!("group {:?} drops {id:?}: {reason}", self.id);
            self.remove(&id, (cause, None), step);
        }
    }

    /// Writes a tombstone for each of the group's keys.
    pub fn erase(&mut self, step: &mut Step) {
        self.member_ids().iter().for_each(|id| self.forget(id, step));
        self.write(ConsumerRecord::TargetEpoch(None), step);
        self.write(ConsumerRecord::Epoch(None), step);
    }

    /// The record takes effect at once, so that the rest of the request sees it.
    pub(super) fn write(&mut self, record: ConsumerRecord, step: &mut Step) {
        step.outcome.record(GroupRecord::Consumer(self.id.clone(), record.clone()));
        self.apply(record);
    }

    pub(super) fn raise_epoch(&mut self, step: &mut Step) {
        self.write(ConsumerRecord::Epoch(Some(GroupEpoch { epoch: self.current.epoch.next(), ..self.current })), step);
    }

    /// Adds a member or takes note of what has changed about it, and tells whether it subscribes differently now.
    ///
    /// `seat` is the member that it is, or whose place and partitions it takes. A refusal changes nothing.
    pub(super) fn enrol(
        &mut self,
        (id, reason): (&MemberId, Option<&str>),
        profile: ConsumerProfile,
        seat: Option<&MemberId>,
        step: &mut Step,
    ) -> Result<bool, Refusal> {
        let before = seat.and_then(|seat| self.members.profile(seat));
        if seat == Some(id) && before == Some(&profile) {
            return Ok(false);
        }
        self.check_room(id, &profile, seat, step)?;
        self.check_pattern(&profile)?;
        let is_resubscribed = before.is_none_or(|before| before.subscription != profile.subscription);
        let predecessor = seat.filter(|seat| *seat != id);
        let leaves_own_seat = predecessor.is_some() && self.members.profile(id).is_some();
        let assignor = self.members.elect_assignor(&step.config.consumer.assignors);
        self.write(ConsumerRecord::Member(id.clone(), Some(profile)), step);
        if let Some(predecessor) = predecessor {
            self.pass_on(predecessor, id, step);
        }
        if is_resubscribed
            || leaves_own_seat
            || assignor != self.members.elect_assignor(&step.config.consumer.assignors)
        {
            let cause = match seat {
                None => CauseKind::Joined,
                Some(_) if is_resubscribed => CauseKind::SubscriptionChanged,
                Some(_) => CauseKind::Rejoined,
            };
            self.note(cause, Some((id, reason)), step);
            self.raise_epoch(step);
        }
        Ok(is_resubscribed)
    }

    pub(super) fn remove(&mut self, id: &MemberId, (cause, reason): (CauseKind, Option<&str>), step: &mut Step) {
        self.note(cause, Some((id, reason)), step);
        self.forget(id, step);
        self.raise_epoch(step);
        if self.is_empty() {
            self.mark_assigned(step);
            self.pace.forget_last_assignment();
        }
    }

    pub(super) fn timing(&self, step: &Step) -> ConsumerTiming {
        step.image.group_config(self.id.as_str())
    }

    pub(super) fn extend_session(&mut self, id: &MemberId, step: &Step) {
        let own = self.members.profile(id).and_then(|profile| Some(profile.classic.as_ref()?.session_timeout));
        let timeout = own.unwrap_or_else(|| self.timing(step).session_timeout);
        self.timers.set(Timer::Session(id.clone()), step.now.moment + timeout);
    }

    pub(super) fn start_rebalance_timer(&mut self, id: &MemberId, step: &Step) {
        let timeout = self.members.profile(id).map_or(Duration::ZERO, |profile| profile.rebalance_timeout);
        self.timers.set(Timer::Rebalance(id.clone()), step.now.moment + timeout);
    }

    fn member_ids(&self) -> Vec<MemberId> {
        self.members.iter().map(|(id, _)| id.clone()).collect()
    }

    fn forget(&mut self, id: &MemberId, step: &mut Step) {
        self.write(ConsumerRecord::Progress(id.clone(), None), step);
        self.write(ConsumerRecord::Target(id.clone(), None), step);
        self.write(ConsumerRecord::Member(id.clone(), None), step);
        self.timers.cancel(&Timer::Session(id.clone()));
        self.timers.cancel(&Timer::Rebalance(id.clone()));
    }

    fn pass_on(&mut self, predecessor: &MemberId, id: &MemberId, step: &mut Step) {
        let target = self.members.target(predecessor).clone();
        let progress = Progress { previous_epoch: Epoch::default(), ..self.members.progress(predecessor).paused() };
        self.forget(predecessor, step);
        self.write(ConsumerRecord::Target(id.clone(), Some(target)), step);
        self.write(ConsumerRecord::Progress(id.clone(), Some(progress)), step);
    }

    fn check_room(
        &self,
        id: &MemberId,
        profile: &ConsumerProfile,
        seat: Option<&MemberId>,
        step: &Step,
    ) -> Result<(), Refusal> {
        let max_size = step.config.consumer.max_size.min(MAX_MEMBERS);
        // The group's id is in the key of each member's records.
        let keys_bytes = self.id.as_str().len() * (self.members.len() + usize::from(seat.is_none()));
        let size_bytes = self.members.size_bytes_with(id, profile, seat);
        let subscription = &profile.subscription;
        let is_new_pattern = subscription.pattern.is_some() && !self.members.matchers.contains_key(subscription);
        let growth_bytes = size_bytes.saturating_sub(self.members.size_bytes())
            + seat.map_or(MEMBER_BYTES, |_| 0)
            + if is_new_pattern { SCAN_BYTES } else { 0 };
        let message = if seat.is_none() && self.members.len() >= max_size {
            format!(
                "the group has {max_size} members, which is its limit; raise group.consumer.max.size (to \
                 {MAX_MEMBERS} at most) or split the group"
            )
        } else if size_bytes + keys_bytes > CONSUMERS_MAX_BYTES {
            format!(
                "the ids and subscriptions of the group's members would take more than {CONSUMERS_MAX_BYTES} bytes; \
                 subscribe by pattern or split the group"
            )
        } else if !step.room.fits_growth(growth_bytes) {
            step.room.report_refusal(format_args!("a member of group {:?}", self.id));
            "the coordinator has no memory left for groups; delete those that are no longer used".into()
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::GroupMaxSizeReached, message))
    }

    fn check_pattern(&self, profile: &ConsumerProfile) -> Result<(), Refusal> {
        let Some(pattern) = &profile.subscription.pattern else { return Ok(()) };
        if self.members.matchers.contains_key(&profile.subscription) {
            return Ok(());
        }
        if self.members.matchers.len() >= MAX_PATTERNS {
            let message = format!(
                "the group has {MAX_PATTERNS} different subscriptions by pattern, which is its limit; let its members \
                 subscribe alike, or split the group"
            );
            return Err(Refusal::new(ErrorCode::GroupMaxSizeReached, message));
        }
        Pattern::compile(pattern).map(drop)
    }
}
