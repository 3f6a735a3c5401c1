//! The shard's calls that concern the agent. On any shard but the first they do nothing, and drop their replies.

use bytes::Bytes;

use crate::cluster::Founding;
use crate::peer::{Greeting, Header, Incarnation};
use crate::runtime::clock::Now;
use crate::runtime::reply::Reply;
use crate::shard::{Announcement, Report, Shard, ShardError};
use crate::storage::ShardKey;
use crate::wire::{NodeId, ReplicaId};

impl Shard {
    pub fn greeting(&self) -> Option<Greeting> {
        self.agent.as_ref().map(|agent| agent.own.clone())
    }

    /// Why a peer is turned away, if it is.
    pub fn check_greeting(&self, theirs: &Greeting) -> Result<(), String> {
        self.agent.as_ref().map_or(Ok(()), |agent| agent.check_greeting(theirs))
    }

    /// Once for each Control connection.
    pub fn handle_link_up(&mut self, theirs: Greeting) {
        if let Some(agent) = &mut self.agent {
            agent.handle_link_up(theirs);
        }
    }

    pub fn handle_link_down(&mut self, theirs: &Greeting) {
        self.agent.iter_mut().for_each(|agent| agent.handle_link_down(theirs));
    }

    pub fn linked_run(&self, node: NodeId) -> Option<Incarnation> {
        self.agent.as_ref()?.detector.linked_run(node)
    }

    pub fn handle_founding_stored(&mut self, founding: Founding) {
        if self.agent.is_some() && !self.is_sealed {
            self.create_founding_replica(&founding);
        }
        if let Some(agent) = &mut self.agent {
            agent.handle_founding_stored(founding);
        }
    }

    /// Answers once the node has registered and placed its replicas, or with why the controller refuses it.
    pub fn await_registration(&mut self, reply: Reply<Result<(), String>>) {
        if let Some(agent) = &mut self.agent {
            (agent.commands.on_verdict, agent.is_stirred) = (Some(reply), true);
        }
    }

    pub fn handle_announcements(&mut self, announcements: Vec<Announcement>) {
        if let Some(agent) = &mut self.agent {
            announcements.into_iter().for_each(|announcement| agent.announcer.push(announcement));
            agent.is_stirred = true;
        }
    }

    pub fn handle_report(&mut self, report: Report, now: Now) {
        if let Report::Failed { directory, cause } = &report
            && let Some(slot) = self.stores.find(*directory)
        {
            self.follow_disk_failure(slot, cause, now);
        }
        if let Some(agent) = &mut self.agent {
            agent.handle_report(report);
            agent.is_stirred = true;
        }
    }

    /// Has the controller carry out an encoded command. The answer comes once the published image shows its effects,
    /// and the reply is dropped if the outcome is unknown.
    pub fn command(&mut self, command: Bytes, reply: Reply<Bytes>, now: Now) {
        if let Some(agent) = self.agent.as_mut().filter(|_| !self.is_sealed) {
            agent.commands.push(command, Some(reply), now.moment);
            agent.is_stirred = true;
        }
    }

    /// Asks a leader on another node to hand over to its partition's first replica.
    pub fn ask_to_prefer(&mut self, node: NodeId, key: ShardKey, leader: ReplicaId) {
        self.agent.iter_mut().for_each(|agent| agent.send(node, Header::Prefer { key, leader }.into()));
    }

    /// Moves every leadership to another node, and takes no more. Answers when that is done, or has taken too long.
    pub fn hand_over(&mut self, reply: Reply<()>, now: Now) {
        if let Some(agent) = &mut self.agent {
            agent.begin_hand_over(reply, now.moment);
        }
    }

    pub(in crate::shard) fn handle_agent_message(&mut self, node: NodeId, header: Header, payload: Bytes, now: Now) {
        let Some(agent) = &mut self.agent else { return };
        match header {
            Header::Heartbeat(heartbeat) => {
                if let Err(what) = agent.handle_heartbeat(node, *heartbeat) {
                    self.note_nonsense(node, format_args!("{what}"));
                }
            }
            // Anything else counts only from a node that has shown that it is of this cluster.
            _ if agent
                .detector
                .heard(node)
                .is_none_or(|last| last.founding.is_none() || last.founding != agent.founder.stored) => {}
            Header::Announcements(announcements) => agent.take_announcements(node, announcements),
            Header::Metadata { from } => agent.handle_metadata(from, payload),
            Header::Snapshot { from } => agent.handle_snapshot(from, payload),
            Header::Command { id } => self.handle_command(node, id, payload, now),
            Header::Answer { id, end } => agent.handle_answer(id, Some((payload, end))),
            Header::NotController { id } => agent.handle_answer(id, None),
            Header::Group(_) | Header::Prefer { .. } | Header::Call(_) | Header::Return { .. } | Header::Relay(_) => {}
        }
    }

    pub(in crate::shard) fn advance_agent(&mut self, now: Now) -> Result<(), ShardError> {
        let own = self.config.node_id;
        while let Some(message) = self.agent.as_mut().and_then(|agent| agent.loopback.pop_front()) {
            self.handle_peer(own, message, now);
        }
        let Some(agent) = self.agent.as_mut().filter(|_| !self.is_sealed) else { return Ok(()) };
        agent.follower.failure.take().map_or(Ok(()), Err)?;
        agent.advance(now.moment, &mut self.messages);
        Ok(())
    }
}
