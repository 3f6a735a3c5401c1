//! Reads batches for followers that are catching up, within a window of bytes and the replication throttle.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Shard;
use super::reads::Reader;
use crate::config::FOLDER_MOVE_RATE;
use crate::replication::Wanted;
use crate::runtime::clock::{Moment, Now};
use crate::storage::{Query, Read, Records, Seek, StorageError};
use crate::wire::{NodeId, ReplicaId, StoredBatches};

/// A shipment that is not answered by then no longer counts against the window.
const LOST_AFTER: Duration = Duration::from_secs(2);
/// Shipments of the largest size that the window holds. Small ones count as a 32nd of that.
const WINDOW_SHIPMENTS: usize = 4;
/// A throttled shipment is about this long a share of the rate.
const THROTTLE_STEPS_PER_SECOND: u64 = 10;

#[derive(Default)]
pub(super) struct Shipper {
    /// At most one for each follower of each leader here.
    pub waiting: VecDeque<(ReplicaId, Wanted)>,
    /// Those that wait for their throttle, and when the first may go.
    throttled: Vec<(ReplicaId, Wanted)>,
    throttled_until: Option<Moment>,
    /// By leader and follower: the bytes that are being read or sent, and when they count as lost.
    in_flight: BTreeMap<(ReplicaId, ReplicaId), (usize, Moment)>,
    /// When the throttle next lets a shipment go: of this node as a leader, or of a node as a follower.
    next_slot: BTreeMap<Option<NodeId>, Moment>,
}

/// The throttles that apply to a shipment, each with this shard's bytes a second.
type Rates = [Option<(Option<NodeId>, u64)>; 2];

impl Shipper {
    pub fn handle_answer(&mut self, leader: ReplicaId, follower: ReplicaId) {
        self.in_flight.remove(&(leader, follower));
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        let loss = self.in_flight.values().map(|(_, lost)| *lost).min().filter(|_| !self.waiting.is_empty());
        loss.into_iter().chain(self.throttled_until).min()
    }

    fn charge(&mut self, rates: Rates, size_bytes: f64, now: Moment) {
        for (throttle, rate) in rates.into_iter().flatten() {
            let slot = self.next_slot.entry(throttle).or_default();
            *slot = now.max(*slot) + Duration::from_secs_f64(size_bytes / rate as f64);
        }
    }
}

impl Shard {
    pub(super) fn advance_catch_up(&mut self, now: Now) {
        if self.shipper.throttled_until.take_if(|until| *until <= now.moment).is_some() {
            self.shipper.waiting.extend(self.shipper.throttled.drain(..));
        }
        if self.shipper.waiting.is_empty() {
            return;
        }
        let full_bytes = self.stores.limits().segment_write_bytes as usize;
        self.shipper.in_flight.retain(|_, (_, lost)| now.moment < *lost);
        while self.shipper.in_flight.values().map(|(size_bytes, _)| size_bytes).sum::<usize>()
            < WINDOW_SHIPMENTS * full_bytes
            && let Some((replica, wanted)) = self.shipper.waiting.pop_front()
        {
            if self.replicas.get(replica).is_some_and(|hosted| hosted.partition.group.is_still_wanted(wanted)) {
                self.start_shipment(replica, wanted, full_bytes, now);
            }
        }
    }

    fn start_shipment(&mut self, replica: ReplicaId, wanted: Wanted, full_bytes: usize, now: Now) {
        let rates = self.throttle_rates(replica, wanted);
        let slot = rates.iter().flatten().filter_map(|(throttle, _)| self.shipper.next_slot.get(throttle)).max();
        if let Some(slot) = slot.copied().filter(|slot| *slot > now.moment) {
            // A rate may be raised meanwhile, so the wait is looked at again soon.
            self.shipper.throttled_until =
                self.shipper.throttled_until.into_iter().chain([slot.min(now.moment + LOST_AFTER)]).min();
            return self.shipper.throttled.push((replica, wanted));
        }
        let max_bytes = rates
            .iter()
            .flatten()
            .map(|(_, rate)| (rate / THROTTLE_STEPS_PER_SECOND) as usize)
            .fold(full_bytes, usize::min);
        self.shipper.in_flight.insert((replica, wanted.follower), (full_bytes, now.moment + LOST_AFTER));
        match self.stores.of_mut(replica).read(
            replica,
            Query { seek: Seek::Offset(wanted.from), max_bytes, at_least_one: true, in_memory: true, until: None },
        ) {
            Read::Done(records) => self.resume_shipment(replica, wanted, Ok(records), now),
            Read::Pending(id) => self.await_lookup(id, Reader::Shipment(replica, wanted)),
        }
    }

    pub(super) fn resume_shipment(
        &mut self,
        replica: ReplicaId,
        wanted: Wanted,
        read: Result<Records, StorageError>,
        now: Now,
    ) {
        let batches = read.map_err(|error| self.read_failed(&error)).ok().map(Records::into_bytes).filter(|bytes| {
            let is_sound = |batches: StoredBatches<'_>| {
                self.replicas.get(replica).is_some()
                    && self.stores.log(replica).may_hold(wanted.from, batches)
                    && batches.checksums_match()
            };
            let is_whole = bytes.is_empty() || StoredBatches::parse(bytes).is_some_and(is_sound);
            if !is_whole && self.replicas.get(replica).is_some() {
                self.read_failed(
                    &self.unreadable_log(replica, &format_args!("a batch from offset {} on is damaged", wanted.from)),
                );
                self.stores.of_mut(replica).suspect(replica, wanted.from);
            }
            is_whole
        });
        let size_bytes = batches.as_ref().map_or(0, |bytes| bytes.len());
        let counted_bytes = size_bytes.max(self.stores.limits().segment_write_bytes as usize / 32);
        self.shipper.in_flight.insert((replica, wanted.follower), (counted_bytes, now.moment + LOST_AFTER));
        self.shipper.charge(self.throttle_rates(replica, wanted), size_bytes as f64, now.moment);
        self.metrics.catch_up_bytes.inc_by(size_bytes as u64);
        self.run(replica, now, |partition, env| partition.ship(wanted, batches, env));
    }

    /// As in Kafka, a replica that is in sync is never throttled. Nor is one that the majority needs.
    fn throttle_rates(&self, replica: ReplicaId, wanted: Wanted) -> Rates {
        let hosted = self
            .replicas
            .get(replica)
            .filter(|hosted| hosted.partition.group.can_wait_for(wanted.follower, &self.around));
        let (Some(topic), Some(image)) = (hosted.and_then(|hosted| hosted.topic.as_ref()), &self.image) else {
            return [None; 2];
        };
        let (partition, own) = (self.stores.log(replica).name().partition, self.config.node_id);
        let share = |rate: u64| (rate / u64::from(self.sharding.shard_count)).max(1);
        if wanted.node == own {
            return [image.config().throttle_rate(FOLDER_MOVE_RATE).map(|rate| (Some(own), share(rate))), None];
        }
        let as_leader = image.throttle_rates(own).0.filter(|_| topic.config.is_leader_throttled(partition, own));
        let as_follower =
            image.throttle_rates(wanted.node).1.filter(|_| topic.config.is_follower_throttled(partition, wanted.node));
        [as_leader.map(|rate| (None, share(rate))), as_follower.map(|rate| (Some(wanted.node), share(rate)))]
    }

    /// What was sent at an old rate is not held against a new one.
    pub(super) fn reset_throttles(&mut self) {
        self.shipper.next_slot.clear();
    }
}
