//! What the controller remembers, how records change it, and how a node joins it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use crate::cluster::{AdvertisedListener, Broker, Change, Image, MetadataRecord, Topic, unknown_topic};
use crate::config::{BrokerConfig, Listener};
use crate::wire::{ProducerId, Refusal, ReplicaId, TopicId};

/// Those below are for the replicas of the metadata log.
const FIRST_REPLICA_ID: ReplicaId = ReplicaId(1024);

/// The records form one batch, to be replayed before the next decision. The reply holds once they have committed.
#[derive(Debug)]
#[must_use]
pub struct Decision<T> {
    pub records: Vec<MetadataRecord>,
    pub reply: T,
}

impl<T> Decision<T> {
    /// Drops the records of a request that only asks whether it would succeed.
    pub fn unless_dry_run(mut self, is_dry_run: bool) -> Self {
        if is_dry_run {
            self.records.clear();
        }
        self
    }
}

pub struct Controller {
    pub(super) config: Arc<BrokerConfig>,
    /// Ahead of the published image by the records that have yet to commit, and without leaders.
    pub(super) image: Image,
    /// Each topic's name, under its [`collision_key`].
    pub(super) names: BTreeMap<String, Arc<str>>,
    pub(super) next_replica_id: ReplicaId,
    pub(super) producer_ids_reserved_below: ProducerId,
    /// Not stored: a new controller skips what is left of its predecessor's block.
    pub(super) next_producer_id: Option<ProducerId>,
    random: ChaCha12Rng,
}

impl Controller {
    /// Topic ids come from a generator with this seed.
    pub fn new(config: Arc<BrokerConfig>, seed: [u8; 32]) -> Self {
        Self {
            image: Image::new(config.clone()),
            config,
            names: BTreeMap::new(),
            next_replica_id: FIRST_REPLICA_ID,
            producer_ids_reserved_below: ProducerId(0),
            next_producer_id: None,
            random: ChaCha12Rng::from_seed(seed),
        }
    }

    pub fn replay(&mut self, record: &MetadataRecord) {
        match record {
            MetadataRecord::ReplicaIdsTaken { below } => self.next_replica_id = *below,
            MetadataRecord::ProducerIdsReserved { below } => self.producer_ids_reserved_below = *below,
            _ => match self.image.apply(record) {
                Change::PartitionsAdded { topic, .. } => {
                    self.names.insert(collision_key(&topic.name), topic.name.clone());
                }
                Change::TopicRemoved { name, .. } => drop(self.names.remove(&collision_key(&name))),
                Change::None => {}
            },
        }
    }

    /// At each start: founds the cluster if the log is empty, and registers this node if its addresses or rack changed.
    pub fn register_self(&mut self, cluster_id: &str) -> Decision<()> {
        let mut records = Vec::new();
        if self.image.cluster_id().is_none() {
            records.push(MetadataRecord::Founded { cluster_id: cluster_id.into() });
        }
        let listeners = self.config.listeners.iter().filter(|listener| !listener.is_controller).map(advertised);
        let broker = Broker { id: self.config.node_id, rack: self.config.rack.clone(), listeners: listeners.collect() };
        if self.image.broker(broker.id) != Some(&broker) {
            records.push(MetadataRecord::BrokerRegistered(broker));
        }
        Decision { records, reply: () }
    }

    pub(super) fn topic_named(&self, name: &str) -> Result<&Topic, Refusal> {
        self.image.topic(name).map(Arc::as_ref).ok_or_else(|| unknown_topic(name))
    }

    pub(super) fn new_topic_id(&mut self) -> TopicId {
        // Each creation takes replica ids, so even a controller that restarts with its old seed draws new numbers.
        self.random.set_stream(self.next_replica_id.0);
        loop {
            let id = TopicId(u128::from(self.random.next_u64()) << 64 | u128::from(self.random.next_u64()));
            // Shell tools would take an id whose text starts with a dash for a flag.
            if id > TopicId::METADATA && !id.to_string().starts_with('-') {
                return id;
            }
        }
    }
}

/// Metric names write a dot as an underscore, so two topics may not differ in that alone.
pub(super) fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}

fn advertised(listener: &Listener) -> AdvertisedListener {
    let (name, host) = (listener.name.clone(), listener.advertised.host.clone());
    AdvertisedListener { name, host, port: listener.advertised.port }
}
