//! Lays a Fetch response out as encoded fields with the stored batches between them.

use std::collections::BTreeMap;

use bytes::{Bytes, BytesMut};
use smallvec::{SmallVec, smallvec};

use super::sessions::SessionTurn;
use super::{Outcome, PartitionKey};
use crate::api::client::Allowance;
use crate::api::frame::ResponseHeader;
use crate::api::metrics::FETCH_ROW;
use crate::api::routing::{TopicKey, leader_hint};
use crate::api::{Broker, Part, Response};
use crate::cluster::QuotaKind;
use crate::runtime::budget::Claim;
use crate::runtime::clock::Moment;
use crate::runtime::pool::PIECE_BYTES;
use crate::wire::{ErrorCode, FetchEncoder, FetchedPartition, NodeId};

pub(super) struct Builder<'a> {
    pub header: ResponseHeader,
    pub version: i16,
    pub started: Moment,
    pub read_committed: bool,
    pub allowance: &'a Allowance,
    /// The follower that the client should read a partition from.
    pub redirects: BTreeMap<PartitionKey, NodeId>,
}

impl Builder<'_> {
    /// `claim` is cut to what the response needs beside its batches.
    pub fn build(
        &self,
        broker: &Broker,
        error: ErrorCode,
        session: Option<SessionTurn>,
        mut answers: Vec<(PartitionKey, Outcome)>,
        mut claim: Claim,
    ) -> Response {
        let slack = pay_for_slack(broker, &mut answers);
        let topics = || answers.chunk_by(|((first, _), _), ((second, _), _)| first == second);
        let mut encoder =
            FetchEncoder::new(self.version, error, session.map_or(0, |session| session.id), topics().count());
        let (mut gaps, mut records_bytes) = (Vec::with_capacity(answers.len()), 0);
        for run in topics() {
            match &run[0].0.0 {
                TopicKey::Name(name) => encoder.topic(name, None, run.len()),
                TopicKey::Id(id) => encoder.topic("", *id, run.len()),
            }
            for (key, outcome) in run {
                let described = self.describe(broker, key, outcome);
                records_bytes += described.records_bytes;
                outcome.as_ref().err().into_iter().for_each(|code| broker.metrics.count_error(FETCH_ROW, code.code()));
                gaps.push(encoder.partition(&described));
            }
        }
        let mut fields = encoder.finish(self.allowance.settle(Some((QuotaKind::Fetch, records_bytes))));
        let mut parts = SmallVec::with_capacity(2 + 3 * answers.len());
        claim.resize(fields.len() + parts.capacity() * size_of::<Part>());
        parts.push(Part::Memory(self.header.encode(fields.len() + records_bytes, 16).freeze()));
        let (mut laid_bytes, mut memory_bytes) = (0, 0);
        for ((_, outcome), gap) in answers.into_iter().zip(gaps) {
            let Some(records) = outcome.ok().map(|fetched| fetched.records).filter(|records| records.size_bytes() > 0)
            else {
                continue;
            };
            parts.push(Part::Memory(fields.split_to(gap - std::mem::replace(&mut laid_bytes, gap))));
            memory_bytes += records.memory_bytes();
            parts.extend(records.file.map(Part::File));
            parts.extend(records.memory.into_iter().map(Part::Memory));
        }
        parts.push(Part::Memory(fields));
        broker.metrics.fetched_bytes.inc_by(records_bytes as u64);
        broker.metrics.answered(FETCH_ROW, self.started);
        Response {
            parts,
            claims: smallvec![claim, slack, broker.budgets.batches.charge(memory_bytes)],
            is_unpaid: false,
        }
    }

    fn describe(&self, broker: &Broker, key: &PartitionKey, outcome: &Outcome) -> FetchedPartition {
        let (topic, partition) = (&key.0, key.1);
        let fetched = outcome.as_ref().ok();
        let aborted = || fetched.map(|fetched| fetched.records.aborted.clone()).unwrap_or_default();
        FetchedPartition {
            partition,
            error: outcome.as_ref().err().copied().unwrap_or(ErrorCode::None),
            high_watermark: fetched.map(|fetched| fetched.high_watermark),
            last_stable_offset: fetched.map(|fetched| fetched.last_stable_offset),
            log_start_offset: fetched.map(|fetched| fetched.log_start_offset),
            aborted: self.read_committed.then(aborted),
            diverging_epoch: fetched.and_then(|fetched| fetched.diverging_epoch),
            current_leader: outcome
                .as_ref()
                .err()
                .and_then(|code| leader_hint(&broker.shard.published.image(), topic, partition, *code)),
            preferred_replica: self.redirects.get(key).copied().filter(|_| outcome.is_ok()),
            records_bytes: fetched.map_or(0, |fetched| fetched.records.size_bytes()),
        }
    }
}

/// A few bytes of the cache keep their whole chunk alive. With no room for the rest of the chunks, they are copied.
fn pay_for_slack(broker: &Broker, answers: &mut [(PartitionKey, Outcome)]) -> Claim {
    let (count, size_bytes) = slivers(answers).fold((0, 0), |(count, sum), bytes| (count + 1, sum + bytes.len()));
    let budget = &broker.budgets.slack;
    budget.try_reserve(count * PIECE_BYTES - size_bytes, 0).unwrap_or_else(|| {
        let mut copies = BytesMut::with_capacity(size_bytes);
        for bytes in slivers(answers) {
            copies.extend_from_slice(bytes);
            *bytes = copies.split().freeze();
        }
        budget.charge(0)
    })
}

fn slivers(answers: &mut [(PartitionKey, Outcome)]) -> impl Iterator<Item = &mut Bytes> {
    let found = answers.iter_mut().flat_map(|(_, outcome)| outcome);
    found.flat_map(|fetched| &mut fetched.records.memory).filter(|bytes| bytes.len() < PIECE_BYTES)
}
