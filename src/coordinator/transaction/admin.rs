//! What administrators see: ListTransactions and DescribeTransactions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::record::{Producer, State, Transaction, TransactionalId};
use super::table::{Transactions, check_id};
use crate::runtime::clock::Now;
use crate::wire::{ErrorCode, PartitionIndex, ProducerId};

/// Kafka knows these too, but never shows an id in one.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

/// An id is listed if it passes all of them. An empty list passes every id.
#[derive(Debug)]
pub struct ListFilter {
    states: Vec<State>,
    producers: BTreeSet<ProducerId>,
    older_than_ms: Option<i64>,
}

impl ListFilter {
    pub fn new(states: &BTreeSet<&str>, producers: BTreeSet<ProducerId>, older_than_ms: Option<i64>) -> Self {
        let is_wanted = |state: &State| states.is_empty() || states.contains(state.name());
        Self { states: State::ALL.into_iter().filter(is_wanted).collect(), producers, older_than_ms }
    }

    pub fn knows_state(name: &str) -> bool {
        State::ALL.iter().any(|state| state.name() == name) || PASSING_STATES.contains(&name)
    }

    fn passes(&self, transaction: &Transaction, now: Now) -> bool {
        // As in Kafka, an id that has had no transaction is older than any other.
        let age_ms = now.wall_ms.saturating_sub(transaction.started_ms.unwrap_or(-1));
        self.states.contains(&transaction.state)
            && (self.producers.is_empty() || self.producers.contains(&transaction.producer.id))
            && self.older_than_ms.is_none_or(|least_ms| age_ms > least_ms)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Listing {
    pub transactional_id: TransactionalId,
    pub producer_id: ProducerId,
    pub state: &'static str,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Description {
    pub producer: Producer,
    pub state: &'static str,
    pub timeout_ms: i32,
    pub started_ms: Option<i64>,
    pub topics: Vec<(Arc<str>, Vec<PartitionIndex>)>,
}

impl Transactions {
    pub fn list(&self, filter: &ListFilter, now: Now) -> Vec<Listing> {
        let passed = self.table.iter().filter(|(_, transaction)| filter.passes(transaction, now));
        passed
            .map(|(id, it)| Listing {
                transactional_id: id.clone(),
                producer_id: it.producer.id,
                state: it.state.name(),
            })
            .collect()
    }

    pub fn describe(&self, id: &str) -> Result<Description, ErrorCode> {
        check_id(id)?;
        let transaction = self.table.get(id).ok_or(ErrorCode::TransactionalIdNotFound)?;
        let topics = transaction.partitions.0.iter();
        Ok(Description {
            producer: transaction.producer,
            state: transaction.state.name(),
            timeout_ms: transaction.timeout_ms,
            started_ms: transaction.started_ms,
            topics: topics.map(|(name, topic)| (Arc::clone(name), topic.indexes.iter().copied().collect())).collect(),
        })
    }
}
