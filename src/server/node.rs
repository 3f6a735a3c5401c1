//! The main thread: it claims the data folders and the ports, starts the shards, and waits for the end.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, thread};

use futures_lite::future;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::ServeError;
use super::acceptor::{Slots, Usher};
use super::folders::{self, Locked};
use super::gate::Gate;
use super::resources::Resources;
use super::shard_thread::{Progress, ShardThread};
use super::{check, listeners, signals};
use crate::api::{ApiMetrics, NodeCounters, ShardCounters};
use crate::cluster::{FormatLevels, Image};
use crate::config::{BrokerConfig, Listener, Loaded, Notice};
use crate::http::{self, Console, Probes, Survey};
use crate::peer::relay::Relay;
use crate::peer::{Incarnation, Network, PeerMetrics};
use crate::runtime::disk::{DiskSetup, FolderLock};
use crate::runtime::load::LoadMetrics;
use crate::runtime::locked_memory::LockedMemory;
use crate::runtime::mesh::{Mesh, ShardId};
use crate::runtime::pool::Pool;
use crate::runtime::reply::Reply;
use crate::runtime::workers::Workers;
use crate::runtime::{executor, host};
use crate::security::Security;
use crate::shard::{self, Job, Published, ShardMetrics, ShardSetup};
use crate::storage::{DataFolders, Harm, Limits, Sharding, Slot};

/// The partition folders that a shard knows, or what it cannot use.
pub(super) type Recovery = Result<Vec<(Slot, String)>, Vec<Harm>>;

pub(super) enum Event {
    /// From each shard. It then waits to hear whether it must recover again, from other folders.
    Recovered(Recovery, Sender<Option<Arc<DataFolders>>>),
    /// From each shard, once it has its rings too.
    Started,
    Ready,
    Signal,
    Closed,
    Failed(ServeError),
}

struct Node {
    config: Arc<BrokerConfig>,
    security: Arc<Security>,
    resources: Resources,
    locked_memory: LockedMemory,
    folders: Arc<DataFolders>,
    /// Of each store.
    limits: Limits,
    disk: DiskSetup,
    progress: Progress,
    events: Sender<Event>,
}

/// Runs a broker until a signal stops it. The caller must then end the process, and with it the shards' threads.
pub fn serve(Loaded { mut config, notices }: Loaded) -> Result<(), ServeError> {
    let cores = host::cores()?;
    let (resources, locked_memory) = check::fit_to_host(&mut config, &cores)?;
    let security = Arc::new(Security::start(&config)?);
    let locked = Locked::acquire(&config)?;
    let bound = listeners::bind_all(&mut config)?;

    let (mut host_disk, folders) = locked.open(&config)?;
    let sharding = Sharding { shard_count: resources.shard_cores.len() as u16 };
    let limits = Limits {
        scrub_bytes_per_second: config.scrub_bytes_per_second.div_ceil(folders.online().len() as u64),
        ..Limits::for_memory(resources.shard_memory_bytes / folders.online().len())
    };
    let folders = Arc::new(folders.arrange(&mut host_disk, sharding, &limits, &mut folders::random()?)?);

    let (sender, events) = mpsc::channel();
    signals::forward(sender.clone())?;
    let disk = DiskSetup {
        host: host_disk,
        locks: locked.locks.into(),
        workers: Workers::start()?,
        cores,
        open_files_per_shard: resources.open_files_per_shard,
    };
    let mut node = Node {
        config: Arc::new(config),
        security,
        resources,
        locked_memory,
        folders,
        limits,
        disk,
        progress: Progress::default(),
        events: sender,
    };
    let mut registry = Registry::with_prefix("penstock");
    let published = Arc::new(Published::new(Image::new(Arc::clone(&node.config))));
    let (mesh, usher, relay) = node.start_shards(&mut registry, &published)?;
    if let Some(listener) = bound.http {
        registry.register_collector(Box::new(Survey::start(Arc::clone(&relay), Arc::clone(&published), mesh.clone())?));
        let probes = Probes::new(registry, mesh.clone(), Arc::clone(&published), Arc::clone(&node.progress.ready));
        http::start(listener, probes, Console::start(relay, published)?)?;
    }
    let mut listeners = bound.kafka;
    node.await_the_end(&events, &mesh, |node| {
        node.announce(&notices);
        usher.open(std::mem::take(&mut listeners), &node.config)
    })
}

/// Returns whether every shard closed.
async fn shut_down(mesh: &Mesh<Job>) -> bool {
    let (reply, handed_over) = Reply::pair();
    mesh.send(ShardId::FIRST, Box::new(|local| local.hand_over(reply))).await;
    let _ = handed_over.await;
    shard::ask_every_shard(mesh, shard::LocalShard::close).await
}

fn register_shards(registry: &mut Registry, count: usize) -> (NodeCounters, Vec<(ShardMetrics, PeerMetrics)>) {
    let register = |id: ShardId| {
        let registry = registry.sub_registry_with_label((Cow::from("shard"), Cow::from(id.to_string())));
        let (metrics, connections) = (ShardMetrics::register(registry), Gauge::default());
        registry.register("connections", "Open client connections", connections.clone());
        let (api, load) = (ApiMetrics::register(registry), LoadMetrics::register(registry));
        let counters = ShardCounters { api, load, connections, flushes: metrics.journal_flushes.clone() };
        (counters, (metrics, PeerMetrics::register(registry)))
    };
    let (counters, metrics): (Vec<_>, _) = ShardId::all(count).map(register).unzip();
    let counters = NodeCounters::new(counters);
    registry.register_collector(Box::new(counters.clone()));
    (counters, metrics)
}

impl Node {
    fn start_shards(
        &self,
        registry: &mut Registry,
        published: &Arc<Published>,
    ) -> Result<(Mesh<Job>, Usher, Arc<Relay>), ServeError> {
        let (count, limits) = (self.resources.shard_cores.len(), self.limits);
        let pool_bytes = self.folders.online().len() * (limits.tail_cache_bytes + 4 * limits.round_bytes);
        let ((mesh, jobs), (shards, connections)) = (Mesh::new(count), Mesh::new(count));
        let (counters, metrics) = register_shards(registry, count);
        let gauges = ShardId::all(count).map(|id| counters.shard(id).connections.clone()).collect();
        let clients = Gate::new(self.config.max_connections, self.resources.client_descriptors);
        let slots = Arc::new(Slots::new(clients, self.resources.lobby_size));
        let usher = Usher { shards, connections: gauges, slots: Arc::clone(&slots) };
        let (transports, errands) = Mesh::new(count);
        let network = Arc::new(Network::new(
            (Arc::clone(&self.config), Arc::clone(&self.security)),
            transports,
            self.disk.workers.clone(),
            self.resources.shard_memory_bytes,
            self.resources.max_inbound_links,
        ));
        let incarnation = Incarnation(u64::from_le_bytes(host::random()?));

        let background = Workers::start_in_background("background", count)?;
        let shards = ShardId::all(count).zip(metrics).zip(jobs).zip(connections).zip(errands);
        for ((((id, (metrics, peer_metrics)), jobs), connections), errands) in shards {
            let thread = ShardThread {
                setup: ShardSetup {
                    id,
                    config: Arc::clone(&self.config),
                    limits,
                    levels: FormatLevels::OURS,
                    metrics,
                    seed: host::random()?,
                    incarnation,
                },
                locked_memory: self.locked_memory,
                memory_bytes: self.resources.shard_memory_bytes,
                pool: Pool::start(format!("pool-{id}"), pool_bytes).map_err(ServeError::Pool)?,
                folders: Arc::clone(&self.folders),
                disk: self.disk.clone(),
                background: background.clone(),
                mesh: mesh.clone(),
                jobs,
                connections,
                published: Arc::clone(published),
                counters: counters.clone(),
                peer_metrics,
                network: Arc::clone(&network),
                security: Arc::clone(&self.security),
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
        Ok((mesh, usher, Arc::clone(&network.relay)))
    }

    /// Once every shard has recovered or found harm. Returns the folders to recover from again, if any was found.
    fn review_recovery(&mut self, outcomes: Vec<Recovery>) -> Result<Option<Arc<DataFolders>>, ServeError> {
        let (mut known, mut harms, mut disk) = (Vec::new(), Vec::new(), self.disk.host);
        outcomes
            .into_iter()
            .for_each(|outcome| outcome.map_or_else(|more| harms.extend(more), |more| known.extend(more)));
        if harms.is_empty() {
            self.folders.check_partition_folders(&mut disk, &known)?;
            return Ok(None);
        }
        self.folders = Arc::new(self.folders.mend(&mut disk, harms, &self.limits, &mut folders::random()?)?);
        Ok(Some(Arc::clone(&self.folders)))
    }

    fn await_the_end(
        &mut self,
        events: &Receiver<Event>,
        mesh: &Mesh<Job>,
        mut open: impl FnMut(&Self) -> io::Result<()>,
    ) -> Result<(), ServeError> {
        let (mut recovered, mut starting, mut is_closing) = (Vec::new(), mesh.shard_count(), false);
        for event in events {
            match event {
                Event::Recovered(outcome, verdict) => {
                    recovered.push((outcome, verdict));
                    if recovered.len() == mesh.shard_count() {
                        let (outcomes, verdicts): (_, Vec<_>) = recovered.drain(..).unzip();
                        let again = self.review_recovery(outcomes)?;
                        verdicts.into_iter().for_each(|verdict| drop(verdict.send(again.clone())));
                    }
                }
                Event::Started => {
                    starting -= 1;
                    if starting == 0 {
                        open(self)?;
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
        self.disk.locks.iter().try_for_each(FolderLock::release)?;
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
        let (config, resources) = (&self.config, &self.resources);
        self.security.warnings(config).iter().for_each(|text| tracing::warn!("{text}"));
        let roots: Vec<_> = self.folders.online().iter().map(|folder| format!("{:?}", folder.root())).collect();
        let root = roots.join(", ");
        for (root, cause) in self.folders.offline() {
            tracing::error!("{cause}. The replicas in {root:?} are offline");
        }
        for line in self.folders.online().iter().flat_map(|folder| folder.describe_losses(&mut { self.disk.host })) {
            tracing::error!("{line}");
        }
        if !self.disk.host.is_direct() {
            tracing::warn!(
                "a file system of {root} refuses O_DIRECT; writes go through the page cache, with the same flushes"
            );
        }
        let founding = self.folders.founding();
        let cluster = founding.map_or("no cluster yet".into(), |founding| format!("cluster {:?}", founding.cluster_id));
        tracing::info!(
            "node {} of {cluster}: data in {root}, {} shards, {} MiB of memory each, at most {} connections",
            config.node_id,
            resources.shard_cores.len(),
            resources.shard_memory_bytes >> 20,
            config.max_connections.min(resources.client_descriptors),
        );
        if let Some(endpoint) = &config.http_listener {
            tracing::info!("console, health and metrics on http://{endpoint}");
        }
        for listener in &config.listeners {
            let Listener { name, bind, advertised, .. } = listener;
            let protection = config.security.channels.get(name).map_or(String::new(), |it| format!(", with {it}"));
            tracing::info!("serving {name} on {bind}, advertised as {advertised}{protection}");
        }
    }
}
