//! Takes calls and answers to their shards, and gives them their turn.

use crate::peer::{Header, PeerMessage};
use crate::runtime::clock::Now;
use crate::shard::{Message, Shard};
use crate::wire::NodeId;

impl Shard {
    /// What another shard of this node has sent.
    pub fn handle_calls(&mut self, headers: Vec<Header>, now: Now) {
        headers.into_iter().for_each(|header| self.handle_peer(self.config.node_id, header.into(), now));
    }

    /// What stays on this shard is done within the turn, so that it gets into the next journal round.
    pub(in crate::shard) fn advance_calls(&mut self, now: Now) {
        self.answer_catch_ups();
        loop {
            if let Some((replica, effect)) = self.coordinators.poll_effect() {
                self.handle_effect(replica, effect, now);
            } else if let Some(number) = self.calls.due.pop_due(now.moment) {
                self.attempt_call(number, now);
            } else if let Some(header) = self.calls.for_this_shard.pop_front() {
                self.handle_peer(self.config.node_id, header.into(), now);
            } else {
                break;
            }
        }
        while let Some((shard, headers)) = self.calls.for_other_shards.pop_first() {
            self.messages.push_back(Message::Calls(shard, headers));
        }
    }

    pub(super) fn send_to(&mut self, node: NodeId, header: Header) {
        let message = PeerMessage::from(header);
        if node != self.config.node_id {
            return self.around.outbox.push_back((node, message));
        }
        match message.shard(self.sharding) {
            shard if shard == self.id => self.calls.for_this_shard.push_back(message.header),
            shard => self.calls.for_other_shards.entry(shard).or_default().push(message.header),
        }
    }
}
