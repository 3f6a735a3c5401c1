//! How late a group is in each partition, whether it is gaining, and how long its unread records are kept.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::admin::groups::{GroupDescription, GroupPartition};
use crate::client::Client;
use crate::wire::insight::{GroupInsight, GroupQuestion, PartitionInsight, PartitionQuestion, fading};

/// A shard expands a batch for each, and serves nobody else meanwhile.
const PARTITIONS_PER_REQUEST: usize = 16;
/// Rates that differ by less count as equal.
const TOLERANCE: f64 = 0.1;
/// Less than a record in ten minutes is none.
const LEAST_RATE: f64 = 1.0 / 600.0;
/// After so long without a write, what is left of the average does not count.
const STOPPED_SECONDS: f64 = 60.0;
/// A rate is worked out over at least so long, or one burst would look like a flood.
const LEAST_COUNTED_SECONDS: f64 = 10.0;

/// Each is `None` on Kafka, and without a committed offset.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Timing {
    /// The age of the oldest unread record, by its timestamp.
    pub lag_ms: Option<i64>,
    pub trend: Option<Trend>,
    pub produced_per_second: Option<f64>,
    pub consumed_per_second: Option<f64>,
    /// Until retention may delete the oldest unread record. Also `None` if it never will.
    pub deleted_in_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    CaughtUp,
    Gaining,
    Steady,
    Losing,
    /// Nothing is read, and nothing is written.
    Stalled,
}

/// Fills in the timings and the gates. Each timing may take a read from disk, so each group gets them only for so
/// many partitions, which are those with the most lag.
pub async fn add_to(client: &Client, groups: &mut [GroupDescription], most_partitions: usize) {
    let names = groups.iter().map(|group| group.name.clone()).collect::<Vec<_>>();
    let mut insights = super::ask_coordinators(&client.briefly(), names, GroupQuestion::default()).await;
    for group in groups {
        if let Some(insight) = insights.remove(&group.name).and_then(|it| group.gaps.note("lag in time", it)?) {
            add_to_group(client, group, insight, most_partitions).await;
        }
    }
}

async fn add_to_group(client: &Client, group: &mut GroupDescription, insight: GroupInsight, most_partitions: usize) {
    let mut lagging: Vec<_> = group.partitions.iter().filter(|it| it.lag > Some(0)).collect();
    lagging.sort_by_key(|it| Reverse(it.lag));
    let question = |it: &GroupPartition| {
        let unread_from = it.committed_offset.map(|offset| offset.0);
        (it.partition.clone(), PartitionQuestion { unread_from, wants_keys: false })
    };
    lagging.truncate(most_partitions);
    let mut answers = BTreeMap::new();
    for some in lagging.chunks(PARTITIONS_PER_REQUEST) {
        let questions = some.iter().copied().map(question).collect();
        answers.extend(super::ask_leaders(client, &questions, &mut group.gaps).await);
    }
    let paces = insight.paces.iter().flat_map(|(topic, all)| all.iter().map(move |(at, it)| ((&**topic, *at), *it)));
    let paces: BTreeMap<_, _> = paces.collect();
    for GroupPartition { partition, lag, timing, .. } in &mut group.partitions {
        let consumed = paces.get(&(&partition.topic, partition.partition.0)).copied().map(f64::from);
        *timing = match answers.get(partition) {
            Some((0.., insight)) => Timing::behind(insight, consumed),
            // Only markers of transactions are left.
            Some(_) => Timing::caught_up(consumed),
            None if *lag == Some(0) => Timing::caught_up(consumed),
            None => Timing::default(),
        };
    }
    group.lag_ms = group.partitions.iter().filter_map(|it| it.timing.lag_ms).max();
    group.gates = Some(insight.gates);
}

impl Timing {
    fn caught_up(consumed_per_second: Option<f64>) -> Self {
        Self { lag_ms: Some(0), trend: Some(Trend::CaughtUp), consumed_per_second, ..Self::default() }
    }

    fn behind(insight: &PartitionInsight, consumed_per_second: Option<f64>) -> Self {
        let produced = insight.records_per_second / (1.0 - fading(insight.counted_seconds.max(LEAST_COUNTED_SECONDS)));
        let produced = if insight.idle_seconds > STOPPED_SECONDS { 0.0 } else { produced };
        Self {
            lag_ms: insight.unread_age_ms,
            trend: consumed_per_second.map(|consumed| trend(produced, consumed)),
            produced_per_second: Some(produced),
            consumed_per_second,
            deleted_in_ms: insight.unread_kept_ms,
        }
    }
}

fn trend(produced: f64, consumed: f64) -> Trend {
    match produced.max(consumed) {
        ..LEAST_RATE => Trend::Stalled,
        faster if (produced - consumed).abs() <= TOLERANCE * faster => Trend::Steady,
        _ if consumed > produced => Trend::Gaining,
        _ => Trend::Losing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trend_compares_the_rates_with_some_tolerance() {
        let rates = [(100.0, 150.0), (100.0, 95.0), (100.0, 50.0), (1.0, 0.0), (0.0, 1.0), (0.0, 0.0)];
        use Trend::{Gaining, Losing, Stalled, Steady};
        assert_eq!(rates.map(|(ins, outs)| trend(ins, outs)), [Gaining, Steady, Losing, Losing, Gaining, Stalled]);
    }

    #[test]
    fn dead_group_on_a_topic_that_had_one_burst_is_stalled() {
        let insight = PartitionInsight { records_per_second: 5.0, idle_seconds: 70.0, ..Default::default() };
        assert_eq!(Timing::behind(&insight, Some(0.0)).trend, Some(Trend::Stalled));
    }

    #[test]
    fn leader_that_has_counted_only_briefly_does_not_flatter_the_group() {
        let records_per_second = 100.0 * (1.0 - fading(15.0));
        let insight = PartitionInsight { records_per_second, counted_seconds: 15.0, ..Default::default() };
        assert_eq!(Timing::behind(&insight, Some(50.0)).trend, Some(Trend::Losing));
    }
}
