//! The newest image of the metadata. It is replaced for all shards at once, so no client sees it go back.

use std::sync::Arc;

use arc_swap::ArcSwap;
use event_listener::Event;

use crate::cluster::Image;
use crate::wire::Offset;

pub struct Published {
    /// With the offset up to which it reflects the metadata log.
    newest: ArcSwap<(Arc<Image>, Offset)>,
    replaced: Event,
}

impl Published {
    pub fn new(empty: Image) -> Self {
        Self { newest: ArcSwap::from_pointee((Arc::new(empty), Offset(0))), replaced: Event::new() }
    }

    pub fn image(&self) -> Arc<Image> {
        Arc::clone(&self.newest.load().0)
    }

    pub(super) fn replace(&self, image: Arc<Image>, end: Offset) {
        self.newest.store(Arc::new((image, end)));
        self.replaced.notify(usize::MAX);
    }

    pub async fn wait_until(&self, is_ready: impl Fn(&Image, Offset) -> bool) {
        loop {
            let (replaced, newest) = (self.replaced.listen(), self.newest.load_full());
            if is_ready(&newest.0, newest.1) {
                return;
            }
            drop(newest);
            replaced.await;
        }
    }
}
