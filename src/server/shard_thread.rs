//! What runs on one shard's thread: recovery, then the shard's loop and its connections.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use super::ServeError;
use super::acceptor::Accepted;
use super::connection::{self, Services};
use super::frames::RequestBudgets;
use super::node::Event;
use crate::api::{ApiMetrics, Broker};
use crate::runtime::clock::Now;
use crate::runtime::disk::{Disk, DiskSetup};
use crate::runtime::mesh::{Inbox, Mesh, ShardId};
use crate::runtime::{executor, host};
use crate::shard::{Job, LocalShard, Published, Shard, ShardSetup};
use crate::storage::DataFolder;

pub(super) struct ShardThread {
    pub setup: ShardSetup,
    pub memory_bytes: usize,
    pub folder: Arc<DataFolder>,
    pub disk: DiskSetup,
    pub mesh: Mesh<Job>,
    pub jobs: Inbox<Job>,
    pub connections: Inbox<Accepted>,
    pub published: Arc<Published>,
    pub api_metrics: ApiMetrics,
    pub events: Sender<Event>,
}

impl ShardThread {
    /// Returns only if the shard fails.
    pub async fn run(mut self) -> Result<(), ServeError> {
        let (config, metrics) = (Arc::clone(&self.setup.config), self.setup.metrics.clone());
        // This blocks, but nothing else runs on the reactor yet.
        let shard = Shard::recover(&mut self.disk.host, &self.folder, self.setup, Now::read())?;
        let disk = Disk::start(self.disk)?;
        let local = LocalShard::new(shard, Rc::clone(&disk), self.mesh, self.published, metrics);
        let services = Rc::new(Services {
            disk,
            budgets: RequestBudgets::new(self.memory_bytes, config.request_max_bytes),
            max_idle: config.connections_max_idle,
            broker: Broker::new(
                config,
                Rc::clone(&local),
                self.api_metrics,
                self.memory_bytes,
                u64::from_le_bytes(host::random()?),
            ),
        });
        executor::spawn(async move {
            while let Ok(accepted) = self.connections.recv().await {
                executor::spawn(connection::serve(Rc::clone(&services), accepted));
            }
        });
        if local.id == ShardId::FIRST {
            executor::spawn(report_when_ready(Rc::clone(&local), self.folder, self.events));
        }
        Err(local.run(self.jobs).await.into())
    }
}

async fn report_when_ready(local: Rc<LocalShard>, folder: Arc<DataFolder>, events: Sender<Event>) {
    if local.ask_controller(move |controller| controller.register_self(&folder.identity().cluster_id)).await.is_none() {
        return;
    }
    local.published.wait_until(|image, _| image.topics().all(|topic| image.is_fully_led(topic))).await;
    drop(events.send(Event::Ready));
}
