//! `penstock bench`.

use std::time::Duration;

use super::connection::{Connection, Outcome};
use super::flags;
use super::interrupt::Interrupt;
use super::output::{self, counted, size, table};
use crate::admin::load::{self, Figures, Load, STAMP_BYTES};
use crate::admin::topic_changes::{self, NewTopic};
use crate::client::Client;

/// Write to a cluster and read the records back, and report throughput and latency.
///
/// It makes a topic of its own, and deletes it afterwards. It runs on one thread, so a large cluster needs several.
#[derive(clap::Args)]
pub struct Arguments {
    /// How long to write.
    #[arg(short, long, value_name = "TIME", default_value = "10s", value_parser = flags::duration)]
    duration: Duration,
    /// Records a second, in all [default: as many as the cluster takes]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Of each record's value, which is random.
    #[arg(short = 's', long, value_name = "BYTES", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(STAMP_BYTES as i64..=1 << 24))]
    record_size: u32,
    /// The most records in one request.
    #[arg(long, value_name = "COUNT", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    batch: u32,
    /// Each has one request under way at a time.
    #[arg(long, value_name = "COUNT", default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=256))]
    producers: u32,
    /// Of its own topic.
    #[arg(short, long, value_name = "COUNT", default_value_t = 6, value_parser = clap::value_parser!(i32).range(1..))]
    partitions: i32,
    /// Of its own topic [default: the cluster's default.replication.factor]
    #[arg(short, long, visible_alias = "replicas", value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Write to this existing topic instead. The records stay in it.
    #[arg(short, long, conflicts_with_all = ["partitions", "replication_factor"])]
    topic: Option<String>,
    /// Only write.
    #[arg(long)]
    no_consume: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments) -> Outcome {
    arguments.connection.run(async |client| {
        let interrupt = Interrupt::catch()?;
        if let Some(topic) = &arguments.topic {
            return measure(arguments, client, topic, interrupt).await;
        }
        let topic = NewTopic {
            name: format!("penstock-bench-{:08x}", fastrand::u32(..)),
            partitions: Some(arguments.partitions),
            replication_factor: arguments.replication_factor,
            ..Default::default()
        };
        topic_changes::create(client, &topic, false).await?;
        let measured = measure(arguments, client, &topic.name, interrupt).await.err().map(|error| error.to_string());
        let deleted = topic_changes::delete(client, &topic.name).await.err().map(|error| error.message);
        output::conclude(measured.into_iter().chain(deleted))
    })
}

async fn measure(arguments: &Arguments, client: &Client, topic: &str, mut interrupt: Interrupt) -> Outcome {
    let load = Load {
        duration: arguments.duration,
        rate: arguments.rate,
        record_bytes: arguments.record_size as usize,
        batch_records: arguments.batch,
        producers: arguments.producers,
        reads_back: !arguments.no_consume,
    };
    let bar = output::progress(0, "{spinner} Wrote {human_pos} records in {elapsed}")?;
    let report = tokio::select! {
        report = load::run(client, topic, &load, |count| bar.inc(count)) => report?,
        () = interrupt.wait() => return Err("interrupted".into()),
    };
    drop(bar);
    let row = |name: &str, figures: &Figures| {
        let (front, latency) = ([name.into(), figures.records.to_string()], &figures.latency_ms);
        let rates = [
            format!("{:.0}", figures.records_per_second),
            format!("{}/s", size(Some(figures.bytes_per_second as u64))),
        ];
        let latencies = [latency.p50, latency.p99, latency.p999, latency.max].map(|ms| format!("{ms:.2} ms"));
        front.into_iter().chain(rates).chain(latencies)
    };
    let rows =
        [row("produce", &report.produce)].into_iter().chain(report.consume.iter().map(|it| row("end to end", it)));
    let heading =
        format!("{} of {} bytes each, acks=all", counted(report.produce.records, "record"), load.record_bytes);
    let text = || output::sections([heading, table("PATH RECORDS RECORDS/S THROUGHPUT P50 P99 P99.9 MAX", rows)]);
    arguments.connection.show(&report, text)
}
