//! Every node's clocks are wrong in their own way, and change, under the faults of the other scenarios.

use super::{cluster, crashes, faults, transactions};
use crate::chance::Chance;
use crate::clock::TRUE_RATE;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::trace;

const LIVES: usize = 8;
const FAULTS: usize = 10;
/// Two wall clocks stay less than a day apart, after which a partition forgets a producer.
const MOST_OFFSET_MS: i64 = 10 * 3_600_000;
/// The slowest clock's heartbeats are too rare for the fastest, so such nodes lose and find each other all the time.
const RATES: &[u32] = &[250, 900, 999, TRUE_RATE, 1001, 1100, 4000];
const EXPECTED: &[&str] = &["clocks that run fast", "clocks that run slow", "jumps back", "jumps forward"];

#[test]
fn wrong_clocks_lose_nothing_on_one_node() {
    for_each_seed("wrong_clocks_lose_nothing_on_one", 4, EXPECTED, |seed| {
        let mut simulation = transactions::with_transactions(Simulation::new(seed));
        for _ in 0..LIVES {
            upset_clocks(&mut simulation);
            simulation.start();
            simulation.open_doors();
            for _ in 0..3 {
                let steps = simulation.random.usize(..600);
                simulation.run(steps);
                upset_clocks(&mut simulation);
            }
            crashes::crash(&mut simulation);
        }
        set_clocks_right(&mut simulation);
        transactions::finish_alone(simulation)
    });
}

#[test]
fn wrong_clocks_lose_nothing_in_a_cluster() {
    for_each_seed("wrong_clocks_lose_nothing_in_a", 3, EXPECTED, |seed| {
        let mut simulation = Simulation::cluster(seed);
        suffer(&mut simulation);
        cluster::finish(&mut simulation);
        simulation.tally
    });
}

#[test]
fn wrong_clocks_leave_transactions_whole_in_a_cluster() {
    for_each_seed("wrong_clocks_leave", 2, EXPECTED, |seed| {
        let mut simulation = transactions::with_transactions(Simulation::cluster(seed));
        suffer(&mut simulation);
        transactions::finish_in_cluster(simulation)
    });
}

fn suffer(simulation: &mut Simulation) {
    let faults = faults::choose(simulation);
    faults::heal(simulation);
    simulation.run_until("the first write", |simulation| simulation.tally.get("batches acknowledged") > 0);
    for _ in 0..FAULTS {
        upset_clocks(simulation);
        faults::start_some(simulation);
        cluster::let_time_pass(simulation);
        faults::strike(simulation, &faults);
        upset_clocks(simulation);
        cluster::let_time_pass(simulation);
    }
    set_clocks_right(simulation);
}

fn upset_clocks(simulation: &mut Simulation) {
    let (now, Simulation { world, random, tally, .. }) = (simulation.world.now(), simulation);
    for id in random.pick_some(&world.nodes.ids().collect::<Vec<_>>(), 2) {
        let most_ms = random.pick(&[50, 5000, MOST_OFFSET_MS]);
        let (ahead_ms, rate) = (random.i64(-most_ms..=most_ms), random.pick(RATES));
        trace(format_args!("{:?} FAULT clock {ahead_ms} ms ahead at rate {rate}, node {id}", now.moment));
        let clock = &mut world.node(id).clock;
        tally.count(if now.wall_ms + ahead_ms < clock.read(now).wall_ms { "jumps back" } else { "jumps forward" });
        tally.add("clocks that run slow", (rate < TRUE_RATE).into());
        tally.add("clocks that run fast", (rate > TRUE_RATE).into());
        clock.set(ahead_ms, rate, now);
    }
}

/// The last checks wait for timeouts and for retention, by the true time.
fn set_clocks_right(simulation: &mut Simulation) {
    let world = &simulation.world;
    world.nodes.ids().for_each(|id| world.node(id).clock.set(0, TRUE_RATE, world.now()));
}
