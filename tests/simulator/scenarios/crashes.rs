//! A node lives many short lives under load, and each ends in another way.

use crate::chance::Chance;
use crate::node::Settings;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;

const LIVES: usize = 12;
const LONGEST_LIFE_STEPS: usize = 1500;

const EXPECTED: &[&str] = &[
    "blocks torn",
    "bytes read from files",
    "bytes read from memory",
    "bytes written directly",
    "changes of the shard count",
    "closes cut short",
    "committed offsets read back",
    "congested turns sampled",
    "deletions of records",
    "fetches below the start",
    "files removed",
    "folders removed",
    "index reads",
    "index writes",
    "indexes damaged",
    "journal files recycled",
    "names forgotten",
    "offsets found by time",
    "power cuts",
    "producer ids",
    "refusals",
    "requests sent again",
    "requests sent twice",
    "segment reads",
    "segments cut",
    "starts cut short",
    "starts moved by retention",
    "stops on a bad disk",
    "topics deleted",
    "topics grown",
    "watches woken",
];

#[test]
fn nothing_acknowledged_is_lost_however_a_node_stops() {
    for_each_seed("nothing_acknowledged", 30, EXPECTED, run);
}

#[test]
fn seed_replays_exactly() {
    for_each_seed("seed_replays", 2, &[], |seed| {
        let (first, second) = (run(seed), run(seed));
        assert_eq!(first.counts(), second.counts());
        first
    });
}

fn run(seed: u64) -> Tally {
    let mut simulation = Simulation::new(seed);
    (0..LIVES).for_each(|_| live_once(&mut simulation));
    simulation.start();
    simulation.open_doors();
    simulation.run_until("the workload", |simulation| simulation.tally.get("batches acknowledged") > 0);
    simulation.come_to_rest();
    simulation.close();
    simulation.tally.require(&["batches acknowledged", "journal rounds"]);
    simulation.tally
}

/// Leaves the node stopped.
pub fn live_once(simulation: &mut Simulation) {
    change_settings(simulation);
    while simulation.random.one_in(3) {
        cut_start_short(simulation);
        change_settings(simulation);
    }
    simulation.start();
    if simulation.random.one_in(5) {
        let steps = simulation.random.magnitude(300);
        simulation.run(steps);
    } else {
        simulation.open_doors();
        let steps = simulation.random.usize(..LONGEST_LIFE_STEPS);
        simulation.run(steps);
    }
    if simulation.random.one_in(6) {
        simulation.come_to_rest();
        let steps = simulation.random.magnitude(LONGEST_LIFE_STEPS);
        simulation.run(steps);
    }
    end_life(simulation);
}

pub fn change_settings(simulation: &mut Simulation) {
    if simulation.random.one_in(5) {
        let after = Settings::random(&mut simulation.random);
        let before = std::mem::replace(&mut simulation.node().settings, after);
        simulation.tally.add("changes of the shard count", (before.shard_count != after.shard_count).into());
    }
}

/// An operation that fails half done and ends the start leaves the disk as a crash would.
pub fn cut_start_short(simulation: &mut Simulation) {
    let operations = simulation.random.usize(..40);
    simulation.node().disk.mend();
    simulation.node().disk.fail_after(operations);
    let result = simulation.try_start();
    assert!(simulation.node().disk.accounts_for(&result), "the start ended with {result:?}");
    simulation.tally.add("starts cut short", result.is_err().into());
    crash(simulation);
}

fn end_life(simulation: &mut Simulation) {
    let (steps, operations) = (simulation.random.usize(..200), simulation.random.usize(..30));
    match simulation.random.u8(..8) {
        0 => return simulation.close(),
        1 => {
            simulation.node().close(simulation.world.now());
            simulation.run(steps);
            simulation.tally.add("closes cut short", simulation.node().is_running().into());
        }
        2 => {
            simulation.node().disk.fail_after(operations);
            simulation.run(LONGEST_LIFE_STEPS / 3);
        }
        _ => {}
    }
    crash(simulation);
}

pub fn crash(simulation: &mut Simulation) {
    if simulation.random.bool() {
        simulation.node().kill();
        simulation.tally.count("kills");
    } else {
        simulation.node().cut_power();
        simulation.tally.count("power cuts");
    }
}
