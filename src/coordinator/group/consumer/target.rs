//! Keeps the target assignment up with the members, their subscriptions and the cluster's topics.
//!
//! Only a heartbeat can tell a member of a new target, so heartbeats drive this, and an idle group costs nothing.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::time::Duration;

use rustc_hash::FxHasher;

use super::assignors::{self, Candidate, SubscribedTopic, Topics};
use super::group::{ConsumerGroup, PARTITION_BYTES, Step};
use super::pattern::SCAN_STEP_WORK;
use super::record::{ConsumerRecord, GroupEpoch, TargetEpoch};
use crate::cluster::Image;
use crate::coordinator::group::ids::MemberId;
use crate::runtime::clock::Moment;
use crate::wire::insight::CauseKind;

/// After a survey or an assignment, a group rests a millisecond for this many topics, partitions and members. That
/// is several times what they took, so no group can keep its shard busy, whatever its assignment interval.
const ITEMS_PER_MS_OF_REST: usize = 200;

/// When the group last looked at its topics and assigned. It is not stored: a new coordinator looks at once.
#[derive(Default)]
pub(super) struct Pace {
    surveyed_version: Option<u64>,
    assigned_at: Option<Moment>,
    rests_until: Moment,
}

impl Pace {
    /// The first member of a group that was empty has nobody to wait for.
    pub fn forget_last_assignment(&mut self) {
        self.assigned_at = None;
    }
}

impl ConsumerGroup {
    /// Whether [`Self::scan`] has work to do.
    pub fn is_scanning(&self) -> bool {
        self.members.matchers.values().any(|matcher| matcher.is_scanning())
    }

    /// Tries the group's patterns on some more topics.
    pub fn scan(&mut self, step: &mut Step) {
        let mut work = SCAN_STEP_WORK;
        for matcher in self.members.matchers.values_mut() {
            if matcher.scan(step.image, step.now.moment, &mut work) {
                self.pace.surveyed_version = None;
            }
        }
    }

    pub(super) fn keep_up(&mut self, step: &mut Step) {
        let (now, was_scanning) = (step.now.moment, self.is_scanning());
        self.members.matchers.values_mut().for_each(|matcher| matcher.follow(step.image, step.topics_version, now));
        if !was_scanning {
            self.scan(step);
        }
        let is_current = self.has_current_target();
        if (is_current && self.pace.surveyed_version == Some(step.topics_version))
            || now < self.pace.rests_until
            || self.pace.assigned_at.is_some_and(|at| now < at + self.timing(step).assignment_interval)
            || self.members.matchers.values().any(|matcher| matcher.matches().is_none())
        {
            return;
        }
        let (topics, mut items) = self.survey(step.image);
        let topics_hash = hash(&topics);
        if topics_hash != self.current.topics_hash {
            if is_current {
                self.note(CauseKind::PartitionsChanged, None, step);
            }
            let epoch = if is_current { self.current.epoch.next() } else { self.current.epoch };
            self.write(ConsumerRecord::Epoch(Some(GroupEpoch { epoch, topics_hash })), step);
        }
        if self.target.epoch != self.current.epoch {
            let count: usize = topics.values().map(|topic| topic.partition_count).sum();
            if step.room.fits_growth(count.saturating_sub(self.members.target_count()) * PARTITION_BYTES) {
                self.assign(&topics, step);
            } else {
                step.room.report_refusal(format_args!("the {count} partitions of group {:?}", self.id));
            }
            items += self.members.len() + count;
        }
        self.pace.surveyed_version = Some(step.topics_version);
        self.pace.rests_until = now + Duration::from_millis((items / ITEMS_PER_MS_OF_REST) as u64);
    }

    pub(super) fn mark_assigned(&mut self, step: &mut Step) {
        let target = TargetEpoch { epoch: self.current.epoch, assigned_at_ms: Some(step.now.wall_ms) };
        self.write(ConsumerRecord::TargetEpoch(Some(target)), step);
        self.pace.assigned_at = Some(step.now.moment);
    }

    /// The subscribed topics that exist, and how many look-ups it took to find them.
    fn survey(&self, image: &Image) -> (Topics, usize) {
        let (mut topics, mut lookups) = (Topics::new(), 0);
        for (class, subscription) in self.members.by_subscription().keys().enumerate() {
            let matches = self.members.matchers.get(subscription).and_then(|matcher| matcher.matches());
            let matched = matches.into_iter().flat_map(|matches| matches.ids.iter().map(|id| Some(*id)));
            let named = subscription.names.iter().map(|name| Some(image.topic(name.as_str())?.id));
            for id in named.chain(matched).inspect(|_| lookups += 1).flatten() {
                match topics.get_mut(&id) {
                    Some(topic) if topic.classes.last() == Some(&class) => {}
                    Some(topic) => topic.classes.push(class),
                    None => topics.extend(image.topic_by_id(id).map(|topic| {
                        (
                            id,
                            SubscribedTopic { partition_count: topic.partition_count() as usize, classes: vec![class] },
                        )
                    })),
                }
            }
        }
        (topics, lookups)
    }

    /// Writes only the targets that change.
    fn assign(&mut self, topics: &Topics, step: &mut Step) {
        let classes = self.members.by_subscription().values().enumerate();
        let members = classes.flat_map(|(class, ids)| ids.iter().map(move |id| (id, class)));
        // Static members come first, by a name that outlives their processes, so that restarts move no range.
        let place = |id: &MemberId| {
            let instance_id = self.members.profile(id).and_then(|profile| profile.instance_id.clone());
            (instance_id.is_none(), instance_id, id.clone())
        };
        let ordered: BTreeMap<_, _> = members.map(|(id, class)| (place(id), class)).collect();
        let candidates: Vec<_> =
            ordered.iter().map(|((.., id), &class)| Candidate { class, previous: self.members.target(id) }).collect();
        let assignor = self.members.elect_assignor(&step.config.consumer.assignors);
        let withheld = step.gatekeeper.withhold(topics.keys().copied(), step.outcome);
        let targets = assignors::assign(assignor, topics, &withheld, &candidates);
        for ((.., id), target) in ordered.into_keys().zip(targets) {
            if *self.members.target(&id) != target {
                self.write(ConsumerRecord::Target(id, Some(target)), step);
            }
        }
        self.mark_assigned(step);
        let (epoch, members) = (self.target.epoch.0, self.members.len());
        tracing::info!("group {:?} assigns {} topics to {members} members in epoch {epoch}", self.id, topics.len());
    }
}

/// Zero for no topics, which is what a new group starts with.
fn hash(topics: &Topics) -> i64 {
    let mut hasher = FxHasher::default();
    topics.iter().for_each(|(id, topic)| (id, topic.partition_count).hash(&mut hasher));
    hasher.finish() as i64
}
