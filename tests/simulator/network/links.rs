//! Control links: who dials whom, the greetings, and how each end finds out that a link is gone.

use std::time::Duration;

use penstock::peer::Greeting;
use penstock::runtime::clock::Now;
use penstock::runtime::mesh::ShardId;
use penstock::wire::NodeId;

use super::{Event, Network};
use crate::chance::Chance;
use crate::node::{Job, Life, Nodes};
use crate::tally::trace;

const LONGEST_DIAL_PAUSE: Duration = Duration::from_millis(400);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const SILENT_CHECKS: u32 = 5;
const DIALER: usize = 0;
const ACCEPTOR: usize = 1;

/// A link's number, and a side of it.
pub type EndId = (u64, usize);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Opening,
    Open,
    Closed,
}

pub struct End {
    life: Life,
    greeting: Greeting,
    state: State,
    silent_checks: u32,
}

pub type Link = [End; 2];

impl Network {
    pub fn handle_start(&mut self, life: Life, nodes: &Nodes, now: Now) {
        for to in nodes.ids().filter(|to| *to != life.node) {
            self.dial_later(life, to, now);
        }
    }

    /// The kernel closes a dead process's sockets, unless the power is gone too.
    pub fn handle_exit(&mut self, life: Life, is_silent: bool, now: Now) {
        let ends =
            self.links.iter().filter_map(|(id, link)| Some((*id, link.iter().position(|end| end.life == life)?)));
        for end in ends.collect::<Vec<_>>() {
            self.shut(end, is_silent, now);
        }
    }

    /// Where a node's Control messages for another arrive.
    pub(super) fn newest_far_end(&self, from: Life, to: NodeId) -> Option<EndId> {
        self.links.iter().rev().find_map(|(id, link)| {
            let near = link.iter().position(|end| end.life == from && end.state == State::Open)?;
            (link[1 - near].life.node == to).then_some((*id, 1 - near))
        })
    }

    pub(super) fn peer_of_open(&self, end: EndId) -> Option<NodeId> {
        self.ends(end).filter(|(near, _)| near.state == State::Open).map(|(_, far)| far.life.node)
    }

    pub(super) fn dial(&mut self, from: Life, to: NodeId, nodes: &Nodes, now: Now) {
        if nodes.get(from.node).life() != Some(from) {
            return;
        }
        let Some(link) = self.greet(from, to, nodes, now) else { return self.dial_later(from, to, now) };
        self.link_count += 1;
        self.links.insert(self.link_count, link);
        self.open((self.link_count, ACCEPTOR), nodes, now);
        let due = self.arrival((to, from.node, None), now.moment);
        self.agenda.add(due, (from.node, Event::Welcome((self.link_count, DIALER))));
    }

    fn greet(&self, from: Life, to: NodeId, nodes: &Nodes, now: Now) -> Option<Link> {
        let (dialer, acceptor) = (nodes.get(from.node), nodes.get(to));
        let is_known = dialer.published(from)?.broker(to).is_some();
        let is_wanted = acceptor.config.is_controller || (dialer.config.is_broker && is_known);
        if !is_wanted || !self.is_passable(from.node, to, now) || now.moment < acceptor.paused_until {
            return None;
        }
        let end = |life, greeting| End { life, greeting, state: State::Opening, silent_checks: 0 };
        let link =
            [end(from, dialer.first_shard()?.greeting()?), end(acceptor.life()?, acceptor.first_shard()?.greeting()?)];
        let verdict = acceptor.first_shard()?.check_greeting(&link[DIALER].greeting);
        self.tally.add("greetings refused", verdict.is_err().into());
        verdict.ok().map(|()| link)
    }

    pub(super) fn welcome(&mut self, end: EndId, nodes: &Nodes, now: Now) {
        let Some((near, far)) = self.ends(end) else { return };
        let verdict = nodes.get(near.life.node).first_shard().map(|shard| shard.check_greeting(&far.greeting));
        if verdict == Some(Ok(())) && self.is_passable(near.life.node, far.life.node, now) {
            self.open(end, nodes, now);
        } else {
            self.close(end, nodes, now);
        }
    }

    pub(super) fn check(&mut self, end: EndId, nodes: &Nodes, now: Now) {
        let Some((near, far)) = self.ends(end) else { return };
        let (own, other) = (near.life.node, far.life.node);
        let is_heard = far.state == State::Open
            && !self.weather.is_cut(other, own, now.moment)
            && nodes.get(other).paused_until <= now.moment;
        let is_reset = far.state == State::Closed && self.is_passable(own, other, now) && nodes.get(other).is_running();
        let silent_checks = if is_heard { 0 } else { near.silent_checks + 1 };
        self.end_mut(end).silent_checks = silent_checks;
        if is_reset || silent_checks == SILENT_CHECKS {
            self.tally.add("links closed for silence", (!is_reset).into());
            self.close(end, nodes, now);
        } else {
            self.agenda.add(now.moment + CHECK_INTERVAL, (own, Event::Check(end)));
        }
    }

    fn open(&mut self, end: EndId, nodes: &Nodes, now: Now) {
        self.end_mut(end).state = State::Open;
        let (near, far) = self.ends(end).expect("it is open");
        let (life, theirs) = (near.life, far.greeting.clone());
        trace(format_args!("{:?} {} is linked to {}", now.moment, life.node, theirs.node));
        tell(life, Box::new(|shard, _| shard.handle_link_up(theirs)), nodes, now);
        self.agenda.add(now.moment + CHECK_INTERVAL, (life.node, Event::Check(end)));
    }

    pub(super) fn close(&mut self, end: EndId, nodes: &Nodes, now: Now) {
        let Some((near, far)) = self.ends(end) else { return };
        let (life, other, theirs) = (near.life, far.life.node, far.greeting.clone());
        if near.state == State::Open {
            trace(format_args!("{:?} {} has lost a link to {other}", now.moment, life.node));
            tell(life, Box::new(move |shard, _| shard.handle_link_down(&theirs)), nodes, now);
        }
        self.shut(end, false, now);
        if end.1 == DIALER {
            self.dial_later(life, other, now);
        }
    }

    fn shut(&mut self, end @ (id, side): EndId, is_silent: bool, now: Now) {
        let Some((near, far)) = self.ends(end) else { return };
        let (own, other, is_last) = (near.life.node, far.life.node, far.state == State::Closed);
        self.end_mut(end).state = State::Closed;
        if is_last {
            self.links.remove(&id);
        } else if !is_silent && !self.weather.is_cut(own, other, now.moment) {
            let due = self.arrival((own, other, None), now.moment);
            self.agenda.add(due, (other, Event::Hangup((id, 1 - side))));
        }
    }

    fn dial_later(&mut self, from: Life, to: NodeId, now: Now) {
        self.agenda.add(now.moment + self.random.delay(LONGEST_DIAL_PAUSE), (from.node, Event::Dial(from, to)));
    }

    fn is_passable(&self, one: NodeId, other: NodeId, now: Now) -> bool {
        !self.weather.is_cut(one, other, now.moment) && !self.weather.is_cut(other, one, now.moment)
    }

    /// This end and the far one, unless this one is closed.
    fn ends(&self, (id, side): EndId) -> Option<(&End, &End)> {
        self.links.get(&id).map(|link| (&link[side], &link[1 - side])).filter(|(near, _)| near.state != State::Closed)
    }

    fn end_mut(&mut self, (id, side): EndId) -> &mut End {
        &mut self.links.get_mut(&id).expect("one of its ends is not closed")[side]
    }
}

fn tell(life: Life, job: Job, nodes: &Nodes, now: Now) {
    nodes.get(life.node).tell(life, ShardId::FIRST, job, now);
}
