//! What `penstock topic alter --partitions` shows before it asks.

use super::output::{escaped, percent, sections, table};
use super::topic_describe::key_text;
use crate::admin::insight::growth::{Forecast, GrowthPreview, Partitioner};

/// Of a larger topic, only the busiest are shown.
const SHOWN_PARTITIONS: usize = 48;

pub(super) fn text(preview: &GrowthPreview) -> String {
    let order = match preview.keeps_order {
        Some(true) => {
            "A group that subscribes and commits will read each key in order. It gets a new partition once it has finished \
             its parent, and not before penstock.ordered.growth.settle.ms has passed, so moved keys wait that long."
        }
        _ => "A group that lags may read a moved key's newer records before its older ones.",
    };
    let Some(forecast) = &preview.forecast else {
        return format!(
            "No recent keys are known: none were written, you may not read them, or this is Kafka.\n{order}"
        );
    };
    let others: String = preview.other_forecasts.iter().filter_map(other_verdict).collect();
    sections([shares(forecast), moved_keys(forecast), format!("{}\n{others}{order}", verdict(forecast))])
}

fn shares(forecast: &Forecast) -> String {
    let mut shares: Vec<_> = forecast.shares.iter().collect();
    if shares.len() > SHOWN_PARTITIONS {
        shares.sort_by(|one, other| other.new_share.max(other.share).total_cmp(&one.new_share.max(one.share)));
        shares.truncate(SHOWN_PARTITIONS);
    }
    let rows = shares.iter().map(|it| [it.partition.to_string(), percent(it.share), percent(it.new_share)]);
    table("PARTITION SHARE NEW-SHARE", rows)
}

fn moved_keys(forecast: &Forecast) -> String {
    let rows = forecast.moved_keys.iter().map(|it| {
        [key_text(&it.key), percent(it.key.share), it.key.partition.to_string(), it.new_partition.to_string()]
    });
    if rows.len() == 0 { String::new() } else { table("MOVED-KEY SHARE FROM TO", rows) }
}

fn verdict(forecast: &Forecast) -> String {
    let moved = percent(forecast.moved_share);
    let mut text = match forecast.partitioner.map(client_of) {
        Some(name) => {
            format!("About {moved} of recent records have a key that would move, by the partitioner of {name}.")
        }
        None => {
            "No stock partitioner puts the recent keys where they are, so which of them would move is unknown.".into()
        }
    };
    if let Some(key) = &forecast.limiting_key {
        let (name, share) = (escaped(&key_text(key)), percent(key.share));
        text += &format!("\nGrowth will not help: the key {name} is {share} of the load, and a key has one partition.");
    }
    text
}

fn other_verdict(forecast: &Forecast) -> Option<String> {
    let (name, moved) = (client_of(forecast.partitioner?), percent(forecast.moved_share));
    Some(format!(
        "That is a guess: the partitioner of {name} fits as well, and would move {moved}. --json has its keys.\n"
    ))
}

fn client_of(partitioner: Partitioner) -> &'static str {
    match partitioner {
        Partitioner::Murmur2 => "the Java client",
        Partitioner::Crc32 => "librdkafka",
        Partitioner::Fnv1a => "Sarama",
    }
}
