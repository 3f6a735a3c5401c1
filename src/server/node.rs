//! The main thread: it claims the data folder and the ports, starts the shards, and waits for the end.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, thread};

use futures_lite::future;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::ServeError;
use super::acceptor::{Slots, Usher};
use super::gate::Gate;
use super::resources::Resources;
use super::shard_thread::{Progress, ShardThread};
use super::{listeners, signals};
use crate::api::ApiMetrics;
use crate::cluster::Image;
use crate::config::{BrokerConfig, Loaded, Notice};
use crate::http;
use crate::peer::{Incarnation, Network, PeerMetrics};
use crate::runtime::disk::{DiskSetup, FolderLock, HostDisk};
use crate::runtime::locked_memory::LockedMemory;
use crate::runtime::mesh::{Mesh, ShardId};
use crate::runtime::pool::Pool;
use crate::runtime::reply::Reply;
use crate::runtime::workers::Workers;
use crate::runtime::{executor, host};
use crate::shard::{self, Job, Published, ShardMetrics, ShardSetup};
use crate::storage::{DataFolder, Identity, Limits, Sharding};
use crate::wire::DirectoryId;

pub(super) enum Event {
    /// From each shard, once it has its rings too, with the partition folders that it knows.
    Recovered(Vec<String>),
    Ready,
    Signal,
    Closed,
    Failed(ServeError),
}

struct Node {
    config: Arc<BrokerConfig>,
    resources: Resources,
    locked_memory: LockedMemory,
    folder: Arc<DataFolder>,
    disk: DiskSetup,
    progress: Progress,
    events: Sender<Event>,
}

/// Runs a broker until a signal stops it. The caller must then end the process, and with it the shards' threads.
pub fn serve(Loaded { mut config, notices }: Loaded) -> Result<(), ServeError> {
    let cores = host::cores()?;
    let resources = Resources::plan(&config, &cores, host::memory_bytes()?, host::descriptor_limit())?;
    let locked_memory = LockedMemory::check(resources.shard_cores.len())?;
    host::check_io_uring(locked_memory)?;
    let unusable = |cause| ServeError::Folder { path: config.log_dir.clone(), cause };
    let root = std::path::absolute(&config.log_dir).map_err(unusable)?;
    let lock = Arc::new(FolderLock::acquire(&root).map_err(unusable)?.ok_or_else(|| ServeError::Locked(root.clone()))?);
    let bound = listeners::bind_all(&mut config)?;

    let folder = DataFolder::open(&mut { HostDisk::BUFFERED }, root, new_identity(&config)?)?;
    check_identity(&folder, &config)?;
    let mut host_disk = HostDisk::probe(&folder.manifest_path())
        .map_err(|cause| ServeError::Folder { path: folder.root().into(), cause })?;
    let (sharding, limits) = (
        Sharding { shard_count: resources.shard_cores.len() as u16 },
        Limits::for_memory(resources.shard_memory_bytes),
    );
    let folder = Arc::new(folder.arrange(&mut host_disk, sharding, u64::from_le_bytes(host::random()?), &limits)?);

    let (sender, events) = mpsc::channel();
    signals::forward(sender.clone())?;
    let disk = DiskSetup {
        host: host_disk,
        lock,
        workers: Workers::start()?,
        cores,
        open_files_per_shard: resources.open_files_per_shard,
    };
    let node = Node {
        config: Arc::new(config),
        resources,
        locked_memory,
        folder,
        disk,
        progress: Progress::default(),
        events: sender,
    };
    let mut registry = Registry::with_prefix("penstock");
    let (mesh, usher) = node.start_shards(limits, &mut registry)?;
    if let Some(listener) = bound.http {
        http::start(listener, registry, mesh.clone(), Arc::clone(&node.progress.ready))?;
    }
    let mut listeners = bound.kafka;
    node.await_the_end(&events, &mesh, || {
        node.announce(&notices);
        usher.open(std::mem::take(&mut listeners), &node.config)
    })
}

fn new_identity(config: &BrokerConfig) -> Result<Identity, ServeError> {
    Ok(Identity {
        node_id: config.node_id,
        directory: DirectoryId(u64::from_le_bytes(host::random()?)),
        founding: None,
    })
}

fn check_identity(folder: &DataFolder, config: &BrokerConfig) -> Result<(), ServeError> {
    let (identity, path) = (folder.identity(), folder.root().to_owned());
    let (key, stored, given) = match (&config.cluster_id, &identity.founding) {
        (Some(given), Some(founding)) if *given != founding.cluster_id => {
            ("CLUSTER_ID", format!("{:?}", founding.cluster_id), format!("{given:?}"))
        }
        _ if config.node_id != identity.node_id => {
            ("node.id", identity.node_id.to_string(), config.node_id.to_string())
        }
        _ => return Ok(()),
    };
    Err(ServeError::OtherIdentity { path, key, stored, given })
}

/// Returns whether every shard closed.
async fn shut_down(mesh: &Mesh<Job>) -> bool {
    let (reply, handed_over) = Reply::pair();
    mesh.send(ShardId::FIRST, Box::new(|local| local.hand_over(reply))).await;
    let _ = handed_over.await;
    shard::ask_every_shard(mesh, shard::LocalShard::close).await
}

impl Node {
    fn start_shards(&self, limits: Limits, registry: &mut Registry) -> Result<(Mesh<Job>, Usher), ServeError> {
        let count = self.resources.shard_cores.len();
        let ((mesh, jobs), (shards, connections)) = (Mesh::new(count), Mesh::new(count));
        let gauges: Vec<Gauge> = (0..count).map(|_| Gauge::default()).collect();
        let clients = Gate::new(self.config.max_connections, self.resources.client_descriptors);
        let slots = Arc::new(Slots::new(clients, self.resources.lobby_size));
        let usher = Usher { shards, connections: gauges.clone(), slots: Arc::clone(&slots) };
        let (transports, errands) = Mesh::new(count);
        let network = Arc::new(Network::new(
            Arc::clone(&self.config),
            transports,
            self.disk.workers.clone(),
            self.resources.shard_memory_bytes,
            self.resources.max_inbound_links,
        ));
        let incarnation = Incarnation(u64::from_le_bytes(host::random()?));

        let background = Workers::start_in_background(count)?;
        let published = Arc::new(Published::new(Image::new(Arc::clone(&self.config))));
        for (((id, jobs), connections), errands) in ShardId::all(count).zip(jobs).zip(connections).zip(errands) {
            let registry = registry.sub_registry_with_label((Cow::from("shard"), Cow::from(id.to_string())));
            registry.register("connections", "Open client connections", gauges[id.index()].clone());
            let thread = ShardThread {
                setup: ShardSetup {
                    id,
                    config: Arc::clone(&self.config),
                    limits,
                    metrics: ShardMetrics::register(registry),
                    seed: host::random()?,
                    incarnation,
                },
                locked_memory: self.locked_memory,
                memory_bytes: self.resources.shard_memory_bytes,
                pool: Pool::start(format!("pool-{id}"), limits.tail_cache_bytes + 4 * limits.round_bytes)
                    .map_err(ServeError::Pool)?,
                folder: Arc::clone(&self.folder),
                disk: self.disk.clone(),
                background: background.clone(),
                mesh: mesh.clone(),
                jobs,
                connections,
                published: Arc::clone(&published),
                api_metrics: ApiMetrics::register(registry),
                peer_metrics: PeerMetrics::register(registry),
                network: Arc::clone(&network),
                errands,
                slots: Arc::clone(&slots),
                progress: self.progress.clone(),
                events: self.events.clone(),
            };
            let events = self.events.clone();
            let on_failure = move |error| drop(events.send(Event::Failed(error)));
            self.locked_memory.allow_executors(id.index() + 1)?;
            executor::start(format!("shard-{id}"), self.resources.shard_cores[id.index()], || thread.run(), on_failure)
                .map_err(|cause| ServeError::of_rings(cause, self.locked_memory))?;
        }
        self.locked_memory.allow_all()?;
        self.progress.executors_made.get_or_init_blocking(|| ());
        Ok((mesh, usher))
    }

    fn await_the_end(
        &self,
        events: &Receiver<Event>,
        mesh: &Mesh<Job>,
        mut open: impl FnMut() -> io::Result<()>,
    ) -> Result<(), ServeError> {
        let (mut recovering, mut folders, mut is_closing) = (mesh.shard_count(), BTreeSet::new(), false);
        for event in events {
            match event {
                Event::Recovered(known) => {
                    folders.extend(known);
                    recovering -= 1;
                    if recovering == 0 {
                        self.folder.check_partition_folders(&mut { self.disk.host }, &std::mem::take(&mut folders))?;
                        open()?;
                        self.progress.announced.get_or_init_blocking(|| ());
                    }
                }
                Event::Ready => {
                    tracing::info!("ready for clients");
                    self.progress.ready.get_or_init_blocking(|| ());
                }
                Event::Failed(error) => return Err(error),
                Event::Signal if is_closing => return Err(ServeError::Interrupted),
                Event::Signal => {
                    tracing::info!("shutting down");
                    is_closing = true;
                    let (mesh, events) = (mesh.clone(), self.events.clone());
                    thread::Builder::new().name("shutdown".into()).spawn(move || {
                        if future::block_on(shut_down(&mesh)) {
                            drop(events.send(Event::Closed));
                        }
                    })?;
                }
                Event::Closed => break,
            }
        }
        self.disk.lock.release()?;
        tracing::info!("stopped");
        Ok(())
    }

    /// Only once the shards have recovered, so that a refusal is the one line there is to read.
    fn announce(&self, notices: &[Notice]) {
        for notice in notices {
            match notice {
                Notice::Info(text) => tracing::info!("{text}"),
                Notice::Warning(text) => tracing::warn!("{text}"),
            }
        }
        let (root, config, resources) = (self.folder.root(), &self.config, &self.resources);
        if !self.disk.host.is_direct() {
            tracing::warn!(
                "the file system of {root:?} refuses O_DIRECT; writes go through the page cache, with the same flushes"
            );
        }
        let founding = self.folder.identity().founding.as_ref();
        let cluster = founding.map_or("no cluster yet".into(), |founding| format!("cluster {:?}", founding.cluster_id));
        tracing::info!(
            "node {} of {cluster}: data in {root:?}, {} shards, {} MiB of memory each, at most {} connections",
            config.node_id,
            resources.shard_cores.len(),
            resources.shard_memory_bytes >> 20,
            config.max_connections.min(resources.client_descriptors),
        );
        if let Some(endpoint) = &config.http_listener {
            tracing::info!("health and metrics on http://{endpoint}");
        }
        for listener in &config.listeners {
            tracing::info!("serving {} on {}, advertised as {}", listener.name, listener.bind, listener.advertised);
        }
    }
}
