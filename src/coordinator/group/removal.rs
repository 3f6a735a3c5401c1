//! Deleting offsets: on request, and with their topic.

use std::collections::BTreeSet;

use super::commits::PartitionCodes;
use super::groups::Groups;
use super::ids::{GroupId, TopicName};
use super::membership::check_named;
use super::offsets::{Slot, tombstone};
use super::record::GroupRecord;
use crate::cluster::Image;
use crate::coordinator::Outcome;
use crate::runtime::reply::Reply;
use crate::wire::{ErrorCode, PartitionIndex, TopicId};

/// A topic as an offset names it. The format for a commit with its own retention has no id.
pub type NamedTopic = (TopicName, Option<TopicId>);

impl Groups {
    /// Spares the topics that the group's members subscribe to.
    pub fn delete_offsets(
        &mut self,
        group_id: &GroupId,
        partitions: Vec<(TopicName, PartitionIndex)>,
        reply: Reply<PartitionCodes>,
    ) -> Outcome<GroupRecord> {
        let subscriptions = match check_named(group_id).and_then(|()| self.subscriptions_of(group_id)) {
            Ok(subscriptions) => subscriptions,
            Err(code) => return Outcome::answer(reply, Err(code)),
        };
        let code =
            |topic| if subscriptions.include(topic) { ErrorCode::GroupSubscribedToTopic } else { ErrorCode::None };
        let mut outcome = Outcome::answer(reply, Ok(partitions.iter().map(|(topic, _)| code(topic)).collect()));
        for (topic, partition) in BTreeSet::from_iter(partitions) {
            if !subscriptions.include(&topic) && self.offsets.get(group_id, &topic, partition).is_some() {
                outcome.record(tombstone(group_id, &topic, partition));
            }
        }
        outcome.divide();
        outcome
    }

    /// Deletes every group's offsets for topics that are known to be gone.
    pub fn forget_topics(&self, gone: &BTreeSet<NamedTopic>) -> Outcome<GroupRecord> {
        let mut outcome = Outcome::default();
        for (name, id) in gone {
            // A tombstone takes what is staged too, so it must not be written over an offset for the topic's namesake.
            let is_gone = |slot: &Slot| slot.newest().is_some_and(|newest| newest.topic_id == *id);
            for (group_id, slots) in self.offsets.readers_of(name) {
                let gone = slots.iter().filter(|(_, slot)| is_gone(slot));
                outcome.records.extend(gone.map(|(partition, _)| tombstone(group_id, name, *partition)));
            }
        }
        outcome.divide();
        outcome
    }

    /// Only a topic that it sees go is known to be gone. One that it has never seen may be newer than its metadata.
    pub(super) fn forget_topics_removed_in(&self, image: &Image) -> Outcome<GroupRecord> {
        let removed = self.image.iter().flat_map(|before| image.topics_removed_since(before));
        self.forget_topics(&removed.flat_map(|(name, id)| [(name.into(), Some(id)), (name.into(), None)]).collect())
    }
}
