//! A page of a topic's records, and a record as JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::{Gaps, Position, resolve};
use crate::client::{Bounds, Client, Consumer, Isolation, Result, Span, TopicPartition};
use crate::wire::{Offset, PartitionIndex, Record};

#[derive(Clone, Debug)]
pub struct Query {
    pub topic: String,
    /// Empty reads all.
    pub partitions: Vec<PartitionIndex>,
    pub from: Position,
    /// The `resume` of an earlier page. If it is not empty, it takes the place of `partitions` and `from`.
    pub resume: BTreeMap<PartitionIndex, Offset>,
    /// Only records with just this key.
    pub key: Option<Bytes>,
    pub isolation: Isolation,
    pub max_records: usize,
    /// A longer key, value or header is cut to this.
    pub field_max_bytes: usize,
    /// The search stops when it has looked through this much, or has taken this long.
    pub scan_max_bytes: usize,
    pub time_limit: Duration,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Page {
    /// By time. From `BeforeEnd` they are the newest `max_records`; otherwise the oldest.
    pub records: Vec<RecordView>,
    /// How many records were looked at.
    pub scanned: u64,
    /// Whether the limit on bytes or time ended the search.
    pub is_cut_short: bool,
    /// Where the next page starts, for each partition that has more.
    pub resume: BTreeMap<PartitionIndex, Offset>,
    pub gaps: Gaps,
}

/// Bytes that are UTF-8 appear as text; others appear in base64, and their `encoding` says so.
#[derive(Clone, Debug, Serialize)]
pub struct RecordView {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub key: Option<String>,
    pub key_encoding: Encoding,
    pub value: Option<String>,
    pub value_encoding: Encoding,
    /// Before any cut.
    pub value_bytes: usize,
    pub headers: Vec<HeaderView>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct HeaderView {
    pub name: String,
    pub value: Option<String>,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Utf8,
    Base64,
}

impl Query {
    /// The first 50 records, within limits that suit a web page.
    pub fn new(topic: &str) -> Self {
        Self {
            topic: topic.into(),
            partitions: Vec::new(),
            from: Position::Start,
            resume: BTreeMap::new(),
            key: None,
            isolation: Isolation::Uncommitted,
            max_records: 50,
            field_max_bytes: 64 << 10,
            scan_max_bytes: 256 << 20,
            time_limit: Duration::from_secs(5),
        }
    }
}

impl RecordView {
    /// The limit holds for the key, for the value, and for the headers together.
    pub fn new(partition: &TopicPartition, record: &Record, field_max_bytes: usize) -> Self {
        let (mut room_bytes, mut headers, mut is_cut) = (field_max_bytes, Vec::new(), false);
        for header in record.headers.iter() {
            let Some(room) = room_bytes.checked_sub(header.name.len() + size_of::<HeaderView>()) else {
                is_cut = true;
                break;
            };
            let (value, encoding) = show(header.value.as_deref(), room, &mut is_cut);
            room_bytes = room.saturating_sub(header.value.as_ref().map_or(0, Bytes::len));
            headers.push(HeaderView { name: String::from_utf8_lossy(&header.name).into_owned(), value, encoding });
        }
        let (key, key_encoding) = show(record.key.as_deref(), field_max_bytes, &mut is_cut);
        let (value, value_encoding) = show(record.value.as_deref(), field_max_bytes, &mut is_cut);
        let (offset, timestamp_ms, value_bytes) =
            (record.offset, record.timestamp_ms, record.value.as_ref().map_or(0, Bytes::len));
        let partition = partition.clone();
        Self { partition, offset, timestamp_ms, key, key_encoding, value, value_encoding, value_bytes, headers, is_cut }
    }
}

pub(super) fn show(bytes: Option<&[u8]>, max_bytes: usize, is_cut: &mut bool) -> (Option<String>, Encoding) {
    let Some(bytes) = bytes else { return (None, Encoding::Utf8) };
    *is_cut |= bytes.len() > max_bytes;
    match str::from_utf8(bytes) {
        Ok(text) => (Some(text[..text.floor_char_boundary(max_bytes)].to_owned()), Encoding::Utf8),
        Err(_) => (Some(BASE64_STANDARD.encode(&bytes[..bytes.len().min(max_bytes)])), Encoding::Base64),
    }
}

/// It reads no further than the partitions' ends at its start.
pub async fn read(client: &Client, query: &Query) -> Result<Page> {
    let (client, mut page) = (client.briefly(), Page::default());
    let wanted =
        if query.resume.is_empty() { query.partitions.clone() } else { query.resume.keys().copied().collect() };
    let keys = client.topic(&query.topic).await?.select(&wanted)?;
    let bounds = client.bounds(&keys, query.isolation).await.into_iter();
    let bounds: BTreeMap<_, Bounds> =
        bounds.filter_map(|(key, bounds)| Some((key, page.gaps.note("a partition's records", bounds)?))).collect();
    let mut next = match query.resume.is_empty() {
        true => resolve(&client, &bounds, query.from).await?,
        false => bounds.keys().map(|key| (key.clone(), query.resume[&key.partition])).collect(),
    };
    let mut consumer = Consumer::new(&client, query.isolation);
    next.iter().for_each(|(key, from)| consumer.add(key.clone(), Span { from: *from, until: Some(bounds[key].end) }));

    let keeps_newest = query.resume.is_empty() && matches!(query.from, Position::BeforeEnd(_));
    let mut kept =
        Kept { keeps_newest, query, records: BTreeMap::new(), latest_ms: BTreeMap::new(), left: BTreeMap::new() };
    let (deadline, mut scanned_bytes) = (Instant::now() + query.time_limit, 0);
    loop {
        let is_within_limits = scanned_bytes < query.scan_max_bytes && Instant::now() < deadline;
        let Some(Ok(step)) = (if is_within_limits { Some(timeout_at(deadline, consumer.next()).await) } else { None })
        else {
            page.is_cut_short = true;
            break;
        };
        match step {
            None => break,
            Some(Err((_, error))) if crate::client::is_denied(&error) => return Err(error),
            Some(Err((key, error))) => {
                page.gaps.note::<()>("a partition's records", Err(error));
                consumer.remove(&key);
            }
            Some(Ok(delivery)) => {
                page.scanned += delivery.records.len() as u64;
                scanned_bytes += delivery.records.iter().map(scan_cost_bytes).sum::<usize>();
                if !delivery.records.iter().all(|record| kept.offer(&delivery.partition, record)) {
                    consumer.remove(&delivery.partition);
                }
                next.insert(delivery.partition, delivery.next);
                // The console serves others on this thread.
                tokio::task::yield_now().await;
            }
        }
    }
    let resume = next.iter().map(|(key, next)| (key, kept.left.get(&key.partition).copied().unwrap_or(*next)));
    page.resume =
        resume.filter(|(key, next)| *next < bounds[*key].end).map(|(key, next)| (key.partition, next)).collect();
    page.records = kept.records.into_values().collect();
    Ok(page)
}

fn scan_cost_bytes(record: &Record) -> usize {
    size_of::<Record>()
        + record.headers.size_bytes()
        + [&record.key, &record.value].into_iter().flatten().map(Bytes::len).sum::<usize>()
}

/// The page so far.
struct Kept<'a> {
    query: &'a Query,
    keeps_newest: bool,
    /// By a time that never falls within a partition, so that a page holds an unbroken run of each.
    records: BTreeMap<(i64, Offset, PartitionIndex), RecordView>,
    latest_ms: BTreeMap<PartitionIndex, i64>,
    /// The first record of each partition that was left for a later page.
    left: BTreeMap<PartitionIndex, Offset>,
}

impl Kept<'_> {
    /// False if no later record of the partition can be on this page.
    fn offer(&mut self, key: &TopicPartition, record: &Record) -> bool {
        if self.query.key.is_some() && record.key != self.query.key {
            return true;
        }
        let latest_ms = self.latest_ms.entry(key.partition).or_insert(i64::MIN);
        *latest_ms = record.timestamp_ms.max(*latest_ms);
        let view = RecordView::new(key, record, self.query.field_max_bytes);
        self.records.insert((*latest_ms, record.offset, key.partition), view);
        if self.records.len() > self.query.max_records {
            if self.keeps_newest {
                self.records.pop_first();
            } else if let Some(((_, offset, partition), _)) = self.records.pop_last() {
                self.left.entry(partition).and_modify(|first| *first = offset.min(*first)).or_insert(offset);
            }
        }
        !self.left.contains_key(&key.partition)
    }
}
