//! Transactions under the faults of the other scenarios. Each is whole or absent for every
//! reader, and none stays open once the faults have ended.

use std::rc::Rc;
use std::time::Duration;

use penstock::wire::NodeId;

use super::{cluster, crashes};
use crate::chance::Chance;
use crate::clients;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;
use crate::tasks::Tasks;

const LIVES: usize = 12;
/// Longer than any producer's timeout, and its markers' retries.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(8);

const EXPECTED: &[&str] = &[
    "aborted ranges read",
    "aborts",
    "commits in the first protocol",
    "commits in the second protocol",
    "doubts settled by readers",
    "markers sent again",
    "producers fenced",
    "read_committed fetches of compacted batches",
    "reads of aborted ranges",
    "stable offsets read",
    "transactions that stalled and failed",
];

#[test]
fn transactions_are_whole_however_a_node_stops() {
    let expected = [EXPECTED, &["read_committed polls woken"]].concat();
    for_each_seed("transactions_are_whole_however", 8, &expected, |seed| {
        let mut simulation = with_transactions(Simulation::new(seed));
        (0..LIVES).for_each(|_| crashes::live_once(&mut simulation));
        finish_alone(simulation)
    });
}

/// For a node that is stopped.
pub fn finish_alone(mut simulation: Simulation) -> Tally {
    simulation.start();
    simulation.open_doors();
    await_a_commit(&mut simulation);
    check_all_has_ended(&mut simulation);
    simulation.come_to_rest();
    simulation.close();
    simulation.tally
}

#[test]
fn transactions_are_whole_in_a_cluster_under_faults() {
    let expected = [EXPECTED, &["full copies", "read_committed fetches from followers"]].concat();
    for_each_seed("transactions_are_whole_in_a_cluster", 5, &expected, |seed| {
        let mut simulation = with_transactions(Simulation::cluster(seed));
        cluster::suffer(&mut simulation);
        finish_in_cluster(simulation)
    });
}

pub fn finish_in_cluster(mut simulation: Simulation) -> Tally {
    cluster::become_whole(&mut simulation);
    await_a_commit(&mut simulation);
    cluster::become_whole(&mut simulation);
    check_all_has_ended(&mut simulation);
    cluster::check_at_rest(&mut simulation);
    simulation.tally
}

/// Most seeds go without the usual load, so that more of their steps are those of transactions.
pub fn with_transactions(mut simulation: Simulation) -> Simulation {
    if !simulation.random.one_in(3) {
        simulation.tasks = Tasks::default();
    }
    clients::spawn_transactional(&simulation.world, &mut simulation.tasks, &mut simulation.random);
    simulation
}

fn await_a_commit(simulation: &mut Simulation) {
    let commits =
        |tally: &Tally| tally.get("commits in the first protocol") + tally.get("commits in the second protocol");
    let before = commits(&simulation.tally);
    simulation.run_until("a commit", |simulation| commits(&simulation.tally) > before);
}

/// The producers are held in the middle of their transactions, and stay so.
pub fn check_all_has_ended(simulation: &mut Simulation) {
    simulation.hold_clients();
    simulation.run_for(LONGEST_TRANSACTION);
    let (world, waiting) = (Rc::clone(&simulation.world), simulation.tasks.unfinished());
    let life = world.node(NodeId(1)).serving().expect("every node serves");
    simulation.tasks.spawn(clients::check_all_has_ended(world, life));
    simulation.run_until("the last reads", |simulation| simulation.tasks.unfinished() == waiting);
    simulation.tally.require(&["transactional logs read whole"]);
}
