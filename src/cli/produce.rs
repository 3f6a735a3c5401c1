//! `penstock produce`.

use std::io::{self, IsTerminal};

use bytes::Bytes;
use clap::builder::NonEmptyStringValueParser;
use indicatif::ProgressBar;

use super::connection::{Connection, Outcome};
use super::flags;
use super::lines::Lines;
use super::output::{self, counted};
use crate::client::{Outgoing, Producer};
use crate::wire::{Codec, Header, PartitionIndex};

/// Write each line of standard input to a topic, as one record.
///
/// It is idempotent, waits for all in-sync replicas, and puts a key where the Java client would.
#[derive(clap::Args)]
pub struct Arguments {
    topic: String,
    /// The key of every record.
    #[arg(short, long, conflicts_with = "key_separator")]
    key: Option<String>,
    /// Each line is a key, this text, and a value. Write \t for a tab.
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// A header of every record. May be repeated.
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = flags::pair)]
    headers: Vec<(String, String)>,
    /// Write to this partition, whatever the key.
    #[arg(short, long, value_name = "NUMBER", value_parser = flags::partition)]
    partition: Option<PartitionIndex>,
    /// none, gzip, snappy, lz4 or zstd.
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none", value_parser = codec)]
    compression: Codec,
    /// Send an empty value as null, which deletes its key from a compacted topic.
    #[arg(short = 'Z', long)]
    tombstones: bool,
    /// Send an empty line too, instead of passing over it.
    #[arg(long)]
    keep_empty: bool,
    #[command(flatten)]
    connection: Connection,
}

fn codec(text: &str) -> Result<Codec, String> {
    let found = Codec::ALL.into_iter().find(|codec| format!("{codec:?}").eq_ignore_ascii_case(text));
    found.ok_or_else(|| "choose from none, gzip, snappy, lz4, zstd".into())
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let mut producer = Producer::open(client, &arguments.topic, arguments.compression).await?;
        producer.topic().select(arguments.partition.as_slice())?;
        let bar = if io::stdin().is_terminal() {
            output::warn("type a record on each line, and Ctrl-D to finish");
            ProgressBar::hidden()
        } else {
            output::progress(0, "{spinner} Wrote {human_pos} records in {elapsed}")?
        };
        let outcome = pump(arguments, &mut producer, &bar).await;
        drop(bar);
        let stored = counted(producer.stored_count(), "record");
        outcome.map_err(|error| format!("{error} ({stored} acknowledged)"))?;
        let text = || if io::stdout().is_terminal() { format!("Wrote {stored}.") } else { String::new() };
        arguments
            .connection
            .show(&serde_json::json!({ "topic": arguments.topic, "records": producer.stored_count() }), text)
    })
}

/// What arrives while one send is under way makes up the next.
async fn pump(arguments: &Arguments, producer: &mut Producer, bar: &ProgressBar) -> Outcome {
    let header =
        |(name, value): &(String, String)| Header { name: name.clone().into(), value: Some(value.clone().into()) };
    let shared = Outgoing {
        partition: arguments.partition,
        key: arguments.key.clone().map(Bytes::from),
        value: None,
        headers: arguments.headers.iter().map(header).collect(),
    };
    let separator = arguments.key_separator.as_ref().map(|text| text.replace("\\t", "\t"));
    let keeps_empty = arguments.keep_empty || (arguments.tombstones && arguments.key.is_some());
    let (mut input, mut number) = (Lines::of_stdin()?, 0_u64);
    while let Some(lines) = input.next().await? {
        let (mut records, mut outcome) = (Vec::with_capacity(lines.len()), Ok(()));
        for line in lines {
            number += 1;
            if line.is_empty() && !keeps_empty {
                continue;
            }
            let Some((key, value)) = split(line, separator.as_deref()) else {
                outcome = Err(format!("line {number} has no key separator, and was not sent; nor were those after it"));
                break;
            };
            let value = Some(value).filter(|value| !value.is_empty() || !arguments.tombstones);
            records.push(Outgoing { key: key.or_else(|| shared.key.clone()), value, ..shared.clone() });
        }
        producer.send(records).await?;
        bar.set_position(producer.stored_count());
        outcome?;
    }
    Ok(())
}

fn split(line: Bytes, separator: Option<&str>) -> Option<(Option<Bytes>, Bytes)> {
    let Some(separator) = separator.map(str::as_bytes) else { return Some((None, line)) };
    let place = line.windows(separator.len()).position(|window| window == separator)?;
    Some((Some(line.slice(..place)), line.slice(place + separator.len()..)))
}
