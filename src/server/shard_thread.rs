//! What runs on one shard's thread: recovery, then the shard's loop and its connections.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use async_lock::OnceCell;
use futures_lite::future;

use super::ServeError;
use super::acceptor::{Accepted, Slots};
use super::connection::Services;
use super::node::Event;
use super::peers::{self, ShardHost, ShardSurroundings};
use super::request_budgets::RequestBudgets;
use super::{reception, relay, upkeep};
use crate::api::{Broker, NodeCounters};
use crate::peer::{Errand, Network, PeerMetrics, Transport};
use crate::runtime::clock::Now;
use crate::runtime::disk::{Disk, DiskSetup};
use crate::runtime::locked_memory::LockedMemory;
use crate::runtime::mesh::{Inbox, Mesh, ShardId};
use crate::runtime::pool::Pool;
use crate::runtime::workers::Workers;
use crate::runtime::{executor, host};
use crate::security::Security;
use crate::shard::{Job, LocalShard, Published, Shard, ShardError, ShardSetup};
use crate::storage::{DataFolders, StorageError};

const WAITING_REPORT_INTERVAL: Duration = Duration::from_secs(3);

/// The steps of a start. Each is set once, for all threads.
#[derive(Clone, Default)]
pub(super) struct Progress {
    /// The locked memory that was kept for the disks' rings is free to take.
    pub executors_made: Arc<OnceCell<()>>,
    /// Every shard has recovered, and the start is in the log.
    pub announced: Arc<OnceCell<()>>,
    /// Clients may be served.
    pub ready: Arc<OnceCell<()>>,
}

pub(super) struct ShardThread {
    pub setup: ShardSetup,
    pub locked_memory: LockedMemory,
    pub memory_bytes: usize,
    pub pool: &'static Pool,
    pub folders: Arc<DataFolders>,
    pub disk: DiskSetup,
    pub background: Workers,
    pub mesh: Mesh<Job>,
    pub jobs: Inbox<Job>,
    pub connections: Inbox<Accepted>,
    pub published: Arc<Published>,
    pub counters: NodeCounters,
    pub peer_metrics: PeerMetrics,
    pub network: Arc<Network>,
    pub security: Arc<Security>,
    pub errands: Inbox<Errand>,
    pub slots: Arc<Slots>,
    pub progress: Progress,
    pub events: Sender<Event>,
}

impl ShardThread {
    /// Returns only if the shard fails.
    pub async fn run(mut self) -> Result<(), ServeError> {
        let (id, config, metrics) = (self.setup.id, Arc::clone(&self.setup.config), self.setup.metrics.clone());
        self.pool.serve_this_thread();
        // This and the wait block, but nothing else runs on the reactor yet.
        let Some(shard) = self.recover()? else { return future::pending().await };
        self.progress.executors_made.wait_blocking();
        let disk = Disk::start(self.disk.clone()).map_err(|cause| ServeError::of_rings(cause, self.locked_memory))?;
        let transport = Transport::new(id, self.network, self.peer_metrics);
        let surroundings =
            ShardSurroundings { transport: Rc::clone(&transport), folders: Arc::clone(&self.folders), disk: self.disk };
        let local = LocalShard::new(
            (shard, self.folders),
            Rc::clone(&disk),
            self.background,
            self.mesh,
            self.published,
            metrics.clone(),
            Rc::new(surroundings),
        );
        transport.start(Box::new(ShardHost(Rc::clone(&local))), self.errands);
        let services = Rc::new(Services {
            disk,
            metrics,
            budgets: RequestBudgets::new(self.memory_bytes, config.request_max_bytes),
            max_idle: config.connections_max_idle,
            slots: Arc::clone(&self.slots),
            transport: Rc::clone(&transport),
            broker: Broker::new(
                (Arc::clone(&config), Arc::clone(&self.security)),
                Arc::clone(&self.progress.ready),
                Rc::clone(&local),
                self.counters.clone(),
                self.memory_bytes,
                u64::from_le_bytes(host::random()?),
            ),
        });
        self.counters.shard(id).load.clone().watch(services.budgets.named().chain(services.broker.named_budgets()));
        // The first shard has the node's agent to run.
        if id.0 + 1 == local.sharding.shard_count {
            executor::spawn(relay::serve(Rc::clone(&services), config));
        }
        executor::spawn(async move {
            while let Ok(accepted) = self.connections.recv().await {
                executor::spawn(reception::receive(Rc::clone(&services), accepted));
            }
        });
        drop(self.events.send(Event::Started));
        self.progress.announced.wait().await;
        if id == ShardId::FIRST {
            transport.dial_quorum();
            executor::spawn(Arc::clone(&self.slots.clients).follow(Arc::clone(&local.published)));
            executor::spawn(peers::follow_brokers(Arc::clone(&local.published), Rc::clone(&transport)));
            executor::spawn(upkeep::watch_stores(Rc::clone(&local), Arc::clone(&self.security)));
            executor::spawn(report_when_ready(Rc::clone(&local), transport, self.security, self.events));
        }
        Err(local.run(self.jobs).await.into())
    }

    /// No shard writes before all have recovered from the same folders. `None` if the start is refused.
    fn recover(&mut self) -> Result<Option<Shard>, ShardError> {
        loop {
            let (shard, outcome) =
                match Shard::recover(&mut self.disk.host, &self.folders, self.setup.clone(), Now::read()) {
                    Err(ShardError::Storage(StorageError::Harmed(harms))) => (None, Err(harms)),
                    Err(error) => return Err(error),
                    Ok(shard) => {
                        let known = shard.folders();
                        (Some(shard), Ok(known))
                    }
                };
            let (sender, verdict) = mpsc::channel();
            drop(self.events.send(Event::Recovered(outcome, sender)));
            match verdict.recv() {
                Ok(Some(mended)) => self.folders = mended,
                Ok(None) => return Ok(shard),
                Err(_) => return Ok(None),
            }
        }
    }
}

async fn report_when_ready(
    local: Rc<LocalShard>,
    transport: Rc<Transport>,
    security: Arc<Security>,
    events: Sender<Event>,
) {
    let explain = async {
        loop {
            executor::sleep(WAITING_REPORT_INTERVAL).await;
            log_waiting(
                &transport.unreached_voters(),
                local.greeting().await.and_then(|ours| ours.founding_id).is_some(),
            );
        }
    };
    let join = async {
        local.wait_until_ready().await?;
        upkeep::seed_credentials(&local, &security, local.folders.founding().is_none()).await;
        upkeep::refresh_stores(&local, &security).await;
        Ok(())
    };
    let joined = future::or(join, explain).await;
    drop(events.send(joined.map_or_else(|cause| Event::Failed(ServeError::NotRegistered(cause)), |()| Event::Ready)));
}

fn log_waiting(unreached: &[String], is_founded: bool) {
    let goal = if is_founded {
        "a majority of the voters to elect a controller, and for its metadata"
    } else {
        "a cluster to join; a new one is founded once every voter is up"
    };
    if unreached.is_empty() {
        tracing::info!("waiting for {goal}");
    } else {
        tracing::warn!("waiting for {goal}; cannot reach {}", unreached.join(", "));
    }
}
