//! Damage on one node of a cluster is made good from the others, under load and further faults.

use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use penstock::cluster::Image;
use penstock::wire::{BatchHeader, NodeId};

use super::{cluster, faults, races};
use crate::chance::Chance;
use crate::clients::errands;
use crate::disk::Disk;
use crate::layout::BOTH;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;

/// The audit at the end compares the bytes of all replicas.
#[test]
fn damaged_segments_are_refilled_from_peers() {
    for_each_seed("damaged_segments_are", 5, &["damage found", "refills ordered", "bytes scrubbed"], |seed| {
        let (mut simulation, image, id) = loaded(seed);
        cluster::stop_somehow(&mut simulation, id);
        let mut has_one_peer = false;
        for _ in 0..3 {
            let mut files = simulation.world.node(id).disk.files(".log");
            files.retain(|path| replica_count(&image, path) > 1);
            let Some(path) = simulation.random.choice(files) else { continue };
            has_one_peer |= replica_count(&image, &path) == 2;
            spoil(&mut simulation, id, path);
        }
        // Were that peer down, the damaged replica would take writes alone, and neither could fill the other.
        if has_one_peer {
            faults::heal(&mut simulation);
            simulation.run_for(Duration::from_secs(5));
            cluster::become_whole(&mut simulation);
            cluster::stop_somehow(&mut simulation, id);
        }
        carry_on(simulation, id)
    });
}

#[test]
fn replicas_of_a_damaged_journal_rejoin_under_new_ids() {
    for_each_seed("replicas_of_a_damaged", 5, &["folders mended", "bytes shipped"], |seed| {
        let (mut simulation, image, id) = loaded(seed);
        let mut assignments = image.all_topics().flat_map(|topic| topic.partitions());
        if assignments.any(|(_, assignment)| assignment.shown().eq([id])) {
            return simulation.tally;
        }
        let journals = simulation.world.node(id).live_rounds();
        let rounds = simulation.random.pick(&journals);
        simulation.world.node(id).cut_power();
        // The last two may be in flight, and torn.
        if let Some(round) = simulation.random.choice(&rounds[..rounds.len().saturating_sub(2)]) {
            let position = simulation.random.usize(round.bytes());
            let disk = &mut simulation.world.node(id).disk;
            if disk.files(".journal").contains(&round.path) {
                disk.flip_bit(&round.path, position);
            }
        }
        // Setting the journal aside may be cut short too.
        while simulation.random.bool() {
            let mut node = simulation.world.node(id);
            node.disk.fail_after(simulation.random.usize(..80));
            drop(node.start(simulation.world.now()));
            node.cut_power();
            node.disk.mend();
        }
        carry_on(simulation, id)
    });
}

#[test]
fn unreadable_block_under_the_next_records_stops_no_node_that_has_peers() {
    for_each_seed("unreadable_block_under", 4, &["reads of bad blocks", "refills ordered"], |seed| {
        let (mut simulation, id) = (races::prepare(seed, &[BOTH; 3], &[1, 2, 3]), NodeId(2));
        for is_lost in [false, true] {
            if is_lost {
                let disk = &mut simulation.world.node(id).disk;
                let segment = segments(disk).pop().expect("the stop has written it");
                disk.lose_last_block(&segment);
            }
            simulation.carry_out(|world| errands::write(world, races::TOPIC, [0]));
            cluster::become_whole(&mut simulation);
            cluster::close(&mut simulation, id);
            cluster::become_whole(&mut simulation);
        }
        simulation.run_for(Duration::from_secs(3));
        let [leaders, own] = [NodeId(1), id].map(|id| {
            cluster::close(&mut simulation, id);
            let disk = &mut simulation.world.node(id).disk;
            segments(disk).iter().flat_map(|path| disk.contents(path)).collect::<Vec<_>>()
        });
        assert!(own == leaders, "the replica was not refilled");
        simulation.tally
    });
}

fn segments(disk: &Disk) -> Vec<PathBuf> {
    disk.files(".log").into_iter().filter(|path| path.to_string_lossy().contains(races::TOPIC)).collect()
}

/// A whole cluster that has records and changes no assignment, and one of its nodes.
fn loaded(seed: u64) -> (Simulation, Arc<Image>, NodeId) {
    let mut simulation =
        if seed.is_multiple_of(3) { Simulation::cluster_in_bulk(seed) } else { Simulation::cluster(seed) };
    faults::heal(&mut simulation);
    simulation.run_until("the first writes", |simulation| simulation.tally.get("batches acknowledged") > 40);
    let mut image = cluster::become_whole(&mut simulation);
    // The last topic may just have been deleted.
    while image.topics().all(|topic| topic.name.starts_with("__")) {
        simulation.world.is_frozen.set(false);
        cluster::let_time_pass(&mut simulation);
        image = cluster::become_whole(&mut simulation);
    }
    let id = faults::any_node(&mut simulation);
    (simulation, image, id)
}

fn carry_on(mut simulation: Simulation, id: NodeId) -> Tally {
    let faults = faults::choose(&mut simulation);
    faults::start(&mut simulation, id);
    for _ in 0..4 {
        cluster::let_time_pass(&mut simulation);
        faults::strike(&mut simulation, &faults);
        cluster::let_time_pass(&mut simulation);
        faults::start_some(&mut simulation);
    }
    cluster::finish(&mut simulation);
    simulation.tally
}

fn replica_count(image: &Image, segment: &Path) -> usize {
    let folder = segment.parent().and_then(Path::file_name).expect("a segment is in a folder");
    let mut partitions = image.all_topics().flat_map(|topic| topic.partitions().map(move |it| (topic, it)));
    let found = partitions.find(|(topic, (index, _))| *folder == *format!("{}-{index}", topic.name));
    found.map_or(0, |(_, (_, assignment))| assignment.replicas().len())
}

/// In a way that a consumer would notice: no checksum covers a batch's offset.
pub fn spoil(simulation: &mut Simulation, id: NodeId, path: PathBuf) {
    let disk = &mut simulation.world.node(id).disk;
    let bytes = disk.contents(&path);
    let end_of = |start: &usize| Some(start + BatchHeader::parse(bytes.get(*start..)?)?.size_bytes);
    let ends: Vec<_> = iter::successors(end_of(&0), end_of).filter(|end| *end <= bytes.len()).collect();
    match (simulation.random.u8(..6), simulation.random.choice(ends)) {
        (0, _) => disk.lose(path.parent().expect("a segment is in a folder")),
        (1, _) | (_, None) => disk.lose(&path),
        (_, Some(end)) => disk.flip_bit(&path, end - 1),
    }
}
