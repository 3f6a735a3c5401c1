//! Three or five nodes under load meet one fault after another, and must then become whole and quiet.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use penstock::cluster::{Image, OFFSETS_TOPIC};
use penstock::wire::NodeId;

use super::faults;
use crate::chance::Chance;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::{Tally, trace};
use crate::{audit, clients, health};

const FAULTS: usize = 12;
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// With tiny shipments and a slow disk, the producers can outrun a replica that is catching up. So they then wait.
const HEALING_UNDER_LOAD: Duration = Duration::from_secs(4);
const HEALING_LIMIT: Duration = Duration::from_secs(60);
/// Longer than any interval at which a group tries something again.
const QUIET_SPELL: Duration = Duration::from_secs(3);
/// The slowest scrub reads four segments a second, and must end its round.
const MAX_SPELLS: usize = 40;

const EXPECTED: &[&str] = &[
    "blocks torn",
    "bytes read from files",
    "bytes read from followers",
    "bytes shipped",
    "bytes written directly",
    "changes of the shard count",
    "committed offsets read back",
    "deletions of records",
    "disks wiped",
    "failed disks",
    "files removed",
    "full copies",
    "full copies of the metadata log",
    "kills",
    "links closed for silence",
    "logs compared",
    "messages delayed",
    "messages duplicated",
    "messages encoded",
    "messages lost",
    "nodes cut off",
    "orderly stops",
    "paths cut",
    "pauses",
    "power cuts",
    "power cuts of all nodes",
    "preferred elections",
    "reassignments",
    "reassignments cancelled",
    "refusals for too few in sync",
    "requests sent again",
    "requests timed out",
    "snapshots sent",
    "stalled disks",
    "starts moved by retention",
    "starts on the wrong folder",
    "topics deleted",
    "topics of 1 replica",
    "topics of 2 replicas",
    "topics of 3 replicas",
    "topics of 5 replicas",
];

#[test]
fn cluster_loses_nothing_and_heals() {
    for_each_seed("cluster_loses_nothing", 14, EXPECTED, run);
}

#[test]
fn cluster_replays_exactly() {
    for_each_seed("cluster_replays", 1, &[], |seed| {
        let (first, second) = (run(seed), run(seed));
        assert_eq!(first.counts(), second.counts());
        first
    });
}

fn run(seed: u64) -> Tally {
    let mut simulation = Simulation::cluster(seed);
    suffer(&mut simulation);
    finish(&mut simulation);
    simulation.tally.require(&["batches acknowledged", "group messages", "logs compared"]);
    simulation.tally
}

pub fn suffer(simulation: &mut Simulation) {
    let faults = faults::choose(simulation);
    if !simulation.random.one_in(4) {
        faults::heal(simulation);
        simulation.run_until("the first write", |simulation| simulation.tally.get("batches acknowledged") > 0);
    }
    for _ in 0..FAULTS {
        faults::start_some(simulation);
        let_time_pass(simulation);
        match simulation.random.u8(..30) {
            0 => wipe_a_disk(simulation),
            1 => start_on_the_wrong_folder(simulation),
            _ => faults::strike(simulation, &faults),
        }
        let_time_pass(simulation);
    }
}

/// Counting steps makes it end more often when much is going on.
pub fn let_time_pass(simulation: &mut Simulation) {
    let (millis, steps) = (simulation.random.pick(&[1, 100, 700, 2500]), simulation.random.magnitude(1500));
    let duration = simulation.random.delay(Duration::from_millis(millis));
    simulation.run_for(duration);
    simulation.run(steps);
}

fn await_health<T>(simulation: &mut Simulation, look: impl Fn(&Simulation) -> Result<T, String>) -> T {
    let start = simulation.now();
    loop {
        let (health, waited) = (look(simulation), simulation.now().since(start));
        simulation.world.is_paused.set(health.is_err() && waited >= HEALING_UNDER_LOAD);
        match health {
            Ok(found) => return found,
            Err(flaw) => assert!(waited < HEALING_LIMIT, "the cluster does not heal: {flaw}"),
        }
        simulation.run_for(LOOK_INTERVAL);
    }
}

/// Leaves the topics frozen. The second look is for the commands that were under way.
pub fn become_whole(simulation: &mut Simulation) -> Arc<Image> {
    simulation.world.is_frozen.set(true);
    faults::heal(simulation);
    await_health(simulation, |simulation| health::whole_image(&simulation.world));
    simulation.run_for(Duration::from_secs(1));
    await_health(simulation, |simulation| health::whole_image(&simulation.world))
}

/// Until then, a leader may count on the replicas of the node's last disk when it changes its group.
fn thaw_once_known(simulation: &mut Simulation) {
    await_health(simulation, |simulation| {
        simulation.world.nodes.ids().try_for_each(|id| health::image_of(&simulation.world, id).map(drop))
    });
    simulation.world.is_frozen.set(false);
}

pub fn stop_somehow(simulation: &mut Simulation, id: NodeId) {
    match simulation.random.u8(..3) {
        0 => simulation.world.node(id).kill(),
        1 => simulation.world.node(id).cut_power(),
        _ => close(simulation, id),
    }
}

pub fn close(simulation: &mut Simulation, id: NodeId) {
    simulation.world.node(id).close(simulation.world.now());
    simulation.run_until("an orderly stop", |simulation| !simulation.world.node(id).is_running());
}

pub fn wipe_a_disk(simulation: &mut Simulation) {
    let (image, id) = (become_whole(simulation), faults::any_node(simulation));
    let mut assignments = image.all_topics().flat_map(|topic| topic.partitions());
    if !assignments.any(|(_, assignment)| assignment.shown().eq([id])) {
        trace(format_args!("{:?} FAULT wiped disk, node {id}", simulation.now()));
        stop_somehow(simulation, id);
        simulation.world.node(id).disk.swap(None);
        let_time_pass(simulation);
        faults::start(simulation, id);
        simulation.tally.count("disks wiped");
    }
    thaw_once_known(simulation);
}

/// As when a volume was not mounted. The partitions that are this node's alone must come back with the volume.
fn start_on_the_wrong_folder(simulation: &mut Simulation) {
    let (image, id) = (become_whole(simulation), faults::any_node(simulation));
    // A sole voter would found another cluster. A topic that is made on first use could get the wrong folder as its
    // only disk with data, while the links come up.
    if !image.voters().eq([id]) && image.topic(OFFSETS_TOPIC).is_some() {
        trace(format_args!("{:?} FAULT wrong folder, node {id}", simulation.now()));
        stop_somehow(simulation, id);
        let real = simulation.world.node(id).disk.swap(None);
        faults::start(simulation, id);
        (0..2).for_each(|_| let_time_pass(simulation));
        stop_somehow(simulation, id);
        simulation.world.node(id).disk.swap(Some(real));
        faults::start(simulation, id);
        simulation.tally.count("starts on the wrong folder");
    }
    thaw_once_known(simulation);
}

pub fn finish(simulation: &mut Simulation) {
    faults::heal(simulation);
    let acknowledged = simulation.tally.get("batches acknowledged");
    simulation.run_until("the workload", |simulation| simulation.tally.get("batches acknowledged") > acknowledged);
    become_whole(simulation);
    simulation.hold_clients();
    check_at_rest(simulation);
}

/// For a cluster that is whole, and whose clients are held. It closes every node.
pub fn check_at_rest(simulation: &mut Simulation) {
    let (world, waiting) = (Rc::clone(&simulation.world), simulation.tasks.unfinished());
    let life = world.node(faults::any_node(simulation)).serving().expect("every node serves");
    simulation.tasks.spawn(clients::write_everywhere(Rc::clone(&world), life, simulation.random.fork()));
    simulation.run_until("the last writes", |simulation| simulation.tasks.unfinished() == waiting);
    assert!((0..MAX_SPELLS).any(|_| simulation.stays_quiet_for(QUIET_SPELL)), "an idle cluster does not go quiet");
    simulation.tasks.spawn(clients::list_every_start(Rc::clone(&world), life));
    simulation.run_until("the last look-ups", |simulation| simulation.tasks.unfinished() == waiting);

    let image = health::whole_image(&world).unwrap_or_else(|flaw| panic!("an idle cluster is not whole: {flaw}"));
    world.nodes.ids().for_each(|id| audit::check_nothing_expired_is_kept(&world, id));
    world.nodes.ids().for_each(|id| world.node(id).close(world.now()));
    simulation.run_until("the close", |_| false);
    audit::check_cluster_folders(&world, &image);
}
