//! Listing, describing and deleting groups.

use super::classic::{ClassicGroup, Description, State};
use super::groups::Groups;
use super::ids::GroupId;
use super::record::GroupRecord;
use crate::coordinator::Outcome;
use crate::runtime::reply::Reply;
use crate::wire::ErrorCode;

const CLASSIC: &str = "classic";

/// Which groups to list.
#[derive(Clone, Debug)]
pub struct ListFilter {
    classic_states: Vec<State>,
}

impl ListFilter {
    /// Names match in any case, an unknown one matches nothing, and an empty list matches everything.
    pub fn new(states: &[&str], types: &[&str]) -> Self {
        let allows = |names: &[&str], wanted: &str| {
            names.is_empty() || names.iter().any(|name| name.trim().eq_ignore_ascii_case(wanted))
        };
        let is_wanted = |state: &State| allows(types, CLASSIC) && allows(states, state.name());
        Self { classic_states: State::ALL.into_iter().filter(is_wanted).collect() }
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
        listings.collect()
    }

    /// `None` if there is no classic group with this id.
    pub fn describe(&self, group_id: &GroupId) -> Option<Description> {
        self.classic.get(group_id).map(ClassicGroup::describe)
    }

    /// Deletes an Empty group, with its offsets.
    pub fn delete(&mut self, group_id: &GroupId, reply: Reply<Result<(), ErrorCode>>) -> Outcome<GroupRecord> {
        match self.classic.get(group_id).map(ClassicGroup::state) {
            None => Outcome::answer(reply, Err(ErrorCode::GroupIdNotFound)),
            Some(State::Empty) => {
                let mut outcome = Outcome::answer(reply, Ok(()));
                outcome.records.extend(self.offsets.tombstones_of(group_id));
                outcome.divide();
                outcome.record(GroupRecord::ClassicGroup(group_id.clone(), None));
                outcome
            }
            Some(_) => Outcome::answer(reply, Err(ErrorCode::NonEmptyGroup)),
        }
    }
}
