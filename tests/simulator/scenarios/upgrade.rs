//! A cluster under load is restarted node by node with a release that reads one more format level.

use std::time::Duration;

use penstock::cluster::FormatLevels;
use penstock::wire::NodeId;

use super::cluster::{self, become_whole};
use super::faults;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;

const OLD: FormatLevels = FormatLevels::OURS;
const NEW: FormatLevels = FormatLevels { highest: OLD.highest + 1, ..OLD };
/// Many times what a controller needs to raise the level.
const A_WHILE: Duration = Duration::from_secs(2);

#[test]
fn level_rises_only_once_every_node_reads_it_and_nothing_is_lost() {
    for_each_seed("level_rises_only_once", 2, &["batches acknowledged"], |seed| {
        let mut simulation = Simulation::cluster(seed);
        let (faults, mut ids) = (faults::choose(&mut simulation), Vec::from_iter(simulation.world.nodes.ids()));
        simulation.random.shuffle(&mut ids);
        let (first, last) = (ids[0], ids[ids.len() - 1]);
        assert_eq!(settled_level(&mut simulation), OLD.highest);
        for id in &ids[..ids.len() - 1] {
            restart_with(&mut simulation, *id, NEW);
            faults::strike(&mut simulation, &faults);
            cluster::let_time_pass(&mut simulation);
            faults::heal(&mut simulation);
        }
        cluster::stop_somehow(&mut simulation, last);
        simulation.run_for(A_WHILE);
        assert_eq!(settled_level(&mut simulation), OLD.highest, "a node that is down still counts");

        // Until the level has risen, a node may go back.
        restart_with(&mut simulation, first, OLD);
        become_whole(&mut simulation);
        restart_with(&mut simulation, last, NEW);
        assert_eq!(settled_level(&mut simulation), OLD.highest);

        restart_with(&mut simulation, first, NEW);
        faults::strike(&mut simulation, &faults);
        cluster::let_time_pass(&mut simulation);
        assert_eq!(settled_level(&mut simulation), NEW.highest);
        cluster::finish(&mut simulation);
        simulation.tally
    });
}

#[test]
fn node_that_cannot_read_the_clusters_level_is_refused() {
    for_each_seed("node_that_cannot_read", 2, &["greetings refused"], |seed| {
        let mut simulation = Simulation::cluster(seed);
        simulation.world.nodes.ids().for_each(|id| simulation.world.node(id).levels = NEW);
        assert_eq!(settled_level(&mut simulation), NEW.highest);
        let id = faults::any_node(&mut simulation);

        restart_with(&mut simulation, id, OLD);
        simulation.run_until("the refusal", |simulation| {
            let node = simulation.world.node(id);
            assert!(node.serving().is_none(), "node {id} serves, and cannot read the cluster's level");
            !node.is_running()
        });
        let (refusal, level) = (simulation.world.node(id).refusal.take(), NEW.highest);
        let cause = format!("the cluster is at level {level}; run a release that reads it");
        assert_eq!(refusal, Some(format!("node {id} reads format levels {OLD}, and {cause}")));

        // With no level in common, nodes do not even shake hands.
        let far = FormatLevels { lowest: level + 1, highest: level + 2 };
        restart_with(&mut simulation, id, far);
        let other = simulation.world.nodes.ids().find(|other| *other != id).expect("it is a cluster");
        let greeting = simulation.world.node(id).first_shard().and_then(|shard| shard.greeting()).expect("it runs");
        let verdict = simulation.world.node(other).first_shard().expect("it runs").check_greeting(&greeting);
        let cause = format!("node {id} reads format levels {far}, and node {other} reads {NEW}; upgrade the older");
        assert_eq!(verdict, Err(cause));
        simulation.run_for(A_WHILE);
        assert!(simulation.world.node(id).serving().is_none());
        simulation.world.node(id).kill();
        // A sole voter needs no handshake, and refuses itself.
        simulation.world.node(id).refusal = None;

        restart_with(&mut simulation, id, FormatLevels { lowest: level, highest: level });
        assert_eq!(settled_level(&mut simulation), level);
        cluster::finish(&mut simulation);
        simulation.tally
    });
}

fn restart_with(simulation: &mut Simulation, id: NodeId, levels: FormatLevels) {
    cluster::stop_somehow(simulation, id);
    simulation.world.node(id).levels = levels;
    faults::start(simulation, id);
}

/// Starts every node. All must show the same level.
fn settled_level(simulation: &mut Simulation) -> u16 {
    become_whole(simulation);
    simulation.world.is_frozen.set(false);
    simulation.run_for(A_WHILE);
    let level_on = |id| {
        let node = simulation.world.node(id);
        node.published(node.serving()?)?.format_level()
    };
    let levels: Vec<_> = simulation.world.nodes.ids().map(level_on).collect();
    assert!(levels.iter().all(|level| *level == levels[0]), "the nodes show the levels {levels:?}");
    levels[0].expect("a cluster has a level")
}
