//! The books: what the broker acknowledged, what it gave back, and whether the two agree.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, ensure};

use super::batch::Placed;
use super::stopwatch::Stopwatch;

/// Producers' acknowledgements overtake each other by a few requests. With this many beyond it, a gap is there to stay.
const EARLY_BATCHES_MAX: usize = 100_000;

/// The accounts of a topic that was empty, and that nobody else writes to.
#[derive(Clone)]
pub struct Ledger {
    /// Present while the load keeps to a schedule.
    pub stopwatch: Option<Stopwatch>,
    accounts: Vec<Account>,
    acknowledged_records: u64,
}

#[derive(Clone, Default)]
struct Account {
    /// Every offset below this one has been acknowledged.
    acknowledged_end: i64,
    /// The base offsets and record counts of batches acknowledged beyond a gap.
    early: BTreeMap<i64, u32>,
    read_end: i64,
    /// The hashes of acknowledged batches less those of read ones: zero once each was read where it was promised.
    imbalance: u64,
}

impl Ledger {
    pub fn new(partitions: usize) -> Self {
        Self { stopwatch: None, accounts: vec![Account::default(); partitions], acknowledged_records: 0 }
    }

    pub fn acknowledge(&mut self, partition: i32, batch: Placed) -> Result<()> {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.to_acknowledgement.stop((partition, batch.id));
        }
        self.acknowledged_records += u64::from(batch.records);
        self.account(partition)?.acknowledge(batch)
    }

    /// Books a fetched batch, and returns the offset to read next.
    pub fn read(&mut self, partition: i32, batch: Placed) -> Result<i64> {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.to_read.stop((partition, batch.id));
        }
        let account = self.account(partition)?;
        ensure!(
            batch.base_offset == account.read_end,
            "offset {} came where {} was due",
            batch.base_offset,
            account.read_end
        );
        account.read_end += i64::from(batch.records);
        account.imbalance = account.imbalance.wrapping_sub(hash(batch));
        Ok(account.read_end)
    }

    pub fn acknowledged_records(&self) -> u64 {
        self.acknowledged_records
    }

    pub fn read_records(&self) -> u64 {
        self.accounts.iter().map(|account| account.read_end as u64).sum()
    }

    /// The records that are both acknowledged and read. Either may come first.
    pub fn completed_records(&self) -> u64 {
        self.accounts.iter().map(|account| account.acknowledged_end.min(account.read_end) as u64).sum()
    }

    /// Closes the books against each partition's end offset at the broker.
    pub fn audit(&self, stored: &BTreeMap<i32, i64>) -> Result<()> {
        for (partition, account) in (0..).zip(&self.accounts) {
            let stored = stored.get(&partition).context("the broker lists no end offset");
            stored
                .and_then(|&stored| account.audit(stored))
                .with_context(|| format!("partition {partition} does not add up"))?;
        }
        Ok(())
    }

    /// Whether each partition has been read up to the given end offset.
    pub fn has_read(&self, stored: &BTreeMap<i32, i64>) -> bool {
        (0..)
            .zip(&self.accounts)
            .all(|(partition, account)| stored.get(&partition).is_none_or(|&end| account.read_end >= end))
    }

    fn account(&mut self, partition: i32) -> Result<&mut Account> {
        let account = usize::try_from(partition).ok().and_then(|index| self.accounts.get_mut(index));
        account.context("the topic has no such partition")
    }
}

impl Account {
    fn acknowledge(&mut self, batch: Placed) -> Result<()> {
        let offset = batch.base_offset;
        ensure!(
            offset >= self.acknowledged_end && !self.early.contains_key(&offset),
            "offset {offset} was acknowledged twice"
        );
        ensure!(self.early.len() < EARLY_BATCHES_MAX, "offset {} was never acknowledged", self.acknowledged_end);
        self.imbalance = self.imbalance.wrapping_add(hash(batch));
        self.early.insert(offset, batch.records);
        while let Some(records) = self.early.remove(&self.acknowledged_end) {
            self.acknowledged_end += i64::from(records);
        }
        Ok(())
    }

    fn audit(&self, stored: i64) -> Result<()> {
        let (acknowledged, read) = (self.acknowledged_end, self.read_end);
        ensure!(self.early.is_empty(), "the acknowledged offsets are not contiguous at {acknowledged}");
        ensure!(
            acknowledged == stored && stored == read,
            "{acknowledged} records acknowledged, {stored} stored, {read} read"
        );
        ensure!(self.imbalance == 0, "a batch was read at another offset than the acknowledged one");
        Ok(())
    }
}

fn hash(batch: Placed) -> u64 {
    let mut hasher = DefaultHasher::new();
    batch.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::batch::BatchId;

    /// Books batches of two records on one partition, each given as (producer id, base offset).
    fn books(acknowledged: &[(i64, i64)], read: &[(i64, i64)]) -> Result<Ledger> {
        let placed = |&(producer_id, base_offset)| Placed {
            id: BatchId { producer_id, base_sequence: 0 },
            base_offset,
            records: 2,
        };
        let mut ledger = Ledger::new(1);
        read.iter().try_for_each(|batch| ledger.read(0, placed(batch)).map(drop))?;
        acknowledged.iter().try_for_each(|batch| ledger.acknowledge(0, placed(batch)))?;
        Ok(ledger)
    }

    fn verdict(acknowledged: &[(i64, i64)], stored: i64, read: &[(i64, i64)]) -> String {
        let audit = books(acknowledged, read).and_then(|ledger| ledger.audit(&BTreeMap::from([(0, stored)])));
        audit.map_or_else(|error| error.root_cause().to_string(), |()| "balanced".to_owned())
    }

    #[test]
    fn record_counts_once_it_is_both_acknowledged_and_read() {
        assert_eq!(books(&[(1, 0), (2, 2)], &[(1, 0)]).unwrap().completed_records(), 2);
        assert_eq!(books(&[(1, 0)], &[(1, 0), (2, 2)]).unwrap().completed_records(), 2);
    }

    #[test]
    fn acknowledgements_may_arrive_in_any_order() {
        assert_eq!(verdict(&[(3, 4), (1, 0), (2, 2)], 6, &[(1, 0), (2, 2), (3, 4)]), "balanced");
    }

    #[test]
    fn lost_records_are_caught() {
        assert_eq!(verdict(&[(1, 0), (2, 2)], 2, &[(1, 0)]), "4 records acknowledged, 2 stored, 2 read");
        assert_eq!(verdict(&[(1, 0), (2, 2)], 4, &[(1, 0)]), "4 records acknowledged, 4 stored, 2 read");
        assert_eq!(verdict(&[(1, 0), (2, 2), (3, 4)], 6, &[(1, 0), (3, 4)]), "offset 4 came where 2 was due");
    }

    #[test]
    fn records_stored_twice_are_caught() {
        assert_eq!(verdict(&[(1, 0)], 4, &[(1, 0), (1, 2)]), "2 records acknowledged, 4 stored, 4 read");
    }

    #[test]
    fn skipped_and_reused_offsets_are_caught() {
        assert_eq!(verdict(&[(1, 0), (2, 3)], 5, &[(1, 0)]), "the acknowledged offsets are not contiguous at 2");
        assert_eq!(verdict(&[(1, 0), (2, 0)], 2, &[(1, 0)]), "offset 0 was acknowledged twice");
    }

    #[test]
    fn swapped_batches_are_caught() {
        let verdict = verdict(&[(1, 0), (2, 2)], 4, &[(2, 0), (1, 2)]);
        assert_eq!(verdict, "a batch was read at another offset than the acknowledged one");
    }
}
