//! A classic group's members in a consumer group's terms, and back. Either way each keeps its partitions.

use super::embedded::{self, PROTOCOL_TYPE};
use super::group::{ConsumerGroup, Step};
use super::record::{ConsumerRecord, Epoch, GroupEpoch, Holdings, Partitions, Progress, Stage, TargetEpoch};
use crate::cluster::Image;
use crate::coordinator::group::classic::ClassicGroup;
use crate::coordinator::group::ids::Generation;
use crate::coordinator::group::limits::MEMBERS_MAX_BYTES;
use crate::coordinator::group::record::{StoredGroup, StoredMember};
use crate::runtime::clock::Now;
use crate::wire::{ErrorCode, Refusal};

impl ConsumerGroup {
    /// Takes a classic group's members into this new group.
    ///
    /// A partition that is left out would get a second owner. So one that the coordinator does not know is refused
    /// with COORDINATOR_LOAD_IN_PROGRESS, unless `latest`, the metadata as the controller has it, shows it to be gone.
    pub fn adopt(&mut self, classic: &ClassicGroup, latest: Option<&Image>, step: &mut Step) -> Result<(), Refusal> {
        check_upgrade(classic, step)?;
        let image = latest.unwrap_or(step.image);
        let epoch = Epoch(classic.generation().0);
        for (id, profile, assignment) in classic.roster() {
            let (profile, owned) = embedded::read_member(profile, image)
                .ok_or_else(|| no_upgrade("a member's subscription is malformed; stop its members first"))?;
            let target = embedded::read_assignment(assignment.clone(), classic.protocol(), image).ok_or_else(|| {
                no_upgrade("its assignor writes data of its own; switch to range or cooperative-sticky, or stop its members first")
            })?;
            if latest.is_none() && (owned.has_unknown || target.has_unknown) {
                let message = "the group reads partitions that its coordinator has not heard of yet; try again";
                return Err(Refusal::new(ErrorCode::CoordinatorLoadInProgress, message));
            }
            let (owned, target) = (owned.known, target.known);
            let since_now = |partitions: &Partitions| partitions.iter().map(|it| (*it, epoch)).collect::<Holdings>();
            // In the midst of a rebalance, a cooperative member reads on in partitions that no assignment lists.
            let revoking = since_now(&(&owned - &target));
            let stage = if revoking.is_empty() { Stage::Stable } else { Stage::Revoking };
            let progress =
                Progress { epoch: Some(epoch), previous_epoch: epoch, stage, assigned: since_now(&target), revoking };
            self.write(ConsumerRecord::Member(id.clone(), Some(profile)), step);
            self.write(ConsumerRecord::Target(id.clone(), Some(target)), step);
            self.write(ConsumerRecord::Progress(id.clone(), Some(progress)), step);
        }
        let epoch = epoch.max(Epoch::FIRST);
        self.write(ConsumerRecord::Epoch(Some(GroupEpoch { epoch, topics_hash: 0 })), step);
        self.write(ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch, assigned_at_ms: None })), step);
        self.resume(step);
        Ok(())
    }

    /// The classic group that this one should become, now that only classic members are left.
    ///
    /// That has one generation, so it waits until they are in one epoch: any in another would lose its partitions.
    /// It has no leader, which makes it rebalance.
    pub fn downgraded(&self, step: &Step) -> Option<StoredGroup> {
        if !self.members.are_all_classic()
            || !step.config.consumer.migration.may_downgrade
            || self.members.len() > step.config.max_size
            || self.members.size_bytes() > MEMBERS_MAX_BYTES
        {
            return None;
        }
        let (first_id, first) = self.members.iter().next()?;
        let epoch = self.members.progress(first_id).epoch?;
        if self.members.iter().any(|(id, _)| self.members.progress(id).epoch != Some(epoch)) {
            return None;
        }
        // The classic group must name all that they hold, for it may be upgraded again before it has rebalanced.
        let mut held = self.members.iter().flat_map(|(id, _)| self.members.progress(id).held());
        if held.any(|(topic, _)| step.image.topic_by_id(*topic).is_none()) {
            return None;
        }
        let protocol = first.classic.as_ref()?.protocols.iter().find(|it| self.members.all_classic_offer(it))?;
        let members = self.members.iter().map(|(id, profile)| {
            let terms = profile.classic.as_ref()?;
            Some(StoredMember {
                id: id.clone(),
                instance_id: profile.instance_id.clone(),
                client_id: profile.client_id.to_string(),
                client_host: profile.client_host.to_string(),
                rebalance_timeout: profile.rebalance_timeout,
                session_timeout: terms.session_timeout,
                subscription: terms.protocols.iter().find(|own| own.name == protocol.name)?.metadata.clone(),
                assignment: embedded::write_assignment(&self.members.progress(id).assigned, terms, step.image),
            })
        });
        Some(StoredGroup {
            generation: Generation(epoch.0),
            protocol: Some(protocol.name.clone()),
            members: members.collect::<Option<_>>()?,
            ..Self::vacated(step.now)
        })
    }

    /// The classic group that takes the place of one without members.
    pub fn vacated(now: Now) -> StoredGroup {
        StoredGroup {
            protocol_type: Some(PROTOCOL_TYPE.into()),
            generation: Generation::default(),
            protocol: None,
            leader: None,
            state_changed_at_ms: now.wall_ms,
            members: Vec::new(),
        }
    }
}

fn check_upgrade(classic: &ClassicGroup, step: &Step) -> Result<(), Refusal> {
    let cause = if !step.config.consumer.migration.may_upgrade {
        "group.consumer.migration.policy forbids upgrades; change it, or stop the group's members first"
    } else if classic.protocol_type() != Some(PROTOCOL_TYPE) {
        "its members are not consumers; use another group.id"
    } else if classic.roster().len() > step.config.consumer.max_size {
        "it has more members than group.consumer.max.size; raise that"
    } else {
        return Ok(());
    };
    Err(no_upgrade(cause))
}

fn no_upgrade(cause: &str) -> Refusal {
    Refusal::new(ErrorCode::GroupIdNotFound, format!("the group is a classic one, and cannot be upgraded: {cause}"))
}
