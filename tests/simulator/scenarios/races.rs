//! Moments that chance meets once in hundreds of seeds, each set up step by step. The partition must take writes again.

use std::rc::Rc;
use std::time::Duration;

use penstock::wire::{NodeId, PartitionIndex};

use super::cluster::become_whole;
use super::faults;
use crate::clients::{self, errands};
use crate::layout::{BOTH, BROKER, CONTROLLER};
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;

pub const TOPIC: &str = "orders";
const SEEDS: u64 = 4;
/// Long enough for a few rounds and messages, and too short for a node to be missed.
const MOMENT: Duration = Duration::from_millis(300);

/// Node 1 leads, and goes on doing so by itself.
pub fn prepare(seed: u64, roles: &[&str], replicas: &'static [i32]) -> Simulation {
    let fixed = [("auto.leader.rebalance.enable", "false"), ("replica.lag.time.max.ms", "30000")];
    let mut simulation = Simulation::bare_cluster(seed, roles, &fixed);
    become_whole(&mut simulation);
    simulation.carry_out(|world| errands::create(world, TOPIC, replicas, &[]));
    let image = become_whole(&mut simulation);
    let leader = image.live_leader(image.topic(TOPIC).expect("it was created").id, PartitionIndex(0));
    assert_eq!(leader.map(|(node, _)| node), Some(NodeId(1)));
    simulation
}

fn stall_disk(simulation: &Simulation, id: i32, duration: Duration) {
    simulation.world.node(NodeId(id)).disk.stalled_until = simulation.now() + duration;
}

fn finish(mut simulation: Simulation) -> Tally {
    become_whole(&mut simulation);
    simulation.carry_out(|world| errands::write(world, TOPIC, [0]));
    simulation.tally
}

#[test]
fn no_vote_leaves_a_node_before_its_disk_has_it() {
    for_each_seed("no_vote_leaves", 2, &[], |seed| {
        let mut simulation = prepare(seed, &[BOTH; 3], &[1, 2, 3]);
        let votes = |simulation: &Simulation| ["votes asked for", "votes granted"].map(|it| simulation.tally.get(it));
        let [asked, granted] = votes(&simulation);
        stall_disk(&simulation, 3, 6 * MOMENT);
        simulation.world.node(NodeId(1)).kill();
        simulation.run_for(5 * MOMENT);
        assert!(votes(&simulation)[0] > asked, "nobody stands");
        assert_eq!(votes(&simulation)[1], granted, "a vote was granted that a power cut would take back");
        finish(simulation)
    });
}

#[test]
fn leader_whose_last_append_arrives_after_its_death_is_replaced_while_it_stays_down() {
    for_each_seed("leader_whose_last_append", 2, &[], |seed| {
        let mut simulation = prepare(seed, &[BOTH; 3], &[1, 2, 3]);
        simulation.world.network.borrow_mut().data_delay = MOMENT;
        simulation.tasks.spawn(errands::write(Rc::clone(&simulation.world), TOPIC, [0]));
        simulation.run_for(MOMENT / 2);
        simulation.tasks = Default::default();
        simulation.world.node(NodeId(1)).kill();
        simulation.run_for(2 * MOMENT);
        simulation.world.network.borrow_mut().data_delay = Duration::ZERO;
        simulation.carry_out(|world| errands::write(world, TOPIC, [0]));
        finish(simulation)
    });
}

#[test]
fn leader_that_is_cut_off_lists_no_end_that_its_successor_has_passed() {
    for_each_seed("leader_that_is_cut_off", 2, &[], |seed| {
        let mut simulation = prepare(seed, &[BOTH; 3], &[1, 2, 3]);
        let end_on_first = |simulation: &mut Simulation| {
            simulation.carry_out(|world| errands::list_end(world, TOPIC, NodeId(1))).flatten()
        };
        let first = simulation.carry_out(|world| errands::write(world, TOPIC, [0]));
        assert_eq!(end_on_first(&mut simulation), first.map(|offset| offset + 1));
        // Its timers all but stand still, so it does not miss the others.
        simulation.world.node(NodeId(1)).clock.set(0, 1, simulation.world.now());
        let until = simulation.now() + Duration::from_secs(20);
        for (from, to) in [(1, 2), (2, 1), (1, 3), (3, 1)] {
            simulation.world.network.borrow_mut().weather.cut(NodeId(from), NodeId(to), until);
        }
        simulation.run_for(Duration::from_secs(3));
        let second = simulation.carry_out(|world| errands::write_through(world, TOPIC, NodeId(2))).flatten();
        assert!(second > first, "the others take no write");
        assert_eq!(end_on_first(&mut simulation), None, "a deposed leader lists an end below {second:?}");
        simulation.tally
    });
}

#[test]
fn batch_that_a_resigning_leader_dropped_is_not_taken_for_a_duplicate() {
    for_each_seed("batch_that_a_resigning", 2, &[], |seed| {
        let mut simulation = prepare(seed, &[BOTH, BROKER], &[1, 2]);
        // The first write keeps the journal busy, so the second is appended and never becomes an entry.
        stall_disk(&simulation, 1, 4 * MOMENT);
        simulation.tasks.spawn(errands::write(Rc::clone(&simulation.world), TOPIC, [0]));
        simulation.run_for(MOMENT);
        simulation.tasks.spawn(errands::write_idempotently(Rc::clone(&simulation.world), TOPIC));
        simulation.run_for(MOMENT);
        simulation.tasks = Default::default();
        simulation.world.node(NodeId(2)).kill();
        become_whole(&mut simulation);
        let other = simulation.carry_out(|world| errands::write(world, TOPIC, [0]));
        let again = simulation.carry_out(|world| errands::write_idempotently(world, TOPIC));
        assert_eq!(again, other.map(|offset| offset + 1), "a batch was acknowledged and not stored");
        simulation.tally
    });
}

#[test]
fn write_that_arrives_behind_its_marker_opens_no_transaction() {
    for_each_seed("write_that_arrives_behind", 2, &["guards broken"], |seed| {
        let mut simulation = prepare(seed, &[BOTH; 3], &[1, 2, 3]);
        simulation.carry_out(|world| clients::write_behind_the_marker(world, TOPIC));
        finish(simulation)
    });
}

#[test]
fn leader_that_loses_an_unflushed_entry_still_gets_its_witnesss_vote() {
    for_each_seed("leader_that_loses_an_unflushed", 2 * SEEDS, &[], |seed| {
        let mut simulation = prepare(seed, &[BROKER, BROKER, CONTROLLER], &[1, 2]);
        simulation.world.node(NodeId(2)).kill();
        simulation.carry_out(|world| errands::write(world, TOPIC, [0]));
        stall_disk(&simulation, 1, 2 * MOMENT);
        simulation.tasks.spawn(errands::write(Rc::clone(&simulation.world), TOPIC, [0]));
        simulation.run_for(MOMENT);
        simulation.world.node(NodeId(1)).cut_power();
        faults::start(&mut simulation, NodeId(1));
        simulation.run_until("the write", |simulation| simulation.tasks.unfinished() == 0);
        finish(simulation)
    });
}

#[test]
fn replica_does_not_commit_its_own_removal_with_the_witness_alone() {
    for_each_seed("replica_does_not_commit_its_own", SEEDS, &[], |seed| {
        let mut simulation = prepare(seed, &[BROKER, BROKER, CONTROLLER], &[1, 2]);
        // Only node 2 gets the entry that removes it.
        stall_disk(&simulation, 1, 3 * MOMENT);
        simulation.carry_out(|world| errands::reassign(world, TOPIC, Some(&[1])));
        simulation.run_for(MOMENT);
        simulation.world.node(NodeId(1)).cut_power();
        simulation.run_for(10 * MOMENT);
        finish(simulation)
    });
}

#[test]
fn replica_that_is_elected_with_its_own_removal_in_its_log_resigns() {
    for_each_seed("replica_that_is_elected_with", SEEDS, &[], |seed| {
        let mut simulation = prepare(seed, &[BROKER, BROKER, BROKER, CONTROLLER], &[1, 2, 3]);
        // Node 2 is removed first, and only it gets that entry. So only it can be elected.
        stall_disk(&simulation, 1, 3 * MOMENT);
        simulation.world.network.borrow_mut().weather.cut(NodeId(1), NodeId(3), simulation.now() + 3 * MOMENT);
        simulation.carry_out(|world| errands::reassign(world, TOPIC, Some(&[1])));
        simulation.run_for(MOMENT);
        simulation.world.node(NodeId(1)).kill();
        simulation.tasks.spawn(errands::write(Rc::clone(&simulation.world), TOPIC, [0]));
        simulation.run_for(10 * MOMENT);
        simulation.tasks = Default::default();
        finish(simulation)
    });
}

#[test]
fn hand_over_ends_when_the_successors_removal_commits() {
    for_each_seed("hand_over_ends_when", SEEDS, &[], |seed| {
        let mut simulation = prepare(seed, &[BOTH, BROKER], &[1, 2]);
        simulation.carry_out(|world| errands::reassign(world, TOPIC, Some(&[2, 1])));
        become_whole(&mut simulation);
        stall_disk(&simulation, 2, 3 * MOMENT);
        for target in [Some(&[1][..]), None] {
            simulation.carry_out(|world| errands::reassign(world, TOPIC, target));
            simulation.run_for(MOMENT / 2);
        }
        simulation.carry_out(|world| errands::elect_preferred(world, TOPIC));
        simulation.run_for(3 * MOMENT);
        finish(simulation)
    });
}
