//! The coordinator as its runtime hosts it: records commit a little later, and replies wait for them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;

use super::Tally;
use crate::cluster::Image;
use crate::coordinator::group::tests::catalog::*;
use crate::coordinator::group::tests::rig::*;
use crate::runtime::clock::Now;
use crate::runtime::reply::{Answer, Reply};

pub const SESSION_TIMEOUT: Duration = Duration::from_secs(6);

/// The first two do not exist at the start, and the first three may be deleted.
pub const TOPICS: [&str; 5] = ["t2", "t3", "t4", "t5", "t6"];
const PASSING_TOPICS: usize = 3;

type Stored = (Vec<u8>, Option<Vec<u8>>);

struct Batch {
    records: Vec<Stored>,
    replies: Vec<Box<dyn FnOnce()>>,
}

pub struct Host {
    pub groups: Groups,
    pub group_id: GroupId,
    /// What the controller and the clients know.
    pub image: Arc<Image>,
    /// Each image so far, and the place of the one that the coordinator has seen.
    images: Vec<Arc<Image>>,
    seen: usize,
    pub now: Now,
    pub random: Rng,
    pub is_faulty: bool,
    pub tally: Tally,
    /// Offsets rise with each commit that is sent, so the highest that was acknowledged is the least that may be found.
    pub last_offset: i64,
    pub acknowledged: BTreeMap<TopicPartition, i64>,
    committed: Vec<Stored>,
    uncommitted: VecDeque<Batch>,
    removed_topics: Vec<&'static str>,
}

impl Host {
    pub fn new(mut random: Rng) -> Self {
        let session_ms = SESSION_TIMEOUT.as_millis().to_string();
        let mut image = image_with(&[
            ("group.min.session.timeout.ms", "1000"),
            ("group.consumer.min.heartbeat.interval.ms", "500"),
            ("group.consumer.heartbeat.interval.ms", "500"),
            ("group.consumer.min.session.timeout.ms", &session_ms),
            ("group.consumer.session.timeout.ms", &session_ms),
            ("group.consumer.assignment.interval.ms", ["0", "1000"][random.usize(..2)]),
            ("group.consumer.assignors", ["uniform,range", "range,uniform"][random.usize(..2)]),
        ]);
        TOPICS[2..].iter().for_each(|name| drop(image.apply(&more_partitions(&image, name, random.usize(1..5)))));
        let image = Arc::new(image);
        let mut host = Self {
            groups: Groups::new(image.config().groups.clone(), 0),
            group_id: "g".into(),
            images: vec![image.clone()],
            seen: 0,
            image,
            now: Now::default(),
            random,
            is_faulty: true,
            tally: Tally::new(),
            last_offset: 0,
            acknowledged: BTreeMap::new(),
            committed: Vec::new(),
            uncommitted: VecDeque::new(),
            removed_topics: Vec::new(),
        };
        host.groups = host.load();
        host
    }

    pub fn count(&mut self, name: &'static str) {
        *self.tally.entry(name).or_default() += 1;
    }

    pub fn fails_once_in(&mut self, times: usize) -> bool {
        self.is_faulty && self.random.usize(..times) == 0
    }

    /// The request or its reply may be lost.
    pub fn ask<T>(
        &mut self,
        handler: impl FnOnce(&mut Groups, &GroupId, Now, Reply<T>) -> Outcome<GroupRecord>,
    ) -> Answer<T> {
        let (reply, answer) = Reply::pair();
        if !self.fails_once_in(30) {
            self.run(|groups, group_id, now| handler(groups, group_id, now, reply));
        }
        if self.fails_once_in(15) { Reply::pair().1 } else { answer }
    }

    pub fn advance(&mut self, duration: Duration) {
        self.now = self.now + duration;
        if self.seen + 1 < self.images.len() && (!self.is_faulty || self.random.usize(..15) == 0) {
            self.seen = self.random.usize(self.seen + 1..self.images.len());
            let image = self.images[self.seen].clone();
            self.run(|groups, _, now| groups.handle_image(&image, now));
        }
        while self.groups.poll_timeout().is_some_and(|due| due <= self.now.moment) {
            self.run(|groups, _, now| groups.handle_timeout(now));
        }
        let count =
            if self.fails_once_in(3) { self.random.usize(..=self.uncommitted.len()) } else { self.uncommitted.len() };
        for batch in self.uncommitted.drain(..count) {
            self.committed.extend(batch.records);
            batch.replies.into_iter().for_each(|send| send());
        }
    }

    pub fn change_topics(&mut self) {
        let (place, mut image) = (self.random.usize(..TOPICS.len()), Image::clone(&self.image));
        let name = TOPICS[place];
        if place < PASSING_TOPICS && image.topic(name).is_some() && self.random.bool() {
            image.apply(&removal(name));
            self.removed_topics.push(name);
        } else if !self.removed_topics.contains(&name) {
            image.apply(&more_partitions(&image, name, self.random.usize(1..3)));
        }
        self.image = Arc::new(image);
        self.images.push(self.image.clone());
    }

    /// The next leader has all that was committed, and perhaps some more. Its log may have been compacted, and its
    /// metadata may be older than the last one's.
    pub fn fail_over(&mut self) {
        if self.random.bool() {
            self.compact();
        }
        let kept = self.random.usize(..=self.uncommitted.len());
        self.committed.extend(self.uncommitted.drain(..kept).flat_map(|batch| batch.records));
        let has_lost_records = self.uncommitted.drain(..).any(|batch| !batch.records.is_empty());
        let before = self.groups.describe_consumer(&self.group_id);
        self.seen = self.images.len() - 1;
        if self.seen > 0 && self.fails_once_in(2) {
            self.seen = self.random.usize(..self.seen);
            self.count("lagging coordinators");
        }
        self.groups = self.load();
        if has_lost_records {
            self.count("lost batches");
        } else {
            assert_eq!(self.groups.describe_consumer(&self.group_id), before, "the log does not give the group back");
        }
        assert!(self.groups.list(&ListFilter::new(&[], &[])).len() <= 1, "the group is of both kinds");
        self.check_commits();
    }

    fn run(&mut self, handler: impl FnOnce(&mut Groups, &GroupId, Now) -> Outcome<GroupRecord>) {
        let has_members = |groups: &Groups| {
            let classic = groups.classic.values().any(|group| group.state() != State::Empty);
            (classic, groups.consumer.values().any(|group| !group.is_empty()))
        };
        let before = has_members(&self.groups);
        let Outcome { records, replies, .. } = handler(&mut self.groups, &self.group_id, self.now);
        self.uncommitted.push_back(Batch { records: records.iter().map(Groups::encode).collect(), replies });
        records.into_iter().for_each(|record| self.groups.replay(record));
        match (before, has_members(&self.groups)) {
            ((true, false), (false, true)) => self.count("upgrades"),
            ((false, true), (true, false)) => self.count("downgrades"),
            _ => {}
        }
    }

    fn load(&mut self) -> Groups {
        let mut groups = Groups::new(self.image.config().groups.clone(), self.random.u64(..));
        for (key, value) in self.committed.clone() {
            groups.replay(Groups::decode(key.into(), value.map(Bytes::from)).unwrap().unwrap());
        }
        assert!(groups.handle_image(&self.images[self.seen], self.now).records.is_empty());
        while !groups.is_ready() {
            groups.handle_loaded(self.now);
        }
        groups
    }

    /// In a prefix only the last record of each key stays, and in a shorter prefix not even that if it is a tombstone.
    fn compact(&mut self) {
        let cleaned = self.random.usize(..=self.committed.len());
        let aged = self.random.usize(..=cleaned);
        let last: BTreeMap<_, _> = self.committed[..cleaned].iter().map(|(key, _)| key.clone()).zip(0..).collect();
        let stays = |(place, (key, value)): &(usize, Stored)| {
            *place >= cleaned || (last[key] == *place && (value.is_some() || *place >= aged))
        };
        self.committed = self.committed.drain(..).enumerate().filter(stays).map(|(_, record)| record).collect();
        self.count("compactions");
    }

    fn check_commits(&mut self) {
        for ((topic, index), least) in self.acknowledged.clone() {
            if self.image.topic_by_id(topic).is_some() {
                let slot = self.groups.offsets.get(&self.group_id, &name_of(topic).as_str().into(), index);
                let found = slot.and_then(|slot| slot.committed.as_ref()).map(|committed| committed.offset.0);
                assert!(found >= Some(least), "offset {least} of {topic:?}/{index} is lost: found {found:?}");
                self.count("commits found after a failover");
            }
        }
    }
}
