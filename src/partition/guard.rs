//! Keeps a marker from slipping in between a write's check with its coordinator and its append.
//!
//! The coordinator may say that a transaction is open, and end it before the batch arrives. The batch would then open
//! one that no marker ever ends. So a guard is taken before the check, and the append needs it unbroken.

use std::collections::VecDeque;
use std::time::Duration;

use crate::runtime::clock::Moment;
use crate::wire::{LeaderEpoch, MarkerWrite, ProducerId};

/// A guard that is older than either is broken, and its write is tried again.
const MAX_MARKERS: usize = 16_384;
const LIFETIME: Duration = Duration::from_secs(30);

/// A point in the series of markers that one leader appends.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub(super) leader_epoch: LeaderEpoch,
    marker_count: u64,
}

/// What a transactional batch brings to its partition.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pass {
    /// Taken before the coordinator vouched for the batch. Without one, the transaction must be open here already.
    pub guard: Option<Guard>,
    /// The producer adds partitions by writing to them, and begins each transaction at sequence zero (KIP-890).
    pub adds: bool,
}

struct Ended {
    producer: ProducerId,
    /// The last of the producer's epochs that the marker may have ended a transaction of.
    epoch: i16,
    expiry: Moment,
}

/// The last markers that this replica appended as a leader.
#[derive(Default)]
pub(super) struct RecentMarkers {
    ended: VecDeque<Ended>,
    count: u64,
}

impl RecentMarkers {
    pub fn guard(&self, leader_epoch: LeaderEpoch) -> Guard {
        Guard { leader_epoch, marker_count: self.count }
    }

    pub fn note(&mut self, MarkerWrite { marker, raises_epoch }: MarkerWrite, now: Moment) {
        let is_full = self.ended.len() >= MAX_MARKERS;
        self.ended.pop_front_if(|oldest| is_full || oldest.expiry <= now);
        let epoch = marker.producer_epoch.saturating_sub(raises_epoch.into());
        self.ended.push_back(Ended { producer: marker.producer_id, epoch, expiry: now + LIFETIME });
        self.count += 1;
    }

    pub fn is_unbroken(&self, guard: Guard, producer: ProducerId, epoch: i16) -> bool {
        let since = self.count.wrapping_sub(guard.marker_count) as usize;
        let ends_it = |ended: &Ended| ended.producer == producer && ended.epoch >= epoch;
        since <= self.ended.len() && !self.ended.iter().rev().take(since).any(ends_it)
    }

    pub fn expire(&mut self, now: Moment) {
        while self.ended.pop_front_if(|oldest| oldest.expiry <= now).is_some() {}
        self.ended.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Marker;

    fn note(markers: &mut RecentMarkers, producer: i64, producer_epoch: i16, raises_epoch: bool) {
        let producer_id = ProducerId(producer);
        let marker = Marker { producer_id, producer_epoch, commits: false, coordinator_epoch: 0, decided_ms: None };
        markers.note(MarkerWrite { marker, raises_epoch }, Moment::default());
    }

    #[test]
    fn only_a_later_marker_that_may_end_its_transaction_breaks_a_guard() {
        let mut markers = RecentMarkers::default();
        note(&mut markers, 1, 5, false);
        let guard = markers.guard(LeaderEpoch(1));
        note(&mut markers, 2, 5, false);
        note(&mut markers, 1, 5, true);
        assert_eq!([4, 5].map(|epoch| markers.is_unbroken(guard, ProducerId(1), epoch)), [false, true]);
        note(&mut markers, 1, 5, false);
        assert!(!markers.is_unbroken(guard, ProducerId(1), 5));
    }

    #[test]
    fn guard_breaks_once_the_markers_after_it_are_forgotten() {
        let mut markers = RecentMarkers::default();
        let guard = markers.guard(LeaderEpoch(1));
        (0..=MAX_MARKERS).for_each(|_| note(&mut markers, 2, 0, false));
        assert_eq!(markers.ended.len(), MAX_MARKERS);
        assert!(!markers.is_unbroken(guard, ProducerId(1), 0));
        let guard = markers.guard(LeaderEpoch(1));
        markers.expire(Moment::default() + LIFETIME);
        assert!(markers.is_unbroken(guard, ProducerId(1), 0));
    }
}
