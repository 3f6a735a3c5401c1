//! A load of writes and reads, and its figures.
//!
//! At a fixed rate, a record's latency counts from when it was due, so a stall shows in every record that it held up.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use crate::client::{Client, Consumer, Error, Isolation, Outgoing, Producer, Result, Span, all_of};
use crate::wire::{Codec, ErrorCode, PartitionIndex};

/// A value begins with the run's own number, and the time at which it was due.
pub const STAMP_BYTES: usize = 16;
const REQUEST_MAX_BYTES: usize = 512 << 10;
const READ_PATIENCE: Duration = Duration::from_secs(30);

pub struct Load {
    pub duration: Duration,
    /// Records a second, in all.
    pub rate: Option<u32>,
    pub record_bytes: usize,
    pub batch_records: u32,
    pub producers: u32,
    pub reads_back: bool,
}

#[derive(Serialize)]
pub struct Report {
    /// Until the acknowledgement.
    pub produce: Figures,
    /// Until the record has been read.
    pub consume: Option<Figures>,
}

#[derive(Serialize)]
pub struct Figures {
    pub records: u64,
    pub seconds: f64,
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    pub latency_ms: Latency,
}

#[derive(Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

struct Run<'a> {
    load: &'a Load,
    number: u64,
    began: Instant,
    filler: Vec<u8>,
    /// How many records have been handed to a producer.
    taken_count: Cell<u64>,
    written: RefCell<Histogram<u64>>,
    all_written: Notify,
}

/// `on_progress` is told how many more records have been written.
pub async fn run(client: &Client, topic: &str, load: &Load, on_progress: impl Fn(u64)) -> Result<Report> {
    let producers = try_join_all((0..load.producers).map(|_| Producer::open(client, topic, Codec::None))).await?;
    let (keys, mut consumer) =
        (Vec::from_iter(client.topic(topic).await?.keys()), Consumer::new(client, Isolation::Uncommitted));
    for (key, from) in all_of(client.ends(&keys, Isolation::Uncommitted).await)? {
        consumer.add(key, Span { from, until: None });
    }
    let filler =
        std::iter::repeat_with(|| fastrand::u8(..)).take(load.record_bytes.saturating_sub(STAMP_BYTES)).collect();
    let (number, began, written) = (fastrand::u64(..), Instant::now(), RefCell::new(histogram()));
    let run = Run { load, number, began, filler, taken_count: Cell::new(0), written, all_written: Notify::new() };
    let write = async {
        try_join_all(producers.into_iter().enumerate().map(|(place, it)| run.write(place, it, &on_progress))).await?;
        run.all_written.notify_one();
        Ok(run.figures(&run.written.borrow()))
    };
    let read = async { if load.reads_back { run.read(consumer).await.map(Some) } else { Ok(None) } };
    let (produce, consume) = tokio::try_join!(write, read)?;
    Ok(Report { produce, consume })
}

/// Of microseconds, up to an hour.
fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000, 3).expect("the bounds are valid")
}

impl Run<'_> {
    fn now_us(&self) -> u64 {
        self.began.elapsed().as_micros() as u64
    }

    /// When each record of the next request was due. `None` once the time is up.
    async fn take(&self) -> Option<Vec<u64>> {
        let end_us = self.load.duration.as_micros() as u64;
        let most =
            (REQUEST_MAX_BYTES / self.load.record_bytes.max(1)).clamp(1, self.load.batch_records.max(1) as usize);
        loop {
            let now_us = Some(self.now_us()).filter(|now_us| *now_us < end_us)?;
            let Some(rate) = self.load.rate else { return Some(vec![now_us; most]) };
            let due_us = |index: u64| (u128::from(index) * 1_000_000 / u128::from(rate)) as u64;
            let first = self.taken_count.get();
            let due: Vec<_> = (first..).map(due_us).take_while(|due_us| *due_us <= now_us).take(most).collect();
            if !due.is_empty() {
                self.taken_count.set(first + due.len() as u64);
                return Some(due);
            }
            sleep_until(self.began + Duration::from_micros(due_us(first).min(end_us))).await;
        }
    }

    async fn write(&self, mut turn: usize, mut producer: Producer, on_progress: &impl Fn(u64)) -> Result<()> {
        while let Some(due) = self.take().await {
            let partition = Some(PartitionIndex((turn % producer.topic().partitions.len().max(1)) as i32));
            turn += 1;
            let record = |due_us: &u64| Outgoing { partition, value: Some(self.value(*due_us)), ..Default::default() };
            producer.send(due.iter().map(record).collect()).await?;
            let now_us = self.now_us();
            due.iter().for_each(|due_us| self.written.borrow_mut().saturating_record(now_us - due_us));
            on_progress(due.len() as u64);
        }
        Ok(())
    }

    fn value(&self, due_us: u64) -> Bytes {
        let mut value = Vec::with_capacity(self.load.record_bytes);
        value.put_u64(self.number);
        value.put_u64(due_us);
        value.put_slice(&self.filler);
        value.into()
    }

    async fn read(&self, mut consumer: Consumer) -> Result<Figures> {
        let (mut read, mut is_all_written) = (histogram(), false);
        while !is_all_written || read.len() < self.written.borrow().len() {
            let step = tokio::select! {
                () = self.all_written.notified() => {
                    is_all_written = true;
                    continue;
                }
                step = timeout(READ_PATIENCE, consumer.next()) => step.ok().flatten(),
            };
            let Some(step) = step else {
                let lacking = self.written.borrow().len().saturating_sub(read.len());
                return Err(Error::new(ErrorCode::RequestTimedOut, format!("{lacking} records never came back")));
            };
            let now_us = self.now_us();
            for mut value in step.map_err(|(_, error)| error)?.records.into_iter().filter_map(|record| record.value) {
                if value.len() >= STAMP_BYTES && value.get_u64() == self.number {
                    read.saturating_record(now_us.saturating_sub(value.get_u64()));
                }
            }
        }
        Ok(self.figures(&read))
    }

    fn figures(&self, latencies: &Histogram<u64>) -> Figures {
        let (records, seconds) = (latencies.len(), self.began.elapsed().as_secs_f64());
        let [p50, p99, p999, max] =
            [0.5, 0.99, 0.999, 1.0].map(|share| latencies.value_at_quantile(share) as f64 / 1000.0);
        let records_per_second = records as f64 / seconds;
        let bytes_per_second = records_per_second * self.load.record_bytes as f64;
        Figures { records, seconds, records_per_second, bytes_per_second, latency_ms: Latency { p50, p99, p999, max } }
    }
}
