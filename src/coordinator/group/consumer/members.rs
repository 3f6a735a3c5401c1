//! A group's members, with the indexes that spare a heartbeat from walking through them all.
//!
//! A compacted log gives a member's three records in any order, and may show a partition's new holder before the old
//! one has let go. So the three tables are independent, and the indexes count rather than point.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::pattern::Matcher;
use super::record::{ConsumerProfile, Epoch, Partitions, Progress, Stage, Subscription, TopicPartition};
use crate::cluster::Requester;
use crate::config::Assignor;
use crate::coordinator::group::classic::Protocol;
use crate::coordinator::group::ids::{InstanceId, MemberId, identify};
use crate::wire::ErrorCode;

/// What a text takes in memory or in a response, beside its letters.
const TEXT_OVERHEAD_BYTES: usize = 32;

#[derive(Default)]
pub struct Members {
    profiles: BTreeMap<MemberId, ConsumerProfile>,
    progress: BTreeMap<MemberId, Progress>,
    targets: BTreeMap<MemberId, Partitions>,
    /// The partitions of all targets.
    target_count: usize,
    by_instance: BTreeMap<InstanceId, MemberId>,
    by_subscription: BTreeMap<Subscription, BTreeSet<MemberId>>,
    /// One for each subscription that has a pattern.
    pub matchers: BTreeMap<Subscription, Matcher>,
    holders: Tally<TopicPartition>,
    /// The members that have all that their epoch gives them.
    settled: Tally<Epoch>,
    assignor_votes: Tally<&'static str>,
    classic_offers: Tally<String>,
    classic_count: usize,
    size_bytes: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.profiles.len()
    }

    pub fn is_empty(&self) -> bool {
        self.profiles.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&MemberId, &ConsumerProfile)> {
        self.profiles.iter()
    }

    pub fn profile(&self, id: &MemberId) -> Option<&ConsumerProfile> {
        self.profiles.get(id)
    }

    /// One that has only just joined has no epoch, and holds nothing.
    pub fn progress(&self, id: &MemberId) -> &Progress {
        static NONE: std::sync::LazyLock<Progress> = std::sync::LazyLock::new(Progress::default);
        self.progress.get(id).unwrap_or(&NONE)
    }

    pub fn target(&self, id: &MemberId) -> &Partitions {
        static NONE: Partitions = Partitions::new();
        self.targets.get(id).unwrap_or(&NONE)
    }

    pub fn by_subscription(&self) -> &BTreeMap<Subscription, BTreeSet<MemberId>> {
        &self.by_subscription
    }

    pub fn holder_of(&self, instance_id: &InstanceId) -> Option<&MemberId> {
        self.by_instance.get(instance_id)
    }

    pub fn identify(&self, id: Option<&MemberId>, instance_id: Option<&InstanceId>) -> Result<MemberId, ErrorCode> {
        identify(id, instance_id.map(|name| self.holder_of(name)), |id| self.profiles.contains_key(id))
    }

    pub fn is_held_by_another(&self, partition: &TopicPartition, own: &Progress) -> bool {
        self.holders.count(partition) > usize::from(own.held_since(partition).is_some())
    }

    /// The one that most members ask for. The broker's order breaks a tie.
    pub fn elect_assignor(&self, offered: &[Assignor]) -> Assignor {
        let votes = |assignor: &Assignor| self.assignor_votes.count(&assignor.name());
        offered.iter().rev().copied().max_by_key(votes).unwrap_or(Assignor::Uniform)
    }

    pub fn count_settled_in(&self, epoch: Epoch) -> usize {
        self.settled.count(&epoch)
    }

    pub fn are_all_classic(&self) -> bool {
        self.classic_count == self.len()
    }

    pub fn all_classic_offer(&self, protocol: &Protocol) -> bool {
        self.classic_offers.count(&protocol.name) == self.classic_count
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// What the members would take with this one among them, in place of the one it replaces.
    pub fn size_bytes_with(&self, id: &MemberId, profile: &ConsumerProfile, replaced: Option<&MemberId>) -> usize {
        let freed_bytes = replaced.and_then(|id| Some(size_bytes(id, self.profile(id)?))).unwrap_or(0);
        self.size_bytes - freed_bytes + size_bytes(id, profile)
    }

    pub fn set_profile(&mut self, id: MemberId, profile: Option<ConsumerProfile>) {
        let before = self.profiles.remove(&id);
        if let Some(before) = &before {
            self.unindex(&id, before);
        }
        if let Some(mut profile) = profile {
            self.index(&id, &mut profile);
            self.profiles.insert(id, profile);
        }
        // Only now, so that a member that keeps its pattern keeps what the pattern has matched.
        if let Some(ConsumerProfile { subscription, .. }) = before
            && self.by_subscription.get(&subscription).is_some_and(BTreeSet::is_empty)
        {
            self.by_subscription.remove(&subscription);
            self.matchers.remove(&subscription);
        }
    }

    /// The member's pattern is next tried with this requester's rights.
    pub fn note_viewer(&mut self, id: &MemberId, requester: &Requester) {
        let subscription = self.profiles.get(id).map(|profile| &profile.subscription).filter(|it| it.pattern.is_some());
        if let Some(matcher) = subscription.and_then(|subscription| self.matchers.get_mut(subscription)) {
            matcher.viewer = Some(requester.clone());
        }
    }

    pub fn target_count(&self) -> usize {
        self.target_count
    }

    pub fn set_target(&mut self, id: MemberId, target: Option<Partitions>) {
        self.target_count -= self.targets.remove(&id).map_or(0, |before| before.len());
        if let Some(target) = target {
            self.target_count += target.len();
            self.targets.insert(id, target);
        }
    }

    pub fn set_progress(&mut self, id: MemberId, progress: Option<Progress>) {
        let settled_in = |progress: &Progress| progress.epoch.filter(|_| progress.stage == Stage::Stable);
        if let Some(before) = self.progress.remove(&id) {
            settled_in(&before).into_iter().for_each(|epoch| self.settled.subtract(epoch));
            before.held().for_each(|held| self.holders.subtract(*held));
        }
        if let Some(progress) = progress {
            settled_in(&progress).into_iter().for_each(|epoch| self.settled.add(epoch));
            progress.held().for_each(|held| self.holders.add(*held));
            self.progress.insert(id, progress);
        }
    }

    fn index(&mut self, id: &MemberId, profile: &mut ConsumerProfile) {
        let alike = self.by_subscription.entry(profile.subscription.clone());
        profile.subscription = alike.key().clone();
        alike.or_default().insert(id.clone());
        if let Some(pattern) = &profile.subscription.pattern {
            self.matchers.entry(profile.subscription.clone()).or_insert_with(|| Matcher::new(pattern.clone()));
        }
        if let Some(instance_id) = &profile.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        profile.assignor.into_iter().for_each(|assignor| self.assignor_votes.add(assignor.name()));
        offered_names(profile).into_iter().for_each(|name| self.classic_offers.add(name));
        self.classic_count += usize::from(profile.classic.is_some());
        self.size_bytes += size_bytes(id, profile);
    }

    fn unindex(&mut self, id: &MemberId, profile: &ConsumerProfile) {
        if let Some(alike) = self.by_subscription.get_mut(&profile.subscription) {
            alike.remove(id);
        }
        if let Some(instance_id) = profile.instance_id.as_ref().filter(|name| self.holder_of(name) == Some(id)) {
            self.by_instance.remove(instance_id);
        }
        profile.assignor.into_iter().for_each(|assignor| self.assignor_votes.subtract(assignor.name()));
        offered_names(profile).into_iter().for_each(|name| self.classic_offers.subtract(name));
        self.classic_count -= usize::from(profile.classic.is_some());
        self.size_bytes -= size_bytes(id, profile);
    }
}

fn protocols(profile: &ConsumerProfile) -> impl Iterator<Item = &Protocol> {
    profile.classic.iter().flat_map(|terms| terms.protocols.iter())
}

fn offered_names(profile: &ConsumerProfile) -> BTreeSet<String> {
    protocols(profile).map(|protocol| protocol.name.clone()).collect()
}

fn size_bytes(id: &MemberId, profile: &ConsumerProfile) -> usize {
    let Subscription { names, pattern } = &profile.subscription;
    let optional = [profile.instance_id.as_ref().map(InstanceId::as_str), profile.rack.as_deref(), pattern.as_deref()];
    let texts =
        [id.as_str(), &profile.client_id, &profile.client_host].into_iter().chain(optional.into_iter().flatten());
    let lengths = texts.chain(names.iter().map(|name| name.as_str())).map(str::len);
    let lengths = lengths.chain(protocols(profile).map(|protocol| protocol.name.len() + protocol.metadata.len()));
    lengths.map(|length| length + TEXT_OVERHEAD_BYTES).sum()
}

/// A count for each key. It holds no zero.
struct Tally<K>(BTreeMap<K, usize>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Tally<K> {
    fn count(&self, key: &K) -> usize {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn add(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }

    fn subtract(&mut self, key: K) {
        if let Entry::Occupied(mut count) = self.0.entry(key) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}
