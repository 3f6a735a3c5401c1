//! What the clients live in: the clock, the nodes, the network, and their shared history.

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use fastrand::Rng;
use penstock::peer::{GroupMessage, Header, Say};
use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::reply::Reply;
use penstock::shard::{ConnectionId, ShardError};
use penstock::storage::ShardKey;
use penstock::wire::NodeId;

use crate::agenda::Agenda;
use crate::chance::Chance;
use crate::clock::Clock;
use crate::history::History;
use crate::network::Network;
use crate::node::{Life, Node, Nodes, Output};
use crate::tally::Tally;

const START_WALL_MS: i64 = 1_800_000_000_000;

#[derive(Clone, Copy)]
enum Actor {
    Sleeper,
    Network,
    Node(NodeId),
}

pub struct World {
    pub nodes: Nodes,
    pub network: RefCell<Network>,
    pub history: RefCell<History>,
    pub tally: Tally,
    /// While it is set, clients finish what they have begun and start nothing new.
    pub is_paused: Cell<bool>,
    /// While it is set, no topic of a cluster is created, deleted or moved.
    pub is_frozen: Cell<bool>,
    now: Cell<Now>,
    sleepers: RefCell<Agenda<Reply<()>>>,
    /// Clients that wait to be let in.
    at_the_door: RefCell<Vec<Reply<Life>>>,
    connection_count: Cell<u64>,
    random: RefCell<Rng>,
}

impl World {
    pub fn new(nodes: Nodes, mut random: Rng, tally: Tally) -> Self {
        let now = Now { moment: Moment::default(), wall_ms: START_WALL_MS };
        nodes.ids().for_each(|id| nodes.get(id).clock = Clock::new(now));
        Self {
            nodes,
            network: Network::new(random.fork(), tally.clone()).into(),
            history: RefCell::default(),
            tally,
            is_paused: false.into(),
            is_frozen: false.into(),
            now: now.into(),
            sleepers: Agenda::new().into(),
            at_the_door: RefCell::default(),
            connection_count: 0.into(),
            random: random.into(),
        }
    }

    /// The true time, which the clients keep.
    pub fn now(&self) -> Now {
        self.now.get()
    }

    /// The latest that any node's wall clock has read. Retention may have gone by that.
    pub fn latest_wall_ms(&self) -> i64 {
        let now = self.now();
        self.nodes.ids().map(|id| self.node(id).clock.latest_wall_ms(now)).fold(now.wall_ms, i64::max)
    }

    pub fn node(&self, id: NodeId) -> RefMut<'_, Node> {
        self.nodes.get(id)
    }

    /// A lone node is never behind, and never deposed, so its clients expect more of it.
    pub fn is_cluster(&self) -> bool {
        self.nodes.0.len() > 1
    }

    pub fn new_connection_id(&self) -> ConnectionId {
        ConnectionId(self.connection_count.replace(self.connection_count.get() + 1))
    }

    /// The alarm is set at once.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + use<> {
        let (alarm, rung) = Reply::pair();
        self.sleepers.borrow_mut().add(self.now().moment + duration, alarm);
        async { rung.await.expect("the world outlives its clients") }
    }

    /// Returns one of the brokers that serve, once there is one and the world is not paused.
    pub async fn enter(&self) -> Life {
        if let Some(life) = self.open_life() {
            return life;
        }
        let (reply, answer) = Reply::pair();
        self.at_the_door.borrow_mut().push(reply);
        answer.await.expect("the world outlives its clients")
    }

    pub fn waiting_to_enter(&self) -> usize {
        self.at_the_door.borrow().iter().filter(|reply| !reply.is_abandoned()).count()
    }

    /// Moves the clock to the next thing that is due, and does it. `None` if nothing ever will be.
    pub fn step(&self) -> Option<Result<(), (NodeId, ShardError)>> {
        self.nodes.ids().for_each(|id| self.take_outputs(id));
        if !self.at_the_door.borrow().is_empty()
            && let Some(life) = self.open_life()
        {
            self.at_the_door.take().into_iter().for_each(|reply| reply.send(life));
            return Some(Ok(()));
        }
        let (moment, actor) = self.next_due()?;
        let moment = moment.max(self.now().moment);
        self.now.set(Now { moment, wall_ms: START_WALL_MS + moment.since(Moment::default()).as_millis() as i64 });
        match actor {
            Actor::Sleeper => self.sleepers.borrow_mut().pop()?.send(()),
            Actor::Network => self.network.borrow_mut().step(&self.nodes, self.now()),
            Actor::Node(id) => return Some(self.node(id).step(self.now()).map_err(|error| (id, error))),
        }
        Some(Ok(()))
    }

    fn next_due(&self) -> Option<(Moment, Actor)> {
        let others =
            [(self.sleepers.borrow().next_due(), Actor::Sleeper), (self.network.borrow().next_due(), Actor::Network)];
        let nodes = self.nodes.ids().map(|id| (self.node(id).next_due(), Actor::Node(id)));
        others.into_iter().chain(nodes).filter_map(|(due, actor)| Some((due?, actor))).min_by_key(|(due, _)| *due)
    }

    fn take_outputs(&self, id: NodeId) {
        if self.node(id).outputs.is_empty() {
            return;
        }
        let outputs = std::mem::take(&mut self.node(id).outputs);
        let (mut network, mut history, now) = (self.network.borrow_mut(), self.history.borrow_mut(), self.now());
        for (life, output) in outputs {
            match output {
                Output::Started => network.handle_start(life, &self.nodes, now),
                Output::Ended { is_silent } => network.handle_exit(life, is_silent, now),
                Output::Sent(shard, to, lane, message) => {
                    self.count_catch_up(&message.header);
                    network.send((life, shard), to, lane, message, now)
                }
                Output::Leads(topic, index, epoch) => history.note_leader((topic, index), epoch, id),
            }
        }
    }

    fn count_catch_up(&self, header: &Header) {
        match header {
            Header::Group(GroupMessage { key, say: Say::StartOver { .. }, .. }) => self
                .tally
                .count(if *key == ShardKey::METADATA { "full copies of the metadata log" } else { "full copies" }),
            Header::Group(GroupMessage { say: Say::Refill { .. }, .. }) => self.tally.count("refills ordered"),
            Header::Snapshot { .. } => self.tally.count("snapshots sent"),
            _ => {}
        }
    }

    fn open_life(&self) -> Option<Life> {
        if self.is_paused.get() {
            return None;
        }
        let brokers = self.nodes.ids().map(|id| self.node(id)).filter(|node| node.config.is_broker);
        let lives: Vec<_> = brokers.filter_map(|node| node.serving()).collect();
        (!lives.is_empty()).then(|| self.random.borrow_mut().pick(&lives))
    }
}
