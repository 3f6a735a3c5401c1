//! The side that is called: a coordinator, a partition's leader, or the first shard.

use crate::controller::{CatchUp, Command};
use crate::coordinator::transaction::{Asker, Caller, Effect, Verdicts};
use crate::peer::{Call, Header, Question};
use crate::runtime::clock::Now;
use crate::runtime::mesh::ShardId;
use crate::runtime::reply::Reply;
use crate::shard::{Message, Shard};
use crate::wire::{ErrorCode, NodeId, ReplicaId};

impl Shard {
    pub(in crate::shard) fn handle_call(&mut self, node: NodeId, call: Call, now: Now) {
        let topic = self.image.as_ref().and_then(|image| image.topic_by_id(call.topic));
        let leads = |replica| self.replicas.leader(replica, None).is_ok();
        let replica = topic
            .and_then(|topic| Some(topic.assignment(call.partition)?.data_replica_on(self.config.node_id, leads)?.id));
        let caller = Caller { node, call: call.id };
        match (call.question, replica) {
            (Question::Enlist(enlistment), Some(replica)) if self.takes_producers(replica) => {
                let asker = Asker::Shard(caller);
                self.coordinate_transactions(replica, Box::new(|all, now| all.enlist(enlistment, asker, now)), now);
            }
            (Question::Enlist(_), _) => self.answer_call(caller, vec![Err(ErrorCode::NotCoordinator)]),
            (Question::Mark(write), Some(replica)) => {
                self.write_markers(vec![(replica, write)], now, move |shard, verdicts, _| {
                    shard.answer_call(caller, verdicts)
                })
            }
            (Question::Mark(_), None) => self.answer_call(caller, vec![Err(ErrorCode::NotLeaderOrFollower)]),
            (Question::MayGrow(topic), replica) => {
                let verdict = replica.and_then(|replica| self.coordinators.loaded_groups(replica));
                let verdict = verdict.map_or(Err(ErrorCode::NotCoordinator), |groups| groups.check_growth(&topic));
                self.answer_call(caller, vec![verdict]);
            }
            (Question::CatchUp, _) if node == self.config.node_id => {
                let (reply, answer) = Reply::pair();
                self.command(CatchUp.encode().into(), reply, now);
                self.calls.catch_ups.push((call.id, answer));
            }
            (Question::CatchUp, _) => self.note_nonsense(node, format_args!("a call that is only for its own shards")),
        }
    }

    pub(super) fn handle_effect(&mut self, coordinator: ReplicaId, effect: Effect, now: Now) {
        match effect {
            Effect::Mark(markers) => self.send_markers(coordinator, markers, now),
            Effect::Answer { caller, verdicts, needs_confirmation: false } => self.answer_call(caller, verdicts),
            Effect::Answer { caller, verdicts, needs_confirmation: true } => {
                let epoch = move |shard: &Self| shard.replicas.get(coordinator)?.partition.leader_epoch();
                let decided_in = epoch(self);
                self.when_confirmed([coordinator], now, move |shard, _| {
                    let is_confirmed = decided_in.is_some() && epoch(shard) == decided_in;
                    shard.answer_call(
                        caller,
                        if is_confirmed { verdicts } else { vec![Err(ErrorCode::NotCoordinator)] },
                    );
                });
            }
        }
    }

    /// The answer takes the same queue as the image that it vouches for, and so cannot overtake it.
    pub(super) fn answer_catch_ups(&mut self) {
        for (id, mut answer) in std::mem::take(&mut self.calls.catch_ups) {
            let code = match answer.try_recv() {
                Ok(None) => {
                    self.calls.catch_ups.push((id, answer));
                    continue;
                }
                Ok(Some(_)) => ErrorCode::None,
                Err(_) => ErrorCode::RequestTimedOut,
            };
            let header = Header::Return { id, codes: vec![code.code()] };
            self.messages.push_back(Message::Calls(ShardId(id.shard), vec![header]));
        }
    }

    fn answer_call(&mut self, caller: Caller, verdicts: Verdicts) {
        let codes = verdicts.into_iter().map(|verdict| verdict.err().unwrap_or(ErrorCode::None).code()).collect();
        self.send_to(caller.node, Header::Return { id: caller.call, codes });
    }
}
