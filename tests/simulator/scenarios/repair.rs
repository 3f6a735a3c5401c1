//! `penstock data repair` on a lone node drops what it has said it would, and nothing else.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use penstock::shard::{Inspection, ShardError};
use penstock::storage::{DataFolder, Remedy};
use penstock::wire::{NodeId, Offset};

use super::cluster::stop_somehow;
use super::folders::is_led;
use super::refill::spoil;
use crate::chance::Chance;
use crate::clients::errands;
use crate::disk::ROOT;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;

const TOPICS: [&str; 3] = ["first", "second", "third"];

/// The first offset of each acknowledged batch.
type Written = BTreeMap<&'static str, Vec<Offset>>;

#[test]
fn repair_of_segments_keeps_all_that_it_does_not_name() {
    for_each_seed("repair_of_segments", 64, &["batches dropped", "repairs cut short"], |seed| {
        let (mut simulation, written) = loaded(seed);
        stop_somehow(&mut simulation, NodeId(1));
        assert_eq!(inspect(&simulation).unwrap().findings().count(), 0, "a sound folder has findings");
        for _ in 0..2 {
            let mut files = simulation.node().disk.files(".log");
            files.retain(|path| !path.to_string_lossy().contains("__"));
            simulation.random.choice(files).into_iter().for_each(|path| spoil(&mut simulation, NodeId(1), path));
        }
        repair_and_check(simulation, written)
    });
}

#[test]
fn repair_of_a_journal_keeps_all_that_it_does_not_name() {
    for_each_seed("repair_of_a_journal", 80, &["batches dropped", "folders mended", "logs kept whole"], |seed| {
        let (mut simulation, written) = loaded(seed);
        simulation.run_for(Duration::from_secs(1));
        let journals = simulation.node().live_rounds();
        let rounds = simulation.random.pick(&journals);
        simulation.node().kill();
        let Some(round) = simulation.random.choice(&rounds[..rounds.len() - 1]) else { return simulation.tally };
        let position = simulation.random.usize(round.bytes());
        simulation.node().disk.flip_bit(&round.path, position);
        repair_and_check(simulation, written)
    });
}

fn loaded(seed: u64) -> (Simulation, Written) {
    let (mut simulation, mut written) = (Simulation::bare(seed), Written::new());
    simulation.node().is_bulk = seed.is_multiple_of(3);
    simulation.start();
    TOPICS.into_iter().for_each(|name| _ = simulation.carry_out(|world| errands::create(world, name, &[1], &[])));
    for _ in 0..simulation.random.usize(5..60) {
        let (name, key_count) = (simulation.random.pick(&TOPICS), simulation.random.pick(&[1, 30, 900]));
        let offset =
            simulation.result_of(async move |world| errands::write(Rc::clone(world), name, 0..key_count).await);
        written.entry(name).or_default().push(offset);
    }
    (simulation, written)
}

fn inspect(simulation: &Simulation) -> Result<Inspection, ShardError> {
    let disk = &mut simulation.node().disk;
    let folder = DataFolder::open_existing(disk, ROOT.into())?;
    Inspection::new(disk, &[folder], &[])
}

fn repair_and_check(mut simulation: Simulation, written: Written) -> Tally {
    simulation.is_damaged = true;
    simulation.world.history.borrow_mut().forget_epochs();
    if simulation.random.bool() && simulation.try_start().is_ok() {
        simulation.run(500);
        simulation.node().kill();
    }
    let plan = inspect(&simulation).unwrap();
    let remedies: Vec<_> = plan.findings().filter_map(|it| Some((it.partition.clone()?, it.remedy.clone()))).collect();
    // The metadata log's only checkpoint may be what was lost.
    let is_hopeless = |name: &str| remedies.contains(&(format!("{name}-0"), Remedy::None));
    let cuts_metadata = plan.cuts_metadata();
    if is_hopeless("__cluster_metadata") || !repair(&mut simulation) {
        return simulation.tally;
    }
    simulation.start();
    simulation.run_for(Duration::from_secs(1));
    for (name, offsets) in written.into_iter().filter(|(name, _)| !is_hopeless(name)) {
        let own = || remedies.iter().filter(|(partition, _)| *partition == format!("{name}-0"));
        let is_dropped = |offset: &Offset| {
            own().any(|(_, remedy)| match remedy {
                Remedy::Drop(offsets) => offsets.contains(offset),
                Remedy::Cut(end, _) => offset >= end,
                _ => false,
            })
        };
        let kept: Vec<_> = offsets.iter().copied().filter(|offset| !is_dropped(offset)).collect();
        let Some(read) = simulation.result_of(async move |world| errands::read(world, name).await) else {
            // The topic's creation may be lost, or its only checkpoint before it had a folder.
            assert!(cuts_metadata || (own().count() == 0 && !is_led(&simulation, name)), "{name} is not served");
            continue;
        };
        assert_eq!(read, kept, "{name}, after {remedies:?}");
        simulation.tally.add("batches dropped", (offsets.len() - kept.len()) as u64);
        simulation.tally.add("logs kept whole", (own().count() > 0 && offsets == kept).into());
        simulation.carry_out(async move |world| _ = errands::write(world, name, [0]).await);
    }
    simulation.node().close(simulation.world.now());
    simulation.run_until("the close", |_| false);
    let inspection = inspect(&simulation).unwrap();
    assert!(inspection.findings().all(|it| it.partition.is_none() || it.remedy == Remedy::None), "damage is left");
    simulation.tally
}

/// Returns whether there is a metadata log to start with.
fn repair(simulation: &mut Simulation) -> bool {
    let mut random = simulation.random.fork();
    loop {
        let (inspection, mut node) = (inspect(simulation).unwrap(), simulation.world.node(NodeId(1)));
        if inspection.findings().any(|it| it.partition.is_none() && it.what.contains("/shard-0"))
            && !inspection.cuts_metadata()
        {
            return false;
        }
        if random.bool() {
            node.disk.fail_after(random.usize(..60));
        }
        let result = inspection.repair(&mut node.disk, &mut || random.u64(..), simulation.world.now());
        assert!(result.is_ok() || node.disk.has_failed(), "{result:?}");
        node.cut_power();
        node.disk.mend();
        if result.is_ok() {
            return true;
        }
        simulation.tally.count("repairs cut short");
    }
}
