//! Reads given partitions, following their leaders. It joins no group.
//!
//! It may use the rest of `client`. Each broker has one fetch under way, so an idle one delays no other, and batches are
//! expanded one at a time, so memory holds one response from each broker and one batch.

mod fetched;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fetched::Fetched;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::{Client, Error, PerPartition, Result, Retry, TopicPartition, about};
use crate::wire::{ErrorCode, NodeId, Offset, Record};

/// How long a partition rests after its failure has been reported.
const REST: Duration = Duration::from_secs(1);

/// Numbered as on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    #[default]
    Uncommitted = 0,
    /// Hides the records of aborted transactions, and stops before those of open ones.
    Committed = 1,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: Offset,
    /// The first offset that is not read. `None` follows the partition.
    pub until: Option<Offset>,
}

#[derive(Debug)]
pub struct Delivery {
    pub partition: TopicPartition,
    /// From one batch. There are none for a marker or an aborted batch.
    pub records: Vec<Record>,
    /// Where reading goes on.
    pub next: Offset,
    /// How many offsets were deleted before they could be read.
    pub lost: i64,
}

struct Reading {
    span: Span,
    /// It is being fetched, or rests after a failure.
    is_busy: bool,
    /// Since its first failure in a row.
    retry: Option<Retry>,
}

enum Event {
    Answered(NodeId, PerPartition<Fetched>),
    Rested(Vec<TopicPartition>),
}

pub struct Consumer {
    client: Client,
    isolation: Isolation,
    readings: BTreeMap<TopicPartition, Reading>,
    busy_brokers: BTreeSet<NodeId>,
    under_way: FuturesUnordered<LocalBoxFuture<'static, Event>>,
    fetched: VecDeque<(TopicPartition, Result<Fetched>)>,
}

impl Consumer {
    pub fn new(client: &Client, isolation: Isolation) -> Self {
        let (readings, busy_brokers, under_way, fetched) = Default::default();
        Self { client: client.clone(), isolation, readings, busy_brokers, under_way, fetched }
    }

    /// For a partition that is not being read.
    pub fn add(&mut self, partition: TopicPartition, span: Span) {
        if span.until.is_none_or(|until| span.from < until) {
            self.readings.entry(partition).or_insert(Reading { span, is_busy: false, retry: None });
        }
    }

    pub fn remove(&mut self, partition: &TopicPartition) {
        self.readings.remove(partition);
    }

    /// Whether [`Self::next`] has something at hand, so that output need not be flushed yet.
    pub fn has_more_at_hand(&self) -> bool {
        self.fetched.iter().any(|(_, fetched)| fetched.as_ref().is_ok_and(Fetched::has_more))
    }

    /// `None` once every span has been read. An error says which partition has failed for good, or for longer than the
    /// client's patience; reading may go on after it. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<std::result::Result<Delivery, (TopicPartition, Error)>> {
        loop {
            if let Some(outcome) = self.deliver() {
                return Some(outcome);
            }
            if self.readings.is_empty() {
                return None;
            }
            self.fetch();
            if !self.fetched.is_empty() {
                continue;
            }
            match self.under_way.next().await? {
                Event::Answered(broker, outcomes) => {
                    self.busy_brokers.remove(&broker);
                    self.take(outcomes);
                }
                Event::Rested(partitions) => partitions.iter().for_each(|key| self.release(key)),
            }
        }
    }

    fn release(&mut self, key: &TopicPartition) {
        self.readings.get_mut(key).into_iter().for_each(|reading| reading.is_busy = false);
    }

    fn deliver(&mut self) -> Option<std::result::Result<Delivery, (TopicPartition, Error)>> {
        while let Some((key, fetched)) = self.fetched.pop_front() {
            let Some(reading) = self.readings.get_mut(&key) else { continue };
            match fetched.and_then(|mut fetched| Ok((fetched.take(&key, reading.span)?, fetched))) {
                Ok((None, _)) => reading.is_busy = false,
                Ok((Some(delivery), rest)) => {
                    reading.span.from = delivery.next;
                    match reading.span.until.is_some_and(|until| delivery.next >= until) {
                        true => self.remove(&key),
                        false => self.fetched.push_front((key, Ok(rest))),
                    }
                    return Some(Ok(delivery));
                }
                Err(error) => {
                    self.rest(vec![key.clone()], REST);
                    return Some(Err((key.clone(), about(format!("cannot read {key}"))(error))));
                }
            }
        }
        None
    }

    fn fetch(&mut self) {
        let (mut shares, mut leaderless) = (BTreeMap::<NodeId, Vec<_>>::new(), PerPartition::new());
        for (key, reading) in self.readings.iter_mut().filter(|(_, reading)| !reading.is_busy) {
            match self.client.leader(key) {
                Ok(leader) if self.busy_brokers.contains(&leader) => continue,
                Ok(leader) => shares.entry(leader).or_default().push((key.clone(), reading.span.from)),
                Err(error) => drop(leaderless.insert(key.clone(), Err(error))),
            }
            reading.is_busy = true;
        }
        for (broker, wanted) in shares {
            self.busy_brokers.insert(broker);
            let fetch = fetched::fetch(self.client.clone(), broker, wanted, self.isolation);
            self.under_way.push(fetch.map(move |outcomes| Event::Answered(broker, outcomes)).boxed_local());
        }
        self.take(leaderless);
    }

    fn take(&mut self, outcomes: PerPartition<Fetched>) {
        let (mut failed, mut longest) = (Vec::new(), Duration::ZERO);
        for (key, outcome) in outcomes {
            let Some(reading) = self.readings.get_mut(&key) else { continue };
            let is_awaited = |code| !self.client.is_brief || code != ErrorCode::LeaderNotAvailable;
            if outcome.as_ref().is_err_and(|error| Retry::may_pass(error) && is_awaited(error.code))
                && let Some(pause) = reading.retry.get_or_insert_with(|| self.client.retry()).next_pause()
            {
                longest = longest.max(pause);
                failed.push(key);
            } else {
                reading.retry = None;
                self.fetched.push_back((key, outcome));
            }
        }
        if !failed.is_empty() {
            self.rest(failed, longest);
        }
    }

    /// And then looks for the partitions' leaders.
    fn rest(&mut self, partitions: Vec<TopicPartition>, pause: Duration) {
        let client = self.client.clone();
        let rest = async move {
            tokio::time::sleep(pause).await;
            let topics: BTreeSet<_> = partitions.iter().map(|key| key.topic.clone()).collect();
            // If this fails, so does the next fetch, which reports it.
            drop(client.briefly().metadata(Some(&Vec::from_iter(topics))).await);
            Event::Rested(partitions)
        };
        self.under_way.push(rest.boxed_local());
    }
}
