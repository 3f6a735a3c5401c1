//! Follows the committed metadata log, and turns it into the image that every shard reads.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::Agent;
use crate::cluster::{Image, METADATA_TOPIC, MetadataRecord};
use crate::shard::{Changes, Message, ShardError};
use crate::wire::{self, Offset};

pub(super) struct Follower {
    pub image: Image,
    pub next: Offset,
    /// The log's end when this node registered. It acts on nothing before it has read that far.
    pub registered_at: Option<Offset>,
    pub is_serving: bool,
    /// Why the log cannot be followed any further.
    pub failure: Option<ShardError>,
    changes: Changes,
    is_unpublished: bool,
}

impl Follower {
    pub fn new(image: Image) -> Self {
        Self {
            image,
            next: Offset(0),
            registered_at: None,
            is_serving: false,
            failure: None,
            changes: Changes::default(),
            is_unpublished: false,
        }
    }

    pub fn edit(&mut self) -> &mut Image {
        self.is_unpublished = true;
        &mut self.image
    }

    fn apply(&mut self, batches: Bytes) -> Result<(), String> {
        for record in wire::read_records(batches).map_err(|refusal| refusal.message)? {
            let decoded = MetadataRecord::decode(record.key.as_deref().unwrap_or_default(), record.value.as_deref());
            let change = self.edit().apply(&decoded.map_err(|error| error.to_string())?);
            self.changes.note(change);
            self.next = record.offset + 1;
        }
        Ok(())
    }
}

impl Agent {
    /// What is committed is the same from every controller, so it does not matter who sent it.
    pub(super) fn handle_metadata(&mut self, from: Offset, batches: Bytes) {
        if from == self.follower.next && self.founding().is_some() {
            if let Err(cause) = self.follower.apply(batches) {
                self.follower.failure = Some(ShardError::Records { folder: format!("{METADATA_TOPIC}-0"), cause });
            }
            self.is_stirred = true;
            self.controller().into_iter().for_each(|(_, controller)| self.hurry_heartbeat(controller));
        }
    }

    pub(super) fn advance_follower(&mut self, messages: &mut VecDeque<Message>) {
        let follower = &mut self.follower;
        if follower.registered_at.is_none_or(|offset| follower.next < offset)
            || (follower.is_serving && !follower.is_unpublished)
        {
            return;
        }
        let (image, changes) = (Arc::new(follower.image.clone()), std::mem::take(&mut follower.changes));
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
