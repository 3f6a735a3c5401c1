//! Drives a [`Shard`] on its reactor, and is how that reactor's tasks reach any shard.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;

use super::{BusyPartition, Message, Published, Shard, ShardError, ShardMetrics, Unfit, is_ready};
use crate::cluster::Founding;
use crate::controller::Command;
use crate::peer::{Greeting, Header, Incarnation, Lane, PeerMessage};
use crate::runtime::bell::Bell;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::disk::{Disk, DiskOp};
use crate::runtime::executor;
use crate::runtime::mesh::{Inbox, Mesh, ShardId};
use crate::runtime::reply::{Answer, Reply};
use crate::runtime::workers::Workers;
use crate::storage::{DataFolders, ShardKey, Sharding, StorageError, Task, Ticket};
use crate::wire::{NodeId, ReplicaId};

/// Work for another shard.
pub type Job = Box<dyn FnOnce(&LocalShard) + Send>;

/// What a shard needs from the folders above it.
pub trait Surroundings {
    /// Never blocks. The message is dropped if there is no link, or its queue is full.
    fn send(&self, node: NodeId, lane: Lane, message: PeerMessage);

    fn store_founding(&self, founding: Founding) -> future::BoxedLocal<Result<(), StorageError>>;
}

/// For threads that are not shards. Returns whether every shard answered.
pub async fn ask_every_shard(mesh: &Mesh<Job>, work: fn(&LocalShard, Reply<()>)) -> bool {
    let mut answers = Vec::new();
    for shard in ShardId::all(mesh.shard_count()) {
        let (reply, answer) = Reply::pair();
        mesh.send(shard, Box::new(move |local| work(local, reply))).await;
        answers.push(answer);
    }
    for answer in answers {
        if answer.await.is_err() {
            return false;
        }
    }
    true
}

pub struct LocalShard {
    pub id: ShardId,
    pub node: NodeId,
    /// As they were at the start. The image says which have failed since.
    pub folders: Arc<DataFolders>,
    pub sharding: Sharding,
    pub disk: Rc<Disk>,
    pub published: Arc<Published>,
    shard: RefCell<Shard>,
    background: Workers,
    mesh: Mesh<Job>,
    metrics: ShardMetrics,
    surroundings: Rc<dyn Surroundings>,
    turn_due: Bell,
    messages_due: Bell,
    failure: Cell<Option<ShardError>>,
    on_closed: RefCell<Option<Reply<()>>>,
}

impl LocalShard {
    pub fn new(
        (shard, folders): (Shard, Arc<DataFolders>),
        disk: Rc<Disk>,
        background: Workers,
        mesh: Mesh<Job>,
        published: Arc<Published>,
        metrics: ShardMetrics,
        surroundings: Rc<dyn Surroundings>,
    ) -> Rc<Self> {
        Rc::new(Self {
            id: shard.id,
            node: shard.config.node_id,
            folders,
            sharding: shard.sharding,
            disk,
            published,
            shard: RefCell::new(shard),
            background,
            mesh,
            metrics,
            surroundings,
            turn_due: Bell::default(),
            messages_due: Bell::default(),
            failure: Cell::new(None),
            on_closed: RefCell::new(None),
        })
    }

    /// Has a shard do some work, and gives the place where its answer will arrive. Work that one task gives one shard
    /// is done in order.
    pub async fn ask<T: Send + 'static>(
        &self,
        shard: ShardId,
        work: impl FnOnce(&mut Shard, Reply<T>, Now) + Send + 'static,
    ) -> Answer<T> {
        let (reply, answer) = Reply::pair();
        self.tell(shard, move |shard, now| work(shard, reply, now)).await;
        answer
    }

    /// Returns once the command's records have committed and the published image shows them. `None` if unknown.
    pub async fn ask_controller<C: Command>(&self, command: C) -> Option<C::Answer> {
        let command = command.encode().into();
        C::decode_answer(
            &self.ask(ShardId::FIRST, |shard, reply, now| shard.command(command, reply, now)).await.await.ok()?,
        )
    }

    /// Asks a leader, here or on another node, to hand over to its partition's first replica.
    pub async fn prefer(&self, node: NodeId, key: ShardKey, leader: ReplicaId) {
        if node == self.node {
            self.deliver(node, vec![Header::Prefer { key, leader }.into()]).await;
        } else {
            self.tell(ShardId::FIRST, move |shard, _| shard.ask_to_prefer(node, key, leader)).await;
        }
    }

    /// Takes another node's messages to the shards that they are for, in one hop to each.
    pub async fn deliver(&self, from: NodeId, mut messages: Vec<PeerMessage>) {
        let owner = |message: &PeerMessage| message.shard(self.sharding);
        while let Some(shard) = messages.first().map(owner) {
            let share: Vec<_> = messages.extract_if(.., |message| owner(message) == shard).collect();
            self.tell(shard, move |shard, now| {
                share.into_iter().for_each(|message| shard.handle_peer(from, message, now))
            })
            .await;
        }
    }

    /// Ours, as it is now.
    pub async fn greeting(&self) -> Option<Greeting> {
        self.ask(ShardId::FIRST, |shard, reply, _| reply.send(shard.greeting())).await.await.ok()?
    }

    /// Why a peer is turned away, if it is.
    pub async fn check_greeting(&self, theirs: Greeting) -> Result<(), String> {
        let asking = self.ask(ShardId::FIRST, move |shard, reply, _| reply.send(shard.check_greeting(&theirs)));
        asking.await.await.unwrap_or_else(|_| Err("this node is stopping".into()))
    }

    /// On the first shard, once for each Control connection.
    pub fn link_up(&self, theirs: Greeting) {
        self.enter(|shard, _| shard.handle_link_up(theirs));
    }

    pub fn link_down(&self, theirs: &Greeting) {
        self.enter(|shard, _| shard.handle_link_down(theirs));
    }

    pub fn busiest_partitions(&self, count: usize) -> Vec<BusyPartition> {
        self.shard.borrow().busiest_partitions(count, Now::read())
    }

    /// On the first shard.
    pub fn fitness(&self) -> Result<(), Unfit> {
        self.shard.borrow().fitness()
    }

    pub fn linked_run(&self, node: NodeId) -> Option<Incarnation> {
        self.shard.borrow().linked_run(node)
    }

    /// Returns once the node has registered, and the partitions that need no other node have their leaders. The error
    /// is why the controller refuses the node.
    pub async fn wait_until_ready(&self) -> Result<(), String> {
        let Ok(verdict) = self.ask(ShardId::FIRST, |shard, reply, _| shard.await_registration(reply)).await.await
        else {
            return future::pending().await;
        };
        verdict?;
        self.published.wait_until(|image| is_ready(image, &self.folders)).await;
        Ok(())
    }

    /// On the first shard, before [`Self::close`] on all.
    pub fn hand_over(&self, reply: Reply<()>) {
        self.enter(|shard, now| shard.hand_over(reply, now));
    }

    async fn tell(&self, shard: ShardId, work: impl FnOnce(&mut Shard, Now) + Send + 'static) {
        if shard == self.id {
            self.enter(work);
        } else {
            self.mesh.send(shard, Box::new(|local| local.enter(work))).await;
        }
    }

    fn enter(&self, work: impl FnOnce(&mut Shard, Now)) {
        work(&mut self.shard.borrow_mut(), Now::read());
        self.turn_due.ring();
    }

    /// Answers once everything is on disk.
    pub fn close(&self, reply: Reply<()>) {
        self.on_closed.replace(Some(reply));
        self.enter(|shard, _| shard.close());
    }

    /// Returns only if the shard fails.
    pub async fn run(self: Rc<Self>, inbox: Inbox<Job>) -> ShardError {
        executor::spawn(Rc::clone(&self).receive(inbox));
        executor::spawn(Rc::clone(&self).pass_messages_on());
        // Behind the connections, a round would start only when all had been read, and the disk and the core would take turns.
        executor::spawn_urgent(self.take_turns()).await.expect("the task ends only with the shard")
    }

    async fn take_turns(self: Rc<Self>) -> ShardError {
        let mut timer: Option<(Moment, future::BoxedLocal<()>)> = None;
        loop {
            let now = Now::read();
            if let Err(error) = self.failure.take().map_or_else(|| self.turn(now), Err) {
                return error;
            }
            // A timer that is too early costs one idle turn, which is less than setting a new one on every turn.
            if let Some(due) =
                self.shard.borrow().poll_timeout().filter(|due| timer.as_ref().is_none_or(|(set, _)| due < set))
            {
                timer = Some((due, Box::pin(executor::sleep(due.since(now.moment)))));
            }
            if self.shard.borrow().has_work() {
                self.turn_due.ring();
                executor::yield_now().await;
            }
            // Timeouts that have passed already bring turn after turn.
            executor::yield_if_needed().await;
            let expiry = async {
                match &mut timer {
                    Some((_, sleep)) => sleep.await,
                    None => future::pending().await,
                }
                timer = None;
            };
            future::or(self.turn_due.wait(), expiry).await;
        }
    }

    fn turn(self: &Rc<Self>, now: Now) -> Result<(), ShardError> {
        let mut shard = self.shard.borrow_mut();
        shard.advance(now)?;
        let ops: Vec<_> = std::iter::from_fn(|| shard.poll_op()).collect();
        while let Some((node, lane, message)) = shard.poll_peer() {
            self.surroundings.send(node, lane, message);
        }
        if !shard.messages.is_empty() {
            self.messages_due.ring();
        }
        if let Some(reply) = self.on_closed.borrow_mut().take_if(|_| shard.is_closed()) {
            reply.send(());
        }
        let task = shard.poll_task();
        drop(shard);
        task.into_iter().for_each(|task| executor::spawn(Rc::clone(self).compute(task)));
        ops.into_iter().for_each(|(ticket, op)| executor::spawn(Rc::clone(self).carry_out(ticket, op)));
        Ok(())
    }

    async fn carry_out(self: Rc<Self>, ticket: Ticket, op: DiskOp) {
        let round_bytes = match &op {
            DiskOp::Write { parts, .. } if ticket.is_round() => Some(parts.iter().map(|part| part.len() as u64).sum()),
            _ => None,
        };
        let start = Now::read();
        let result = self.disk.run(op).await;
        self.enter(|shard, now| {
            if let Some(size_bytes) = round_bytes {
                self.metrics.journal_written_bytes.inc_by(size_bytes);
                self.metrics.journal_flushes.observe(now.moment.since(start.moment));
            }
            if let Err(error) = shard.handle_result(ticket, result, now) {
                self.failure.set(Some(error));
            }
        });
    }

    async fn compute(self: Rc<Self>, task: Task) {
        let worked = self.background.run(|| Ok(task.run())).await.expect("the threads last as long as their handle");
        self.enter(|shard, _| shard.handle_worked(worked));
    }

    async fn receive(self: Rc<Self>, inbox: Inbox<Job>) {
        while let Ok(job) = inbox.recv().await {
            job(&self);
            executor::yield_if_needed().await;
        }
    }

    async fn pass_messages_on(self: Rc<Self>) {
        loop {
            let message = self.shard.borrow_mut().poll_message();
            match message {
                None => self.messages_due.wait().await,
                Some(Message::Publish(image)) => {
                    let shown = Arc::clone(&image);
                    self.tell_all(|shard, now| shard.handle_published(shown, now)).await;
                    self.published.replace(image);
                }
                Some(Message::Calls(to, headers)) => self.tell(to, |shard, now| shard.handle_calls(headers, now)).await,
                Some(Message::Then(answer)) => answer(),
                Some(Message::Announce(leaders)) => {
                    self.tell(ShardId::FIRST, |shard, _| shard.handle_announcements(leaders)).await
                }
                Some(Message::Report(report)) => {
                    self.tell(ShardId::FIRST, |shard, now| shard.handle_report(report, now)).await
                }
                Some(Message::Place(image, changes)) => {
                    self.tell_all(move |shard, now| shard.place(&image, &changes, now)).await
                }
                Some(Message::Liveness(liveness)) => {
                    self.tell_all(|shard, now| shard.handle_liveness(liveness, now)).await
                }
                Some(Message::StoreFounding(founding)) => {
                    let stored = self.surroundings.store_founding(founding.clone()).await;
                    self.enter(|shard, _| match stored {
                        Ok(()) => shard.handle_founding_stored(founding),
                        Err(error) => self.failure.set(Some(error.into())),
                    });
                }
            }
        }
    }

    /// Ours comes last, so that the others are at work meanwhile.
    async fn tell_all(&self, work: impl FnOnce(&mut Shard, Now) + Clone + Send + 'static) {
        for shard in ShardId::all(self.mesh.shard_count()).filter(|shard| *shard != self.id) {
            self.tell(shard, work.clone()).await;
        }
        self.enter(work);
    }
}
