//! More load than the disk can take. All who write must get their turn.

use crate::clients;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;

#[test]
fn offset_commits_do_not_shut_producers_out() {
    for_each_seed("offset_commits_do_not_shut", 3, &["committed offsets read back"], |seed| {
        let mut simulation = Simulation::new(seed);
        simulation.node().settings.limits.tail_cache_bytes = 16 << 10;
        simulation.node().settings.limits.internal_segment_bytes = 1 << 10;
        clients::spawn_eager_committers(&simulation.world, &mut simulation.tasks, &mut simulation.random);
        simulation.start();
        simulation.open_doors();
        simulation.run_until("a commit", |simulation| simulation.tally.get("committed offsets read back") > 100);
        let before = simulation.tally.get("batches acknowledged");
        simulation.run_until("a write", |simulation| simulation.tally.get("batches acknowledged") > before + 10);
        simulation.tally
    });
}
