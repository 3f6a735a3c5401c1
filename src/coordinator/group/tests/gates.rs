//! Topic `t2` grows from 4 partitions to 8, and keeps its order.

use super::consumer::rig::*;
use super::history::reader;
use crate::cluster::{Barrier, Barriers, MetadataRecord};
use crate::wire::insight::{Awaited, CauseKind};

const TOPIC: TopicId = TopicId(2);
const ALL: &[i32] = &[0, 1, 2, 3, 4, 5, 6, 7];

impl Rig {
    fn keep_order(&mut self, is_on: bool) {
        let overrides = [("penstock.ordered.growth".into(), is_on.to_string())].into();
        self.change_metadata(MetadataRecord::TopicReconfigured { topic: TOPIC, overrides });
    }

    fn double(&mut self, from: i32) {
        let mut image = self.image();
        image.apply(&more_partitions(&image, "t2", from as usize));
        image.apply(&MetadataRecord::TopicSplit { topic: TOPIC, from, to: 2 * from });
        self.show(image);
    }

    fn set_barrier(&mut self, from: i32, parent: i32, barrier: Barrier) {
        let parents = vec![(PartitionIndex(parent), barrier)];
        self.change_metadata(MetadataRecord::BarriersSet(Barriers { topic: TOPIC, from, parents }));
    }

    fn shut(&self) -> Vec<(i32, Awaited)> {
        let gates = self.groups.inspect(&self.group_id, Default::default(), self.now).gates;
        gates.iter().map(|gate| (gate.partition, gate.waits_for)).collect()
    }

    fn is_called_to_join(&mut self, client: &Client) -> bool {
        self.advance(Duration::from_secs(1));
        self.heartbeat(client) == Err(ErrorCode::RebalanceInProgress)
    }
}

fn ordered() -> Rig {
    let mut rig = Rig::for_consumers(&[]);
    rig.keep_order(true);
    rig
}

fn indexes(consumer: &Consumer) -> Vec<i32> {
    consumer.assigned.iter().map(|it| it.1.0).collect()
}

#[test]
fn classic_group_gets_a_child_once_it_has_committed_the_barrier_even_across_a_failover() {
    for assignor in ["range", "roundrobin", "sticky", "cooperative-sticky"] {
        let (mut rig, mut clients) = (ordered(), [reader(&["t2"])]);
        clients[0].request.profile.protocols[0].name = assignor.into();
        rig.double(4);
        assert_eq!(rig.round(&mut clients, &[ALL]), [[0, 1, 2, 3]]);
        assert!(rig.assignment(&clients[0]).unwrap().ends_with(b"own"));
        assert_eq!(rig.committed(), ["t2/4=0", "t2/5=0", "t2/6=0", "t2/7=0"]);

        rig.commit(clients[0].claim(), vec![commit("t2", 1, 9)]).unwrap();
        assert!(!rig.is_called_to_join(&clients[0]));
        rig.set_barrier(4, 1, Barrier::At(Offset(10)));
        rig.restart();
        assert!(!rig.is_called_to_join(&clients[0]));
        assert_eq!(rig.shut()[..2], [(4, Awaited::Settling), (5, Awaited::Commit)]);

        rig.commit(clients[0].claim(), vec![commit("t2", 1, 10)]).unwrap();
        assert!(rig.is_called_to_join(&clients[0]));
        rig.restart();
        assert!(rig.is_called_to_join(&clients[0]));
        assert_eq!(rig.round(&mut clients, &[ALL]), [[0, 1, 2, 3, 5]]);
        assert_eq!(rig.last_causes(), [CauseKind::GateOpened]);
        assert!(!rig.is_called_to_join(&clients[0]));
    }
}

#[test]
fn consumer_group_gets_a_child_by_a_commit_a_log_start_a_lift_or_the_setting() {
    let (mut rig, mut consumer) = (ordered(), Consumer::new("a", &["t2"]));
    rig.settle([&mut consumer]);
    rig.double(4);
    let steps: [fn(&mut Rig, &Consumer); 5] = [
        |rig, _| rig.set_barrier(4, 0, Barrier::At(Offset(10))),
        |rig, consumer| drop(rig.commit(consumer.claim(), vec![commit("t2", 0, 10)]).unwrap()),
        |rig, _| rig.set_barrier(4, 1, Barrier::Passed),
        |rig, _| {
            let lifting = rig.ask(|groups, id, _, reply| groups.lift(id, TOPIC, vec![0, 5, 6, 99], reply));
            assert_eq!(ready(lifting), Ok(vec![6]));
        },
        |rig, _| rig.keep_order(false),
    ];
    for (opened, step) in steps.into_iter().enumerate() {
        step(&mut rig, &consumer);
        rig.restart();
        rig.settle([&mut consumer]);
        assert_eq!(indexes(&consumer), ALL[..4 + opened]);
    }
    assert_eq!(rig.committed(), ["t2/0=10", "t2/4=0", "t2/5=0", "t2/6=0", "t2/7=0"]);
}

#[test]
fn offset_in_an_open_transaction_opens_no_gate() {
    let (mut rig, mut consumer) = (ordered(), Consumer::new("a", &["t2"]));
    rig.double(4);
    rig.set_barrier(4, 0, Barrier::At(Offset(10)));
    rig.settle([&mut consumer]);
    let producer = crate::wire::ProducerId(7);
    rig.groups.replay_pending(producer, commit("t2", 0, 10).into_record(&rig.group_id, None, rig.now));
    assert_eq!(rig.settle([&mut consumer]), [4]);
    rig.groups.replay_marker(producer, true);
    assert_eq!(rig.settle([&mut consumer]), [5]);
}

#[test]
fn child_of_a_child_waits_for_both_growths() {
    let (mut rig, mut consumer) = (ordered(), Consumer::new("a", &["t2"]));
    rig.double(4);
    rig.set_barrier(4, 0, Barrier::At(Offset(10)));
    rig.double(8);
    rig.set_barrier(8, 4, Barrier::Passed);
    assert_eq!(rig.settle([&mut consumer]), [4]);
    assert!(rig.shut().contains(&(12, Awaited::ParentGate)));
    rig.commit(consumer.claim(), vec![commit("t2", 0, 10)]).unwrap();
    rig.settle([&mut consumer]);
    assert_eq!(indexes(&consumer), [0, 1, 2, 3, 4, 12]);
}

#[test]
fn partition_that_the_coordinator_does_not_know_is_withheld_until_it_does() {
    for keeps_order in [true, false] {
        let (mut rig, mut clients) = (Rig::for_consumers(&[]), [reader(&["t2"])]);
        assert_eq!(rig.round(&mut clients, &[ALL]), [[0, 1, 2, 3]]);
        rig.restart();
        assert!(!rig.is_called_to_join(&clients[0]));
        rig.keep_order(keeps_order);
        rig.double(4);
        assert!(rig.is_called_to_join(&clients[0]));
        assert_eq!(rig.round(&mut clients, &[ALL])[0].len(), if keeps_order { 4 } else { 8 });
    }
}

#[test]
fn offset_that_a_group_has_on_a_child_stays() {
    let (mut rig, mut clients) = (ordered(), [reader(&["t2"])]);
    rig.double(4);
    rig.commit(Claim::default(), vec![commit("t2", 4, 33)]).unwrap();
    assert_eq!(rig.round(&mut clients, &[ALL]), [[0, 1, 2, 3]]);
    assert_eq!(rig.committed()[..2], ["t2/4=33", "t2/5=0"]);
}

#[test]
fn foreign_assignor_forbids_growth_of_its_topics_and_is_left_alone() {
    let (mut rig, mut clients) = (ordered(), [reader(&["t2"])]);
    clients[0].request.profile.protocols[0].name = "stream".into();
    rig.double(4);
    assert_eq!(rig.round(&mut clients, &[ALL]), [ALL]);
    assert_eq!(["t2", "t3"].map(|topic| rig.groups.check_growth(topic)), [Err(ErrorCode::PolicyViolation), Ok(())]);
    rig.leave(&clients[0]);
    assert_eq!(rig.groups.check_growth("t2"), Ok(()));
}

#[test]
fn members_share_evenly_what_is_not_withheld() {
    let (mut rig, mut a, mut b) = (ordered(), Consumer::new("a", &["t2"]), Consumer::new("b", &["t2"]));
    rig.double(4);
    assert_eq!(rig.settle([&mut a]), [4]);
    assert_eq!(rig.settle([&mut a, &mut b]), [2, 2]);
}

#[test]
fn group_that_the_console_consumer_makes_up_is_not_gated() {
    for (group_id, count) in [("console-consumer-78435", 8), ("console-consumer-billing", 4)] {
        let mut rig = ordered();
        rig.group_id = group_id.into();
        rig.double(4);
        assert_eq!((rig.round(&mut [reader(&["t2"])], &[ALL])[0].len(), rig.shut().len()), (count, 8 - count));
    }
}
