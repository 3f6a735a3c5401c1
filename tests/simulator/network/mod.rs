//! What lies between the nodes, with the part of each that `peer` plays.
//!
//! It may use `node`. In calm weather every connection is in order and loses nothing.

mod ballots;
mod links;
mod weather;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use penstock::peer::{self, Header, Lane, PeerMessage};
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::mesh::ShardId;
use penstock::wire::NodeId;

use self::ballots::Ballots;
use self::links::{EndId, Link};
pub use self::weather::Weather;
use crate::agenda::Agenda;
use crate::chance::Chance;
use crate::node::{Life, Nodes};
use crate::tally::{Tally, trace};

const MESSAGES_PER_ENCODED: u32 = 8;

#[derive(Clone)]
enum Event {
    Dial(Life, NodeId),
    /// The dialer hears that it was let in.
    Welcome(EndId),
    /// An end looks whether it has heard anything lately.
    Check(EndId),
    /// An end hears that the other has closed.
    Hangup(EndId),
    Control(EndId, PeerMessage),
    Data(NodeId, PeerMessage),
}

/// From, to, and the shard whose Data connection it is.
type Pipe = (NodeId, NodeId, Option<ShardId>);

pub struct Network {
    pub weather: Weather,
    /// Of the Data links alone.
    pub data_delay: Duration,
    latency: Duration,
    /// Each with the node where it happens.
    agenda: Agenda<(NodeId, Event)>,
    links: BTreeMap<u64, Link>,
    link_count: u64,
    ballots: Ballots,
    last_arrivals: BTreeMap<Pipe, Moment>,
    random: Rng,
    tally: Tally,
}

impl Network {
    pub fn new(mut random: Rng, tally: Tally) -> Self {
        Self {
            weather: Weather::default(),
            data_delay: Duration::ZERO,
            latency: Duration::from_micros(random.pick(&[100, 2000, 15_000])),
            agenda: Agenda::new(),
            links: BTreeMap::new(),
            link_count: 0,
            ballots: Ballots::default(),
            last_arrivals: BTreeMap::new(),
            random,
            tally,
        }
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.agenda.next_due()
    }

    pub fn send(&mut self, (from, shard): (Life, ShardId), to: NodeId, lane: Lane, message: PeerMessage, now: Now) {
        if let Header::Group(message) = &message.header {
            self.ballots.note(message, &self.tally);
            self.tally.count("group messages");
        }
        let message = if self.random.one_in(MESSAGES_PER_ENCODED) { self.encode_and_decode(message) } else { message };
        let (event, shard) = match (lane, self.newest_far_end(from, to)) {
            (Lane::Data, _) => (Event::Data(from.node, message), Some(shard)),
            (Lane::Control, Some(end)) => (Event::Control(end, message), None),
            (Lane::Control, None) => return,
        };
        let delay = if lane == Lane::Data { self.data_delay } else { Duration::ZERO };
        let due = self.arrival((from.node, to, shard), now.moment + delay);
        for lateness in self.weather.copies((from.node, to), now.moment, &mut self.random, &self.tally) {
            self.agenda.add(due + lateness, (to, event.clone()));
        }
    }

    /// Takes one step that is due.
    pub fn step(&mut self, nodes: &Nodes, now: Now) {
        let (node, event) = self.agenda.pop().expect("a step is due");
        let paused_until = nodes.get(node).paused_until;
        match event {
            _ if now.moment < paused_until => self.agenda.add(paused_until, (node, event)),
            Event::Dial(from, to) => self.dial(from, to, nodes, now),
            Event::Welcome(end) => self.welcome(end, nodes, now),
            Event::Check(end) => self.check(end, nodes, now),
            Event::Hangup(end) => self.close(end, nodes, now),
            Event::Control(end, message) => {
                self.peer_of_open(end).into_iter().for_each(|from| deliver(from, node, message.clone(), nodes, now))
            }
            Event::Data(from, message) => deliver(from, node, message, nodes, now),
        }
    }

    fn arrival(&mut self, pipe: Pipe, now: Moment) -> Moment {
        let last = self.last_arrivals.entry(pipe).or_default();
        *last = (now + self.random.delay(self.latency)).max(*last);
        *last
    }

    fn encode_and_decode(&self, message: PeerMessage) -> PeerMessage {
        self.tally.count("messages encoded");
        let decoded = peer::decode(&mut peer::encode(&message), peer::max_frame_bytes(0));
        decoded.expect("a node's frame makes sense").expect("the frame is whole")
    }
}

fn deliver(from: NodeId, to: NodeId, message: PeerMessage, nodes: &Nodes, now: Now) {
    match &message.header {
        Header::Group(it) => {
            trace(format_args!("{:?} {from}>{to} r{}>r{} t{} {:?}", now.moment, it.from, it.to, it.term, it.say))
        }
        header => trace(format_args!("{:?} {from}>{to} {header:?}", now.moment)),
    }
    nodes.get(to).deliver(from, message, now);
}
