//! One seed's run, and the verbs that scenarios are written in.

use std::cell::{Cell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use penstock::config::BrokerConfig;
use penstock::runtime::clock::Moment;
use penstock::shard::ShardError;
use penstock::wire::NodeId;

use crate::chance::Chance;
use crate::node::{Node, Nodes, Settings};
use crate::tally::Tally;
use crate::tasks::Tasks;
use crate::world::World;
use crate::{audit, clients, layout};

/// Shorter than the longest `tail_age`, so that a request which only that timer sets free counts as stalled.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Work that takes more steps than this is taken to be endless.
const MAX_STEPS: usize = 1_000_000;
const STEPS_PER_INDEX_DAMAGE: u32 = 400;
/// An idle node's last work is to drop its tails, once they are old and have been written.
const MAX_TAIL_AGES: usize = 6;
/// A slow scrub reads eight segments between two pauses.
const SCRUB_AGES: usize = 200;

pub struct Simulation {
    pub world: Rc<World>,
    pub tasks: Tasks,
    pub random: Rng,
    pub tally: Tally,
    /// A scenario has damaged a disk, so its node may stop.
    pub is_damaged: bool,
    /// A node may lose its power just when it changes flushed blocks of a segment, which chance would seldom hit.
    pub is_ambushing: bool,
}

impl Simulation {
    /// One node with an empty disk, and clients that wait for it to start.
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self::of(layout::one_node(&mut random), Settings::random, false, random)
    }

    /// The same with three or five nodes.
    pub fn cluster(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self::of(layout::cluster(&mut random), Settings::random_in_cluster, false, random)
    }

    /// These nodes, and no clients.
    pub fn bare_cluster(seed: u64, roles: &[&str], fixed: &[(&str, &str)]) -> Self {
        let mut random = Rng::with_seed(seed);
        let simulation =
            Self::of(layout::cluster_of(roles, fixed, &mut random), Settings::random_in_cluster, false, random);
        Self { tasks: Tasks::default(), ..simulation }
    }

    /// One node, and no clients.
    pub fn bare(seed: u64) -> Self {
        Self { tasks: Tasks::default(), ..Self::new(seed) }
    }

    /// As [`Self::new`], with large batches and limits that let them go straight to their segments.
    pub fn lone_in_bulk(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self::of(layout::one_node(&mut random), Settings::random, true, random)
    }

    pub fn cluster_in_bulk(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self::of(layout::cluster(&mut random), Settings::random_in_cluster, true, random)
    }

    fn of(configs: Vec<Arc<BrokerConfig>>, settings: fn(&mut Rng) -> Settings, is_bulk: bool, mut random: Rng) -> Self {
        let (mut tasks, tally) = (Tasks::default(), Tally::default());
        let node = |config| Node::new(config, settings(&mut random), random.fork(), tally.clone()).into();
        let nodes = Nodes(configs.into_iter().map(node).collect());
        let world = Rc::new(World::new(nodes, random.fork(), tally.clone()));
        world.nodes.ids().for_each(|id| world.node(id).is_bulk = is_bulk);
        clients::spawn_all(&world, &mut tasks, is_bulk, &mut random);
        Self { world, tasks, random, tally, is_damaged: false, is_ambushing: false }
    }

    pub fn now(&self) -> Moment {
        self.world.now().moment
    }

    /// Or fewer, if every node stops.
    pub fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            if !(self.is_any_running() && self.step()) {
                return;
            }
        }
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now() + duration;
        let _alarm = self.world.sleep(duration);
        assert!((0..MAX_STEPS).any(|_| !self.step() || self.now() >= end), "time stands still");
    }

    /// Or until every node stops.
    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        let deadline = self.now() + PATIENCE;
        for _ in 0..MAX_STEPS {
            if !self.is_any_running() || is_done(self) {
                return;
            }
            assert!(self.step() && self.now() < deadline, "{what} has stalled");
        }
        panic!("{what} goes on for ever");
    }

    /// Runs until one more client has ended, and gives the errand's outcome if it was that one.
    pub fn carry_out<F: Future + 'static>(&mut self, errand: impl FnOnce(Rc<World>) -> F) -> Option<F::Output> {
        let (others, outcome) = (self.tasks.unfinished(), Rc::new(Cell::new(None)));
        let (errand, slot) = (errand(Rc::clone(&self.world)), Rc::clone(&outcome));
        self.tasks.spawn(async move { slot.set(Some(errand.await)) });
        self.run_until("an errand", |simulation| simulation.tasks.unfinished() <= others);
        outcome.take()
    }

    /// The same where no other client ends, and a node keeps running.
    pub fn result_of<T: 'static>(&mut self, errand: impl AsyncFnOnce(&Rc<World>) -> T + 'static) -> T {
        self.carry_out(async move |world| errand(&world).await).expect("the errand has ended")
    }

    /// Returns once every request is answered. The clients start no more until the world's pause is ended.
    pub fn hold_clients(&mut self) {
        self.tasks.run_woken();
        self.world.is_paused.set(true);
        self.run_until("a request", |simulation| simulation.world.waiting_to_enter() == simulation.tasks.unfinished());
    }

    /// Whether a stretch of time passes without disk work or a message of any group.
    pub fn stays_quiet_for(&mut self, duration: Duration) -> bool {
        let work = |tally: &Tally| (tally.get("disk operations"), tally.get("group messages"));
        let before = work(&self.tally);
        self.run_for(duration);
        work(&self.tally) == before
    }

    fn is_any_running(&self) -> bool {
        self.world.nodes.ids().any(|id| self.world.node(id).is_running())
    }

    /// Returns false if nothing is left to happen.
    fn step(&mut self) -> bool {
        self.tasks.run_woken();
        let Some(result) = self.world.step() else { return false };
        if let Err((id, error)) = result {
            assert!(
                self.is_damaged || self.world.node(id).disk.has_failed(),
                "node {id} stopped for no reason: {error}"
            );
            self.tally.count("stops on a bad disk");
        }
        self.tasks.run_woken();
        // Without its index, a segment is scanned for every shipment, which outlasts any patience on a slow disk.
        if !self.world.is_cluster() && self.random.one_in(STEPS_PER_INDEX_DAMAGE) {
            self.damage_an_index();
        }
        if self.is_ambushing {
            self.ambush();
        }
        true
    }

    fn ambush(&mut self) {
        for id in self.world.nodes.ids() {
            let mut node = self.world.node(id);
            if std::mem::take(&mut node.disk.has_reused_blocks) && node.is_running() && self.random.bool() {
                node.cut_power();
                self.tally.count("power cuts as blocks are reused");
            }
        }
    }

    fn damage_an_index(&mut self) {
        let disk = &mut self.world.node(NodeId(1)).disk;
        if let Some(path) = self.random.choice(disk.files(".marks")) {
            disk.damage(&path);
            self.tally.count("indexes damaged");
        }
    }
}

/// For a simulation of one node.
impl Simulation {
    pub fn node(&self) -> RefMut<'_, Node> {
        self.world.node(NodeId(1))
    }

    pub fn try_start(&mut self) -> Result<(), ShardError> {
        self.node().start(self.world.now())
    }

    /// Starts the node on a disk that works. It has yet to elect its leaders.
    pub fn start(&mut self) {
        self.node().disk.mend();
        self.try_start().unwrap_or_else(|error| panic!("the node does not start: {error}"));
    }

    /// Runs until the node serves, and then has all that it holds read back beside the other clients' work.
    pub fn open_doors(&mut self) {
        self.run_until("the start", |simulation| simulation.node().serving().is_some());
        self.tasks.spawn(clients::read_everything(Rc::clone(&self.world)));
    }

    /// Holds the clients back until every request is answered and the node has nothing left to do.
    pub fn come_to_rest(&mut self) {
        self.hold_clients();
        let most_ages =
            MAX_TAIL_AGES + if self.node().settings.limits.scrub_bytes_per_second > 0 { SCRUB_AGES } else { 0 };
        let is_quiet = (0..most_ages).any(|_| {
            // A pause spares the heartbeats of all that time.
            let age = self.node().settings.limits.tail_age;
            self.node().paused_until = self.now() + age;
            self.stays_quiet_for(age + Duration::from_secs(2))
        });
        assert!(is_quiet, "an idle node's background work goes on for ever");
        self.node().check_idle_bounds();
        if !self.is_damaged {
            audit::check_nothing_expired_is_kept(&self.world, NodeId(1));
        }
        self.world.is_paused.set(false);
        self.tally.count("rests");
    }

    /// Closes the node in an orderly way, whatever the clients are doing, and checks what that leaves on its disk.
    pub fn close(&mut self) {
        // Until it serves, a node may not have read as far as a deletion.
        let has_served = self.node().serving().is_some();
        let deleted = if has_served { self.world.history.borrow().deleted_topics() } else { Default::default() };
        self.node().close(self.world.now());
        self.run_until("the close", |_| false);
        if self.random.bool() {
            self.node().cut_power();
        }
        if has_served {
            let (history, wall_ms) = (&mut self.world.history.borrow_mut(), self.world.latest_wall_ms());
            audit::check_lone_folder(&mut self.node().disk, history, &deleted, wall_ms);
        }
        self.tally.count("orderly closes");
    }
}
