//! The requests of a transactional producer in one epoch. Each is sent once.

use std::time::Duration;

use penstock::coordinator::group::{Claim, Commit, CommitKind, CommitRequest};
use penstock::coordinator::transaction::{Asker, End, Init, Producer, Transactions};
use penstock::partition::Pass;
use penstock::peer::Enlistment;
use penstock::shard::{Append, Produce, Staging};
use penstock::wire::{ErrorCode, Offset, PartitionIndex, ValidBatch};

use super::{KEPT, coordinator, topic_of};
use crate::clients::connection::{Connection, Route};

#[derive(Clone, Copy, Debug)]
pub struct Session {
    pub name: &'static str,
    /// It speaks the protocol of KIP-890.
    pub adds: bool,
    pub producer: Producer,
}

pub async fn init(
    connection: &Connection,
    name: &str,
    timeout: Duration,
    current: Option<Producer>,
) -> Result<Producer, ErrorCode> {
    let handler = |fresh_id| {
        let init = Init { transactional_id: name.into(), timeout_ms: timeout.as_millis() as i32, current, fresh_id };
        |all: &mut Transactions, reply, now| all.init_producer(init, reply, now)
    };
    coordinator::ask_for_epoch(connection, name, handler).await
}

impl Session {
    pub async fn end(self, connection: &Connection, commits: bool) -> Result<Producer, ErrorCode> {
        let Self { name, adds: raises_epoch, producer } = self;
        let handler = |fresh_id| {
            let end = End { transactional_id: name.into(), producer, commits, raises_epoch, fresh_id };
            |all: &mut Transactions, reply, now| all.end(end, reply, now)
        };
        coordinator::ask_for_epoch(connection, name, handler).await
    }

    /// What the first protocol does before it writes to a partition.
    pub async fn add(self, connection: &Connection, route: Route) -> Result<(), ErrorCode> {
        if self.adds {
            return Ok(());
        }
        let enlistment = Enlistment { adds: true, ..self.enlistment(connection, route) };
        let enlist = |all: &mut Transactions, reply, now| all.enlist(enlistment, Asker::Client(reply), now);
        coordinator::ask(connection, self.name, enlist).await?.remove(0)
    }

    /// The batch is appended `lag` after its check, as when a shard is busy.
    pub async fn write(
        self,
        connection: &Connection,
        route: Route,
        batch: ValidBatch,
        lag: Duration,
    ) -> Result<Offset, ErrorCode> {
        let pass = self.check(connection, route).await?;
        connection.world.sleep(lag).await;
        let appends = vec![Append { replica: route.replica, batch, after_refusal: None, pass }];
        let produce = Produce { connection: connection.id, acks_all: true, appends };
        let asking = connection.ask(route.place, |shard, reply, now| shard.produce(produce, reply, now));
        let stored = asking.await.ok_or(ErrorCode::RequestTimedOut)?.remove(0).map_err(|refusal| {
            connection.world.tally.add("guards broken", refusal.message.contains("may have ended").into());
            refusal.code
        })?;
        Ok(stored.appended.base_offset)
    }

    /// Commits an offset of its own group with the transaction.
    pub async fn stage(self, connection: &Connection, offset: Offset, lag: Duration) -> Result<(), ErrorCode> {
        let route = coordinator::of_group(connection, self.name).await?;
        let topic_id = connection.image.topic(KEPT).ok_or(ErrorCode::UnknownTopicOrPartition)?.id;
        self.add(connection, route).await?;
        let pass = self.check(connection, route).await?;
        connection.world.sleep(lag).await;
        let (topic, partition) = (KEPT.into(), PartitionIndex(0));
        let commits = vec![Commit { topic, topic_id, partition, offset, leader_epoch: None, metadata: "".into() }];
        let request =
            CommitRequest { kind: CommitKind::Transactional, claim: Claim::default(), retention_ms: None, commits };
        let Producer { id: producer_id, epoch } = self.producer;
        let staging = Staging { group_id: self.name.into(), producer_id, epoch, pass, commit: request };
        let asking = connection
            .ask(route.place, move |shard, reply, now| shard.stage_offsets(route.replica, staging, reply, now));
        assert_eq!(asking.await.ok_or(ErrorCode::RequestTimedOut)??, [ErrorCode::None]);
        Ok(())
    }

    /// Whether the partition's leader has a transaction of this epoch open.
    pub async fn is_open(self, connection: &Connection, route: Route) -> Option<bool> {
        let Producer { id, epoch } = self.producer;
        let asking = connection.ask(route.place, move |shard, reply, now| {
            shard.when_confirmed([route.replica], now, move |shard, _| {
                reply.send(matches!(shard.guard(route.replica, id, epoch), Ok(None)))
            })
        });
        asking.await
    }

    async fn check(self, connection: &Connection, route: Route) -> Result<Pass, ErrorCode> {
        let Producer { id, epoch } = self.producer;
        let asking =
            connection.ask(route.place, move |shard, reply, _| reply.send(shard.guard(route.replica, id, epoch)));
        let guard = asking.await.ok_or(ErrorCode::RequestTimedOut)?.map_err(|refusal| refusal.code)?;
        if guard.is_some() {
            let enlistment = self.enlistment(connection, route);
            let asking = connection.ask(route.place, |shard, reply, now| {
                shard.enlist(enlistment, now, |_, verdicts, _| reply.send(verdicts))
            });
            asking.await.ok_or(ErrorCode::RequestTimedOut)?.remove(0)?;
        }
        Ok(Pass { guard, adds: self.adds })
    }

    fn enlistment(self, connection: &Connection, route: Route) -> Enlistment {
        let Self { name, adds, producer: Producer { id: producer, epoch } } = self;
        let partitions = vec![(topic_of(connection, &route).name.to_string(), route.partition.0, route.partition.1)];
        Enlistment { transactional_id: name.into(), producer, epoch, adds, partitions }
    }
}
