//! A node's data folder is replaced while it is one of only two that hold a write, and the other is down.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use penstock::runtime::disk::{Access, BlockingDisk, DiskOp, FileRef};
use penstock::wire::{NodeId, Offset};

use super::cluster::become_whole;
use super::faults;
use super::races::{TOPIC, prepare};
use crate::clients::errands;
use crate::disk::Disk;
use crate::layout::BOTH;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;

const HOLDER: NodeId = NodeId(1);
const REPLACED: NodeId = NodeId(2);
const ABSENT: NodeId = NodeId(3);

type Files = Vec<(PathBuf, Vec<u8>)>;

#[test]
fn empty_folder_does_not_vote_so_the_write_is_kept() {
    for_each_seed("empty_folder_does_not_vote", 2, &[], |seed| {
        let (mut simulation, acknowledged) = replace(seed, |_| Files::new());
        simulation.tasks.spawn(errands::write(Rc::clone(&simulation.world), TOPIC, [0]));
        simulation.run_for(Duration::from_secs(10));
        assert_eq!(simulation.tasks.unfinished(), 1, "a write was taken without the last one");
        simulation.tasks = Default::default();
        become_whole(&mut simulation);
        let next = simulation.carry_out(|world| errands::write(world, TOPIC, [0]));
        assert_eq!(next, Some(acknowledged + 1));
        simulation.tally
    });
}

/// Why an operator must never do this. The two nodes that are up hold just what they would if the power had failed when
/// the copy was made, and after a power cut a majority must go on.
#[test]
fn older_copy_of_a_folder_votes_and_the_write_is_lost() {
    for_each_seed("older_copy_of_a_folder", 2, &[], |seed| {
        let (mut simulation, acknowledged) = replace(seed, copy);
        let next = simulation.carry_out(|world| errands::write(world, TOPIC, [0]));
        assert_eq!(next, Some(acknowledged));
        simulation.tally
    });
}

/// Also gives the offset of a write that was acknowledged after the replacement was made.
fn replace(seed: u64, replacement: fn(&mut Disk) -> Files) -> (Simulation, Offset) {
    let mut simulation = prepare(seed, &[BOTH; 3], &[1, 2, 3]);
    simulation.world.node(ABSENT).kill();
    simulation.run_for(Duration::from_secs(3));
    let files = replacement(&mut simulation.world.node(REPLACED).disk);
    let acknowledged = simulation.carry_out(|world| errands::write(world, TOPIC, [0])).expect("two nodes run");
    for id in [HOLDER, REPLACED] {
        simulation.world.node(id).kill();
    }
    put_in(files, &mut simulation.world.node(REPLACED).disk);
    for id in [REPLACED, ABSENT] {
        faults::start(&mut simulation, id);
    }
    (simulation, acknowledged)
}

fn copy(disk: &mut Disk) -> Files {
    disk.files("").into_iter().map(|path| (path.clone(), disk.contents(&path))).collect()
}

fn put_in(files: Files, disk: &mut Disk) {
    disk.swap(None);
    for (path, bytes) in files {
        let file = FileRef::new(path, Access::Buffered);
        for op in [DiskOp::Create(file.clone()), DiskOp::Write { file, position: 0, parts: vec![bytes.into()] }] {
            disk.run(op).expect("the disk works");
        }
    }
}
