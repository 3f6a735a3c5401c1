//! Batches so large that most go straight to their segments, on one node and in clusters.

use std::time::Duration;

use super::{cluster, crashes, faults};
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;

const LIVES: usize = 8;
const FAULTS: usize = 10;

#[test]
fn direct_entries_survive_however_a_node_stops() {
    let expected = ["bytes written directly", "direct entries read back", "changes of the shard count", "blocks torn"];
    for_each_seed("direct_entries_survive_however", 12, &expected, |seed| {
        let mut simulation = Simulation::lone_in_bulk(seed);
        (0..LIVES).for_each(|_| crashes::live_once(&mut simulation));
        simulation.start();
        simulation.open_doors();
        await_direct_write(&mut simulation);
        simulation.come_to_rest();
        simulation.close();
        simulation.tally
    });
}

#[test]
fn direct_entries_survive_conflicts_and_faults_in_a_cluster() {
    let expected = ["direct entries read back", "power cuts as blocks are reused", "bytes shipped", "orderly stops"];
    for_each_seed("direct_entries_survive_conflicts", 6, &expected, run_cluster);
}

fn run_cluster(seed: u64) -> Tally {
    let mut simulation = Simulation::cluster_in_bulk(seed);
    faults::heal(&mut simulation);
    await_direct_write(&mut simulation);
    let faults = faults::choose(&mut simulation);
    simulation.is_ambushing = true;
    for _ in 0..FAULTS {
        faults::start_some(&mut simulation);
        cluster::let_time_pass(&mut simulation);
        faults::strike(&mut simulation, &faults);
        // A leader that is cut off goes on writing entries, which its successor cancels.
        faults::strike(&mut simulation, faults::CUT_OFF);
        simulation.run_for(Duration::from_millis(500));
        cluster::let_time_pass(&mut simulation);
    }
    simulation.is_ambushing = false;
    cluster::finish(&mut simulation);
    simulation.tally
}

/// So a run that never takes the direct path fails.
fn await_direct_write(simulation: &mut Simulation) {
    let before = simulation.tally.get("direct flushes");
    simulation.run_until("the direct path", |simulation| simulation.tally.get("direct flushes") > before);
}
