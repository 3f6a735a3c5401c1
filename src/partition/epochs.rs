//! Where each leader epoch begins.

use crate::wire::{LeaderEpoch, Offset};

#[derive(Clone, Default, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub(super) struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    /// An earlier epoch in which nothing was written is forgotten, as in Kafka.
    pub fn begin(&mut self, epoch: LeaderEpoch, start: Offset) {
        self.0.pop_if(|(_, earlier_start)| *earlier_start == start);
        self.0.push((epoch, start));
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0[..self.0.partition_point(|(_, start)| *start <= offset)].last().map(|(epoch, _)| *epoch)
    }

    /// The greatest epoch that is not above the one asked, and where it ends. `None` for an epoch yet to come.
    pub fn end_of(&self, asked: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        let (earlier, later) = self.0.split_at(self.0.partition_point(|(epoch, _)| *epoch <= asked));
        let found = earlier.last().map(|(epoch, _)| *epoch);
        match later.first() {
            Some((_, next_start)) => Some((found.unwrap_or(asked), *next_start)),
            None => (found == Some(asked)).then_some((asked, log_end)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn epoch_ends_where_the_next_one_with_records_begins() {
        let mut epochs = Epochs::default();
        for (epoch, start) in [(1, 0), (2, 0), (4, 10), (5, 10), (6, 25)] {
            epochs.begin(LeaderEpoch(epoch), Offset(start));
        }
        let end_of = |asked| epochs.end_of(LeaderEpoch(asked), Offset(30)).map(|(epoch, end)| (epoch.0, end.0));
        assert_eq!(
            [1, 2, 4, 5, 6, 7].map(end_of),
            [Some((1, 0)), Some((2, 10)), Some((2, 10)), Some((5, 25)), Some((6, 30)), None]
        );
        assert_eq!([0, 9, 10, 99].map(|offset| epochs.epoch_at(Offset(offset)).unwrap().0), [2, 2, 5, 6]);
    }
}
