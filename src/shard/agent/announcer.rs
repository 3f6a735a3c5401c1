//! Tells every node who leads here, in bulk, and takes their word for who leads there.
//!
//! Announcements are numbered, and a later one for a partition replaces the earlier. So a node that has taken none is
//! sent one for each partition, and a node that has missed some is sent just what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Agent;
use crate::peer::{Announcements, Header};
use crate::runtime::clock::Moment;
use crate::runtime::reply::Reply;
use crate::shard::Announcement;
use crate::wire::{NodeId, Offset, PartitionIndex, TopicId};

const PER_MESSAGE: usize = 4096;
/// After this long a shutdown goes on, and the others find its leaders gone.
const HAND_OVER_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Announcer {
    count: u64,
    by_number: BTreeMap<u64, Announcement>,
    numbers: BTreeMap<(TopicId, PartitionIndex), u64>,
}

impl Announcer {
    pub fn push(&mut self, announcement: Announcement) {
        self.count += 1;
        if let Some(earlier) = self.numbers.insert((announcement.0, announcement.1), self.count) {
            self.by_number.remove(&earlier);
        }
        self.by_number.insert(self.count, announcement);
    }

    pub fn forget(&mut self, topics: &BTreeSet<TopicId>) {
        for topic in topics {
            let of_topic = (*topic, PartitionIndex(0))..=(*topic, PartitionIndex(i32::MAX));
            self.numbers.extract_if(of_topic, |_, _| true).for_each(|(_, number)| drop(self.by_number.remove(&number)));
        }
    }
}

impl Agent {
    pub(super) fn send_announcements(&mut self) {
        let mut due = Vec::new();
        for (node, contact) in self.contacts.iter_mut().filter(|(node, _)| self.liveness.contains_key(node)) {
            while contact.announcements_sent < self.announcer.count {
                let after = contact.announcements_sent;
                let numbered = || self.announcer.by_number.range(after + 1..);
                let through = numbered().nth(PER_MESSAGE - 1).map_or(self.announcer.count, |(number, _)| *number);
                let leaders = numbered().take(PER_MESSAGE).map(|(_, announcement)| announcement.clone()).collect();
                let announcements = Announcements {
                    incarnation: self.own.incarnation,
                    after,
                    through,
                    metadata_next: self.follower.next,
                    leaders,
                };
                due.push((*node, Header::Announcements(announcements).into()));
                contact.announcements_sent = through;
            }
        }
        due.into_iter().for_each(|(node, message)| self.send(node, message));
    }

    pub(super) fn take_announcements(&mut self, node: NodeId, announcements: Announcements) {
        let Announcements { incarnation, after, through, metadata_next, leaders } = announcements;
        let is_current = self.detector.heard(node).is_some_and(|last| last.incarnation == incarnation);
        let Some(contact) =
            self.contacts.get_mut(&node).filter(|contact| is_current && through > contact.announcements_taken)
        else {
            return;
        };
        self.is_stirred = true;
        if metadata_next > self.follower.next {
            contact.announcements_await = Some(metadata_next);
        } else if after > contact.announcements_taken {
            contact.announcements_await.get_or_insert(Offset(0));
        } else {
            contact.announcements_taken = through;
            leaders
                .into_iter()
                .for_each(|(topic, partition, leadership)| self.follower.edit().announce(topic, partition, leadership));
            self.is_housekeeping_due = true;
        }
    }

    pub(super) fn begin_hand_over(&mut self, reply: Reply<()>, now: Moment) {
        self.leaving = Some((Some(reply), now + HAND_OVER_LIMIT));
        self.hurry_heartbeats();
    }

    /// It is over when each partition that was led here, and had another replica to go to, is announced from elsewhere.
    pub(super) fn review_hand_over(&mut self, now: Moment) {
        let Some((reply @ Some(_), deadline)) = &mut self.leaving else { return };
        let own = self.own.node;
        let stays =
            |node: &NodeId| *node != own && self.liveness.get(node).is_some_and(|presence| !presence.is_leaving);
        let is_moving = |(topic, partition, ours): &Announcement| {
            let known = self.follower.image.leadership(*topic, *partition);
            ours.isr.iter().any(stays) && known.is_some_and(|known| known.epoch <= ours.epoch)
        };
        if *deadline <= now || !self.announcer.by_number.values().any(is_moving) {
            reply.take().into_iter().for_each(|reply| reply.send(()));
        }
    }
}
