//! The sweep that deletes offsets past their retention, and groups that have nothing left. It goes in bounded steps.

use std::cell::LazyCell;
use std::ops::Bound;

use super::groups::Groups;
use super::ids::GroupId;
use super::offsets::{Place, tombstone};
use super::record::{CommittedOffset, GroupRecord};
use super::standing::Need;
use crate::coordinator::Outcome;
use crate::coordinator::machine::STEP_PAUSE;
use crate::runtime::clock::{Moment, Now};

/// The groups and offsets that one step looks at.
const STEP_VISITS: usize = 8_192;

#[derive(Default)]
pub struct Sweep {
    due: Moment,
    /// Where the next step begins, while a sweep is under way.
    cursor: Option<(GroupId, Option<Place>)>,
}

impl Groups {
    pub(super) fn schedule_sweep(&mut self, now: Now) {
        self.sweep = Sweep { due: now.moment + self.config.offsets_retention_check_interval, cursor: None };
    }

    pub(super) fn sweep_timeout(&self) -> Option<Moment> {
        self.first_group(Bound::Unbounded).map(|_| self.sweep.due)
    }

    /// It judges by the tables, so the outcome must hold no record that has yet to change them.
    pub(super) fn sweep_if_due(&mut self, now: Now, outcome: &mut Outcome<GroupRecord>) {
        if now.moment < self.sweep.due || !outcome.records.is_empty() {
            return;
        }
        let start_at = |groups: &Self, from: Bound<&GroupId>| Some((groups.first_group(from)?.clone(), None));
        let mut cursor = self.sweep.cursor.take().or_else(|| start_at(self, Bound::Unbounded));
        let mut visits = 0;
        while let Some((group_id, from)) = cursor.take_if(|_| visits < STEP_VISITS && !outcome.is_full()) {
            visits += 1;
            cursor = match self.sweep_group(&group_id, from.as_ref(), &mut visits, now, outcome) {
                Some(stopped_at) => Some((group_id, Some(stopped_at))),
                None => start_at(self, Bound::Excluded(&group_id)),
            };
        }
        match cursor {
            Some(_) => self.sweep = Sweep { due: now.moment + STEP_PAUSE, cursor },
            None => self.schedule_sweep(now),
        }
    }

    /// Gives the place to go on from, if the step ends within this group.
    fn sweep_group(
        &mut self,
        group_id: &GroupId,
        from: Option<&Place>,
        visits: &mut usize,
        now: Now,
        outcome: &mut Outcome<GroupRecord>,
    ) -> Option<Place> {
        let (need, records_before) = (self.need_of(group_id), outcome.records.len());
        let emptied_ms = match need {
            Need::Unknown => return None,
            Need::Subscribed => None,
            Need::Over { since_ms } => since_ms,
        };
        // They are costly to read, and most groups have no offset that is old enough for them to matter.
        let subscriptions = LazyCell::new(|| self.subscriptions_of(group_id));
        for (topic, partition, slot) in self.offsets.slots_from(group_id, from) {
            if *visits >= STEP_VISITS || outcome.is_full() {
                return Some((topic.clone(), partition));
            }
            *visits += 1;
            if slot.is_stable()
                && slot.committed.as_ref().is_some_and(|committed| self.has_expired(committed, emptied_ms, now))
                && subscriptions.as_ref().is_ok_and(|subscriptions| !subscriptions.include(topic))
            {
                outcome.record(tombstone(group_id, topic, partition));
            }
        }
        let expired = outcome.records.len() - records_before;
        if matches!(need, Need::Over { .. }) && self.offsets.slots_from(group_id, None).nth(expired).is_none() {
            self.erase_unused(group_id, now, outcome);
        }
        None
    }

    fn has_expired(&self, committed: &CommittedOffset, emptied_ms: Option<i64>, now: Now) -> bool {
        let used_ms = committed.committed_at_ms.max(emptied_ms.unwrap_or(i64::MIN));
        let retention_ms = self.config.offsets_retention.as_millis() as i64;
        now.wall_ms >= committed.expires_at_ms.unwrap_or(used_ms.saturating_add(retention_ms))
    }
}
