//! A group's members, with the running totals that spare a join from walking through them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;

use super::messages::{Profile, Protocol};
use crate::coordinator::group::ids::{InstanceId, MemberId, identify};
use crate::wire::ErrorCode;

pub struct Member {
    pub profile: Profile,
    pub assignment: Bytes,
    /// Its first join has not been answered yet.
    pub is_new: bool,
}

impl Member {
    pub fn metadata(&self, protocol: Option<&str>) -> Option<&Bytes> {
        let offered = self.profile.protocols.iter().find(|offered| Some(offered.name.as_str()) == protocol)?;
        Some(&offered.metadata)
    }
}

#[derive(Default)]
pub struct Members {
    by_id: BTreeMap<MemberId, Member>,
    by_instance: BTreeMap<InstanceId, MemberId>,
    /// How many members offer each protocol.
    offers: BTreeMap<String, usize>,
    size_bytes: usize,
    assigned_bytes: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: &MemberId) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&MemberId, &Member)> {
        self.by_id.iter()
    }

    pub fn ids(&self) -> impl Iterator<Item = &MemberId> {
        self.by_id.keys()
    }

    pub fn holder_of(&self, instance_id: &InstanceId) -> Option<&MemberId> {
        self.by_instance.get(instance_id)
    }

    pub fn identify(&self, id: Option<&MemberId>, instance_id: Option<&InstanceId>) -> Result<MemberId, ErrorCode> {
        identify(id, instance_id.map(|name| self.holder_of(name)), |id| self.by_id.contains_key(id))
    }

    pub fn insert(&mut self, id: MemberId, member: Member) {
        self.remove(&id);
        if let Some(instance_id) = &member.profile.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        for name in distinct_names(&member.profile.protocols) {
            *self.offers.entry(name.to_owned()).or_default() += 1;
        }
        self.size_bytes += size_bytes(&id, &member.profile);
        self.assigned_bytes += member.assignment.len();
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &MemberId) -> Option<Member> {
        let member = self.by_id.remove(id)?;
        if let Some(instance_id) = &member.profile.instance_id {
            self.by_instance.remove(instance_id);
        }
        for name in distinct_names(&member.profile.protocols) {
            match self.offers.get_mut(name) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.offers.remove(name)),
            }
        }
        self.size_bytes -= size_bytes(id, &member.profile);
        self.assigned_bytes -= member.assignment.len();
        Some(member)
    }

    /// A member with no entry is assigned nothing.
    pub fn assign(&mut self, mut assignments: BTreeMap<MemberId, Bytes>) {
        for (id, member) in &mut self.by_id {
            member.assignment = assignments.remove(id).unwrap_or_default();
        }
        self.assigned_bytes = self.by_id.values().map(|member| member.assignment.len()).sum();
    }

    /// Makes every member an old one, with nothing assigned.
    pub fn begin_generation(&mut self) {
        for member in self.by_id.values_mut() {
            member.is_new = false;
            member.assignment = Bytes::new();
        }
        self.assigned_bytes = 0;
    }

    /// Of their ids and profiles.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn assigned_bytes(&self) -> usize {
        self.assigned_bytes
    }

    /// What the members would take with this one among them, in place of the one it replaces.
    pub fn size_bytes_with(&self, id: &MemberId, profile: &Profile, replaced: Option<&MemberId>) -> usize {
        let freed_bytes = replaced.and_then(|id| Some(size_bytes(id, &self.get(id)?.profile))).unwrap_or(0);
        self.size_bytes - freed_bytes + size_bytes(id, profile)
    }

    /// The longest that any member allows itself.
    pub fn rebalance_timeout(&self) -> Duration {
        self.by_id.values().map(|member| member.profile.rebalance_timeout).max().unwrap_or_default()
    }

    pub fn all_offer(&self, protocol: &Protocol) -> bool {
        self.offers.get(&protocol.name).copied().unwrap_or(0) == self.len()
    }

    /// Each member votes for the first of its protocols that all offer. The leader's order breaks a tie.
    pub fn elect_protocol(&self, leader: &MemberId) -> Option<String> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.by_id.values() {
            if let Some(choice) = member.profile.protocols.iter().find(|protocol| self.all_offer(protocol)) {
                *votes.entry(&choice.name).or_default() += 1;
            }
        }
        let names = self.get(leader)?.profile.protocols.iter().map(|protocol| protocol.name.as_str());
        names.min_by_key(|name| Reverse(votes.get(name))).map(str::to_owned)
    }
}

fn distinct_names(protocols: &[Protocol]) -> BTreeSet<&str> {
    protocols.iter().map(|protocol| protocol.name.as_str()).collect()
}

fn size_bytes(id: &MemberId, profile: &Profile) -> usize {
    let protocols_bytes = profile.protocols.iter().map(|protocol| size_of::<Protocol>() + protocol.metadata.len());
    id.as_str().len() + profile.texts().map(str::len).sum::<usize>() + protocols_bytes.sum::<usize>()
}
