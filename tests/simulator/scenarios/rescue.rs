//! `penstock cluster recover` on a voter that stopped while it was being sent the metadata log.

use std::time::Duration;

use penstock::shard::{Choice, Rescue, ShardError};
use penstock::wire::NodeId;

use super::cluster::become_whole;
use super::faults;
use crate::clients::errands;
use crate::layout::BOTH;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;

const SURVIVOR: NodeId = NodeId(3);
const LOST: [NodeId; 2] = [NodeId(1), NodeId(2)];
const TOPICS: [&str; 3] = ["first", "second", "third"];

#[test]
fn voter_is_refused_until_it_has_the_whole_snapshot() {
    for_each_seed("voter_is_refused_until", 3, &[], |seed| {
        let fixed = [("metadata.log.max.record.bytes.between.snapshots", "100")];
        let mut simulation = Simulation::bare_cluster(seed, &[BOTH; 3], &fixed);
        become_whole(&mut simulation);
        simulation.world.node(SURVIVOR).kill();
        // The snapshot is to take several shipments.
        let bulk = Vec::from_iter((0..3000).map(|partition| format!("{partition}:1"))).join(",");
        for name in TOPICS {
            let bulk = bulk.clone();
            simulation.carry_out(async move |world| {
                errands::create(world, name, &[1], &[("leader.replication.throttled.replicas", &bulk)]).await
            });
        }
        simulation.run_for(Duration::from_secs(2));
        // An orderly stop drops the entries, with which the survivor could carry on.
        for id in LOST {
            simulation.world.node(id).close(simulation.world.now());
            simulation.run_until("an orderly stop", |simulation| !simulation.world.node(id).is_running());
            faults::start(&mut simulation, id);
        }
        simulation.run_for(Duration::from_secs(2));
        let verdicts = verdicts_during_the_copy(&mut simulation);
        assert_eq!(verdicts, [Verdict::Taken, Verdict::Refused, Verdict::Taken]);

        simulation.world.nodes.ids().for_each(|id| simulation.world.node(id).kill());
        let (now, mut node) = (simulation.world.now(), simulation.world.node(SURVIVOR));
        let folder = node.open_folders().unwrap().online().to_vec();
        Rescue::plan(&mut node.disk, &folder, &lost(), now).unwrap().carry_out(&mut node.disk, &folder, now).unwrap();
        drop(node);
        faults::start(&mut simulation, SURVIVOR);
        simulation.run_until("the start", |simulation| simulation.world.node(SURVIVOR).serving().is_some());
        let node = simulation.world.node(SURVIVOR);
        assert!(node.published(node.serving().unwrap()).unwrap().topic(TOPICS[0]).is_some());
        simulation.tally.clone()
    });
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Taken,
    Refused,
}

fn lost() -> Choice {
    Choice { lost_nodes: LOST.into(), folders: Vec::new() }
}

/// Each change of the verdict on the survivor's disk, which is stopped again and again while it catches up.
fn verdicts_during_the_copy(simulation: &mut Simulation) -> Vec<Verdict> {
    let mut verdicts = vec![verdict(simulation)];
    for steps in (1..300).map(|life| 5 * life) {
        faults::start(simulation, SURVIVOR);
        simulation.run(steps);
        simulation.world.node(SURVIVOR).kill();
        verdicts.push(verdict(simulation));
        verdicts.dedup();
        if verdicts.len() == 3 {
            break;
        }
    }
    verdicts
}

fn verdict(simulation: &Simulation) -> Verdict {
    let mut node = simulation.world.node(SURVIVOR);
    let folder = node.open_folders().unwrap().online().to_vec();
    match Rescue::plan(&mut node.disk, &folder, &lost(), simulation.world.now()) {
        Ok(_) => Verdict::Taken,
        Err(ShardError::PartialSnapshot) => Verdict::Refused,
        Err(error) => panic!("the folder cannot be read: {error}"),
    }
}
