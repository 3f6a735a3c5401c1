//! The caller's side: each call follows its partition's leader until it is answered.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::cluster::{Image, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, group_partition};
use crate::coordinator::transaction::{Addressee, Markers, TransactionalId, Verdicts};
use crate::peer::{Call, CallId, Enlistment, Header, Question};
use crate::runtime::clock::{Moment, Now};
use crate::runtime::reply::Reply;
use crate::shard::Shard;
use crate::storage::ShardKey;
use crate::wire::{ErrorCode, LeaderEpoch, MarkerWrite, NodeId, PartitionIndex, ReplicaId, TopicId};

/// On one shard. Markers are bounded by what their coordinators may hold.
const MAX_ENLISTMENTS: usize = 65_536;
const ENLISTMENT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than an election and a load.
const GROWTH_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// For an answer. It is longer than a coordinator holds a request back.
const PATIENCE: Duration = Duration::from_millis(1_500);
/// After a refusal. It doubles with each attempt, up to [`PATIENCE`].
const FIRST_PAUSE: Duration = Duration::from_millis(2);
/// A marker that has taken this many attempts is named in the log.
const ATTEMPTS_BEFORE_WARNING: u32 = 32;

type Enlisted = Box<dyn FnOnce(&mut Shard, Verdicts, Now)>;

pub(super) struct Pending {
    topic: Arc<str>,
    partition: PartitionIndex,
    purpose: Purpose,
    sent_to: Option<(NodeId, LeaderEpoch)>,
    attempts: u32,
}

enum Purpose {
    Enlist { enlistment: Enlistment, deadline: Moment, then: Enlisted },
    Mark { write: MarkerWrite, topic_id: Option<TopicId>, sender: Rc<Sender> },
    MayGrow { topic: String, deadline: Moment, reply: Reply<ErrorCode> },
}

/// Shared by the markers of one transaction. The last to be written tells the coordinator.
struct Sender {
    coordinator: ReplicaId,
    transactional_id: TransactionalId,
}

impl Pending {
    /// An image that lags may show a deleted topic of the same name, which would take the marker in the new one's place.
    fn topic_id(&self, image: &Image, is_caught_up: bool) -> Option<TopicId> {
        let shown = image.topic(&self.topic).filter(|topic| topic.assignment(self.partition).is_some())?.id;
        match self.purpose {
            Purpose::Mark { topic_id, .. } if topic_id != Some(shown) && !is_caught_up => None,
            _ => Some(shown),
        }
    }

    fn leader(&self, image: &Image, is_caught_up: bool) -> Option<(NodeId, LeaderEpoch)> {
        image.live_leader(self.topic_id(image, is_caught_up)?, self.partition)
    }

    fn question(&self) -> Question {
        match &self.purpose {
            Purpose::Enlist { enlistment, .. } => Question::Enlist(enlistment.clone()),
            Purpose::Mark { write, .. } => Question::Mark(*write),
            Purpose::MayGrow { topic, .. } => Question::MayGrow(topic.clone()),
        }
    }

    fn next_attempt(&self, soonest: Moment) -> Moment {
        match self.purpose {
            Purpose::Enlist { deadline, .. } | Purpose::MayGrow { deadline, .. } => soonest.min(deadline),
            Purpose::Mark { .. } => soonest,
        }
    }

    fn pause(&self) -> Duration {
        PATIENCE.min(FIRST_PAUSE * (1 << self.attempts.min(16)))
    }
}

impl Shard {
    /// Has the producer's coordinator add partitions to its transaction, or verify that they are in it. `then` gets a
    /// verdict for each, in a later turn.
    pub fn enlist(&mut self, enlistment: Enlistment, now: Now, then: impl FnOnce(&mut Shard, Verdicts, Now) + 'static) {
        let topic = self.image.as_ref().and_then(|image| image.topic(TRANSACTIONS_TOPIC));
        let partition = group_partition(&enlistment.transactional_id, topic.map_or(1, |topic| topic.partition_count()));
        let has_a_chance = topic.is_some() && self.calls.enlistment_count < MAX_ENLISTMENTS;
        let deadline = if has_a_chance { now.moment + ENLISTMENT_TIMEOUT } else { now.moment };
        self.calls.enlistment_count += 1;
        let purpose = Purpose::Enlist { enlistment, deadline, then: Box::new(then) };
        self.begin_call(TRANSACTIONS_TOPIC.into(), partition, purpose, now);
    }

    /// Asks the coordinator on one partition of `__consumer_offsets` whether its groups let the topic grow in order.
    pub fn ask_to_grow(&mut self, topic: String, coordinator: PartitionIndex, reply: Reply<ErrorCode>, now: Now) {
        let purpose = Purpose::MayGrow { topic, deadline: now.moment + GROWTH_CHECK_TIMEOUT, reply };
        self.begin_call(OFFSETS_TOPIC.into(), coordinator, purpose, now);
    }

    pub(super) fn send_markers(&mut self, coordinator: ReplicaId, markers: Markers, now: Now) {
        let Markers { transactional_id, write, partitions } = markers;
        let sender = Rc::new(Sender { coordinator, transactional_id });
        for Addressee { topic, topic_id, partition } in partitions {
            self.begin_call(topic, partition, Purpose::Mark { write, topic_id, sender: Rc::clone(&sender) }, now);
        }
        self.release_sender(sender, now);
    }

    /// The next coordinator sends them again.
    pub(in crate::shard) fn cancel_markers_of(&mut self, replica: ReplicaId) {
        let is_its = |_: &u64, call: &mut Pending| match &call.purpose {
            Purpose::Mark { sender, .. } => sender.coordinator == replica,
            Purpose::Enlist { .. } | Purpose::MayGrow { .. } => false,
        };
        self.calls.pending.extract_if(.., is_its).for_each(|(number, _)| self.calls.due.cancel(&number));
    }

    /// Calls whose partition has another leader in this image go to it at once.
    pub fn handle_published(&mut self, image: Arc<Image>, now: Now) {
        let Some(known) = &mut self.image else { return };
        *known = image;
        for (number, call) in &self.calls.pending {
            if call.leader(known, *number < self.calls.caught_up_below) != call.sent_to {
                self.calls.due.set(*number, now.moment);
            }
        }
    }

    fn begin_call(&mut self, topic: Arc<str>, partition: PartitionIndex, purpose: Purpose, now: Now) {
        let number = self.calls.next_number();
        self.calls.pending.insert(number, Pending { topic, partition, purpose, sent_to: None, attempts: 0 });
        self.calls.due.set(number, now.moment);
    }

    pub(super) fn attempt_call(&mut self, number: u64, now: Now) {
        let (id, is_caught_up) = (self.call_id(number), number < self.calls.caught_up_below);
        let Some(call) = self.calls.pending.get_mut(&number) else { return };
        let topic = self.image.as_ref().and_then(|image| call.topic_id(image, is_caught_up));
        call.sent_to = self.image.as_ref().and_then(|image| call.leader(image, is_caught_up));
        call.attempts = call.attempts.saturating_add(1);
        match &call.purpose {
            Purpose::Enlist { deadline, .. } | Purpose::MayGrow { deadline, .. }
                if *deadline <= now.moment || topic.is_none() || self.is_sealed =>
            {
                return self.end_call(number, &[], now);
            }
            Purpose::Mark { .. } if self.is_sealed => return,
            // Our image may lag, so a topic that it lacks counts as deleted only after asking the controller.
            Purpose::Mark { .. } if topic.is_none() && is_caught_up => {
                return self.end_call(number, &[], now);
            }
            Purpose::Mark { sender, .. } if topic.is_none() => {
                if call.attempts == ATTEMPTS_BEFORE_WARNING {
                    tracing::warn!(
                        "transaction {:?} cannot end: only the controller can say what has become of topic {:?}; \
                         let this node reach a majority of the voters",
                        sender.transactional_id,
                        call.topic
                    );
                }
                self.calls.due.set(number, now.moment + call.pause());
                return self.ask_to_catch_up();
            }
            Purpose::Mark { sender, .. } if call.attempts == ATTEMPTS_BEFORE_WARNING => tracing::warn!(
                "transaction {:?} cannot end: partition {} of {:?} does not take its marker; \
                 bring that partition back, or delete its topic",
                sender.transactional_id,
                call.partition,
                call.topic
            ),
            _ => {}
        }
        self.calls.due.set(number, call.next_attempt(now.moment + PATIENCE));
        if let Some((topic, (node, _))) = topic.zip(call.sent_to) {
            let (key, partition) = (ShardKey::new(&call.topic, call.partition), call.partition);
            let call = Call { id, key, topic, partition, question: call.question() };
            self.send_to(node, Header::Call(Box::new(call)));
        }
    }

    fn ask_to_catch_up(&mut self) {
        if self.calls.catching_up.is_none() {
            let number = self.calls.next_number();
            self.calls.catching_up = Some(number);
            let (key, topic, partition) = (ShardKey::METADATA, TopicId::METADATA, PartitionIndex(0));
            let call = Call { id: self.call_id(number), key, topic, partition, question: Question::CatchUp };
            self.send_to(self.config.node_id, Header::Call(Box::new(call)));
        }
    }

    pub(in crate::shard) fn handle_return(&mut self, id: CallId, codes: Vec<i16>, now: Now) {
        if id != self.call_id(id.number) {
            return;
        }
        let codes: Vec<_> = codes.into_iter().map(ErrorCode::from).collect();
        if self.calls.catching_up.take_if(|number| *number == id.number).is_some() && codes == [ErrorCode::None] {
            self.calls.caught_up_below = id.number;
        }
        let Some(call) = self.calls.pending.get(&id.number) else { return };
        let is_settled = match call.purpose {
            Purpose::Enlist { .. } | Purpose::MayGrow { .. } => codes != [ErrorCode::NotCoordinator],
            // A partition that has seen a later epoch holds nothing open of this transaction.
            Purpose::Mark { .. } => matches!(codes[..], [ErrorCode::None | ErrorCode::InvalidProducerEpoch]),
        };
        if is_settled {
            self.end_call(id.number, &codes, now);
        } else {
            self.calls.due.set(id.number, call.next_attempt(now.moment + call.pause()));
        }
    }

    fn end_call(&mut self, number: u64, codes: &[ErrorCode], now: Now) {
        self.calls.due.cancel(&number);
        match self.calls.pending.remove(&number).map(|call| call.purpose) {
            Some(Purpose::Enlist { enlistment, then, .. }) => {
                self.calls.enlistment_count -= 1;
                let verdicts = (0..enlistment.partitions.len()).map(|place| for_writer(codes.get(place).copied()));
                then(self, verdicts.collect(), now);
            }
            Some(Purpose::Mark { sender, .. }) => self.release_sender(sender, now),
            Some(Purpose::MayGrow { reply, .. }) => {
                reply.send(codes.first().copied().unwrap_or(ErrorCode::RequestTimedOut))
            }
            None => {}
        }
    }

    fn release_sender(&mut self, sender: Rc<Sender>, now: Now) {
        if let Some(Sender { coordinator, transactional_id: id }) = Rc::into_inner(sender) {
            self.coordinate_transactions(coordinator, Box::new(move |all, now| all.handle_marked(&id, now)), now);
        }
    }

    fn call_id(&self, number: u64) -> CallId {
        CallId { incarnation: self.calls.incarnation, shard: self.id.0, number }
    }
}

/// A coordinator's code as one that the answer to a write may carry.
fn for_writer(code: Option<ErrorCode>) -> Result<(), ErrorCode> {
    match code {
        Some(ErrorCode::None) => Ok(()),
        Some(ErrorCode::ProducerFenced) => Err(ErrorCode::InvalidProducerEpoch),
        Some(ErrorCode::PolicyViolation) => Err(ErrorCode::TransactionAbortable),
        Some(code) => Err(code),
        None => Err(ErrorCode::CoordinatorNotAvailable),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{MetadataRecord, ReplicaSet, TopicCreation};
    use crate::wire::{Marker, ProducerId};

    fn marker_for(topic_id: Option<TopicId>) -> Pending {
        let producer_id = ProducerId(1);
        let marker = Marker { producer_id, producer_epoch: 0, commits: true, coordinator_epoch: 0, decided_ms: None };
        let sender = Rc::new(Sender { coordinator: ReplicaId(1), transactional_id: "app".into() });
        let purpose = Purpose::Mark { write: MarkerWrite { marker, raises_epoch: false }, topic_id, sender };
        Pending { topic: "orders".into(), partition: PartitionIndex(0), purpose, sent_to: None, attempts: 0 }
    }

    #[test]
    fn marker_goes_to_another_topic_of_its_name_only_after_a_catch_up() {
        let (mut image, id) = (Image::new(Arc::default()), TopicId(7));
        let partitions = vec![ReplicaSet { replicas: Vec::new(), witness: None }];
        let creation = TopicCreation { id, name: "orders".into(), overrides: Default::default(), partitions };
        image.apply(&MetadataRecord::TopicCreated(creation));
        assert_eq!(marker_for(Some(id)).topic_id(&image, false), Some(id));
        for marker in [Some(TopicId(8)), None].map(marker_for) {
            assert_eq!([false, true].map(|is_caught_up| marker.topic_id(&image, is_caught_up)), [None, Some(id)]);
        }
    }
}
