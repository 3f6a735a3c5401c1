//! What a shard does with a coordinator of any kind.

use std::sync::Arc;

use bytes::Bytes;

use super::{Backing, Coordinator, StateMachine, UnreadableRecord};
use crate::cluster::Image;
use crate::runtime::clock::{Moment, Now};
use crate::wire::Offset;

/// The calls of [`Coordinator`] that do not name its machine.
pub trait Driven {
    fn loading_at(&self) -> Option<Offset>;
    fn load(&mut self, batches: Bytes, backing: &mut Backing<'_>, now: Now) -> Result<(), UnreadableRecord>;
    fn handle_image(&mut self, image: &Arc<Image>, backing: &mut Backing<'_>, now: Now);
    fn handle_committed(&mut self, high_watermark: Offset);
    fn handle_timeout(&mut self, backing: &mut Backing<'_>, now: Now);
    fn poll_timeout(&self) -> Option<Moment>;
    fn has_effects(&self) -> bool;
}

impl<M: StateMachine> Driven for Coordinator<M> {
    fn loading_at(&self) -> Option<Offset> {
        Coordinator::loading_at(self)
    }

    fn load(&mut self, batches: Bytes, backing: &mut Backing<'_>, now: Now) -> Result<(), UnreadableRecord> {
        Coordinator::load(self, batches, backing, now)
    }

    fn handle_image(&mut self, image: &Arc<Image>, backing: &mut Backing<'_>, now: Now) {
        Coordinator::handle_image(self, image, backing, now);
    }

    fn handle_committed(&mut self, high_watermark: Offset) {
        Coordinator::handle_committed(self, high_watermark);
    }

    fn handle_timeout(&mut self, backing: &mut Backing<'_>, now: Now) {
        Coordinator::handle_timeout(self, backing, now);
    }

    fn poll_timeout(&self) -> Option<Moment> {
        Coordinator::poll_timeout(self)
    }

    fn has_effects(&self) -> bool {
        Coordinator::has_effects(self)
    }
}
