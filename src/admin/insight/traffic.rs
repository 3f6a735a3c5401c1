//! Each partition's share of a topic's recent records, and its heaviest keys.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::admin::Gaps;
use crate::admin::records::{Encoding, show};
use crate::client::{Client, Topic, TopicPartition};
use crate::wire::PartitionIndex;
use crate::wire::insight::{KEYED_PARTITIONS_PER_REQUEST, KeySample, PartitionQuestion, SampledKey};

const KEYS_PER_PARTITION: usize = 5;
/// Of its partition. The sketch cannot tell a lighter key from chance.
const LEAST_HOT_SHARE: f64 = 0.01;

/// Rates and shares are averages over about a minute.
#[derive(Clone, Debug, Serialize)]
pub struct TopicTraffic {
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// False if the user may not read the topic.
    pub shows_keys: bool,
    /// Those whose leader has answered, by index.
    pub partitions: Vec<PartitionTraffic>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionTraffic {
    pub partition: PartitionIndex,
    /// Of the topic's records, from 0 to 1.
    pub share: f64,
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// The heaviest first. Only the busiest partitions are asked for theirs.
    pub hot_keys: Vec<HotKey>,
    #[serde(skip)]
    pub(super) sample: KeySample,
}

#[derive(Clone, Debug, Serialize)]
pub struct HotKey {
    pub key: String,
    pub key_encoding: Encoding,
    /// `key` is only its beginning.
    pub is_cut: bool,
    pub partition: PartitionIndex,
    /// Of the topic's records.
    pub share: f64,
    pub share_of_partition: f64,
}

impl PartitionTraffic {
    pub(super) fn show(&self, key: &SampledKey) -> HotKey {
        // A cut may fall inside a character.
        let unfinished = str::from_utf8(&key.bytes).err().filter(|error| key.is_cut && error.error_len().is_none());
        let bytes = &key.bytes[..unfinished.map_or(key.bytes.len(), |error| error.valid_up_to())];
        let (text, key_encoding) = show(Some(bytes), usize::MAX, &mut false);
        HotKey {
            key: text.unwrap_or_default(),
            key_encoding,
            is_cut: key.is_cut,
            partition: self.partition,
            share: key.share * self.share,
            share_of_partition: key.share,
        }
    }
}

impl TopicTraffic {
    /// Of all partitions, the heaviest first.
    pub fn hot_keys(&self) -> Vec<&HotKey> {
        let mut keys: Vec<_> = self.partitions.iter().flat_map(|partition| &partition.hot_keys).collect();
        keys.sort_by(|one, other| other.share.total_cmp(&one.share));
        keys
    }
}

pub async fn of_topic(client: &Client, topic: &Topic, gaps: &mut Gaps) -> Option<TopicTraffic> {
    let ask = async |keys: Vec<TopicPartition>, gaps: &mut Gaps| {
        let question = PartitionQuestion { wants_keys: keys.len() <= KEYED_PARTITIONS_PER_REQUEST, unread_from: None };
        let answers = super::ask_leaders(client, &keys.into_iter().map(|key| (key, question)).collect(), gaps).await;
        answers.into_iter().map(|(key, (_, insight))| (key, insight)).collect::<BTreeMap<_, _>>()
    };
    let mut insights = Some(ask(topic.keys().collect(), gaps).await).filter(|all| !all.is_empty())?;
    if topic.partitions.len() > KEYED_PARTITIONS_PER_REQUEST {
        let mut busiest: Vec<_> = insights.iter().collect();
        busiest.sort_by(|one, other| other.1.records_per_second.total_cmp(&one.1.records_per_second));
        let busiest = busiest.into_iter().take(KEYED_PARTITIONS_PER_REQUEST).map(|(key, _)| key.clone()).collect();
        insights.extend(ask(busiest, gaps).await);
    }
    let records_per_second: f64 = insights.values().map(|it| it.records_per_second).sum();
    let bytes_per_second = insights.values().map(|it| it.bytes_per_second).sum();
    let shows_keys = insights.values().any(|it| it.keys.is_some());
    let partitions = insights.into_iter().map(|(key, insight)| {
        let mut traffic = PartitionTraffic {
            partition: key.partition,
            share: insight.records_per_second / records_per_second.max(f64::MIN_POSITIVE),
            records_per_second: insight.records_per_second,
            bytes_per_second: insight.bytes_per_second,
            hot_keys: Vec::new(),
            sample: insight.keys.unwrap_or_default(),
        };
        let hot = traffic.sample.heaviest.iter().filter(|key| key.share >= LEAST_HOT_SHARE).take(KEYS_PER_PARTITION);
        traffic.hot_keys = hot.map(|key| traffic.show(key)).collect();
        traffic
    });
    Some(TopicTraffic { records_per_second, bytes_per_second, shows_keys, partitions: partitions.collect() })
}
