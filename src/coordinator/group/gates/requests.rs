//! Giving out what is no longer behind a gate, and what operators may ask about gates.

use std::collections::BTreeMap;

use super::Gatekeeper;
use super::rule::Standing;
use crate::cluster::Topic;
use crate::coordinator::Outcome;
use crate::coordinator::group::classic::State;
use crate::coordinator::group::groups::Groups;
use crate::coordinator::group::ids::GroupId;
use crate::coordinator::group::record::GroupRecord;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::insight::{CauseKind, Gate};
use crate::wire::{ErrorCode, PartitionIndex, TopicId};

const MAX_LISTED_GATES: usize = 10_000;
const REVIEWS_PER_STEP: usize = 64;

impl Groups {
    pub(in crate::coordinator::group) fn review_gates(&mut self, now: Now, outcome: &mut Outcome<GroupRecord>) {
        for _ in 0..REVIEWS_PER_STEP {
            let Some(group_id) = self.gates.reviews.pop_due(now.moment) else { return };
            let consumer = self.consumer.get(&group_id);
            let state = self.classic.get(&group_id).map(|group| group.state());
            if consumer.map_or(state.is_none_or(|state| state == State::Empty), |group| group.is_empty()) {
                self.gates.write(&group_id, self.gates.lifted_of(&group_id), &self.room, outcome);
            } else if consumer.map_or(state == Some(State::Stable), |group| group.has_current_target())
                && let Some(cause) = self.cause_to_assign_again(&group_id, now)
                && self
                    .change_consumer(&group_id, now, outcome, |group, step| group.assign_again(cause, step))
                    .is_none()
            {
                self.change_classic(&group_id, now, outcome, |group, step| group.assign_again(cause, step));
            }
            self.gates.schedule_review(&group_id, now.moment);
        }
    }

    fn cause_to_assign_again(&mut self, group_id: &GroupId, now: Now) -> Option<CauseKind> {
        let (gates, offsets, image, room) = (&mut self.gates, &self.offsets, self.image.as_deref(), &self.room);
        let keeper = Gatekeeper { group_id, gates, offsets, image, room, now };
        keeper.gates.of(group_id).iter().find_map(|(id, stored)| {
            let topic = image?.topic_by_id(TopicId(*id))?;
            if stored.unknown_from.is_some_and(|lowest| lowest < topic.partition_count()) {
                return Some(CauseKind::PartitionsChanged);
            }
            keeper.would_admit_any(topic, &stored.withheld).then_some(CauseKind::GateOpened)
        })
    }

    /// Those that are shut, on the topics that the group reads or has offsets on.
    pub(in crate::coordinator::group) fn gates_of(&self, group_id: &GroupId) -> Vec<Gate> {
        let Some(image) = self.image.as_deref().filter(|_| self.has_gates(group_id)) else { return Vec::new() };
        let stored = self.gates.of(group_id).keys().filter_map(|id| image.topic_by_id(TopicId(*id)));
        let committed = self.offsets.topics_of(group_id).filter_map(|(name, _)| image.topic(name.as_str()));
        let topics: BTreeMap<_, _> = stored.chain(committed).map(|topic| (&topic.name, topic)).collect();
        let standings = topics.into_values().filter_map(|topic| self.standing(group_id, topic));
        let gates = standings.flat_map(|standing| standing.children().filter_map(move |child| standing.gate(child)));
        gates.take(MAX_LISTED_GATES).collect()
    }

    /// Answers with those of the partitions whose gate was shut.
    pub fn lift(
        &mut self,
        group_id: &GroupId,
        topic: TopicId,
        mut partitions: Vec<i32>,
        reply: Reply<Result<Vec<i32>, ErrorCode>>,
    ) -> Outcome<GroupRecord> {
        if !self.has_gates(group_id) {
            return Outcome::answer(reply, Err(ErrorCode::GroupIdNotFound));
        }
        let known = self.image.as_ref().and_then(|image| image.topic_by_id(topic));
        let standing = known.and_then(|topic| self.standing(group_id, topic));
        partitions.retain(|index| standing.as_ref().is_some_and(|it| it.awaited(PartitionIndex(*index)).is_some()));
        if !self.room.fits_growth(super::GROUP_BYTES + partitions.len() * super::PARTITION_BYTES) {
            self.room.report_refusal(format_args!("the lifted gates of group {group_id:?}"));
            return Outcome::answer(reply, Err(ErrorCode::InvalidCommitOffsetSize));
        }
        let (mut gates, mut outcome) = (self.gates.of(group_id).clone(), Outcome::default());
        gates.entry(topic.0).or_default().lifted.extend(&partitions);
        self.gates.write(group_id, gates, &self.room, &mut outcome);
        if let Some(topic) = known.filter(|_| !partitions.is_empty()) {
            tracing::info!("{} gate(s) of group {group_id:?} on topic {:?} are lifted", partitions.len(), topic.name);
        }
        outcome.reply(reply, Ok(partitions));
        outcome
    }

    /// POLICY_VIOLATION if a group subscribes to the topic whose assignments must be left as they are.
    pub fn check_growth(&self, topic: &str) -> Result<(), ErrorCode> {
        let name = topic.into();
        let subscribes = |id| self.subscriptions_of(id).is_ok_and(|topics| topics.name(&name));
        let mut foreign = self.classic.iter().filter(|(_, group)| group.has_foreign_assignor());
        let Some((group_id, group)) = foreign.find(|(id, _)| subscribes(id)) else { return Ok(()) };
        let assignor = group.protocol().unwrap_or_default();
        tracing::warn!(
            "topic {topic:?} cannot grow and keep its order while group {group_id:?} assigns with {assignor:?}"
        );
        Err(ErrorCode::PolicyViolation)
    }

    fn has_gates(&self, group_id: &GroupId) -> bool {
        self.consumer.contains_key(group_id) || self.classic.get(group_id).is_some_and(|group| group.has_gates())
    }

    fn standing<'a>(&'a self, group_id: &'a GroupId, topic: &'a Topic) -> Option<Standing<'a>> {
        let stored = self.gates.of(group_id).get(&topic.id.0);
        Standing::of((group_id, stored), topic, self.image.as_deref()?, &self.offsets)
    }
}
