//! The newest image of the metadata. It is replaced for all shards at once, so no client sees it go back.

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;
use event_listener::Event;

use crate::cluster::Image;

pub struct Published {
    newest: ArcSwap<Image>,
    replaced: Event,
}

impl Published {
    pub fn new(empty: Image) -> Self {
        Self { newest: ArcSwap::from_pointee(empty), replaced: Event::new() }
    }

    pub fn image(&self) -> Arc<Image> {
        self.newest.load_full()
    }

    /// For the hot path: it touches no count that the shards share. Drop it before any wait.
    pub fn glance(&self) -> impl Deref<Target = Arc<Image>> + use<> {
        self.newest.load()
    }

    pub(super) fn replace(&self, image: Arc<Image>) {
        self.newest.store(image);
        self.replaced.notify(usize::MAX);
    }

    pub async fn wait_until(&self, is_ready: impl Fn(&Image) -> bool) {
        loop {
            let replaced = self.replaced.listen();
            if is_ready(&self.image()) {
                return;
            }
            replaced.await;
        }
    }
}
