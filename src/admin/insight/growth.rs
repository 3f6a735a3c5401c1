//! What more partitions would do to a topic's recent traffic.

use std::collections::BTreeSet;

use serde::Serialize;

use super::traffic::{self, HotKey, TopicTraffic};
use crate::admin::{Gaps, configs, topic_changes};
use crate::client::{Client, Result};
use crate::wire::{self, PartitionIndex};

pub const ORDER_KEY: &str = "penstock.ordered.growth";

const LISTED_KEYS: usize = 20;
/// Growth does not help if the busiest partition keeps this much of its load.
const KEPT_LOAD: f64 = 0.85;

#[derive(Clone, Debug, Serialize)]
pub struct GrowthPreview {
    pub topic: String,
    pub partitions: usize,
    pub new_partitions: usize,
    /// Whether it has `penstock.ordered.growth`. `None` if its configs cannot be read.
    pub keeps_order: Option<bool>,
    /// `None` on Kafka, without recent records, and if the user may not read the topic.
    pub forecast: Option<Forecast>,
    /// By the other partitioners that fit the recent keys as well, and would move them differently.
    pub other_forecasts: Vec<Forecast>,
    pub gaps: Gaps,
}

/// Shares are of the topic's recent records, from 0 to 1.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    /// One that puts the recent keys where they are. With `None` no stock one does, and no key's place is known.
    pub partitioner: Option<Partitioner>,
    /// Of the records whose key would go to another partition.
    pub moved_share: f64,
    /// The heaviest of those keys that were sampled.
    pub moved_keys: Vec<MovedKey>,
    pub shares: Vec<ShareChange>,
    /// The key that is the load, if growth will not help for that reason.
    pub limiting_key: Option<HotKey>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MovedKey {
    #[serde(flatten)]
    pub key: HotKey,
    pub new_partition: PartitionIndex,
}

#[derive(Clone, Debug, Serialize)]
pub struct ShareChange {
    pub partition: PartitionIndex,
    pub share: f64,
    pub new_share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Partitioner {
    /// The Java client's.
    Murmur2,
    /// librdkafka's.
    Crc32,
    /// Sarama's.
    Fnv1a,
}

impl Partitioner {
    fn place(self, key: &[u8], count: usize) -> usize {
        match self {
            Self::Murmur2 => wire::partition_of(key, count as i32) as usize,
            Self::Crc32 => {
                let mut crc = flate2::Crc::new();
                crc.update(key);
                crc.sum() as usize % count
            }
            Self::Fnv1a => {
                let mix = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
                (key.iter().fold(0x811c_9dc5, mix) as i32).unsigned_abs() as usize % count
            }
        }
    }

    /// Those that explain the most keys, if that is nearly all, with the Java client's first. One is left out if it would
    /// put every key where an earlier one does.
    fn behind(traffic: &TopicTraffic, count: usize, new_count: usize) -> Vec<Self> {
        let keys = traffic.partitions.iter().flat_map(|it| it.sample.heaviest.iter().map(move |key| (it, key)));
        let keys: Vec<_> = keys.filter(|(_, key)| !key.is_cut).collect();
        // After an earlier growth, a key is also remembered in its parent for some minutes.
        let is_home = |place: usize, at: usize| {
            place == at || (at + 1..=count / 2).any(|old| count.is_multiple_of(old) && place % old == at)
        };
        let score = |partitioner: &Self| {
            let places = keys.iter().map(|(at, key)| (partitioner.place(&key.bytes, count), at.partition.0 as usize));
            places.fold((0, 0), |(near, exact), (to, at)| {
                (near + usize::from(is_home(to, at)), exact + usize::from(to == at))
            })
        };
        let all = [Self::Murmur2, Self::Crc32, Self::Fnv1a];
        let best = all.iter().map(score).max().filter(|(near, _)| 10 * near >= 9 * keys.len());
        let new_places = |it: &Self| keys.iter().map(|(_, key)| it.place(&key.bytes, new_count)).collect::<Vec<_>>();
        let mut seen = BTreeSet::new();
        all.into_iter().filter(|it| Some(score(it)) == best && seen.insert(new_places(it))).collect()
    }
}

/// Fails if the cluster would refuse the growth.
pub async fn preview(client: &Client, name: &str, count: i32) -> Result<GrowthPreview> {
    topic_changes::grow(client, name, count, true).await?;
    describe(client, name, count as usize).await
}

/// The same for a count that is known to be allowed.
pub async fn describe(client: &Client, name: &str, new_partitions: usize) -> Result<GrowthPreview> {
    let (topic, mut gaps) = (client.topic(name).await?, Gaps::default());
    let (traffic, configs) =
        tokio::join!(traffic::of_topic(client, &topic, &mut gaps), configs::of_topic(client, name));
    let keeps_order = gaps
        .note("configs", configs)
        .map(|all| all.iter().any(|config| config.name == ORDER_KEY && config.value.as_deref() == Some("true")));
    let partitions = topic.partitions.len();
    let traffic = traffic.filter(|it| it.shows_keys && it.records_per_second > 0.0 && partitions < new_partitions);
    let mut all = traffic.iter().flat_map(|traffic| forecasts(traffic, partitions, new_partitions));
    let (forecast, other_forecasts) = (all.next(), all.collect());
    Ok(GrowthPreview { topic: topic.name, partitions, new_partitions, keeps_order, forecast, other_forecasts, gaps })
}

/// At least one.
fn forecasts(traffic: &TopicTraffic, old: usize, new: usize) -> Vec<Forecast> {
    match &Partitioner::behind(traffic, old, new)[..] {
        [] => vec![forecast(traffic, None, old, new)],
        fitting => fitting.iter().map(|it| forecast(traffic, Some(*it), old, new)).collect(),
    }
}

fn forecast(traffic: &TopicTraffic, partitioner: Option<Partitioner>, old: usize, new: usize) -> Forecast {
    // A hash keeps its remainder by this, so a partition's unknown keys spread evenly over those that share it.
    let period = (1..=old).rev().find(|it| old.is_multiple_of(*it) && new.is_multiple_of(*it)).unwrap_or(1);
    let (mut before, mut after, mut spread) = (vec![0.0; new], vec![0.0; new], vec![0.0; period]);
    let (mut unkeyed, mut moved_share, mut moved_keys) = (0.0, 0.0, Vec::new());
    for partition in traffic.partitions.iter().filter(|it| (it.partition.0 as usize) < old) {
        let (index, mut unknown) = (partition.partition.0 as usize, 1.0 - partition.sample.unkeyed_share);
        before[index] = partition.share;
        unkeyed += partition.share * partition.sample.unkeyed_share;
        for sampled in &partition.sample.heaviest {
            let place = partitioner.filter(|_| !sampled.is_cut).map_or(index, |it| it.place(&sampled.bytes, new));
            let key = partition.show(sampled);
            (unknown, after[place]) = (unknown - sampled.share, after[place] + key.share);
            if place != index {
                moved_share += key.share;
                moved_keys.push(MovedKey { key, new_partition: PartitionIndex(place as i32) });
            }
        }
        let unknown = unknown.max(0.0) * partition.share;
        spread[index % period] += unknown * period as f64 / new as f64;
        moved_share += unknown * (1.0 - period as f64 / new as f64);
    }
    let shares: Vec<_> = (0..new)
        .map(|index| ShareChange {
            partition: PartitionIndex(index as i32),
            share: before[index],
            new_share: after[index] + spread[index % period] + unkeyed / new as f64,
        })
        .collect();
    let busiest = |share: fn(&ShareChange) -> f64| shares.iter().map(share).fold(0.0, f64::max);
    let (load, new_load) = (busiest(|it| it.share), busiest(|it| it.new_share));
    let heaviest = traffic.hot_keys().first().copied().cloned();
    let limiting_key = heaviest.filter(|key| new_load > KEPT_LOAD * load && 2.0 * key.share > new_load);
    moved_keys.sort_by(|one, other| other.key.share.total_cmp(&one.key.share));
    moved_keys.truncate(LISTED_KEYS);
    Forecast { partitioner, moved_share, moved_keys, shares, limiting_key }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::insight::traffic::PartitionTraffic;
    use crate::wire::insight::{KeySample, SampledKey};

    /// Three partitions, with these keys where `place` puts them and the rest of the records spread evenly.
    fn traffic(keys: &[(String, f64)], place: impl Fn(&[u8]) -> usize) -> TopicTraffic {
        let rest = (1.0 - keys.iter().map(|(_, share)| share).sum::<f64>()) / 3.0;
        let partitions = (0..3).map(|index| {
            let own = || keys.iter().filter(|(key, _)| place(key.as_bytes()) == index);
            let share = rest + own().map(|(_, share)| share).sum::<f64>();
            let heaviest =
                own().map(|(key, it)| SampledKey { bytes: key.clone().into(), is_cut: false, share: it / share });
            let mut traffic = PartitionTraffic {
                partition: PartitionIndex(index as i32),
                share,
                records_per_second: share,
                bytes_per_second: share,
                hot_keys: Vec::new(),
                sample: KeySample { heaviest: heaviest.collect(), unkeyed_share: 0.0 },
            };
            traffic.hot_keys = traffic.sample.heaviest.iter().map(|key| traffic.show(key)).collect();
            traffic
        });
        TopicTraffic {
            records_per_second: 1.0,
            bytes_per_second: 1.0,
            shows_keys: true,
            partitions: partitions.collect(),
        }
    }

    fn light_keys() -> Vec<(String, f64)> {
        (1000..1030).map(|number| (format!("order-{number}"), 0.001)).collect()
    }

    #[test]
    fn doubling_moves_half_of_an_even_load_and_names_the_keys() {
        let forecast = &forecasts(&traffic(&light_keys(), |key| Partitioner::Murmur2.place(key, 3)), 3, 6)[0];
        let moved = forecast.moved_keys.iter().find(|it| it.key.key == "order-1003").unwrap();
        assert_eq!((moved.key.partition.0, moved.new_partition.0), (1, 4));
        assert!((0.49..0.51).contains(&forecast.moved_share) && forecast.limiting_key.is_none());
        assert!(forecast.shares.iter().all(|it| (0.16..0.175).contains(&it.new_share)));
    }

    #[test]
    fn growth_to_another_count_moves_most_keys_and_keeps_the_whole() {
        let forecast = &forecasts(&traffic(&[], |_| 0), 3, 4)[0];
        assert!((forecast.moved_share - 0.75).abs() < 1e-9);
        assert!(forecast.shares.iter().all(|it| (it.new_share - 0.25).abs() < 1e-9));
    }

    #[test]
    fn one_key_that_is_the_load_is_named() {
        let traffic = traffic(&[("store-1".into(), 0.9)], |key| Partitioner::Murmur2.place(key, 3));
        assert_eq!(forecasts(&traffic, 3, 6).remove(0).limiting_key.unwrap().key, "store-1");
    }

    #[test]
    fn partitioner_is_told_from_where_the_keys_are() {
        for partitioner in [Partitioner::Murmur2, Partitioner::Crc32, Partitioner::Fnv1a] {
            let traffic = traffic(&light_keys(), |key| partitioner.place(key, 3));
            assert_eq!(Partitioner::behind(&traffic, 3, 6), [partitioner]);
        }
        assert_eq!(Partitioner::behind(&traffic(&light_keys(), |key| usize::from(key[9]) % 3), 3, 6), []);
    }

    #[test]
    fn partitioners_that_fit_alike_each_get_a_forecast_only_if_they_disagree() {
        let lone = forecasts(&traffic(&[("b".into(), 1.0)], |key| Partitioner::Crc32.place(key, 3)), 3, 6);
        let moved: Vec<_> = lone.iter().map(|it| (it.partitioner.unwrap(), it.moved_share)).collect();
        assert_eq!(moved, [(Partitioner::Murmur2, 0.0), (Partitioner::Crc32, 1.0)]);
        assert_eq!(forecasts(&traffic(&[], |_| 0), 3, 6).len(), 1);
    }

    #[test]
    fn hashes_have_their_published_values() {
        let count = 1 << 40;
        assert_eq!(Partitioner::Crc32.place(b"123456789", count), 0xcbf4_3926);
        assert_eq!(Partitioner::Fnv1a.place(b"a", count), (0xe40c_292c_u32 as i32).unsigned_abs() as usize);
    }
}
