//! Nodes with two data folders: replicas spread over them and move between them, and one that fails takes only its own.

use std::rc::Rc;

use penstock::wire::{NodeId, PartitionIndex};

use super::{cluster, faults};
use crate::clients::errands;
use crate::disk::{ROOT, ROOTS};
use crate::layout::BOTH;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::world::World;

#[test]
fn replicas_move_between_folders_that_fail_and_come_back() {
    let expected = ["moves between folders asked for", "folders offline", "bytes shipped", "folders removed"];
    for_each_seed("replicas_move_between", 5, &expected, |seed| {
        let mut simulation = Simulation::cluster(seed);
        simulation.world.nodes.ids().for_each(|id| simulation.world.node(id).roots = &ROOTS);
        let faults = faults::choose(&mut simulation);
        cluster::become_whole(&mut simulation);
        simulation.world.is_frozen.set(false);
        simulation.run_until("the first write", |simulation| simulation.tally.get("batches acknowledged") > 0);
        for _ in 0..10 {
            simulation.tasks.spawn(errands::relocate_some(Rc::clone(&simulation.world), simulation.random.fork()));
            cluster::let_time_pass(&mut simulation);
            let id = faults::any_node(&mut simulation);
            match simulation.random.u8(..4) {
                0 => simulation.world.node(id).disk.broken_root = simulation.random.choice(ROOTS),
                _ => faults::strike(&mut simulation, &faults),
            }
            cluster::let_time_pass(&mut simulation);
            faults::start_some(&mut simulation);
        }
        cluster::finish(&mut simulation);
        simulation.tally
    });
}

#[test]
fn failed_folder_takes_only_its_own_replicas_offline() {
    for_each_seed("failed_folder_takes", 4, &["folders offline"], |seed| {
        let (mut simulation, id) = (Simulation::bare_cluster(seed, &[BOTH], &[]), NodeId(1));
        simulation.node().roots = &ROOTS;
        cluster::become_whole(&mut simulation);
        let mut written = Vec::new();
        for name in ["first", "second"] {
            simulation.carry_out(|world| errands::create(world, name, &[1], &[]));
            written.push(simulation.result_of(async move |world| errands::write(Rc::clone(world), name, [0]).await));
        }
        simulation.node().disk.broken_root = Some(ROOTS[1]);
        simulation.tasks.spawn(write_once(Rc::clone(&simulation.world)));
        simulation.run_until("the failure", |simulation| !is_led(simulation, "second"));
        for is_restarted in [false, true] {
            if is_restarted {
                simulation.node().cut_power();
                simulation.try_start().expect("the node starts with its other folder");
            }
            simulation.carry_out(async |world| _ = errands::write(world, "first", [1]).await);
            assert!(!is_led(&simulation, "second"));
        }
        simulation.carry_out(|world| errands::create(world, "third", &[1], &[]));
        simulation.carry_out(async |world| _ = errands::write(world, "third", [1]).await);

        simulation.node().kill();
        simulation.node().disk.broken_root = Some(ROOT);
        assert!(simulation.try_start().is_err(), "the node started without its metadata log");
        faults::start(&mut simulation, id);
        cluster::become_whole(&mut simulation);
        let read = simulation.result_of(async |world| errands::read(world, "second").await);
        assert_eq!(read.and_then(|read| read.first().copied()), Some(written[1]));
        simulation.tally
    });
}

async fn write_once(world: Rc<World>) {
    assert!(!matches!(errands::offer(&world, "second", [1]).await, Some(Ok(_))), "a failed disk took a write");
}

pub fn is_led(simulation: &Simulation, name: &str) -> bool {
    let node = simulation.node();
    let image = node.published(node.serving().expect("the node serves")).expect("it serves");
    image.topic(name).is_some_and(|topic| image.live_leader(topic.id, PartitionIndex(0)).is_some())
}
