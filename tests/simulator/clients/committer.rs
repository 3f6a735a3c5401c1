//! Commits one group's offsets, and reads them back.

use std::collections::BTreeMap;

use penstock::cluster::{OFFSETS_TOPIC, group_partition};
use penstock::controller::{CreateTopics, NewTopic};
use penstock::coordinator::Outcome;
use penstock::coordinator::group::{Claim, Commit, CommitKind, CommitRequest, Groups, TopicName, WantedTopic};
use penstock::runtime::reply::Reply;
use penstock::shard::Shard;
use penstock::wire::{ErrorCode, Offset, PartitionIndex, TopicId};

use super::Habits;
use super::connection::{Connection, Route};
use crate::chance::Chance;
use crate::history::PartitionId;
use crate::tally::trace;

struct Committer {
    group: &'static str,
    last_offset: Offset,
    /// That of the last commit.
    topic_ids: BTreeMap<(TopicName, PartitionIndex), TopicId>,
    last_partition: Option<PartitionId>,
    /// What a fetch may give: the last offset that was acknowledged or read, or a later one whose fate is unknown.
    possible: BTreeMap<PartitionId, Vec<Option<Offset>>>,
}

pub async fn run(mut habits: Habits, group: &'static str) {
    let (topic_ids, possible) = Default::default();
    let mut committer = Committer { group, last_offset: Offset(0), topic_ids, last_partition: None, possible };
    loop {
        let connection = Connection::open(&habits.world).await;
        if let Some(coordinator) = find_coordinator(&connection, group).await
            && !connection.routes.is_empty()
        {
            // A coordinator that has been deposed shows it only by an offset that has just been replaced.
            let last = committer.last_partition.and_then(|last| connection.route_to(last));
            let route = last.filter(|_| habits.random.bool()).unwrap_or_else(|| habits.random.pick(&connection.routes));
            committer.last_partition = Some(route.partition);
            committer.check(&connection, coordinator, route).await;
            committer.commit(&connection, coordinator, route, habits.random.magnitude(2000)).await;
        }
        habits.rest().await;
    }
}

async fn find_coordinator(connection: &Connection, group: &str) -> Option<Route> {
    let Some(topic) = connection.image.topic(OFFSETS_TOPIC) else {
        let topics = vec![NewTopic::on_first_use(connection.image.config(), OFFSETS_TOPIC.into())];
        connection.ask_controller(CreateTopics { topics, is_dry_run: false }).await;
        return None;
    };
    connection.route(topic, group_partition(group, topic.partition_count()))
}

impl Committer {
    async fn check(&mut self, connection: &Connection, coordinator: Route, route: Route) -> Option<()> {
        let (group, (id, index)) = (self.group.into(), route.partition);
        let wanted = vec![WantedTopic { name: topic_name(connection, &route), id: Some(id), partitions: vec![index] }];
        let fetch = move |shard: &mut Shard, reply, now| {
            let fetch =
                move |groups: &mut Groups, _| Outcome::answer(reply, groups.fetch_offsets(&group, Some(wanted)));
            shard.coordinate(coordinator.replica, Box::new(fetch), now);
        };
        let confirm = move |shard: &mut Shard, reply: Reply<()>, now| {
            shard.when_confirmed([coordinator.replica], now, |_, _| reply.send(()));
        };
        connection.ask(coordinator.place, confirm).await?;
        let topics = connection.ask(coordinator.place, fetch).await?;
        let found = topics[0].partitions[0].1.as_ref().map(|committed| committed.offset);
        if !connection.is_condemned(&route) {
            let possible = self.possible.entry(route.partition).or_insert(vec![None]);
            assert!(possible.contains(&found), "{} has {found:?} for {route:?}, not one of {possible:?}", self.group);
            // A commit that has timed out may still be waiting behind congested storage, where a read does not wait.
            possible.retain(|offset| *offset >= found);
            connection.world.tally.add("committed offsets read back", found.is_some().into());
        }
        Some(())
    }

    async fn commit(
        &mut self,
        connection: &Connection,
        coordinator: Route,
        route: Route,
        note_bytes: usize,
    ) -> Option<()> {
        self.last_offset = self.last_offset + 1;
        let (group, offset, (topic_id, partition)) = (self.group.into(), self.last_offset, route.partition);
        let (topic, metadata) = (topic_name(connection, &route), "m".repeat(note_bytes).into());
        // A group has one offset for each name, and a broker that is behind may still show an earlier topic of that name.
        let replaced = self.topic_ids.insert((topic.clone(), partition), topic_id).filter(|id| *id != topic_id);
        replaced.into_iter().for_each(|id| self.possible.entry((id, partition)).or_default().push(None));
        let commits = vec![Commit { topic, topic_id, partition, offset, leader_epoch: None, metadata }];
        let request = CommitRequest { kind: CommitKind::Plain, claim: Claim::default(), retention_ms: None, commits };
        self.possible.entry(route.partition).or_insert(vec![None]).push(Some(offset));
        let asking = connection.ask(coordinator.place, move |shard, reply, now| {
            shard.commit_offsets(coordinator.replica, group, request, reply, now);
        });
        let codes = asking.await;
        trace(format_args!("{:?} {} commits {offset}: {codes:?}", connection.world.now().moment, self.group));
        let codes = Some(codes?).filter(|codes| *codes != Err(ErrorCode::CoordinatorNotAvailable))?;
        assert_eq!(codes, Ok(vec![ErrorCode::None]));
        self.possible.insert(route.partition, vec![Some(offset)]);
        Some(())
    }
}

fn topic_name(connection: &Connection, route: &Route) -> TopicName {
    (*connection.image.topic_by_id(route.partition.0).expect("routes come from the image").name).into()
}
