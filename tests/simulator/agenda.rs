//! Events that are yet to happen: by time, and then in the order of their making.

use std::collections::BTreeMap;

use penstock::runtime::clock::Moment;

pub struct Agenda<E> {
    events: BTreeMap<(Moment, u64), E>,
    count: u64,
}

impl<E> Agenda<E> {
    pub fn new() -> Self {
        Self { events: BTreeMap::new(), count: 0 }
    }

    pub fn add(&mut self, due: Moment, event: E) {
        self.count += 1;
        self.events.insert((due, self.count), event);
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.events.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn pop(&mut self) -> Option<E> {
        self.events.pop_first().map(|(_, event)| event)
    }

    pub fn iter(&self) -> impl Iterator<Item = &E> {
        self.events.values()
    }
}
