//! What the clients live in: the clock, the node, and their shared history.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use penstock::runtime::clock::{Moment, Now};
use penstock::runtime::reply::Reply;
use penstock::shard::ShardError;

use crate::history::History;
use crate::node::{Life, Node};
use crate::tally::Tally;

const START_WALL_MS: i64 = 1_800_000_000_000;

pub struct World {
    pub node: RefCell<Node>,
    pub history: RefCell<History>,
    pub tally: Tally,
    /// While it is set, clients finish what they have begun and start nothing new.
    pub is_paused: Cell<bool>,
    now: Cell<Now>,
    sleepers: RefCell<BTreeMap<Moment, Vec<Reply<()>>>>,
    /// Clients that wait to be let in.
    at_the_door: RefCell<Vec<Reply<Life>>>,
}

impl World {
    pub fn new(node: Node, tally: Tally) -> Self {
        Self {
            node: node.into(),
            history: RefCell::default(),
            tally,
            is_paused: false.into(),
            now: Now { moment: Moment::default(), wall_ms: START_WALL_MS }.into(),
            sleepers: RefCell::default(),
            at_the_door: RefCell::default(),
        }
    }

    pub fn now(&self) -> Now {
        self.now.get()
    }

    pub async fn sleep(&self, duration: Duration) {
        let (alarm, rung) = Reply::pair();
        self.sleepers.borrow_mut().entry(self.now().moment + duration).or_default().push(alarm);
        rung.await.expect("the world outlives its clients");
    }

    /// Returns once the node serves and the world is not paused.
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
    pub fn step(&self) -> Option<Result<(), ShardError>> {
        if let Some(life) = self.open_life().filter(|_| !self.at_the_door.borrow().is_empty()) {
            self.at_the_door.take().into_iter().for_each(|reply| reply.send(life));
            return Some(Ok(()));
        }
        let (mut node, mut sleepers) = (self.node.borrow_mut(), self.sleepers.borrow_mut());
        let alarm = sleepers.first_key_value().map(|(due, _)| *due);
        let moment = alarm.into_iter().chain(node.next_due()).min()?;
        self.now.set(Now { moment, wall_ms: START_WALL_MS + moment.since(Moment::default()).as_millis() as i64 });
        Some(match sleepers.remove(&moment) {
            Some(alarms) => {
                alarms.into_iter().for_each(|alarm| alarm.send(()));
                Ok(())
            }
            None => node.step(self.now()),
        })
    }

    fn open_life(&self) -> Option<Life> {
        self.node.borrow().serving().filter(|_| !self.is_paused.get())
    }
}
