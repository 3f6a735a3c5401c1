//! A node is started on a disk that was damaged while it was down.

use std::iter;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use penstock::runtime::mesh::ShardId;
use penstock::storage::Sharding;
use penstock::wire::{BATCH_HEADER_BYTES, BatchHeader};

use super::crashes::live_once;
use crate::chance::Chance;
use crate::clients;
use crate::disk::ROOT;
use crate::node::{Round, Settings};
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;
use crate::tasks::Tasks;

#[test]
fn flipped_bit_in_a_round_with_later_ones_is_never_passed_over() {
    for_each_seed("flipped_bit", 15, &["starts refused", "partitions kept offline"], |seed| {
        let (mut simulation, rounds) = stopped_at_rest(seed);
        let Some(round) = simulation.random.choice(&rounds[..rounds.len() - 1]) else { return simulation.tally };
        let position = simulation.random.usize(round.bytes());
        simulation.node().disk.flip_bit(&round.path, position);
        check_named(simulation, &round.path)
    });
}

#[test]
fn missing_journal_file_is_never_passed_over() {
    for_each_seed("missing_journal", 15, &["starts refused"], |seed| {
        let (mut simulation, rounds) = stopped_at_rest(seed);
        let path = simulation.random.pick(&rounds).path;
        simulation.node().disk.lose(&path);
        check_named(simulation, &path)
    });
}

#[test]
fn damaged_manifest_refuses_the_start() {
    for_each_seed("damaged_manifest", 10, &["starts refused"], |seed| {
        let (simulation, path) = (stopped_at_rest(seed).0, Path::new(ROOT).join("penstock.manifest"));
        let whole = simulation.node().disk.contents(&path);
        let is_whole = |simulation: &Simulation| {
            let disk = &mut simulation.node().disk;
            disk.files("manifest").contains(&path) && disk.contents(&path) == whole
        };
        while is_whole(&simulation) {
            simulation.node().disk.damage(&path);
        }
        check_named(simulation, &path)
    });
}

#[test]
fn damage_anywhere_causes_no_panic_and_no_endless_work() {
    let expected = ["starts refused", "damage found", "reads refused for damage", "reads of bad blocks"];
    for_each_seed("damage_anywhere", 70, &expected, |seed| {
        let mut simulation = Simulation::new(seed);
        (0..2).for_each(|_| live_once(&mut simulation));
        (simulation.tasks, simulation.is_damaged) = (Tasks::default(), true);
        // What the clients knew may be lost now, leader epochs included.
        simulation.world.history.borrow_mut().forget_epochs();
        for _ in 0..simulation.random.usize(1..=3) {
            if simulation.random.bool() {
                damage_a_file(&mut simulation);
            } else {
                damage_a_batch_header(&mut simulation);
            }
        }
        simulation.node().disk.mend();
        match simulation.try_start() {
            Ok(()) => probe_and_close(&mut simulation),
            Err(_) => simulation.tally.count("starts refused"),
        }
        simulation.tally
    });
}

fn damage_a_file(simulation: &mut Simulation) -> Option<()> {
    let suffix = simulation.random.pick(&["", ".log", ".journal"]);
    let files = simulation.node().disk.files(suffix);
    let path = simulation.random.choice(files)?;
    simulation.node().disk.damage(&path);
    Some(())
}

/// A batch's checksum covers neither its offset nor its length, and both steer whoever reads the segment.
fn damage_a_batch_header(simulation: &mut Simulation) -> Option<()> {
    let files = simulation.node().disk.files(".log");
    let path = simulation.random.choice(files)?;
    let bytes = simulation.node().disk.contents(&path);
    let end_of = |start: &usize| Some(start + BatchHeader::parse(bytes.get(*start..)?)?.size_bytes);
    let starts: Vec<_> = iter::successors(Some(0), end_of).filter(|start| end_of(start).is_some()).collect();
    let start = starts.iter().nth_back(simulation.random.magnitude(starts.len().saturating_sub(1)))?;
    let position = start + simulation.random.magnitude(BATCH_HEADER_BYTES - 1);
    simulation.node().disk.flip_bit(&path, position);
    Some(())
}

fn probe_and_close(simulation: &mut Simulation) {
    simulation.tasks.spawn(clients::probe(Rc::clone(&simulation.world), simulation.random.fork()));
    simulation.run_until("the probe", |simulation| simulation.tasks.unfinished() == 0);
    simulation.come_to_rest();
    simulation.node().close(simulation.world.now());
    simulation.run_until("the close", |_| false);
}

/// Also gives the rounds of one shard's last life that a restart needs. All of them have completed.
fn stopped_at_rest(seed: u64) -> (Simulation, Vec<Round>) {
    let mut simulation = Simulation::new(seed);
    live_once(&mut simulation);
    simulation.start();
    simulation.open_doors();
    simulation.run(600);
    simulation.come_to_rest();
    let journals = simulation.node().live_rounds();
    simulation.node().kill();
    let rounds = simulation.random.pick(&journals);
    (simulation, rounds)
}

/// A start that would copy the journals for another number of shards must notice too, and so must the next. Without
/// the metadata log it is refused. Otherwise just the partitions of that journal are offline.
fn check_named(mut simulation: Simulation, damaged: &Path) -> Tally {
    let (name, folder) = (damaged.file_name().unwrap().to_str().unwrap(), damaged.parent().unwrap().to_str().unwrap());
    let (sharding, shard) =
        (simulation.node().sharding(), folder.rsplit_once("/shard-").map(|(_, it)| it.parse().unwrap()));
    simulation.tasks = Tasks::default();
    for _ in 0..2 {
        simulation.node().settings = Settings::random(&mut simulation.random);
        let message = match (simulation.try_start(), shard) {
            (Ok(()), Some(shard @ 1..)) => check_offline(&mut simulation, sharding, ShardId(shard)),
            (Err(error), None | Some(0)) => error.to_string(),
            (result, _) => panic!("with {damaged:?} damaged, the start ends with {result:?}"),
        };
        assert!(message.contains(folder) && message.contains(name), "{damaged:?} is not named in: {message}");
        simulation.tally.add("starts refused", shard.is_none_or(|shard| shard == 0).into());
    }
    simulation.tally
}

/// Stops the node, and gives what its log says of the loss.
fn check_offline(simulation: &mut Simulation, sharding: Sharding, lost: ShardId) -> String {
    simulation.run_for(Duration::from_secs(2));
    let mut node = simulation.node();
    let image = Arc::clone(node.published(node.serving().expect("the node serves")).expect("it serves"));
    for (topic, index) in image.topics().flat_map(|topic| topic.partitions().map(move |(index, _)| (topic, index))) {
        let is_lost = sharding.owner(&topic.name, index) == lost;
        assert_eq!(image.live_leader(topic.id, index).is_none(), is_lost, "{}-{index}", topic.name);
        simulation.tally.add("partitions kept offline", is_lost.into());
    }
    node.cut_power();
    node.open_folders().unwrap().online()[0].describe_losses(&mut node.disk).concat()
}
