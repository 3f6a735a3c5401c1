//! Takes this node's commands to the active controller, wherever that is, beginning with its own registration.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use smallvec::smallvec;

use super::Agent;
use crate::cluster::Broker;
use crate::controller::{Command, Register};
use crate::peer::{CommandId, Header, PeerMessage};
use crate::runtime::clock::Moment;
use crate::runtime::reply::Reply;
use crate::shard::Message;
use crate::wire::{LeaderEpoch, NodeId, Offset};

const PATIENCE: Duration = Duration::from_secs(10);
/// A registration does no harm twice, so it is sent again, under the same id, until it is answered.
const REGISTRATION_PATIENCE: Duration = Duration::from_millis(400);

type ControllerId = (LeaderEpoch, NodeId);

enum Stage {
    /// It may go to any controller but this one, which turned it down.
    Unsent(Option<ControllerId>),
    Sent(ControllerId),
    /// The answer holds once the metadata is read up to the offset.
    Answered(Bytes, Offset),
}

struct Pending {
    command: Bytes,
    stage: Stage,
    deadline: Moment,
    /// `None` for the registration. Dropping it says that the outcome is unknown.
    reply: Option<Reply<Bytes>>,
}

#[derive(Default)]
pub(super) struct Commands {
    count: u64,
    /// At most one for each client connection.
    pending: BTreeMap<u64, Pending>,
    has_asked_to_register: bool,
    /// The controller's verdict on this node, and who waits for it.
    verdict: Option<Result<(), String>>,
    pub on_verdict: Option<Reply<Result<(), String>>>,
}

impl Commands {
    pub fn push(&mut self, command: Bytes, reply: Option<Reply<Bytes>>, now: Moment) {
        self.count += 1;
        let deadline = now + if reply.is_some() { PATIENCE } else { REGISTRATION_PATIENCE };
        self.pending.insert(self.count, Pending { command, stage: Stage::Unsent(None), deadline, reply });
    }
}

impl Agent {
    /// `None` if the controller did not carry it out.
    pub(super) fn handle_answer(&mut self, id: CommandId, answer: Option<(Bytes, Offset)>) {
        let pending = self.commands.pending.get_mut(&id.number).filter(|_| id.incarnation == self.own.incarnation);
        let Some(Pending { stage, reply, .. }) = pending else { return };
        let Stage::Sent(controller) = *stage else { return };
        self.is_stirred = true;
        *stage = match answer {
            None => Stage::Unsent(Some(controller)),
            Some((answer, end)) if reply.is_some() => Stage::Answered(answer, end),
            Some((answer, end)) => {
                let verdict =
                    Register::decode_answer(&answer).map(|verdict| verdict.map_err(|refusal| refusal.message));
                self.follower.registered_at = matches!(verdict, Some(Ok(()))).then_some(end);
                self.commands.verdict = verdict;
                Stage::Answered(answer, end)
            }
        };
    }

    pub(super) fn advance_commands(&mut self, now: Moment, messages: &mut VecDeque<Message>) {
        if self.founding().is_some() && !std::mem::replace(&mut self.commands.has_asked_to_register, true) {
            let own = Broker { levels: self.own.levels, ..Broker::of(&self.config, self.own.directory) };
            self.commands.push(Register(self.directories.describe(own)).encode().into(), None, now);
        }
        let controller = self.controller();
        for (number, mut pending) in std::mem::take(&mut self.commands.pending) {
            let is_lost = pending.deadline <= now || matches!(pending.stage, Stage::Sent(to) if Some(to) != controller);
            match pending.reply {
                None if self.commands.verdict.is_some() => continue,
                None if is_lost => {
                    (pending.stage, pending.deadline) = (Stage::Unsent(None), now + REGISTRATION_PATIENCE)
                }
                _ => {}
            }
            match pending.stage {
                Stage::Answered(answer, end) if self.follower.is_serving && end <= self.follower.next => {
                    messages.extend(pending.reply.map(|reply| Message::Then(Box::new(|| reply.send(answer)))));
                    continue;
                }
                // A command that another controller may have carried out is not sent again.
                _ if is_lost && pending.reply.is_some() => continue,
                Stage::Unsent(unwilling) => {
                    if let Some(controller) = controller.filter(|controller| Some(*controller) != unwilling) {
                        let header = Header::Command { id: CommandId { incarnation: self.own.incarnation, number } };
                        self.send(controller.1, PeerMessage { header, payload: smallvec![pending.command.clone()] });
                        pending.stage = Stage::Sent(controller);
                    }
                }
                Stage::Sent(_) | Stage::Answered(..) => {}
            }
            self.commands.pending.insert(number, pending);
        }
        if let Some(verdict) =
            self.commands.verdict.clone().filter(|verdict| verdict.is_err() || self.follower.is_serving)
        {
            messages
                .extend(self.commands.on_verdict.take().map(|reply| Message::Then(Box::new(|| reply.send(verdict)))));
        }
    }
}
