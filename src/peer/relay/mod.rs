//! Carries the console's requests to a broker, this one or another, and their answers back.
//!
//! It may use the rest of `peer`. Requests are few and bounded, and an answer crosses a Data link in pieces, each of
//! which waits until the link has room to spare. So none holds up a heartbeat or crowds out an append.

mod message;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_channel::{Receiver, Sender};
use async_lock::Semaphore;
use bytes::{Bytes, BytesMut};
use message::Step;
pub use message::{Door, Outcome, Purpose, RelayError, Relayed};
use smallvec::smallvec;

use super::{Header, Lane, PeerMessage, Transport};
use crate::runtime::executor;
use crate::runtime::reply::Reply;
use crate::wire::NodeId;

const REQUEST_MAX_BYTES: usize = 1 << 20;
pub const RESPONSE_MAX_BYTES: usize = 16 << 20;
const PIECE_BYTES: usize = 256 << 10;
/// Of this node's own console.
const CONCURRENT_QUESTIONS: usize = 16;
const QUEUED_VISITS: usize = 64;
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// With the Kafka response, if one was asked for.
pub type Finding = Result<(Outcome, Bytes), RelayError>;

/// A question for the broker `to`, from the console of `from`. One of them is this node.
pub struct Visit {
    id: u64,
    from: NodeId,
    to: NodeId,
    pub host: IpAddr,
    pub purpose: Purpose,
    pub payload: Bytes,
}

/// What the console's thread and all shards share.
pub struct Relay {
    node: NodeId,
    next_id: AtomicU64,
    turns: Semaphore,
    waiting: Mutex<BTreeMap<u64, Waiting>>,
    queue: (Sender<Visit>, Receiver<Visit>),
}

struct Waiting {
    node: NodeId,
    response: BytesMut,
    reply: Reply<Finding>,
}

/// Forgets a question however its asker stops waiting.
struct Asked<'a>(&'a Relay, u64);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.0.waiting().remove(&self.1);
    }
}

impl Relay {
    pub(super) fn new(node: NodeId) -> Self {
        Self {
            node,
            // An answer to an earlier run of this node must match no question of this one.
            next_id: fastrand::u64(..).into(),
            turns: Semaphore::new(CONCURRENT_QUESTIONS),
            waiting: Mutex::default(),
            queue: async_channel::bounded(QUEUED_VISITS),
        }
    }

    /// From any thread. A message may be lost, so the caller sets a time limit.
    pub async fn ask(&self, to: NodeId, host: IpAddr, purpose: Purpose, payload: Bytes) -> Finding {
        if payload.len() > REQUEST_MAX_BYTES {
            return Err(RelayError::TooLarge);
        }
        let _turn = self.turns.acquire().await;
        let (id, (reply, answer)) = (self.next_id.fetch_add(1, Ordering::Relaxed), Reply::pair());
        self.waiting().insert(id, Waiting { node: to, response: BytesMut::new(), reply });
        let _asked = Asked(self, id);
        drop(self.queue.0.send(Visit { id, from: self.node, to, host, purpose, payload }).await);
        answer.await.unwrap_or(Err(RelayError::Silent))
    }

    /// Takes its own messages out of those that a link has read.
    pub(super) fn intercept(&self, from: NodeId, messages: &mut Vec<PeerMessage>) {
        for mut message in messages.extract_if(.., |message| matches!(message.header, Header::Relay(_))) {
            let payload = message.take_payload();
            let Header::Relay(relayed) = message.header else { continue };
            match *relayed {
                Relayed { id, step: Step::Ask { host, purpose } } if payload.len() <= REQUEST_MAX_BYTES => {
                    // A copy, or it would keep the link's buffer alive.
                    let payload = Bytes::copy_from_slice(&payload);
                    drop(self.queue.0.try_send(Visit { id, from, to: self.node, host, purpose, payload }));
                }
                Relayed { id, step } => self.receive(from, id, step, &payload),
            }
        }
    }

    fn receive(&self, from: NodeId, id: u64, step: Step, payload: &[u8]) {
        let mut all = self.waiting();
        let Some(waiting) = all.get_mut(&id).filter(|waiting| waiting.node == from) else { return };
        match step {
            Step::Piece if waiting.response.len() + payload.len() <= RESPONSE_MAX_BYTES => {
                waiting.response.extend_from_slice(payload);
            }
            Step::Done { outcome, size_bytes } if waiting.response.len() == size_bytes as usize => {
                let Some(Waiting { response, reply, .. }) = all.remove(&id) else { return };
                reply.send(outcome.map(|outcome| (outcome, response.freeze())));
            }
            _ => drop(all.remove(&id)),
        }
    }

    fn waiting(&self) -> MutexGuard<'_, BTreeMap<u64, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Transport {
    /// The next question that this node is to answer. It sends on those that are for others. Call it on one shard.
    pub async fn next_visit(self: &Rc<Self>) -> Option<Visit> {
        let relay = &self.network.relay;
        loop {
            let visit = relay.queue.1.recv().await.ok()?;
            if visit.to == relay.node {
                return Some(visit);
            }
            let Visit { id, to, host, purpose, payload, .. } = visit;
            if self.data_link(to).outlet.has_room_to_spare() {
                self.send(to, Lane::Data, message(id, Step::Ask { host, purpose }, payload));
            } else if let Some(waiting) = relay.waiting().remove(&id) {
                waiting.reply.send(Err(RelayError::Busy));
            }
        }
    }

    pub fn refuse_visit(self: &Rc<Self>, visit: &Visit, error: RelayError) {
        if visit.from != visit.to {
            let done = Step::Done { outcome: Err(error), size_bytes: 0 };
            self.send(visit.from, Lane::Data, message(visit.id, done, Bytes::new()));
        } else if let Some(waiting) = self.network.relay.waiting().remove(&visit.id) {
            waiting.reply.send(Err(error));
        }
    }

    /// It waits for as long as the link is crowded.
    pub async fn answer_visit(self: &Rc<Self>, visit: &Visit, outcome: Outcome, mut response: Bytes) {
        if visit.from == visit.to {
            if let Some(waiting) = self.network.relay.waiting().remove(&visit.id) {
                waiting.reply.send(Ok((outcome, response)));
            }
            return;
        }
        let done = Step::Done { outcome: Ok(outcome), size_bytes: response.len() as u32 };
        while !response.is_empty() {
            while !self.data_link(visit.from).outlet.has_room_to_spare() {
                executor::sleep(ROOM_CHECK_INTERVAL).await;
            }
            let piece = response.split_to(response.len().min(PIECE_BYTES));
            self.send(visit.from, Lane::Data, message(visit.id, Step::Piece, piece));
            executor::yield_now().await;
        }
        self.send(visit.from, Lane::Data, message(visit.id, done, Bytes::new()));
    }
}

fn message(id: u64, step: Step, payload: Bytes) -> PeerMessage {
    let payload = if payload.is_empty() { smallvec![] } else { smallvec![payload] };
    PeerMessage { header: Header::Relay(Box::new(Relayed { id, step })), payload }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::pin::pin;

    use futures_lite::future::{block_on, poll_once};

    use super::*;

    const ANSWERED: Outcome = Outcome::Answered { pause_ms: 0 };

    /// What the asker has been told once node `from` has sent these pieces of a response of six bytes.
    fn after(from: i32, pieces: &[&'static str]) -> Option<Finding> {
        let relay = Relay::new(NodeId(1));
        let mut asking = pin!(relay.ask(NodeId(2), Ipv4Addr::LOCALHOST.into(), Purpose::Door, Bytes::new()));
        assert_eq!(block_on(poll_once(&mut asking)), None);
        let id = relay.queue.1.try_recv().unwrap().id;
        let mut messages: Vec<_> = pieces.iter().map(|piece| message(id, Step::Piece, Bytes::from(*piece))).collect();
        messages.push(message(id, Step::Done { outcome: Ok(ANSWERED), size_bytes: 6 }, Bytes::new()));
        relay.intercept(NodeId(from), &mut messages);
        assert_eq!(messages, []);
        block_on(poll_once(asking))
    }

    #[test]
    fn response_is_put_together_only_if_whole_and_from_the_node_that_was_asked() {
        assert_eq!(after(2, &["abc", "def"]), Some(Ok((ANSWERED, "abcdef".into()))));
        assert_eq!(after(2, &["def"]), Some(Err(RelayError::Silent)));
        assert_eq!(after(3, &["abc", "def"]), None);
    }
}
