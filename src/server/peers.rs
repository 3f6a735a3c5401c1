//! Joins a shard and its transport, each of which knows the other only as a trait.

use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future::BoxedLocal;

use crate::cluster::{Founding, Image};
use crate::config::Endpoint;
use crate::peer::{Greeting, Host, Incarnation, KnownBroker, Lane, PeerMessage, Pending, Transport};
use crate::runtime::disk::DiskSetup;
use crate::shard::{LocalShard, Published, Surroundings};
use crate::storage::{DataFolders, StorageError};
use crate::wire::NodeId;

pub(super) struct ShardSurroundings {
    pub transport: Rc<Transport>,
    pub folders: Arc<DataFolders>,
    pub disk: DiskSetup,
}

impl Surroundings for ShardSurroundings {
    fn send(&self, node: NodeId, lane: Lane, message: PeerMessage) {
        self.transport.send(node, lane, message);
    }

    fn store_founding(&self, founding: Founding) -> BoxedLocal<Result<(), StorageError>> {
        let (folders, workers, mut disk) = (Arc::clone(&self.folders), self.disk.workers.clone(), self.disk.host);
        Box::pin(async move {
            let stored = workers.run(move || Ok(folders.store_founding(&mut disk, &founding))).await;
            stored.expect("the workers outlive their handles")
        })
    }
}

pub(super) struct ShardHost(pub Rc<LocalShard>);

impl Host for ShardHost {
    fn deliver(&self, from: NodeId, messages: Vec<PeerMessage>) -> Pending<'_, ()> {
        Box::pin(self.0.deliver(from, messages))
    }

    fn greeting(&self) -> Pending<'_, Option<Greeting>> {
        Box::pin(self.0.greeting())
    }

    fn check_greeting(&self, theirs: Greeting) -> Pending<'_, Result<(), String>> {
        Box::pin(self.0.check_greeting(theirs))
    }

    fn link_up(&self, theirs: Greeting) {
        self.0.link_up(theirs);
    }

    fn link_down(&self, theirs: &Greeting) {
        self.0.link_down(theirs);
    }

    fn holds(&self, node: NodeId, incarnation: Incarnation) -> bool {
        self.0.linked_run(node) == Some(incarnation)
    }
}

/// Keeps the first shard's transport told of the registered brokers.
pub(super) async fn follow_brokers(published: Arc<Published>, transport: Rc<Transport>) {
    loop {
        let known = known_brokers(&published.image());
        transport.set_brokers(known.clone());
        published.wait_until(|image| known_brokers(image) != known).await;
    }
}

fn known_brokers(image: &Image) -> Vec<KnownBroker> {
    let known = image.brokers().filter_map(|broker| {
        let endpoint = broker.peer_address().map(|at| Endpoint { host: at.host.clone(), port: at.port })?;
        Some(KnownBroker { id: broker.id, endpoint, is_controller: broker.is_controller })
    });
    known.collect()
}
