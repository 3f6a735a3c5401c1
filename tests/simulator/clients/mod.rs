//! The workload. Each client is a task that checks every answer, against the history or against its own memory.
//!
//! They may use `world` and `history`. Each opens a new connection for every errand, which is where a pause holds it.

mod admin;
mod batches;
mod committer;
mod connection;
mod consumer;
mod fetching;
mod probe;
mod producer;
mod seeker;

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use self::batches::Sizes;
pub use self::consumer::read_everything;
pub use self::probe::probe;
use crate::chance::Chance;
use crate::history::WriterId;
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
}

/// A mix that differs from seed to seed.
pub fn spawn_all(world: &Rc<World>, tasks: &mut Tasks, random: &mut Rng) {
    let (mut mix, sizes) = (random.fork(), Sizes::random(random));
    let mut habits = |rests_ms: &[u64]| {
        let longest_rest = Duration::from_millis(random.pick(rests_ms));
        Habits { world: Rc::clone(world), random: random.fork(), longest_rest }
    };
    for name in &TOPICS[..mix.usize(1..=TOPICS.len())] {
        tasks.spawn(admin::run(habits(&[10, 40, 200]), name));
    }
    for number in 0..mix.usize(2..=4) {
        tasks.spawn(producer::run(habits(&[1, 5, 30]), WriterId(number), number != 1, sizes));
    }
    for _ in 0..mix.usize(1..=3) {
        tasks.spawn(consumer::run(habits(&[2, 10])));
    }
    for group in &["billing", "search"][..mix.usize(1..=2)] {
        tasks.spawn(committer::run(habits(&[5, 30]), group));
    }
    tasks.spawn(seeker::run(habits(&[4, 20])));
}
