//! A topic grows in order amid transactions and faults. Each barrier lies just past a committed record, and past all
//! that were acknowledged before the growth.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use penstock::cluster::Barrier;
use penstock::wire::{NodeId, Offset, PartitionIndex};

use super::{cluster, crashes, transactions};
use crate::clients;
use crate::history::PartitionId;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::tally::Tally;

const EXPECTED: &[&str] = &["barriers checked"];

/// For each parent, the end of what was acknowledged before the growth was first asked for.
type Ends = Rc<RefCell<BTreeMap<PartitionId, Offset>>>;

#[test]
fn barriers_follow_the_last_visible_record_however_a_node_stops() {
    for_each_seed("barriers_follow_the_last_visible_record_however", 6, EXPECTED, |seed| {
        let (mut simulation, ends) = with_growth(Simulation::new(seed));
        (0..6).for_each(|_| crashes::live_once(&mut simulation));
        simulation.start();
        simulation.open_doors();
        check_barriers(simulation, &ends)
    });
}

#[test]
fn barriers_follow_the_last_visible_record_in_a_cluster() {
    for_each_seed("barriers_follow_the_last_visible_record_in", 3, EXPECTED, |seed| {
        let (mut simulation, ends) = with_growth(Simulation::cluster(seed));
        cluster::suffer(&mut simulation);
        cluster::become_whole(&mut simulation);
        check_barriers(simulation, &ends)
    });
}

fn with_growth(simulation: Simulation) -> (Simulation, Ends) {
    let (mut simulation, ends) = (transactions::with_transactions(simulation), Ends::default());
    let growing = clients::grow_in_order(Rc::clone(&simulation.world), simulation.random.fork(), Rc::clone(&ends));
    simulation.tasks.spawn(growing);
    (simulation, ends)
}

fn barriers(simulation: &Simulation) -> Option<Vec<(PartitionId, Barrier)>> {
    let node = simulation.world.node(NodeId(1));
    let image = node.published(node.serving()?)?;
    let (topic, splits) = image.split_topics().next().filter(|(_, splits)| splits[0].is_settled())?;
    Some((0..).map(|index| (topic.id, PartitionIndex(index))).zip(splits[0].barriers.clone()).collect())
}

fn check_barriers(mut simulation: Simulation, ends: &Ends) -> Tally {
    simulation.run_until("the barriers", |simulation| barriers(simulation).is_some());
    let barriers = barriers(&simulation).unwrap();
    if simulation.world.is_cluster() {
        cluster::become_whole(&mut simulation);
    }
    transactions::check_all_has_ended(&mut simulation);
    for (parent, barrier) in barriers {
        let committed = simulation.world.history.borrow().transactions.committed_in(parent);
        let end = if let Barrier::At(end) = barrier { end } else { Offset(0) };
        assert!(end == Offset(0) || committed.contains(&(end + -1)), "{parent:?} has nothing visible before {end}");
        let missed = committed.iter().find(|offset| (end..ends.borrow()[&parent]).contains(offset));
        assert_eq!(missed, None, "{barrier:?} of {parent:?} is too low");
        simulation.tally.add("barriers checked", (end > Offset(0)).into());
    }
    simulation.tally
}
