//! Faults and changes of the shard count that strike while replicas are being moved.

use std::rc::Rc;
use std::time::Duration;

use super::{cluster, faults};
use crate::chance::Chance;
use crate::clients;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;

const ROUNDS: usize = 8;
const LOOKS: usize = 50;
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

#[test]
fn replicas_move_and_shard_counts_change_under_faults() {
    let expected = ["faults during a move", "shard counts changed during a move", "bytes shipped", "folders removed"];
    for_each_seed("replicas_move_and", 3, &expected, |seed| {
        let mut simulation = Simulation::cluster(seed);
        let faults = faults::choose(&mut simulation);
        faults::heal(&mut simulation);
        simulation.run_until("the first write", |simulation| simulation.tally.get("batches acknowledged") > 0);
        for _ in 0..ROUNDS {
            begin_moves(&mut simulation);
            if simulation.random.bool() {
                simulation.tally.add("faults during a move", is_moving(&simulation).into());
                faults::strike(&mut simulation, &faults);
            } else {
                change_a_shard_count(&mut simulation);
            }
            cluster::let_time_pass(&mut simulation);
            faults::start_some(&mut simulation);
            cluster::let_time_pass(&mut simulation);
        }
        cluster::finish(&mut simulation);
        simulation.tally
    });
}

/// A cluster that has no controller just now begins them later, or never.
fn begin_moves(simulation: &mut Simulation) {
    simulation.tasks.spawn(clients::move_every_partition(Rc::clone(&simulation.world), simulation.random.fork()));
    for _ in 0..LOOKS {
        if is_moving(simulation) {
            break;
        }
        simulation.run_for(LOOK_INTERVAL);
    }
    let steps = simulation.random.magnitude(500);
    simulation.run(steps);
}

fn is_moving(simulation: &Simulation) -> bool {
    simulation.world.nodes.ids().any(|id| {
        let node = simulation.world.node(id);
        let Some(image) = node.serving().and_then(|life| node.published(life)) else { return false };
        image.topics().any(|topic| topic.partitions().any(|(_, assignment)| assignment.is_being_reassigned()))
    })
}

fn change_a_shard_count(simulation: &mut Simulation) {
    let (id, was_moving) = (faults::any_node(simulation), is_moving(simulation));
    simulation.world.node(id).cut_power();
    let before = simulation.world.node(id).settings.shard_count;
    simulation.world.node(id).settings.shard_count = before % 3 + 1;
    faults::start(simulation, id);
    let has_changed = simulation.world.node(id).settings.shard_count != before;
    simulation.tally.add("shard counts changed during a move", (was_moving && has_changed).into());
}
