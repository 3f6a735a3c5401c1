//! Follows the committed metadata log, and turns it into the image that every shard reads.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::Agent;
use crate::cluster::{Image, METADATA_TOPIC, MetadataRecord, Restored, Restoring};
use crate::shard::receipt::Receipt;
use crate::shard::{Changes, Message, ShardError};
use crate::storage::Sharding;
use crate::wire::{self, Offset};

pub(super) struct Follower {
    pub image: Image,
    /// The image shows the records below this.
    pub next: Offset,
    /// The log's end when this node registered. It acts on nothing before it has read that far.
    pub registered_at: Option<Offset>,
    pub is_serving: bool,
    /// Why the log cannot be followed any further.
    pub failure: Option<ShardError>,
    changes: Changes,
    is_unpublished: bool,
    rebuild: Option<Box<Rebuild>>,
    /// The shards have been told what the records below this ask of them.
    placed: Offset,
    /// Removals that some shard has yet to make durable, each with an offset that its records do not lie below.
    removing: VecDeque<(Offset, Receipt)>,
    sharding: Sharding,
}

/// An image that is being built from a snapshot. The last one serves until it is whole.
struct Rebuild {
    restoring: Restoring,
    image: Image,
    changes: Changes,
    next: Offset,
}

impl Follower {
    pub fn new(image: Image, sharding: Sharding) -> Self {
        Self {
            image,
            next: Offset(0),
            registered_at: None,
            is_serving: false,
            failure: None,
            changes: Changes::default(),
            is_unpublished: false,
            rebuild: None,
            placed: Offset(0),
            removing: VecDeque::new(),
            sharding,
        }
    }

    pub fn edit(&mut self) -> &mut Image {
        self.is_unpublished = true;
        &mut self.image
    }

    /// The next record that it needs.
    pub fn cursor(&self) -> Offset {
        self.rebuild.as_ref().map_or(self.next, |rebuild| rebuild.next)
    }

    pub fn removed_below(&self) -> Offset {
        self.removing.front().map_or(self.placed, |(from, _)| *from)
    }

    fn apply(&mut self, batches: Bytes) -> Result<(), String> {
        for record in wire::read_records(batches).map_err(|refusal| refusal.message)? {
            let decoded = MetadataRecord::decode(record.key.as_deref().unwrap_or_default(), record.value.as_deref());
            self.take(decoded.map_err(|error| error.to_string())?, record.offset + 1);
        }
        Ok(())
    }

    fn take(&mut self, record: MetadataRecord, next: Offset) {
        let Some(mut rebuild) = self.rebuild.take() else {
            let change = self.edit().apply(&record);
            self.changes.note(change);
            self.next = next;
            return;
        };
        match rebuild.restoring.take(record) {
            Restored::Part(part) => rebuild.changes.note(rebuild.image.apply(&part)),
            Restored::Nothing => {}
            Restored::Whole(later) => return self.adopt(*rebuild, &later, next),
        }
        rebuild.next = next;
        self.rebuild = Some(rebuild);
    }

    /// Of the changes that were not yet placed, only the removals are not in the snapshot's own.
    fn adopt(&mut self, Rebuild { mut image, mut changes, .. }: Rebuild, later: &[MetadataRecord], next: Offset) {
        later.iter().for_each(|record| changes.note(image.apply(record)));
        changes.removed_topics.extend(image.succeed(&self.image));
        changes.removed_topics.append(&mut self.changes.removed_topics);
        changes.removed_replicas.append(&mut self.changes.removed_replicas);
        (changes.is_restored, changes.all_reconfigured) = (true, true);
        *self.edit() = image;
        (self.changes, self.next) = (changes, next);
    }
}

impl Agent {
    /// What is committed is the same from every controller, so it does not matter who sent it.
    pub(super) fn handle_metadata(&mut self, from: Offset, batches: Bytes) {
        if from == self.follower.cursor() && self.founding().is_some() {
            if let Err(cause) = self.follower.apply(batches) {
                self.follower.failure = Some(ShardError::Records { folder: format!("{METADATA_TOPIC}-0"), cause });
            }
            self.is_stirred = true;
            self.controller().into_iter().for_each(|(_, controller)| self.hurry_heartbeat(controller));
        }
    }

    pub(super) fn handle_snapshot(&mut self, from: Offset, batches: Bytes) {
        if from > self.follower.cursor() && self.founding().is_some() {
            let (image, changes) = (Image::new(Arc::clone(&self.config)), Changes::default());
            self.follower.rebuild =
                Some(Box::new(Rebuild { restoring: Restoring::default(), image, changes, next: from }));
        }
        self.handle_metadata(from, batches);
    }

    pub(super) fn advance_follower(&mut self, messages: &mut VecDeque<Message>) {
        let follower = &mut self.follower;
        while follower.removing.pop_front_if(|(_, it)| it.is_signed_by(follower.sharding.shard_count)).is_some() {}
        if follower.registered_at.is_none_or(|offset| follower.next < offset)
            || (follower.is_serving && !follower.is_unpublished)
        {
            return;
        }
        let (image, changes) = (Arc::new(follower.image.clone()), std::mem::take(&mut follower.changes));
        let placed = std::mem::replace(&mut follower.placed, follower.next);
        follower.removing.extend((!changes.removed_replicas.is_empty()).then(|| (placed, changes.receipt.clone())));
        follower.is_unpublished = false;
        self.announcer.forget(&changes.removed_topics);
        if !changes.is_empty() {
            messages.push_back(Message::Place(Arc::clone(&image), Arc::new(changes)));
        }
        messages.push_back(Message::Publish(image));
        if !std::mem::replace(&mut follower.is_serving, true) {
            self.hurry_heartbeats();
        }
    }
}
