use std::sync::Arc;

use super::rig::*;
use crate::cluster::Image;

fn classic(owned: &[i32]) -> Client {
    Client::new().with_metadata(pack_subscription(&["t2"], &partitions("t2", owned)))
}

/// A Stable classic group of one, which has all of `t2`.
fn form_classic(rig: &mut Rig, mut client: Client, user_data: &'static str) -> Client {
    rig.join(&mut client);
    let mut sync = client.sync_request(&[]);
    sync.assignments.insert(client.id(), pack_assignment(&partitions("t2", &[0, 1, 2, 3]), user_data));
    ready(rig.ask(|groups, group_id, now, reply| groups.sync(group_id, sync, now, reply))).unwrap();
    client
}

/// Joins as one that owns these partitions, and returns those that it is assigned.
fn rejoin(rig: &mut Rig, client: &mut Client, owned: &[i32]) -> Vec<i32> {
    client.request.profile = classic(owned).request.profile;
    assert_eq!(rig.join(client).leader, None);
    unpack_assignment(&rig.assignment(client).unwrap()).iter().map(|(_, index)| index.0).collect()
}

#[test]
fn cooperative_member_hands_over_in_two_rounds_and_leads_again_after_the_downgrade() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut old, mut new) = (form_classic(&mut rig, classic(&[]), ""), Consumer::new("new", &["t2"]));
    rig.accept(&mut new);
    rig.restart();
    assert_eq!((rig.listed(&["Consumer"]), rig.listed(&["classic"])), (vec![("consumer", "Reconciling")], vec![]));
    assert_eq!(rig.heartbeat(&old), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(rig.commit_as(old.claim(), 1), ErrorCode::None);
    assert_eq!(rejoin(&mut rig, &mut old, &[0, 1, 2, 3]), [0, 1]);
    rig.accept(&mut new);
    assert_eq!(new.assigned.len(), 0);
    assert_eq!(rejoin(&mut rig, &mut old, &[0, 1]), [0, 1]);
    assert_eq!((rig.settle([&mut new]), rig.heartbeat(&old)), ([2], Ok(())));

    rig.depart(&new, Intent::Leave);
    rig.restart();
    assert_eq!(rig.listed(&[]), [("classic", "PreparingRebalance")]);
    assert_eq!(rig.heartbeat(&old), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(rig.join(&mut old).leader, Some(old.id()));
    assert_eq!(rig.committed(), ["t/0=1"]);
}

#[test]
fn upgrade_in_the_midst_of_a_rebalance_leaves_a_cooperative_member_what_it_reads() {
    let mut rig = Rig::for_consumers(&[]);
    let mut old = form_classic(&mut rig, classic(&[]), "");
    old.request.profile = classic(&[0, 1, 2, 3]).request.profile;
    rig.join(&mut old);
    let held = rig.start_join(&mut classic(&[]));
    let mut new = Consumer::new("new", &["t2"]);
    rig.accept(&mut new);
    assert_eq!((new.assigned.len(), ready(held)), (0, Err(ErrorCode::RebalanceInProgress.into())));
}

#[test]
fn downgrade_waits_until_the_classic_members_are_in_one_epoch() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut first, mut second) = (form_classic(&mut rig, classic(&[]), ""), classic(&[]));
    let mut new = Consumer::new("new", &["t2"]);
    rig.accept(&mut new);
    rejoin(&mut rig, &mut second, &[]);
    rig.depart(&new, Intent::Leave);
    assert_eq!(rig.listed(&[]), [("consumer", "Assigning")]);
    rig.join(&mut first);
    assert_eq!(rig.state_and_size(), (State::PreparingRebalance, 2));
    assert_eq!([&first, &second].map(|client| rig.heartbeat(client)), [Err(ErrorCode::RebalanceInProgress); 2]);
}

#[test]
fn classic_member_that_does_not_join_again_is_removed_at_its_rebalance_timeout() {
    let mut rig = Rig::for_consumers(&[("group.consumer.migration.policy", "upgrade")]);
    let old = form_classic(&mut rig, classic(&[]), "");
    rig.accept(&mut Consumer::new("new", &["t2"]));
    rig.advance_with_heartbeats(REBALANCE - TICK, &[&old]);
    assert_eq!(rig.group().members.len(), 1);
    rig.advance(TICK);
    assert_eq!(rig.heartbeat(&old), Err(ErrorCode::UnknownMemberId));
}

#[test]
fn static_member_keeps_its_partitions_when_it_restarts_with_the_other_protocol() {
    let mut rig = Rig::for_consumers(&[]);
    let old = form_classic(&mut rig, classic(&[]).instance("pod"), "");
    let mut new = Consumer::new("new", &["t2"]).instance("pod");
    rig.accept(&mut new);
    assert_eq!((new.assigned.len(), rig.heartbeat(&old)), (4, Err(ErrorCode::FencedInstanceId)));
    rig.depart(&new, Intent::Pause);
    rig.join(&mut classic(&[]).instance("pod"));
    assert_eq!(rig.state_and_size(), (State::PreparingRebalance, 1));
}

#[test]
fn refused_upgrade_leaves_the_classic_group_as_it_was() {
    let mut connect = classic(&[]);
    connect.request.protocol_type = "connect".into();
    for (policy, client, user_data, pattern, code) in [
        ("downgrade", classic(&[]), "", "", ErrorCode::GroupIdNotFound),
        ("bidirectional", connect, "", "", ErrorCode::GroupIdNotFound),
        ("bidirectional", Client::new(), "", "", ErrorCode::GroupIdNotFound),
        ("bidirectional", classic(&[]), "tasks", "", ErrorCode::GroupIdNotFound),
        ("bidirectional", classic(&[]), "", "(", ErrorCode::InvalidRegularExpression),
    ] {
        let mut rig = Rig::for_consumers(&[("group.consumer.migration.policy", policy)]);
        let (old, written) = (form_classic(&mut rig, client, user_data), rig.log.len());
        assert_eq!(rig.beat(&mut Consumer::matching("new", pattern)), Err(code));
        assert_eq!((rig.heartbeat(&old), rig.log.len()), (Ok(()), written));
    }
}

#[test]
fn without_migration_only_an_empty_group_changes_its_kind_and_it_keeps_its_offsets() {
    let mut rig = Rig::for_consumers(&[("group.consumer.migration.policy", "disabled")]);
    rig.commit_as(Claim::default(), 7);
    rig.pair();
    assert_eq!(rig.refusal(&classic(&[])), ErrorCode::InconsistentGroupProtocol);
    rig.advance(CONSUMER_SESSION);
    rig.join(&mut classic(&[]));
    rig.restart();
    assert_eq!((rig.listed(&[]), rig.committed()), (vec![("classic", "Empty")], vec!["t/0=7".to_owned()]));
}

#[test]
fn classic_members_of_a_consumer_group_must_be_consumers_with_a_protocol_in_common() {
    let mut rig = Rig::for_consumers(&[]);
    rig.pair();
    rig.join(&mut classic(&[]));
    let other = Client::new().speaking(&["sticky"]).with_metadata(pack_subscription(&["t2"], &Partitions::new()));
    assert_eq!([other, Client::new()].map(|client| rig.refusal(&client)), [ErrorCode::InconsistentGroupProtocol; 2]);
}

/// A new coordinator that has not heard of `t2`. Returns the metadata that it lacks.
fn fail_over_to_laggard(rig: &mut Rig) -> Image {
    let latest = rig.image();
    rig.groups.image = Some(Arc::new(image_with(&[])));
    rig.restart();
    latest
}

#[test]
fn upgrade_on_a_lagging_coordinator_leaves_classic_members_what_they_read() {
    let mut rig = Rig::for_consumers(&[]);
    let (old, mut new) = (form_classic(&mut rig, classic(&[]), ""), Consumer::new("new", &["t2"]));
    let latest = fail_over_to_laggard(&mut rig);
    assert_eq!((rig.beat(&mut new), rig.heartbeat(&old)), (Err(ErrorCode::CoordinatorLoadInProgress), Ok(())));
    new.full.latest_image = Some(Arc::new(latest.clone()));
    rig.accept(&mut new);
    rig.show(latest);
    rig.advance(INTERVAL);
    rig.accept(&mut new);
    assert_eq!(new.assigned.len(), 0);
}

#[test]
fn upgrade_passes_over_a_topic_that_the_controller_shows_to_be_gone() {
    let mut rig = Rig::for_consumers(&[]);
    form_classic(&mut rig, classic(&[]), "");
    rig.change_metadata(removal("t2"));
    let mut new = Consumer::new("new", &["t2"]);
    new.full.latest_image = Some(Arc::new(rig.image()));
    rig.accept(&mut new);
    assert_eq!(rig.group().members.iter().map(|member| member.held.len()).collect::<Vec<_>>(), [0, 0]);
}

#[test]
fn lagging_coordinator_frees_no_partition_that_a_classic_member_still_names() {
    let mut rig = Rig::for_consumers(&[]);
    let (mut old, mut new) = (form_classic(&mut rig, classic(&[]), ""), Consumer::new("new", &["t2"]));
    rig.accept(&mut new);
    let latest = fail_over_to_laggard(&mut rig);
    old.request.profile = classic(&[0, 1, 2, 3]).request.profile;
    rig.join(&mut old);
    rig.show(latest);
    rig.advance(INTERVAL);
    rig.accept(&mut new);
    assert_eq!(new.assigned.len(), 0);
}

#[test]
fn classic_member_that_a_lagging_coordinator_could_not_tell_of_a_topic_gets_it_later() {
    let mut rig = Rig::for_consumers(&[]);
    let mut old = form_classic(&mut rig, classic(&[]), "");
    rig.accept(&mut Consumer::new("new", &["t2"]));
    rig.join(&mut old);
    let latest = fail_over_to_laggard(&mut rig);
    assert_eq!(unpack_assignment(&rig.assignment(&old).unwrap()).len(), 0);
    rig.show(latest);
    assert_eq!(rig.heartbeat(&old), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(rejoin(&mut rig, &mut old, &[]), [0, 1]);
}

#[test]
fn data_that_librdkafka_echoes_in_cooperative_assignments_does_not_stop_an_upgrade() {
    let mut rig = Rig::for_consumers(&[]);
    let mut client = classic(&[]);
    client.request.profile.protocols[0].name = "cooperative-sticky".into();
    form_classic(&mut rig, client, "its last assignment");
    rig.accept(&mut Consumer::new("new", &["t2"]));
    assert_eq!(rig.group().members.iter().map(|member| member.held.len()).collect::<Vec<_>>(), [4, 0]);
}
