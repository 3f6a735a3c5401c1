//! The workload. Each client is a task that checks every answer, against the history or against its own memory.
//!
//! They may use `world` and `history`. Each opens a new connection for every errand, which is where a pause holds it.

mod admin;
mod batches;
mod committer;
mod connection;
mod consumer;
pub mod errands;
mod fetching;
pub mod keeper;
mod operator;
mod probe;
mod producer;
mod scan;
mod seeker;
mod transactions;
mod trimmer;

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use self::batches::Sizes;
pub use self::consumer::read_everything;
pub use self::operator::move_every_partition;
pub use self::probe::probe;
pub use self::producer::write_everywhere;
pub use self::transactions::{
    check_all_has_ended, grow_in_order, is_compacted, is_transactional, spawn_transactional, write_behind_the_marker,
};
pub use self::trimmer::list_every_start;
use crate::chance::Chance;
use crate::tasks::Tasks;
use crate::world::World;

const TOPICS: [&str; 3] = ["orders", "orders-1", "clicks"];

/// How one client spends its time.
struct Habits {
    world: Rc<World>,
    random: Rng,
    longest_rest: Duration,
}

impl Habits {
    async fn rest(&mut self) {
        self.world.sleep(self.random.delay(self.longest_rest)).await;
    }

    async fn pause_briefly(&mut self) {
        self.world.sleep(self.random.delay(self.longest_rest / 10)).await;
    }
}

/// A mix that differs from seed to seed.
pub fn spawn_all(world: &Rc<World>, tasks: &mut Tasks, is_bulk: bool, random: &mut Rng) {
    let (mut mix, sizes) = (random.fork(), Sizes::random(random));
    let sizes = if is_bulk { sizes.in_bulk() } else { sizes };
    // A cluster's faults last for seconds.
    let slowness = if world.is_cluster() { 100 } else { 1 };
    let mut habits = |rests_ms: &[u64]| {
        let longest_rest = Duration::from_millis(slowness * random.pick(rests_ms));
        Habits { world: Rc::clone(world), random: random.fork(), longest_rest }
    };
    for name in &TOPICS[..mix.usize(1..=TOPICS.len())] {
        if world.is_cluster() {
            tasks.spawn(operator::run(habits(&[10, 30]), name));
        } else {
            tasks.spawn(admin::run(habits(&[10, 40, 200]), name));
        }
    }
    for number in 0..mix.usize(2..=4) {
        tasks.spawn(producer::run(
            habits(if world.is_cluster() { &[5, 15, 30] } else { &[1, 5, 30] }),
            number != 1,
            sizes,
        ));
    }
    for _ in 0..mix.usize(1..=3) {
        tasks.spawn(consumer::run(habits(&[2, 10])));
    }
    for group in &["billing", "search"][..mix.usize(1..=2)] {
        tasks.spawn(committer::run(habits(&[5, 30]), group));
    }
    tasks.spawn(seeker::run(habits(&[4, 20])));
    if mix.bool() {
        tasks.spawn(trimmer::run(habits(&[10, 40])));
    }
}

/// Groups that commit again as soon as they are answered.
pub fn spawn_eager_committers(world: &Rc<World>, tasks: &mut Tasks, random: &mut Rng) {
    for group in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        let habits = Habits { world: Rc::clone(world), random: random.fork(), longest_rest: Duration::from_micros(50) };
        tasks.spawn(committer::run(habits, group));
    }
}
