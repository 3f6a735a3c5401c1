//! Where each leader epoch begins.

use crate::wire::{LeaderEpoch, Offset};

#[derive(Clone, Default, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub(super) struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    /// Takes note of a batch at the log's end. An epoch in which nothing was written has no entry, as in Kafka.
    pub fn record(&mut self, epoch: LeaderEpoch, base_offset: Offset) {
        if self.0.last().is_none_or(|(last, _)| *last < epoch) {
            self.0.push((epoch, base_offset));
        }
    }

    pub fn truncate(&mut self, end: Offset) {
        while self.0.pop_if(|(_, start)| *start >= end).is_some() {}
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0[..self.0.partition_point(|(_, start)| *start <= offset)].last().map(|(epoch, _)| *epoch)
    }

    /// The greatest epoch that is not above the one asked, and where it ends. `None` for an epoch yet to come.
    pub fn end_of(&self, asked: LeaderEpoch, current: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        if asked >= current {
            return (asked == current).then_some((current, log_end));
        }
        let (earlier, later) = self.0.split_at(self.0.partition_point(|(epoch, _)| *epoch <= asked));
        Some((earlier.last().map_or(asked, |(epoch, _)| *epoch), later.first().map_or(log_end, |(_, start)| *start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn epoch_ends_where_the_next_one_with_records_begins() {
        let mut epochs = Epochs::default();
        for (epoch, start) in [(2, 0), (2, 5), (5, 10), (6, 25), (7, 30)] {
            epochs.record(LeaderEpoch(epoch), Offset(start));
        }
        epochs.truncate(Offset(30));
        let end_of =
            |asked| epochs.end_of(LeaderEpoch(asked), LeaderEpoch(8), Offset(30)).map(|(epoch, end)| (epoch.0, end.0));
        let ends = [Some((1, 0)), Some((2, 10)), Some((2, 10)), Some((5, 25)), Some((6, 30)), Some((8, 30)), None];
        assert_eq!([1, 2, 4, 5, 7, 8, 9].map(end_of), ends);
        assert_eq!([0, 9, 10, 99].map(|offset| epochs.epoch_at(Offset(offset)).unwrap().0), [2, 2, 5, 6]);
    }
}
