//! A full disk refuses writes, keeps serving reads and deletes, and recovers by itself.

use std::time::Duration;

use penstock::wire::{ErrorCode, NodeId, Offset};

use super::crashes::{crash, live_once};
use super::{cluster, faults};
use crate::chance::Chance;
use crate::clients::errands;
use crate::disk::ROOT;
use crate::layout::BOTH;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;

const EXPECTED: &[&str] = &["operations without space", "refusals for a full disk", "reserves cut"];
const FREE_BYTES: &[usize] = &[0, 0, 20_000, 200_000];
/// More than the margin that the limits of [`steady`] ask for.
const AMPLE_BYTES: usize = 1 << 20;
const KEYS_PER_BATCH: u32 = 300;

#[test]
fn node_whose_disk_fills_at_any_moment_loses_nothing() {
    for_each_seed("node_whose_disk_fills", 12, EXPECTED, |seed| {
        let mut simulation =
            if seed.is_multiple_of(3) { Simulation::lone_in_bulk(seed) } else { Simulation::new(seed) };
        live_once(&mut simulation);
        simulation.start();
        for _ in 0..3 {
            simulation.open_doors();
            let (steps, free_bytes) = (simulation.random.usize(..1500), simulation.random.pick(FREE_BYTES));
            simulation.run(steps);
            simulation.node().disk.fill(ROOT, free_bytes);
            simulation.run(1500);
            if simulation.random.bool() {
                stop_while_full(&mut simulation);
                simulation.start();
                simulation.run(300);
            }
            simulation.node().disk.free_space();
            // Refused clients come again at once, which would fill the wait for the next look with steps.
            simulation.world.is_paused.set(true);
            simulation.run_for(Duration::from_secs(2));
            simulation.world.is_paused.set(false);
            let acknowledged = simulation.tally.get("batches acknowledged");
            simulation.run_until("the workload", |it| it.tally.get("batches acknowledged") > acknowledged);
        }
        simulation.come_to_rest();
        simulation.close();
        simulation.tally
    });
}

fn stop_while_full(simulation: &mut Simulation) {
    if simulation.random.bool() {
        simulation.node().close(simulation.world.now());
        simulation.run_until("the close", |_| false);
    }
    crash(simulation);
}

#[test]
fn cluster_whose_disks_fill_loses_nothing_and_heals() {
    for_each_seed("cluster_whose_disks_fill", 4, EXPECTED, |seed| {
        let mut simulation = Simulation::cluster(seed);
        let faults = faults::choose(&mut simulation);
        faults::heal(&mut simulation);
        simulation.run_until("the first write", |simulation| simulation.tally.get("batches acknowledged") > 0);
        for _ in 0..8 {
            let (id, free_bytes) = (faults::any_node(&mut simulation), simulation.random.pick(FREE_BYTES));
            match simulation.random.u8(..4) {
                0 => simulation.world.node(id).disk.free_space(),
                1 => faults::strike(&mut simulation, &faults),
                _ if simulation.world.node(id).serving().is_some() => {
                    simulation.world.node(id).disk.fill(ROOT, free_bytes)
                }
                _ => {}
            }
            cluster::let_time_pass(&mut simulation);
            faults::start_some(&mut simulation);
            cluster::let_time_pass(&mut simulation);
        }
        cluster::finish(&mut simulation);
        simulation.tally
    });
}

#[test]
fn deleting_a_topic_on_a_full_disk_lets_writes_resume() {
    for_each_seed("deleting_a_topic_on", 6, &["operations without space"], |seed| {
        let (mut simulation, written) = filled(seed, &[]);
        let read = simulation.result_of(async |world| errands::read(world, "large").await);
        assert_eq!(read, Some(written), "a full disk still serves what it has acknowledged");
        simulation.carry_out(|world| errands::delete(world, "large"));
        simulation.carry_out(async |world| _ = errands::write(world, "other", [0]).await);
        simulation.tally
    });
}

#[test]
fn retention_on_a_full_disk_lets_writes_resume() {
    for_each_seed("retention_on_a_full", 6, &["operations without space", "files removed"], |seed| {
        let (mut simulation, _) = filled(seed, &[("retention.ms", "3600000")]);
        // A pause spares the heartbeats of all that time.
        let hour = Duration::from_secs(3600);
        simulation.world.nodes.ids().for_each(|id| simulation.world.node(id).paused_until = simulation.now() + hour);
        simulation.run_for(hour);
        simulation.carry_out(async |world| _ = errands::write(world, "other", [0]).await);
        simulation.tally
    });
}

/// The leader takes some before it hears that they are full.
#[test]
fn retention_gets_past_batches_that_full_followers_have_turned_away() {
    for_each_seed("retention_gets_past", 3, &[], |seed| {
        let mut simulation = steady(seed, &[BOTH; 3]);
        simulation.carry_out(|world| errands::create(world, "large", &[1, 2, 3], &[("retention.ms", "20000")]));
        cluster::become_whole(&mut simulation);
        for _ in 0..200 {
            simulation.carry_out(async |world| _ = errands::write(world, "large", 0..KEYS_PER_BATCH).await);
        }
        [2, 3].into_iter().for_each(|id| simulation.world.node(NodeId(id)).disk.fill(ROOT, 0));
        while simulation.result_of(async |world| errands::offer(world, "large", 0..KEYS_PER_BATCH).await)
            != Some(Err(ErrorCode::KafkaStorageError))
        {}
        simulation.run_for(Duration::from_secs(25));
        simulation.carry_out(async |world| _ = errands::write(world, "large", [0]).await);
        simulation.tally
    });
}

#[test]
fn leader_with_a_full_disk_hands_over() {
    for_each_seed("leader_with_a_full", 3, &[], |seed| {
        let mut simulation = steady(seed, &[BOTH; 3]);
        simulation.carry_out(|world| errands::create(world, "large", &[1, 2, 3], &[]));
        cluster::become_whole(&mut simulation);
        simulation.world.node(NodeId(1)).disk.fill(ROOT, 0);
        for _ in 0..40 {
            simulation.carry_out(async |world| _ = errands::write(world, "large", 0..KEYS_PER_BATCH).await);
        }
        cluster::become_whole(&mut simulation);
        simulation.tally
    });
}

/// The simulated disk is vast, so nothing fits the journals to it.
fn steady(seed: u64, roles: &[&str]) -> Simulation {
    let mut simulation = Simulation::bare_cluster(seed, roles, &[]);
    for id in simulation.world.nodes.ids() {
        let mut node = simulation.world.node(id);
        let limits = &mut node.settings.limits;
        (limits.journal_file_bytes, limits.journal_files, limits.round_bytes) = (16 << 10, 2, 16 << 10);
        (limits.segment_max_bytes, limits.removal_delay) = (64 << 10, Duration::from_millis(2));
        // It keeps these settings.
        node.disk.has_been_full = true;
    }
    cluster::become_whole(&mut simulation);
    simulation
}

/// One node or three, with a topic that was written until it was refused. At times another program takes the last of
/// the space. Also gives the offsets of the topic's batches.
fn filled(seed: u64, keys: &'static [(&str, &str)]) -> (Simulation, Vec<Offset>) {
    let replicas: &[i32] = if seed.is_multiple_of(3) { &[1, 2, 3] } else { &[1] };
    let mut simulation = steady(seed, &vec![BOTH; replicas.len()]);
    simulation.carry_out(|world| errands::create(world, "large", replicas, keys));
    simulation.carry_out(|world| errands::create(world, "other", replicas, &[]));
    cluster::become_whole(&mut simulation);
    simulation.world.nodes.ids().for_each(|id| simulation.world.node(id).disk.fill(ROOT, 3 * AMPLE_BYTES));
    let mut written = Vec::new();
    loop {
        if replicas.len() == 1 && seed.is_multiple_of(2) && written.len() == 250 {
            simulation.node().disk.fill(ROOT, 0);
        }
        match simulation.result_of(async |world| errands::offer(world, "large", 0..KEYS_PER_BATCH).await) {
            Some(Ok(offset)) => written.push(offset),
            Some(Err(ErrorCode::KafkaStorageError)) if is_refused_again(&mut simulation, &mut written) => break,
            Some(Err(ErrorCode::KafkaStorageError | ErrorCode::NotLeaderOrFollower)) | None => {}
            Some(Err(code)) => panic!("a write is refused with {code:?}"),
        }
    }
    (simulation, written)
}

/// A leader may hand over to a replica that still has room.
fn is_refused_again(simulation: &mut Simulation, written: &mut Vec<Offset>) -> bool {
    simulation.run_for(Duration::from_millis(1500));
    let outcome = simulation.result_of(async |world| errands::offer(world, "large", 0..KEYS_PER_BATCH).await);
    written.extend(outcome.and_then(Result::ok));
    outcome == Some(Err(ErrorCode::KafkaStorageError))
}
