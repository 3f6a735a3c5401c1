//! What the controller remembers, and how records change it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use super::removed::Removed;
use super::revising::lacks_witness;
use super::snapshots::Snapshots;
use crate::cluster::{Assignment, Change, Founding, Image, MetadataRecord, Topic, unknown_topic};
use crate::config::BrokerConfig;
use crate::wire::{PartitionIndex, ProducerId, Refusal, ReplicaId, TopicId};

pub(super) type PartitionKey = (TopicId, PartitionIndex);

/// Those below are for the replicas of the metadata log.
const FIRST_REPLICA_ID: ReplicaId = ReplicaId(1024);

const SKIPPED_IDS: u32 = u32::MAX;

/// The records form one batch, to be replayed before the next decision. The reply holds once they have committed.
#[derive(Debug)]
#[must_use]
pub struct Decision<T> {
    pub records: Vec<MetadataRecord>,
    pub reply: T,
}

impl<T> Decision<T> {
    pub(super) fn without_records(reply: T) -> Self {
        Self { records: Vec::new(), reply }
    }

    /// Drops the records of a request that only asks whether it would succeed.
    pub(super) fn unless_dry_run(mut self, is_dry_run: bool) -> Self {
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
    /// The partitions that wait for their leader to settle.
    pub(super) unfinished: BTreeSet<PartitionKey>,
    /// Not stored: where in `unfinished` housekeeping goes on.
    pub(super) next_unfinished: Option<PartitionKey>,
    pub(super) lacking_witness: BTreeSet<PartitionKey>,
    /// The highest format level that all registered nodes read.
    pub(super) readable_level: Option<u16>,
    pub(super) next_replica_id: ReplicaId,
    pub(super) producer_ids_reserved_below: ProducerId,
    /// Not stored: a new controller skips what is left of its predecessor's block.
    pub(super) next_producer_id: Option<ProducerId>,
    pub(super) removed: Removed,
    pub(super) snapshots: Snapshots,
    random: ChaCha12Rng,
}

impl Controller {
    /// Topic ids come from a generator with this seed.
    pub fn new(config: Arc<BrokerConfig>, seed: [u8; 32]) -> Self {
        Self {
            image: Image::new(config.clone()),
            config,
            names: BTreeMap::new(),
            unfinished: BTreeSet::new(),
            next_unfinished: None,
            lacking_witness: BTreeSet::new(),
            readable_level: None,
            next_replica_id: FIRST_REPLICA_ID,
            producer_ids_reserved_below: ProducerId(0),
            next_producer_id: None,
            removed: Removed::default(),
            snapshots: Snapshots::default(),
            random: ChaCha12Rng::from_seed(seed),
        }
    }

    pub(super) fn apply(&mut self, record: &MetadataRecord) {
        self.note_removed(record);
        match self.image.apply(record) {
            Change::PartitionsAdded { topic, from } => {
                if topic.id != TopicId::METADATA {
                    self.names.insert(collision_key(&topic.name), topic.name.clone());
                }
                (from.0..topic.partition_count()).for_each(|index| self.track((topic.id, PartitionIndex(index))));
            }
            Change::TopicRemoved { id, name, replicas } => {
                self.names.remove(&collision_key(&name));
                replicas.iter().for_each(|(partition, _)| self.track((id, *partition)));
            }
            Change::Reassigned { topic, partition, .. } => self.track((topic, partition)),
            Change::None
            | Change::ReplicasRemoved(_)
            | Change::TopicReconfigured(_)
            | Change::AllReconfigured
            | Change::ForGroups => {}
        }
        match record {
            MetadataRecord::ReplicaIdsTaken { below } => self.next_replica_id = *below,
            MetadataRecord::ProducerIdsReserved { below } => self.producer_ids_reserved_below = *below,
            MetadataRecord::BrokerRegistered(_) | MetadataRecord::BrokerUnregistered(_) => {
                self.readable_level = self.image.brokers().map(|broker| broker.levels.highest).min();
            }
            _ => {}
        }
    }

    /// What a new controller must write before anything else: the founding, if the log has none. After the log was
    /// forced onto a survivor it skips ids, since the records that were lost may have given some out.
    pub fn found(&mut self, founding: &Founding) -> Vec<MetadataRecord> {
        match self.image.assignment(TopicId::METADATA, PartitionIndex(0)) {
            None => vec![MetadataRecord::Founded(founding.clone())],
            Some(quorum) if quorum.least_epoch() < founding.least_epoch => vec![
                MetadataRecord::ReplicaIdsTaken {
                    below: ReplicaId(self.next_replica_id.0.saturating_add(SKIPPED_IDS.into())),
                },
                MetadataRecord::ProducerIdsReserved {
                    below: ProducerId(self.producer_ids_reserved_below.0.saturating_add(SKIPPED_IDS.into())),
                },
            ],
            Some(_) => Vec::new(),
        }
    }

    /// Notes what housekeeping has to do for a partition that came, changed or went.
    fn track(&mut self, key: PartitionKey) {
        let assignment = self.image.assignment(key.0, key.1);
        let is_unfinished = assignment.is_some_and(Assignment::is_unfinished);
        let needs_witness = assignment.is_some_and(|assignment| lacks_witness(key.0, assignment));
        for (set, belongs) in [(&mut self.unfinished, is_unfinished), (&mut self.lacking_witness, needs_witness)] {
            if belongs {
                set.insert(key);
            } else {
                set.remove(&key);
            }
        }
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
