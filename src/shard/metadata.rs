//! The first shard follows the committed metadata log, and turns it into the image that every shard reads.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::machine::{Reader, log_read};
use super::{Shard, ShardError};
use crate::cluster::{Change, Image, Leadership, MetadataRecord};
use crate::storage::{Read, Records, StorageError};
use crate::wire::{self, Offset, PartitionIndex, ReplicaId, TopicId};

/// What a stretch of the metadata log changed.
#[derive(Default)]
pub struct Changes {
    /// Topics with new partitions, and the first of those.
    pub(super) grown: Vec<(TopicId, PartitionIndex)>,
    pub(super) removed_topics: BTreeSet<TopicId>,
    pub(super) removed_replicas: Vec<ReplicaId>,
}

pub type Announcement = (TopicId, PartitionIndex, Leadership);

/// What a shard asks its driver to pass on, in order.
pub enum Message {
    /// For [`Shard::place`] on every shard.
    Place(Arc<Image>, Arc<Changes>),
    /// For [`Shard::handle_announcements`] on the first shard.
    Announce(Vec<Announcement>),
    /// For requests to read. It reflects the metadata log up to the offset.
    Publish(Arc<Image>, Offset),
}

pub(super) struct Follower {
    image: Image,
    next: Offset,
    changes: Changes,
    is_reading: bool,
    is_unpublished: bool,
}

impl Follower {
    pub fn new(image: Image, log_start: Offset) -> Self {
        Self { image, next: log_start, changes: Changes::default(), is_reading: false, is_unpublished: false }
    }

    fn apply(&mut self, record: &MetadataRecord) {
        self.is_unpublished = true;
        match self.image.apply(record) {
            Change::None => {}
            Change::PartitionsAdded { topic, from } => self.changes.grown.push((topic.id, from)),
            Change::TopicRemoved { id, replicas, .. } => {
                self.changes.removed_topics.insert(id);
                self.changes.removed_replicas.extend(replicas.iter().map(|(_, replica)| replica.id));
            }
        }
    }

    fn publish(&mut self, messages: &mut VecDeque<Message>) {
        let (image, changes) = (Arc::new(self.image.clone()), std::mem::take(&mut self.changes));
        if !(changes.grown.is_empty() && changes.removed_topics.is_empty()) {
            messages.push_back(Message::Place(Arc::clone(&image), Arc::new(changes)));
        }
        messages.push_back(Message::Publish(image, self.next));
        self.is_unpublished = false;
    }
}

impl Shard {
    /// The end of the committed metadata log, on the shard that has it.
    pub fn metadata_end(&self) -> Option<Offset> {
        self.replicas
            .leader(ReplicaId::FOUNDING, None)
            .ok()
            .map(|_| self.store.log(ReplicaId::FOUNDING).high_watermark())
    }

    pub fn handle_announcements(&mut self, announcements: Vec<Announcement>) {
        let Some(follower) = &mut self.follower else { return };
        for (topic, partition, leadership) in announcements {
            follower.image.announce(topic, partition, leadership);
        }
        follower.is_unpublished = true;
    }

    pub(super) fn follower_has_work(&self) -> bool {
        let Some((follower, end)) = self.follower.as_ref().and_then(|follower| Some((follower, self.metadata_end()?)))
        else {
            return false;
        };
        !follower.is_reading && (follower.next < end || follower.is_unpublished)
    }

    /// Publishes only at the log's end, so that a restart never acts on a topic that was deleted later.
    pub(super) fn advance_follower(&mut self) -> Result<(), ShardError> {
        let (has_work, end) = (self.follower_has_work(), self.metadata_end());
        let Some(follower) = self.follower.as_mut().filter(|_| has_work) else { return Ok(()) };
        if Some(follower.next) == end {
            follower.publish(&mut self.messages);
            return Ok(());
        }
        follower.is_reading = true;
        match self.store.read(ReplicaId::FOUNDING, log_read(follower.next)) {
            Read::Done(records) => return self.resume_follower(Ok(records)),
            Read::Pending(id) => self.await_lookup(id, Reader::Follower),
        }
        Ok(())
    }

    pub(super) fn resume_follower(&mut self, read: Result<Records, StorageError>) -> Result<(), ShardError> {
        let Some(follower) = &self.follower else { return Ok(()) };
        let batches = self.batches_to_replay(ReplicaId::FOUNDING, follower.next, read)?;
        let records = wire::read_records(batches).map_err(|error| self.unreadable_log(ReplicaId::FOUNDING, &error))?;
        let decode = |record: &wire::Record| {
            MetadataRecord::decode(record.key.as_deref().unwrap_or_default(), record.value.as_deref())
        };
        let decoded: Result<Vec<_>, _> = records.iter().map(decode).collect();
        let decoded = decoded.map_err(|error| self.unreadable_log(ReplicaId::FOUNDING, &error))?;
        let Some(follower) = &mut self.follower else { return Ok(()) };
        decoded.iter().for_each(|record| follower.apply(record));
        follower.next = records.last().map_or(follower.next, |last| last.offset + 1);
        follower.is_reading = false;
        Ok(())
    }
}
