//! One seed's run, and the verbs that scenarios are written in.

use std::cell::RefMut;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fastrand::Rng;
use penstock::config::BrokerConfig;
use penstock::shard::ShardError;

use crate::chance::Chance;
use crate::node::Node;
use crate::tally::Tally;
use crate::tasks::Tasks;
use crate::world::World;
use crate::{audit, clients};

/// Shorter than the longest `tail_age`, so that a request which only that timer sets free counts as stalled.
const PATIENCE: Duration = Duration::from_secs(30);
/// Work that takes more steps than this is taken to be endless.
const MAX_STEPS: usize = 200_000;
const STEPS_PER_INDEX_DAMAGE: u32 = 400;

static CONFIG: LazyLock<Arc<BrokerConfig>> =
    LazyLock::new(|| BrokerConfig::from_pairs(&[("offsets.topic.num.partitions", "2")]).unwrap().into());

pub struct Simulation {
    pub world: Rc<World>,
    pub tasks: Tasks,
    pub random: Rng,
    pub tally: Tally,
    /// A scenario has damaged the disk, so the node may stop.
    pub is_damaged: bool,
}

impl Simulation {
    /// With an empty disk, and clients that wait for the node to start.
    pub fn new(seed: u64) -> Self {
        let (mut random, mut tasks, tally) = (Rng::with_seed(seed), Tasks::default(), Tally::default());
        let node = Node::new(Arc::clone(&CONFIG), random.fork(), tally.clone());
        let world = Rc::new(World::new(node, tally.clone()));
        clients::spawn_all(&world, &mut tasks, &mut random);
        Self { world, tasks, random, tally, is_damaged: false }
    }

    pub fn node(&self) -> RefMut<'_, Node> {
        self.world.node.borrow_mut()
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

    /// Or fewer, if the node stops.
    pub fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            if !(self.node().is_running() && self.step()) {
                return;
            }
        }
    }

    /// Or until the node stops.
    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        let deadline = self.world.now().moment + PATIENCE;
        for _ in 0..MAX_STEPS {
            if !self.node().is_running() || is_done(self) {
                return;
            }
            assert!(self.step() && self.world.now().moment < deadline, "{what} has stalled");
        }
        panic!("{what} goes on for ever");
    }

    /// Holds the clients back until every request is answered and the node has nothing left to do.
    pub fn come_to_rest(&mut self) {
        self.tasks.run_woken();
        self.world.is_paused.set(true);
        self.run_until("a request", |simulation| simulation.world.waiting_to_enter() == simulation.tasks.unfinished());
        assert!((0..MAX_STEPS).any(|_| !self.step()), "an idle node's background work goes on for ever");
        self.node().check_idle_bounds();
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
        audit::check_closed_folder(&mut self.node().disk, &mut self.world.history.borrow_mut(), &deleted);
        self.tally.count("orderly closes");
    }

    /// Returns false if nothing is left to happen.
    fn step(&mut self) -> bool {
        self.tasks.run_woken();
        let Some(result) = self.world.step() else { return false };
        if let Err(error) = result {
            assert!(self.is_damaged || self.node().disk.has_failed(), "the node stopped for no reason: {error}");
            self.tally.count("stops on a bad disk");
        }
        self.tasks.run_woken();
        self.tally.count("steps");
        if self.random.one_in(STEPS_PER_INDEX_DAMAGE) {
            self.damage_an_index();
        }
        true
    }

    fn damage_an_index(&mut self) {
        let indexes = self.node().disk.files(".marks");
        if let Some(path) = self.random.choice(indexes) {
            self.node().disk.damage(&path);
            self.tally.count("indexes damaged");
        }
    }
}
