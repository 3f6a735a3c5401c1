//! What is done to a cluster. A fault ends by itself, but for a node's stop, which [`start_some`] undoes.

use std::time::Duration;

use penstock::runtime::clock::Moment;
use penstock::wire::NodeId;

use crate::chance::Chance;
use crate::node::Settings;
use crate::simulation::Simulation;
use crate::tally::trace;

type Fault = fn(&mut Simulation, NodeId);

const FAULTS: &[(&str, Fault)] = &[
    ("kills", |simulation, id| simulation.world.node(id).kill()),
    ("power cuts", |simulation, id| simulation.world.node(id).cut_power()),
    ("power cuts of all nodes", cut_all_power),
    ("orderly stops", |simulation, id| simulation.world.node(id).close(simulation.world.now())),
    ("pauses", pause),
    ("nodes cut off", cut_off),
    ("nodes cut off", cut_off),
    ("paths cut", cut_paths),
    ("storms", storm),
    ("stalled disks", stall_disk),
    ("failed disks", fail_disk),
];

pub const CUT_OFF: &[(&str, Fault)] = &[("nodes cut off", cut_off)];

/// A seed has only some kinds of fault, so that each kind is at times frequent.
pub fn choose(simulation: &mut Simulation) -> Vec<(&'static str, Fault)> {
    simulation.random.pick_some(FAULTS, FAULTS.len())
}

pub fn strike(simulation: &mut Simulation, faults: &[(&'static str, Fault)]) {
    let ((name, fault), id) = (simulation.random.pick(faults), any_node(simulation));
    trace(format_args!("{:?} FAULT {name}, node {id}", simulation.now()));
    fault(simulation, id);
    simulation.tally.count(name);
}

pub fn any_node(simulation: &mut Simulation) -> NodeId {
    simulation.random.pick(&simulation.world.nodes.ids().collect::<Vec<_>>())
}

/// Each node that is down, with a chance of two in three.
pub fn start_some(simulation: &mut Simulation) {
    for id in simulation.world.nodes.ids() {
        if !simulation.world.node(id).is_running() && !simulation.random.one_in(3) {
            start(simulation, id);
        }
    }
}

pub fn start(simulation: &mut Simulation, id: NodeId) {
    let mut node = simulation.world.node(id);
    // Another number of shards takes space for a copy of the journals.
    if simulation.random.one_in(4) && !node.disk.has_been_full {
        let before = std::mem::replace(&mut node.settings, Settings::random_in_cluster(&mut simulation.random));
        simulation.tally.add("changes of the shard count", (before.shard_count != node.settings.shard_count).into());
    }
    node.disk.mend();
    node.start(simulation.world.now()).unwrap_or_else(|error| panic!("node {id} does not start: {error}"));
}

/// Waits for every fault to end, and starts every node.
pub fn heal(simulation: &mut Simulation) {
    let mut calm_from = simulation.world.network.borrow().weather.calm_from();
    for id in simulation.world.nodes.ids() {
        let mut node = simulation.world.node(id);
        calm_from = calm_from.max(node.paused_until).max(node.disk.stalled_until);
        node.disk.stop_failing();
        node.disk.free_space();
    }
    simulation.run_for(calm_from.since(simulation.now()));
    for id in simulation.world.nodes.ids() {
        simulation.run_until("an orderly stop", |simulation| !simulation.world.node(id).is_stopping());
        // It may be yet to hear of the failure.
        if simulation.world.node(id).disk.has_failed() {
            simulation.world.node(id).kill();
        }
        if !simulation.world.node(id).is_running() {
            start(simulation, id);
        }
    }
    trace(format_args!("{:?} HEALED", simulation.now()));
}

/// Some are too short to be noticed, some outlast the heartbeats' patience, and a few that of the links.
fn ending(simulation: &mut Simulation) -> Moment {
    let longest = Duration::from_millis(simulation.random.pick(&[300, 2500, 2500, 4000, 8000]));
    simulation.now() + simulation.random.delay(longest)
}

fn cut_all_power(simulation: &mut Simulation, _: NodeId) {
    simulation.world.nodes.ids().for_each(|id| simulation.world.node(id).cut_power());
}

fn pause(simulation: &mut Simulation, id: NodeId) {
    let until = ending(simulation);
    let mut node = simulation.world.node(id);
    if node.is_running() {
        node.paused_until = node.paused_until.max(until);
    }
}

/// One node or two from the others, in one direction or both.
fn cut_off(simulation: &mut Simulation, id: NodeId) {
    let companion = any_node(simulation);
    let (side, until) = ([id, simulation.random.pick(&[id, companion])], ending(simulation));
    let (is_mute, is_deaf) = simulation.random.pick(&[(true, true), (true, true), (true, false), (false, true)]);
    let weather = &mut simulation.world.network.borrow_mut().weather;
    for other in simulation.world.nodes.ids().filter(|other| !side.contains(other)) {
        side.iter().filter(|_| is_mute).for_each(|id| weather.cut(*id, other, until));
        side.iter().filter(|_| is_deaf).for_each(|id| weather.cut(other, *id, until));
    }
}

/// Between two nodes that both still reach the rest.
fn cut_paths(simulation: &mut Simulation, id: NodeId) {
    let (other, until) = (any_node(simulation), ending(simulation));
    let weather = &mut simulation.world.network.borrow_mut().weather;
    weather.cut(id, other, until);
    if simulation.random.bool() {
        weather.cut(other, id, until);
    }
}

fn storm(simulation: &mut Simulation, _: NodeId) {
    let (rarity, until) = (simulation.random.pick(&[2, 5, 20]), ending(simulation));
    simulation.world.network.borrow_mut().weather.storm(rarity, until);
}

/// At times for long enough that the node gives up its leaderships.
fn stall_disk(simulation: &mut Simulation, id: NodeId) {
    let extra = Duration::from_secs(if simulation.random.one_in(6) { 10 } else { 0 });
    let until = ending(simulation) + extra;
    let disk = &mut simulation.world.node(id).disk;
    disk.stalled_until = disk.stalled_until.max(until);
}

fn fail_disk(simulation: &mut Simulation, id: NodeId) {
    simulation.world.node(id).disk.fail_after(simulation.random.usize(..30));
}
