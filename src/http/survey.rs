//! The metrics that name a group or a partition. While a node is scraped, a thread of its own looks at the groups that
//! the node coordinates, and at its busiest partitions.
//!
//! Anyone may scrape, so it sees only what the ACLs let its own user describe.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use arc_swap::ArcSwap;
use async_channel::{Receiver, Sender};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::console::Way;
use crate::admin::groups::{self, GroupDescription};
use crate::admin::insight::lag;
use crate::client::{Client, Settings};
use crate::cluster::{Operation, Requester, ResourceKind};
use crate::peer::relay::Relay;
use crate::runtime::mesh::{Mesh, ShardId};
use crate::runtime::reply::Reply;
use crate::shard::{BusyPartition, Job, Published};
use crate::wire::NodeId;

const USER: &str = "penstock-metrics";
const INTERVAL: Duration = Duration::from_secs(10);
/// A look is followed by at least this many times its length of rest.
const REST_FACTOR: u32 = 20;
const IDLE_AFTER: Duration = Duration::from_secs(600);
const MAX_GROUPS: usize = 500;
/// Of all groups together.
const TIMED_PARTITIONS: usize = 1000;
const MAX_SERIES: usize = 2000;
const BUSIEST_PARTITIONS: usize = 100;
const LABEL_MAX_BYTES: usize = 255;

const LAG_RECORDS: (&str, &str) = ("group_lag_records", "Records that a group has not committed in a topic.");
const LAG_SECONDS: (&str, &str) = ("group_lag_seconds", "The age of the oldest of them.");
const LAG_GROWTH: (&str, &str) =
    ("group_lag_growth_rate", "Records a second by which the lag rises. It is negative while the group gains.");
const KEPT: (&str, &str) = ("group_unread_retention_seconds", "The least time until retention deletes one of them.");
const GATED: (&str, &str) = ("group_gated_partitions", "New partitions that the group may not read yet.");
const RATE: (&str, &str) = ("partition_records_rate", "Records a second written to one of the busiest partitions.");
const KEY_SHARE: (&str, &str) = ("partition_heaviest_key_ratio", "Its heaviest key's share of them.");

type Labels = [(&'static str, String); 2];

#[derive(Debug, Default)]
struct Findings(BTreeMap<&'static str, BTreeMap<Labels, f64>>);

impl Findings {
    fn add(&mut self, (name, _): (&'static str, &str), labels: &Labels, value: f64, merge: fn(f64, f64) -> f64) {
        let series = self.0.entry(name).or_default();
        if let Some(known) = series.get_mut(labels) {
            *known = merge(*known, value);
        } else if series.len() < MAX_SERIES {
            series.insert(labels.clone(), value);
        }
    }

    fn add_group(&mut self, group: &GroupDescription) {
        let (sum, seconds) = (|one, other| one + other, |ms: Option<i64>| ms.map(|ms| ms as f64 / 1000.0));
        let labels = |topic: &str| [("group", group.name.clone()), ("topic", topic.to_owned())];
        for partition in &group.partitions {
            let (labels, timing) = (labels(&partition.partition.topic), &partition.timing);
            let growth = timing.produced_per_second.zip(timing.consumed_per_second).map(|(ins, outs)| ins - outs);
            let mut add =
                |metric, value: Option<f64>, merge| value.map(|value| self.add(metric, &labels, value, merge));
            add(LAG_RECORDS, partition.lag.map(|lag| lag as f64), sum as fn(f64, f64) -> f64);
            add(LAG_SECONDS, seconds(timing.lag_ms), f64::max);
            add(LAG_GROWTH, growth.or((timing.lag_ms == Some(0)).then_some(0.0)), sum);
            add(KEPT, seconds(timing.deleted_in_ms), f64::min);
        }
        group.gates.iter().flatten().for_each(|gate| self.add(GATED, &labels(&gate.topic), 1.0, sum));
    }

    fn add_partition(&mut self, busy: &BusyPartition) {
        let labels = [("topic", busy.topic.to_string()), ("partition", busy.partition.to_string())];
        self.add(RATE, &labels, busy.records_per_second, f64::max);
        self.add(KEY_SHARE, &labels, busy.heaviest_key_share, f64::max);
    }
}

#[derive(Debug)]
pub struct Survey {
    latest: Arc<ArcSwap<Findings>>,
    scrapes: Sender<()>,
}

impl Survey {
    pub fn start(relay: Arc<Relay>, published: Arc<Published>, mesh: Mesh<Job>) -> io::Result<Self> {
        let (latest, (scrapes, scraped)) = (Arc::<ArcSwap<_>>::default(), async_channel::bounded(1));
        let way = Way { relay, published, host: Ipv4Addr::LOCALHOST.into(), user: Some(USER.into()) };
        let (runtime, shared) = (tokio::runtime::Builder::new_current_thread().enable_time().build()?, latest.clone());
        let run = move || runtime.block_on(look_while_scraped(&way, &mesh, &scraped, &shared));
        thread::Builder::new().name("survey".into()).spawn(run)?;
        Ok(Self { latest, scrapes })
    }
}

impl Collector for Survey {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        // If one is waiting already, that will do.
        _ = self.scrapes.try_send(());
        let findings = self.latest.load();
        for (name, help) in [LAG_RECORDS, LAG_SECONDS, LAG_GROWTH, KEPT, GATED, RATE, KEY_SHARE] {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in findings.0.get(name).into_iter().flatten() {
                family.encode_family(labels)?.encode_gauge(value)?;
            }
        }
        Ok(())
    }
}

async fn look_while_scraped(way: &Way, mesh: &Mesh<Job>, scraped: &Receiver<()>, latest: &ArcSwap<Findings>) {
    while scraped.recv().await.is_ok() {
        let mut last_scrape = Instant::now();
        while last_scrape.elapsed() < IDLE_AFTER {
            let began = Instant::now();
            latest.store(Arc::new(look(way, mesh).await));
            tokio::time::sleep((began.elapsed() * REST_FACTOR).clamp(INTERVAL, IDLE_AFTER / 10)).await;
            if scraped.try_recv().is_ok() {
                last_scrape = Instant::now();
            }
        }
        latest.store(Arc::default());
    }
}

async fn look(way: &Way, mesh: &Mesh<Job>) -> Findings {
    let (image, mut findings) = (way.published.image(), Findings::default());
    if !image.config().is_broker {
        return findings;
    }
    let client = Client::new(way.clone(), Settings { client_id: USER.into(), ..Settings::default() }).briefly();
    own_groups(&client, image.config().node_id).await.iter().for_each(|group| findings.add_group(group));
    let user = Requester::new(USER, way.host);
    let mut busy = busy_partitions(mesh).await;
    busy.retain(|it| image.allows(&user, Operation::Describe, ResourceKind::Topic, &it.topic));
    busy.sort_by(|one, other| other.records_per_second.total_cmp(&one.records_per_second));
    busy.iter().take(BUSIEST_PARTITIONS).for_each(|partition| findings.add_partition(partition));
    findings
}

/// Those that have members come first.
async fn own_groups(client: &Client, node: NodeId) -> Vec<GroupDescription> {
    let mut listed = groups::list_on(client, node).await.unwrap_or_default();
    listed.retain(|group| group.name.len() <= LABEL_MAX_BYTES);
    listed.sort_by_key(|group| group.state == "Empty");
    let names: Vec<_> = listed.into_iter().take(MAX_GROUPS).map(|group| group.name).collect();
    let mut described: Vec<_> = groups::describe_all(client, &names).await.into_values().flatten().collect();
    lag::add_to(client, &mut described, TIMED_PARTITIONS / names.len().max(1)).await;
    described
}

async fn busy_partitions(mesh: &Mesh<Job>) -> Vec<BusyPartition> {
    let mut all = Vec::new();
    for shard in ShardId::all(mesh.shard_count()) {
        let (reply, answer) = Reply::pair();
        mesh.send(shard, Box::new(|local| reply.send(local.busiest_partitions(BUSIEST_PARTITIONS)))).await;
        all.extend(answer.await.unwrap_or_default());
    }
    all
}
