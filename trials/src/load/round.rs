//! A new topic, under every kind of client that keeps a history.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::writer::{ACKS_ONE, IDEMPOTENT, write};
use super::{Crew, Pace, Topic, reader, transactor};
use crate::judge::Isolation;

const SMALL: Pace = Pace { records: 4, record_bytes: 100, pause: Duration::from_millis(10) };
/// The same in every round, so that the coordinators' state lives through the whole trial.
const TRANSACTIONAL_IDS: [&str; 3] = ["transactor-1", "transactor-2", "transactor-3"];

pub struct Round {
    pub topic: Arc<Topic>,
    pub crew: Crew,
}

impl Round {
    pub fn begin(bootstrap: &str, number: usize, bulk: Option<Pace>, rng: &mut Rng) -> Result<Self> {
        let topic = Topic::create(bootstrap, number)?;
        let mut crew = Crew::default();
        let small =
            [("idempotent-1", IDEMPOTENT, SMALL), ("idempotent-2", IDEMPOTENT, SMALL), ("acks-1", ACKS_ONE, SMALL)];
        for (name, settings, pace) in small.into_iter().chain(bulk.map(|pace| ("bulk", IDEMPOTENT, pace))) {
            let (topic, rng) = (Arc::clone(&topic), rng.fork());
            crew.spawn(name, move |shift| write(&topic, settings, pace, rng, shift));
        }
        for id in TRANSACTIONAL_IDS {
            let (topic, rng) = (Arc::clone(&topic), rng.fork());
            crew.spawn(id, move |shift| transactor::transact(&topic, id, rng, shift));
        }
        for isolation in Isolation::BOTH {
            let topic = Arc::clone(&topic);
            crew.spawn(isolation.name(), move |shift| reader::follow(&topic, isolation, shift));
        }
        Ok(Self { topic, crew })
    }
}
