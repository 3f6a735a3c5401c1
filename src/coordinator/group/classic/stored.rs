//! A group into its record and back. Only Stable and Empty are stored: a rebalance that is cut short starts over.

use super::group::{ClassicGroup, State, Step};
use super::members::Member;
use super::messages::{Profile, Protocol};
use crate::coordinator::group::ids::GroupId;
use crate::coordinator::group::record::{GroupRecord, StoredGroup, StoredMember};
use crate::wire::insight::CauseKind;

impl ClassicGroup {
    /// The group has no timers until it is resumed.
    pub fn restore(id: GroupId, stored: StoredGroup) -> Self {
        let mut group = Self::new(id);
        group.mark_stored();
        group.state = if stored.members.is_empty() { State::Empty } else { State::Stable };
        group.state_changed_at_ms = stored.state_changed_at_ms;
        group.generation = stored.generation;
        for member in stored.members {
            let protocol =
                Protocol { name: stored.protocol.clone().unwrap_or_default(), metadata: member.subscription };
            let profile = Profile {
                instance_id: member.instance_id,
                client_id: member.client_id,
                client_host: member.client_host,
                session_timeout: member.session_timeout,
                rebalance_timeout: member.rebalance_timeout,
                protocols: vec![protocol],
            };
            group.members.insert(member.id, Member { profile, assignment: member.assignment, is_new: false });
        }
        group.protocol_type = stored.protocol_type;
        group.protocol = stored.protocol;
        group.leader = stored.leader;
        group
    }

    /// Gives each member a whole session in which to find this coordinator.
    pub fn resume(&mut self, step: &mut Step) {
        for id in self.members.ids().cloned().collect::<Vec<_>>() {
            self.extend_session(&id, step);
        }
        self.find_leader(step);
        if self.members.len() > step.config.max_size {
            self.note(CauseKind::LimitReached, None, step);
            self.rebalance("it has more members than group.max.size", step);
        }
    }

    pub(super) fn store(&mut self, step: &mut Step) {
        self.mark_stored();
        let members = self.members.iter().map(|(id, member)| StoredMember {
            id: id.clone(),
            instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            rebalance_timeout: member.profile.rebalance_timeout,
            session_timeout: member.profile.session_timeout,
            subscription: member.metadata(self.protocol.as_deref()).cloned().unwrap_or_default(),
            assignment: member.assignment.clone(),
        });
        let stored = StoredGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_changed_at_ms: self.state_changed_at_ms,
            members: members.collect(),
        };
        step.outcome.record(GroupRecord::ClassicGroup(self.id.clone(), Some(stored)));
    }
}
