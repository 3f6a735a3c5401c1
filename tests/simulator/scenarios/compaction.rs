//! A compacted topic under the faults of the other scenarios. At the end, every replica holds the newest value of each
//! key that is set, and nothing else.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use penstock::wire::{self, NodeId, Record, StoredBatches};

use super::{cluster, crashes, faults};
use crate::chance::Chance;
use crate::clients::keeper::{self, PARTITIONS, TOPIC, Table};
use crate::disk::ROOT;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;
use crate::tasks::Tasks;
use crate::{audit, health};

const LIVES: usize = 16;
const FAULTS: usize = 12;
/// Longer than any of the topic's lags.
const QUIET_SPELL: Duration = Duration::from_secs(3);
const MAX_SPELLS: usize = 10;

const EXPECTED: &[&str] =
    &["drafts removed", "drafts renamed", "leaders scanned", "tombstones purged", "transactions aborted"];

#[test]
fn compaction_loses_nothing_however_a_node_stops() {
    let expected = [EXPECTED, &["drafts renamed at a start", "reads cut off by a swap", "starts cut short"]].concat();
    for_each_seed("compaction_loses_nothing", 16, &expected, run_alone);
}

#[test]
fn replica_that_was_away_revives_no_deleted_key() {
    let expected = [EXPECTED, &["followers scanned", "full copies"]].concat();
    for_each_seed("replica_that_was_away", 8, &expected, run_cluster);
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

/// Half of the lives end while a draft is on the disk, if one comes soon.
fn end_life(simulation: &mut Simulation) {
    let (wants_draft, steps) = (simulation.random.bool(), simulation.random.magnitude(100));
    for _ in 0..50 {
        if wants_draft && simulation.node().disk.files(".compacted").is_empty() {
            simulation.run(10);
        }
    }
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
            _ => faults::strike(&mut simulation, &faults),
        }
        cluster::let_time_pass(&mut simulation);
    }
    cluster::become_whole(&mut simulation);
    finish(&mut simulation, &tables)
}

/// In place of the usual clients.
fn keep_tables(simulation: &mut Simulation, slowness: u64) -> Vec<Rc<Table>> {
    let random = &mut simulation.random;
    let overrides = [
        ("cleanup.policy", "compact".into()),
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
    let image = health::whole_image(&world).unwrap_or_else(|flaw| panic!("an idle cluster is not whole: {flaw}"));
    world.nodes.ids().for_each(|id| world.node(id).close(world.now()));
    simulation.run_until("the close", |_| false);
    for ((index, assignment), table) in image.topic(TOPIC).expect("the topic exists").partitions().zip(tables) {
        let (records, offsets) = (table.records.borrow(), table.offsets());
        let mut expected: Vec<_> = offsets.values().map(|offset| records[offset].clone()).collect();
        expected.sort_by_key(|record| record.offset);
        for node in assignment.shown() {
            let stored = stored_records(simulation, node, &format!("{TOPIC}-{index}"));
            let offsets = |records: &[Record]| records.iter().map(|record| record.offset.0).collect::<Vec<_>>();
            assert_eq!(offsets(&stored), offsets(&expected), "partition {index} on node {node}");
            assert!(stored == expected, "the records of partition {index} have changed on node {node}");
        }
        let tombstones = records.values().filter(|record| record.value.is_none());
        simulation.tally.add("tombstones purged", tombstones.count() as u64);
    }
    simulation.tally.clone()
}

/// Without markers, of which only those may be left that end a transaction with a record.
fn stored_records(simulation: &Simulation, id: NodeId, name: &str) -> Vec<Record> {
    let (mut node, folder) = (simulation.world.node(id), Path::new(ROOT).join(name));
    let (bytes, mut is_open) = (audit::compacted_log(&mut node.disk, &folder), false);
    let mut records = Vec::new();
    for (header, batch) in StoredBatches::parse(&bytes).expect("the log has a batch").iter() {
        if header.is_control() {
            assert!(std::mem::take(&mut is_open), "node {id} keeps the marker at {} of {name}", header.base_offset);
        } else {
            is_open |= header.is_transactional();
            records.extend(wire::read_records(batch.to_vec().into()).unwrap());
        }
    }
    assert!(!is_open, "node {id} has lost a marker of {name}");
    records
}
