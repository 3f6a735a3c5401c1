//! Creates, grows, deletes and recreates a lone node's topic of one name. Nobody else changes it, so its state is known.

use std::fmt::Debug;

use penstock::controller::{CreateTopics, GrowTopics, Layout, NewPartitions, NewTopic, RemoveTopics, TopicRef};
use penstock::wire::TopicId;

use super::connection::Connection;
use super::{Habits, trimmer};
use crate::chance::Chance;
use crate::history::Fate;

const MAX_PARTITIONS: i32 = 4;

/// A topic's id and number of partitions, if it exists.
type State = Option<(TopicId, i32)>;

#[derive(Clone, Copy, Debug)]
enum Change {
    Create(i32),
    Grow(TopicId, i32),
    Delete(TopicId),
}

impl Change {
    fn leads_to(self, state: State) -> bool {
        match self {
            Self::Create(partitions) => state.is_some_and(|(_, count)| count == partitions),
            Self::Grow(id, partitions) => state == Some((id, partitions)),
            Self::Delete(_) => state.is_none(),
        }
    }
}

pub async fn run(mut habits: Habits, name: &'static str) {
    let (mut known, mut in_doubt): (State, Option<Change>) = (None, None);
    loop {
        let connection = Connection::open(&habits.world).await;
        let found = connection.image.topic(name).map(|topic| (topic.id, topic.partition_count()));
        let is_explained = found == known || in_doubt.is_some_and(|change| change.leads_to(found));
        assert!(is_explained, "topic {name} was {known:?} and is {found:?}, with {in_doubt:?} in doubt");
        settle_fates(&connection, known, found);
        (known, in_doubt) = (found, choose(&mut habits, found));
        if let Some(change) = in_doubt
            && let Some(changed) = ask(&mut habits, &connection, name, change).await
        {
            settle_fates(&connection, known, changed);
            (known, in_doubt) = (changed, None);
        }
        // A name that is taken again at once meets the removal of its folders.
        if known.is_some() || habits.random.one_in(4) {
            habits.rest().await;
        }
    }
}

fn choose(habits: &mut Habits, state: State) -> Option<Change> {
    match (state, habits.random.u8(..8)) {
        (None, _) => Some(Change::Create(habits.random.i32(1..MAX_PARTITIONS))),
        (Some((id, partitions)), 0) if partitions < MAX_PARTITIONS => Some(Change::Grow(id, partitions + 1)),
        (Some((id, _)), 1) => Some(Change::Delete(id)),
        _ => None,
    }
}

fn settle_fates(connection: &Connection, before: State, after: State) {
    let mut history = connection.world.history.borrow_mut();
    match (before, after) {
        (_, Some((id, _))) => history.set_fate(id, Fate::Kept),
        (Some((id, _)), None) => history.set_fate(id, Fate::Deleted),
        (None, None) => {}
    }
}

/// The state that was acknowledged.
async fn ask(habits: &mut Habits, connection: &Connection, name: &str, change: Change) -> Option<State> {
    let (name, world) = (name.to_owned(), &connection.world);
    match change {
        Change::Create(partitions) => {
            let layout = Layout::Spread { partitions: Some(partitions), replication_factor: None };
            let topics = vec![NewTopic { name, layout, overrides: trimmer::retention(world, &mut habits.random) }];
            let created = granted(connection.ask_controller(CreateTopics { topics, is_dry_run: false }).await?);
            world.tally.count("topics created");
            Some(Some((created.id, partitions)))
        }
        Change::Grow(id, count) => {
            let growths = vec![NewPartitions { name, count, assignment: None }];
            granted(connection.ask_controller(GrowTopics { growths, is_dry_run: false }).await?);
            world.tally.count("topics grown");
            Some(Some((id, count)))
        }
        Change::Delete(id) => {
            world.history.borrow_mut().set_fate(id, Fate::Condemned);
            granted(connection.ask_controller(RemoveTopics(vec![TopicRef::Id(id)])).await?);
            world.tally.count("topics deleted");
            Some(None)
        }
    }
}

fn granted<T, E: Debug>(mut results: Vec<Result<T, E>>) -> T {
    results.remove(0).expect("the controller agrees with the published image")
}
