//! Listing, describing and deleting groups.

use super::classic::{ClassicGroup, Description, State};
use super::consumer::{ConsumerDescription, ConsumerGroup, ConsumerState};
use super::groups::Groups;
use super::ids::GroupId;
use super::record::GroupRecord;
use crate::coordinator::Outcome;
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;
use crate::wire::insight::{GroupInsight, GroupQuestion};

const CLASSIC: &str = "classic";
/// Both the type of a consumer group and its protocol type.
const CONSUMER: &str = "consumer";

/// Which groups to list.
#[derive(Clone, Debug)]
pub struct ListFilter {
    classic_states: Vec<State>,
    consumer_states: Vec<ConsumerState>,
}

impl ListFilter {
    /// Names match in any case, an unknown one matches nothing, and an empty list matches everything.
    pub fn new(states: &[&str], types: &[&str]) -> Self {
        let allows = |names: &[&str], wanted: &str| {
            names.is_empty() || names.iter().any(|name| name.trim().eq_ignore_ascii_case(wanted))
        };
        let is_wanted = |group_type, state| allows(types, group_type) && allows(states, state);
        Self {
            classic_states: State::ALL.into_iter().filter(|state| is_wanted(CLASSIC, state.name())).collect(),
            consumer_states: ConsumerState::ALL.into_iter().filter(|state| is_wanted(CONSUMER, state.name())).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub group_id: GroupId,
    pub protocol_type: Option<String>,
    pub state: &'static str,
    pub group_type: &'static str,
}

impl Groups {
    pub fn list(&self, filter: &ListFilter) -> Vec<Listing> {
        let wanted = self.classic.iter().filter(|(_, group)| filter.classic_states.contains(&group.state()));
        let listings = wanted.map(|(group_id, group)| Listing {
            group_id: group_id.clone(),
            protocol_type: group.protocol_type().map(str::to_owned),
            state: group.state().name(),
            group_type: CLASSIC,
        });
        let consumers = self.consumer.iter().map(|(group_id, group)| (group_id, group.state()));
        let consumers = consumers.filter(|(_, state)| filter.consumer_states.contains(state));
        let consumers = consumers.map(|(group_id, state)| Listing {
            group_id: group_id.clone(),
            protocol_type: Some(CONSUMER.into()),
            state: state.name(),
            group_type: CONSUMER,
        });
        listings.chain(consumers).collect()
    }

    /// `None` if there is no classic group with this id.
    pub fn describe(&self, group_id: &GroupId) -> Option<Description> {
        self.classic.get(group_id).map(ClassicGroup::describe)
    }

    /// `None` if there is no consumer group with this id.
    pub fn describe_consumer(&self, group_id: &GroupId) -> Option<ConsumerDescription> {
        self.consumer.get(group_id).map(|group| group.describe(&self.config))
    }

    pub fn inspect(&self, group_id: &GroupId, question: GroupQuestion, now: Now) -> GroupInsight {
        let paces = self.offsets.topics_of(group_id).map(|(topic, slots)| {
            let paces =
                slots.iter().filter_map(|(at, it)| Some((at.0, it.pace.at(it.committed.as_ref()?, now.wall_ms)?)));
            (topic.as_str().to_owned(), paces.collect())
        });
        let open = match self.consumer.get(group_id) {
            Some(group) => group.round.as_deref(),
            None => self.classic.get(group_id).and_then(|group| group.round.as_deref()),
        };
        let history = if question.wants_history { self.history.of(group_id, open) } else { Vec::new() };
        GroupInsight { paces: paces.collect(), gates: self.gates_of(group_id), history }
    }

    /// Deletes an Empty group, with its offsets.
    pub fn delete(
        &mut self,
        group_id: &GroupId,
        now: Now,
        reply: Reply<Result<(), ErrorCode>>,
    ) -> Outcome<GroupRecord> {
        let is_classic_empty = self.classic.get(group_id).map(|group| group.state() == State::Empty);
        match is_classic_empty.or(self.consumer.get(group_id).map(ConsumerGroup::is_empty)) {
            None => Outcome::answer(reply, Err(ErrorCode::GroupIdNotFound)),
            Some(false) => Outcome::answer(reply, Err(ErrorCode::NonEmptyGroup)),
            Some(true) => {
                let mut outcome = Outcome::answer(reply, Ok(()));
                outcome.records.extend(self.offsets.tombstones_of(group_id));
                outcome.divide();
                self.erase(group_id, now, &mut outcome);
                outcome
            }
        }
    }
}
