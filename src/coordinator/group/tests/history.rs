//! What a group's history says, under both protocols.

use super::consumer::rig::*;
use crate::wire::insight::{CauseKind, Ending, GroupQuestion, Rebalance};

impl Rig {
    pub fn history(&self) -> Vec<Rebalance> {
        self.groups.inspect(&self.group_id, GroupQuestion { wants_history: true }, self.now).history
    }

    pub fn last_causes(&self) -> Vec<CauseKind> {
        self.history().pop().unwrap().causes.iter().map(|cause| cause.kind).collect()
    }

    /// One whole round. The first client leads, and gives each these partitions of `t2`. Returns what each is told.
    pub fn round(&mut self, clients: &mut [Client], shares: &[&[i32]]) -> Vec<Vec<i32>> {
        self.join_all(clients);
        let shares =
            clients.iter().zip(shares).map(|(it, own)| (it.id(), pack_assignment(&partitions("t2", own), "own")));
        let request = SyncRequest { assignments: shares.collect(), ..clients[0].sync_request(&[]) };
        ready(self.ask(|groups, id, now, reply| groups.sync(id, request, now, reply))).unwrap();
        let told = |client| unpack_assignment(&self.assignment(client).unwrap()).iter().map(|it| it.1.0).collect();
        clients.iter().map(told).collect()
    }
}

pub fn reader(topics: &[&str]) -> Client {
    Client::new().with_metadata(pack_subscription(topics, &Partitions::new()))
}

type Moved = (Vec<i32>, Option<String>, Option<String>);

fn moves(rebalance: &Rebalance) -> Vec<Moved> {
    rebalance.moves.iter().map(|it| (it.partitions.clone(), it.from.clone(), it.to.clone())).collect()
}

fn classic_pair() -> (Rig, [Client; 2]) {
    let (mut rig, mut clients) = (Rig::for_consumers(&[]), [reader(&["t2"]), reader(&["t2"])]);
    rig.round(&mut clients, &[&[0, 1], &[2, 3]]);
    (rig, clients)
}

#[test]
fn silent_classic_member_is_named_with_what_moved_and_how_long_it_took() {
    let (mut rig, mut clients) = classic_pair();
    assert_eq!(rig.last_causes(), [CauseKind::Joined; 2]);
    let [kept, lost] = clients.each_ref().map(|client| Some(client.id().as_str().to_owned()));
    rig.advance_with_heartbeats(SESSION, &[&clients[0]]);
    assert_eq!(rig.history()[1].ending, Ending::Running);
    rig.advance(Duration::from_millis(700));
    rig.round(&mut clients[..1], &[&[0, 1, 2, 3]]);
    rig.restart();
    let last = rig.history().remove(1);
    assert_eq!(
        (last.causes[0].kind, &last.causes[0].member_id, last.cause_count),
        (CauseKind::SessionTimedOut, &lost, 1)
    );
    assert_eq!((last.ending, last.duration_ms, last.members), (Ending::Finished, Some(700), Some(1)));
    assert_eq!((moves(&last), last.moved_count), (vec![(vec![2, 3], lost, kept)], Some(2)));
}

#[test]
fn classic_causes_are_told_apart_and_keep_the_clients_words() {
    let (mut rig, mut clients) = classic_pair();
    clients[0].request.reason = Some("triggered by the user".into());
    rig.round(&mut clients, &[&[0, 1], &[2, 3]]);
    assert_eq!(rig.last_causes(), [CauseKind::Rejoined]);
    assert_eq!(rig.history()[1].causes[0].stated_reason.as_deref(), Some("triggered by the user"));

    rig.add_partitions("t2", 1);
    rig.restart();
    rig.round(&mut clients, &[&[0, 1, 4], &[2, 3]]);
    assert_eq!(rig.last_causes(), [CauseKind::PartitionsChanged]);

    clients[0] = clients[0].clone().with_metadata(pack_subscription(&["t2", "t3"], &Partitions::new()));
    let joining = rig.send_join(&clients[0]);
    rig.advance_with_heartbeats(REBALANCE, &[&clients[1]]);
    clients[0].finish_join(joining);
    assert_eq!(rig.last_causes(), [CauseKind::SubscriptionChanged, CauseKind::MissedRejoin]);

    rig.leave(&clients[0]);
    assert_eq!((rig.last_causes()[2], rig.history().len()), (CauseKind::Left, 4));
}

#[test]
fn consumer_protocol_has_the_same_history() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut a, mut b) = rig.pair();
    assert_eq!(rig.last_causes(), [CauseKind::Joined]);
    rig.add_partitions("t2", 2);
    rig.settle([&mut a, &mut b]);
    assert_eq!((rig.last_causes(), rig.history()[2].moved_count), (vec![CauseKind::PartitionsChanged], Some(2)));

    for _ in 0..2 {
        rig.accept(&mut a);
        rig.advance(CONSUMER_SESSION / 2);
    }
    rig.settle([&mut a]);
    rig.restart();
    let (last, lost) = (rig.history().remove(3), b.assigned.iter().map(|it| it.1.0).collect());
    assert_eq!((last.causes[0].kind, last.causes[0].instance_id.as_deref()), (CauseKind::SessionTimedOut, Some("pod")));
    assert_eq!((last.protocol.as_str(), moves(&last)), ("consumer", vec![(lost, Some("b".into()), Some("a".into()))]));
}

#[test]
fn rebalance_that_a_failover_cuts_short_keeps_its_cause() {
    let (mut rig, clients) = classic_pair();
    rig.leave(&clients[1]);
    rig.restart();
    assert_eq!((rig.history()[1].ending, rig.last_causes()), (Ending::Interrupted, vec![CauseKind::Left]));
}

#[test]
fn history_keeps_the_last_rebalances_and_goes_with_its_group() {
    let (mut rig, mut clients) = classic_pair();
    for _ in 0..50 {
        rig.round(&mut clients, &[&[0, 1], &[2, 3]]);
    }
    rig.restart();
    assert!(rig.history().iter().map(|it| it.generation.unwrap()).eq(32..=51));
    clients.iter().for_each(|client| _ = rig.leave(client));
    ready(rig.ask(|groups, id, now, reply| groups.delete(id, now, reply))).unwrap();
    let compacted: std::collections::BTreeMap<_, _> = rig.log.iter().cloned().collect();
    assert!(compacted.values().all(Option::is_none) && rig.history().is_empty());
}

#[test]
fn pace_follows_the_commits_and_fades_when_they_stop() {
    let mut rig = Rig::new();
    let pace =
        |rig: &Rig| rig.groups.inspect(&rig.group_id, Default::default(), rig.now).paces[0].1.first().map(|it| it.1);
    for step in 0..3 {
        rig.commit_as(Claim::default(), 500 * step);
        assert_eq!(pace(&rig).map(f32::round), (step > 0).then_some(100.0));
        rig.advance(Duration::from_secs(5));
    }
    rig.restart();
    assert_eq!(pace(&rig).map(f32::round), Some(100.0));
    rig.advance(Duration::from_secs(60));
    assert_eq!(pace(&rig), Some(0.0));
}
