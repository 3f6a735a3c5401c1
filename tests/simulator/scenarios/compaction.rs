//! A compacted topic under the faults of the other scenarios. At the end, every replica holds the newest value of each
//! key that is set, and nothing else.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use penstock::wire::{self, NodeId, Offset, Record, StoredBatches};

use super::{cluster, crashes, faults};
use crate::chance::Chance;
use crate::clients::errands;
use crate::clients::keeper::{self, PARTITIONS, TOPIC, Table};
use crate::disk::ROOT;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;
use crate::tasks::Tasks;
use crate::{audit, health};

const LIVES: usize = 16;
const FAULTS: usize = 8;
/// Longer than any of the topic's lags.
const QUIET_SPELL: Duration = Duration::from_secs(3);
/// With the least memory and the slowest disk, a log takes dozens of passes of seconds each.
const MAX_SPELLS: usize = 60;

const EXPECTED: &[&str] =
    &["drafts removed", "drafts renamed", "leaders scanned", "tombstones purged", "transactions aborted"];

#[test]
fn compaction_loses_nothing_however_a_node_stops() {
    let expected = [
        EXPECTED,
        &["drafts renamed at a start", "logs compacted and trimmed", "reads cut off by a swap", "starts cut short"],
    ]
    .concat();
    for_each_seed("compaction_loses_nothing", 16, &expected, run_alone);
}

#[test]
fn replica_that_was_away_revives_no_deleted_key() {
    let expected = [EXPECTED, &["followers scanned", "returns to a purged log"]].concat();
    for_each_seed("replica_that_was_away", 5, &expected, run_cluster);
}

#[test]
fn topic_that_is_deleted_during_a_pass_leaves_no_file() {
    for_each_seed("topic_that_is_deleted_during", 12, &["drafts at a deletion"], |seed| {
        let mut simulation = Simulation::new(seed);
        keep_tables(&mut simulation, 1);
        simulation.start();
        simulation.run_until("the workload", |simulation| simulation.tally.get("batches acknowledged") > 50);
        await_a_draft(&mut simulation);
        simulation.tally.add("drafts at a deletion", simulation.node().disk.files(".compacted").len() as u64);
        simulation.tasks = Tasks::default();
        simulation.tasks.spawn(keeper::remove_topic(Rc::clone(&simulation.world)));
        assert!((0..MAX_SPELLS).any(|_| simulation.stays_quiet_for(QUIET_SPELL)), "the removal goes on for ever");
        let names = simulation.node().disk.list(Path::new(ROOT));
        assert!(!names.iter().any(|name| name.starts_with(TOPIC)), "{names:?} are left");
        simulation.tally
    });
}

#[test]
fn log_that_needs_pass_after_pass_lets_the_others_have_theirs() {
    const KEYS: u32 = 2000;
    const PROMPT: &[(&str, &str)] = &[("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1")];
    for_each_seed("log_that_needs_pass_after_pass", 2, &[], |seed| {
        let mut simulation = Simulation { tasks: Tasks::default(), ..Simulation::new(seed) };
        let mut node = simulation.node();
        node.settings.shard_count = 1;
        (node.settings.limits.compaction_bytes, node.settings.limits.compaction_step_bytes) = (1 << 10, 500);
        drop(node);
        simulation.start();
        for name in ["large", "small"] {
            simulation.carry_out(|world| errands::create(world, name, &[1], PROMPT));
        }
        // Only the last of its passes drops a record.
        simulation.carry_out(|world| errands::write(world, "large", (0..KEYS).chain([0])));
        simulation.run_for(Duration::from_millis(100));
        simulation.carry_out(|world| errands::write(world, "small", [0, 0]));
        let count = |simulation: &Simulation, name| stored_records(simulation, NodeId(1), name, Offset(0)).len() as u32;
        simulation.run_until("the first swap", |simulation| simulation.tally.get("drafts renamed") == 1);
        assert_eq!(count(&simulation, "large-0"), KEYS + 1, "the small log has had to wait");
        simulation.run_until("the second swap", |simulation| simulation.tally.get("drafts renamed") == 2);
        assert_eq!(["large-0", "small-0"].map(|name| count(&simulation, name)), [KEYS, 1]);
        simulation.tally
    });
}

fn run_alone(seed: u64) -> Tally {
    let mut simulation = Simulation::new(seed);
    let tables = keep_tables(&mut simulation, 1);
    for _ in 0..LIVES {
        crashes::change_settings(&mut simulation);
        while simulation.random.one_in(3) {
            crashes::cut_start_short(&mut simulation);
        }
        let drafts = simulation.tally.get("drafts renamed");
        simulation.start();
        simulation.tally.add("drafts renamed at a start", simulation.tally.get("drafts renamed") - drafts);
        let steps = simulation.random.usize(..3000);
        simulation.run(steps);
        end_life(&mut simulation);
    }
    simulation.start();
    finish(&mut simulation, &tables)
}

/// Gives up unless one comes soon.
fn await_a_draft(simulation: &mut Simulation) {
    for _ in 0..100 {
        if !simulation.node().disk.files(".compacted").is_empty() {
            return;
        }
        simulation.run(10);
    }
}

fn end_life(simulation: &mut Simulation) {
    if simulation.random.bool() {
        await_a_draft(simulation);
    }
    let steps = simulation.random.magnitude(100);
    match simulation.random.u8(..6) {
        0 => simulation.node().close(simulation.world.now()),
        1 => simulation.node().disk.fail_after(steps / 4),
        _ => {}
    }
    simulation.run(steps);
    crashes::crash(simulation);
}

fn run_cluster(seed: u64) -> Tally {
    let mut simulation = Simulation::cluster(seed);
    let (tables, faults) = (keep_tables(&mut simulation, 20), faults::choose(&mut simulation));
    cluster::become_whole(&mut simulation);
    simulation.run_until("the first write", |simulation| simulation.tally.get("batches acknowledged") > 0);
    for _ in 0..FAULTS {
        faults::start_some(&mut simulation);
        cluster::let_time_pass(&mut simulation);
        match simulation.random.u8(..20) {
            0 => cluster::wipe_a_disk(&mut simulation),
            1..6 => send_a_node_away(&mut simulation),
            _ => faults::strike(&mut simulation, &faults),
        }
        cluster::let_time_pass(&mut simulation);
    }
    cluster::become_whole(&mut simulation);
    finish(&mut simulation, &tables)
}

/// For long enough that tombstones come and go. Its return is at times met by another node's stop.
fn send_a_node_away(simulation: &mut Simulation) {
    cluster::become_whole(simulation);
    let (away, other) = (faults::any_node(simulation), faults::any_node(simulation));
    simulation.world.node(away).kill();
    simulation.run_for(Duration::from_secs(4));
    let copies = |simulation: &Simulation| simulation.tally.get("full copies");
    let before = copies(simulation);
    faults::start(simulation, away);
    for _ in 0..100 {
        if copies(simulation) == before {
            simulation.run_for(Duration::from_millis(10));
        }
    }
    simulation.tally.add("returns to a purged log", (copies(simulation) > before).into());
    let steps = simulation.random.magnitude(2000);
    simulation.run(steps);
    if simulation.random.bool() {
        simulation.world.node(other).kill();
    }
}

/// In place of the usual clients.
fn keep_tables(simulation: &mut Simulation, slowness: u64) -> Vec<Rc<Table>> {
    let random = &mut simulation.random;
    let overrides = [
        ("cleanup.policy", random.pick(&["compact", "compact", "compact,delete"]).into()),
        ("retention.bytes", random.pick(&["2000", "20000"]).into()),
        ("min.cleanable.dirty.ratio", random.pick(&["0", "0.1", "0.5", "1"]).into()),
        ("delete.retention.ms", (slowness * random.pick(&[0, 5, 40])).to_string()),
        ("min.compaction.lag.ms", (slowness * random.pick(&[0, 0, 10])).to_string()),
        ("max.compaction.lag.ms", (slowness * random.pick(&[20, 80])).to_string()),
    ];
    simulation.tasks = Tasks::default();
    let keep = |index| {
        let (table, overrides) = (Rc::new(Table::default()), overrides.clone().map(|(key, value)| (key.into(), value)));
        let world = Rc::clone(&simulation.world);
        simulation.tasks.spawn(keeper::keep_table(world, random.fork(), index, Rc::clone(&table), overrides.into()));
        table
    };
    (0..PARTITIONS).map(keep).collect()
}

fn finish(simulation: &mut Simulation, tables: &[Rc<Table>]) -> Tally {
    simulation.run_until("the workload", |_| tables.iter().all(|table| !table.records.borrow().is_empty()));
    tables.iter().for_each(|table| table.is_closing.set(true));
    simulation.run_until("the last writes", |simulation| simulation.tasks.unfinished() == 0);
    assert!((0..MAX_SPELLS).any(|_| simulation.stays_quiet_for(QUIET_SPELL)), "compaction goes on for ever");

    let world = Rc::clone(&simulation.world);
    for (index, table) in (0..).zip(tables) {
        simulation.tasks.spawn(keeper::learn_start(
            Rc::clone(&world),
            simulation.random.fork(),
            index,
            Rc::clone(table),
        ));
    }
    simulation.run_until("the last reads", |simulation| simulation.tasks.unfinished() == 0);
    let image = health::whole_image(&world).unwrap_or_else(|flaw| panic!("an idle cluster is not whole: {flaw}"));
    world.nodes.ids().for_each(|id| world.node(id).close(world.now()));
    simulation.run_until("the close", |_| false);
    for ((index, assignment), table) in image.topic(TOPIC).expect("the topic exists").partitions().zip(tables) {
        let (records, offsets, start) = (table.records.borrow(), table.offsets(), table.start.get());
        let mut expected: Vec<_> = offsets.values().filter(|it| **it >= start).map(|it| records[it].clone()).collect();
        expected.sort_by_key(|record| record.offset);
        for node in assignment.shown() {
            let stored = stored_records(simulation, node, &format!("{TOPIC}-{index}"), start);
            let offsets = |records: &[Record]| records.iter().map(|record| record.offset.0).collect::<Vec<_>>();
            assert_eq!(offsets(&stored), offsets(&expected), "partition {index} on node {node}");
            assert!(stored == expected, "the records of partition {index} have changed on node {node}");
        }
        simulation.tally.add("logs compacted and trimmed", (start > Offset(0)).into());
        let tombstones = records.values().filter(|record| record.value.is_none());
        simulation.tally.add("tombstones purged", tombstones.count() as u64);
    }
    simulation.tally.clone()
}

/// Without markers, of which only those may be left whose records are there, or were taken by retention.
fn stored_records(simulation: &Simulation, id: NodeId, name: &str, start: Offset) -> Vec<Record> {
    let (mut node, folder) = (simulation.world.node(id), Path::new(ROOT).join(name));
    let (bytes, mut is_open) = (audit::compacted_log(&mut node.disk, &folder), false);
    let mut records = Vec::new();
    for (header, batch) in StoredBatches::parse(&bytes).into_iter().flat_map(StoredBatches::iter) {
        if header.is_control() {
            assert!(
                std::mem::take(&mut is_open) || start > Offset(0),
                "node {id} keeps the marker at {} of {name}",
                header.base_offset
            );
        } else {
            is_open |= header.is_transactional();
            records.extend(wire::read_records(batch.to_vec().into()).unwrap());
        }
    }
    assert!(!is_open, "node {id} has lost a marker of {name}");
    records.retain(|record| record.offset >= start);
    records
}
