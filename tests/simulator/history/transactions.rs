//! What each transaction wrote, and what its producer and its readers have been told of its fate. All must agree.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;

use penstock::wire::Offset;

use super::PartitionId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TransactionNumber(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its producer has not asked for a commit while it could get one.
    NotAsked,
    InDoubt,
    Committed,
    Aborted,
}

/// A record that was acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub transaction: TransactionNumber,
    pub key: u8,
}

#[derive(Default)]
pub struct Transactions {
    verdicts: Vec<Verdict>,
    records: BTreeMap<PartitionId, BTreeMap<Offset, Written>>,
    /// For each group, the transactions whose offsets were acknowledged. The offset is the transaction's number.
    staged: BTreeMap<&'static str, Vec<TransactionNumber>>,
}

impl Transactions {
    pub fn begin(&mut self) -> TransactionNumber {
        self.verdicts.push(Verdict::NotAsked);
        TransactionNumber(self.verdicts.len() - 1)
    }

    pub fn note_written(&mut self, partition: PartitionId, offset: Offset, written: Written) {
        let before = self.records.entry(partition).or_default().insert(offset, written);
        assert!(before.is_none_or(|before| before == written), "{before:?} and {written:?} share offset {offset}");
    }

    pub fn note_staged(&mut self, group: &'static str, transaction: TransactionNumber) {
        self.staged.entry(group).or_default().push(transaction);
    }

    /// Every write of it has been acknowledged.
    pub fn note_commit_asked(&mut self, transaction: TransactionNumber) {
        let verdict = &mut self.verdicts[transaction.0];
        if *verdict == Verdict::NotAsked {
            *verdict = Verdict::InDoubt;
        }
    }

    /// Returns whether that settled a doubt.
    pub fn settle(&mut self, transaction: TransactionNumber, is_committed: bool, witness: &dyn Debug) -> bool {
        let after = if is_committed { Verdict::Committed } else { Verdict::Aborted };
        let before = std::mem::replace(&mut self.verdicts[transaction.0], after);
        let is_possible =
            [after, Verdict::InDoubt].contains(&before) || (before, is_committed) == (Verdict::NotAsked, false);
        assert!(is_possible, "{transaction:?} was {before:?}, and is {after:?} for {witness:?}");
        before == Verdict::InDoubt
    }

    /// `shown` is all that a `read_committed` reader was handed in the stretch. Returns how many doubts that settled.
    pub fn note_read(
        &mut self,
        (partition, is_compacted): (PartitionId, bool),
        stretch: Range<Offset>,
        shown: &BTreeMap<Offset, Written>,
    ) -> u64 {
        let (records, mut verdicts) = (self.records.entry(partition).or_default(), Vec::new());
        for (offset, written) in shown {
            assert_eq!(
                records.get(offset),
                Some(written),
                "{partition:?} shows a record at {offset} that it should not"
            );
        }
        for (offset, written) in records.range(stretch) {
            let may_replace_it = |later: &Written| {
                later.key == written.key
                    && matches!(self.verdicts[later.transaction.0], Verdict::InDoubt | Verdict::Committed)
            };
            let is_shown = shown.contains_key(offset);
            if is_shown || !is_compacted || !records.range(*offset + 1..).any(|(_, later)| may_replace_it(later)) {
                verdicts.push((written.transaction, is_shown, *offset));
            }
        }
        let settle =
            |(transaction, is_shown, offset)| u64::from(self.settle(transaction, is_shown, &(partition, offset)));
        verdicts.into_iter().map(settle).sum()
    }

    pub fn written_end(&self, partition: PartitionId) -> Offset {
        self.records.get(&partition).and_then(BTreeMap::last_key_value).map_or(Offset(0), |(last, _)| *last + 1)
    }

    pub fn committed_in(&self, partition: PartitionId) -> Vec<Offset> {
        let records = self.records.get(&partition).into_iter().flatten();
        records.filter(|(_, it)| self.verdicts[it.transaction.0] == Verdict::Committed).map(|(at, _)| *at).collect()
    }

    pub fn staged_by(&self, group: &str) -> Vec<TransactionNumber> {
        self.staged.get(group).cloned().unwrap_or_default()
    }

    /// A group has a stable offset, and `staged` were all before it was asked for.
    pub fn note_stable_offset(&mut self, group: &str, staged: &[TransactionNumber], found: Option<TransactionNumber>) {
        found.into_iter().for_each(|found| _ = self.settle(found, true, &group));
        staged.iter().filter(|later| Some(**later) > found).for_each(|later| _ = self.settle(*later, false, &group));
    }
}
